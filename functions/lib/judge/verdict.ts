import type { RolloutStatus, Verdict } from "../../../events/status.ts";
import { byCause, onCluster, PREDATES, withClusters } from "./causes.ts";
import { blocked, type Finding, type Obstacle, pending, worst } from "./finding.ts";
import type { Placement } from "./rules/placements.ts";
import type { Rollout } from "./rules/rollout.ts";
import type { Owner } from "./steps.ts";

/** How many of the selected clusters must be live. */
export type Quorum = { readonly clusters: number } | { readonly percent: number };

export interface Threshold {
  readonly quorum?: Quorum | undefined;
  readonly skipSuspended?: boolean | undefined;
}

/** An obstacle with its cluster, if any. Each cluster has at most one. */
export type Located = Obstacle & { readonly cluster?: Placement };

/** There is no obstacle, but no selected cluster is targeted either. */
const NOTHING_COUNTS = blocked(pending("it targets none of the clusters that count"));

/** On every cluster that is not suspended. */
export function isLiveEnough({ verdict, liveElsewhere }: Pick<RolloutStatus, "verdict" | "liveElsewhere">): boolean {
  return verdict === "live" || liveElsewhere;
}

export function liveClusters({ clusters }: Pick<Rollout, "clusters">): number {
  return clusters.reduce((total, { live }) => total + Number(live), 0);
}

export function neededFor(quorum: Quorum, counted: number): number {
  return "clusters" in quorum ? quorum.clusters : Math.max(Math.ceil((quorum.percent * counted) / 100), 1);
}

/** Of all the obstacles, those that keep the revision from passing. */
export function decisive(
  rollout: Rollout,
  all: readonly Located[],
  { quorum, skipSuspended }: Threshold,
): readonly Located[] {
  const obstacles = skipSuspended ? all.filter(({ cluster }) => !cluster?.suspended) : all;
  const live = liveClusters(rollout);
  const hasLiveChildren = skipSuspended && all.some(({ liveElsewhere }) => liveElsewhere);
  if (obstacles.length === 0 && live === 0 && !hasLiveChildren) return all.length > 0 ? all : [NOTHING_COUNTS];
  // With no obstacle, any percentage is met.
  if (!quorum || (obstacles.length === 0 && "percent" in quorum)) return obstacles;

  const { targeted, surplus } = rollout;
  const counted = targeted.atMost - (all.length - obstacles.length);
  const needed = neededFor(quorum, counted - surplus);
  if (live - surplus >= needed) return [];
  // Failed clusters decide the verdict only once the others cannot reach the quorum.
  const others = obstacles.filter(({ cluster, verdict }) => !cluster || verdict !== "failed");
  const short = counted - (obstacles.length - others.length) < needed ? obstacles : others;
  if (short.length > 0) return short;
  return all.length > 0
    ? all
    : [blocked(pending(`it needs ${needed} clusters, and targets ${targeted.atLeast - surplus}`))];
}

export function causesIn(obstacles: readonly Located[], owner?: Owner): Finding[] {
  return byCause(
    obstacles.map(({ finding, cluster }) => onCluster(finding, cluster)),
    owner,
  );
}

/** The worst obstacle wins. An error or a doubt that is still being timed counts as progressing. */
export function verdictOf(obstacles: readonly Located[]): { verdict: Verdict; reason: string } {
  const first = worst(obstacles);
  if (!first) return { verdict: "live", reason: "" };
  const [cause] = causesIn(obstacles.filter(({ verdict }) => verdict === first.verdict));
  const verdict = first.verdict === "failing" || first.verdict === "doubt" ? "progressing" : first.verdict;
  return { verdict, reason: cause ? withClusters(cause) + (cause.predates ? ` (${PREDATES})` : "") : "" };
}
