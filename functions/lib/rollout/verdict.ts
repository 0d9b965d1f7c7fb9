import { causesOf, causeText } from "./causes.ts";
import { type Obstacle, pending, worse } from "./finding.ts";
import { liveClusters, type Placement, type Rollout } from "./rules/rollout.ts";

export const DEFAULT_GRACE_MS = 60_000;

export type Verdict = "live" | "progressing" | "blocked" | "failed";

export interface Judgement {
  readonly verdict: Verdict;
  /** Empty when it is live. */
  readonly reason: string;
}

/** How many of the targeted clusters are enough. */
export type Quorum = { readonly clusters: number } | { readonly percent: number };

interface Located extends Obstacle {
  readonly cluster?: Placement;
}

/** An error that Fleet retries counts as a failure once we have ourselves seen it stand for this long. */
export class Grace {
  readonly #ms: number;
  #since = new Map<string, number>();

  constructor(ms: number) {
    this.#ms = ms;
  }

  /** Turns each failing obstacle that has stood for the grace into a failed one. `isPast` tells whether a time has come. */
  settle(obstacles: readonly Located[], now: number, isPast: (time: number) => boolean): Located[] {
    const before = this.#since;
    this.#since = new Map();
    return obstacles.map((obstacle) => {
      if (obstacle.verdict !== "failing") return obstacle;
      const { cluster, finding } = obstacle;
      const key = cluster ? (cluster.deployments[0]?.namespace ?? cluster.name) : finding.type;
      const since = before.get(key) ?? now;
      this.#since.set(key, since);
      return isPast(since + this.#ms) ? { ...obstacle, verdict: "failed" } : obstacle;
    });
  }

  reset(): void {
    this.#since.clear();
  }
}

export function obstaclesOf({ obstacles, clusters }: Rollout): Located[] {
  return [...obstacles, ...clusters.flatMap((cluster) => (cluster.obstacle ? { ...cluster.obstacle, cluster } : []))];
}

export function neededOf(quorum: Quorum, { targeted, surplus }: Rollout): number {
  return "clusters" in quorum
    ? quorum.clusters
    : Math.max(Math.ceil((quorum.percent * (targeted.atMost - surplus)) / 100), 1);
}

function worstOf(obstacles: readonly Obstacle[]): Obstacle["verdict"] | undefined {
  return obstacles.reduce<Obstacle | undefined>(worse, undefined)?.verdict;
}

/** The worst obstacle wins. One that is still failing counts as progressing. */
export function verdictOf(obstacles: readonly Obstacle[]): Verdict {
  const worst = worstOf(obstacles) ?? "live";
  return worst === "failing" ? "progressing" : worst;
}

export function judge(
  rollout: Rollout,
  obstacles: readonly Located[] = obstaclesOf(rollout),
  quorum?: Quorum,
): Judgement {
  // When all of it is live, so is any share of it.
  const isWhole = obstacles.length === 0 && quorum !== undefined && "percent" in quorum;
  const decisive = quorum && !isWhole ? shortOf(neededOf(quorum, rollout), rollout, obstacles) : obstacles;
  const worst = worstOf(decisive);
  const [cause] = causesOf(decisive.filter(({ verdict }) => verdict === worst));
  return { verdict: verdictOf(decisive), reason: cause ? causeText(cause) : "" };
}

/** What keeps a quorum from being reached. Failed clusters do so only once too few others are left. */
function shortOf(needed: number, rollout: Rollout, obstacles: readonly Located[]): readonly Located[] {
  if (liveClusters(rollout) - rollout.surplus >= needed) return [];
  const others = obstacles.filter(({ cluster, verdict }) => !cluster || verdict !== "failed");
  const left = rollout.targeted.atMost - (obstacles.length - others.length);
  const decisive = left < needed ? obstacles : others;
  if (decisive.length > 0) return decisive;
  const message = `it needs ${needed} clusters, and targets ${rollout.targeted.atLeast - rollout.surplus}`;
  return [{ verdict: "blocked", finding: pending(message) }];
}
