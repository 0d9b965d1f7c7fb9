import type { State } from "../../events/record.ts";
import type { RolloutStatus, Warning, WarningType } from "../../events/status.ts";
import { msOf } from "../lib/record/time.ts";

const SETTLE_MS = 10_000;
const GRACE_MS = 60_000;
/** As long as Kubernetes gives a Deployment by default. */
const PROGRESS_DEADLINE_MS = 600_000;

/** Troubles that keep no revision from going live. */
const ASIDE: readonly WarningType[] = ["status-size", "poll-failed", "polling-stopped"];

export interface Circumstances {
  /** Since when the revision, verdict and health have been what they are. */
  readonly stoodSince: number;
  /** There is content to roll out or a new cluster to reach, so workloads may be starting. */
  readonly moving: boolean;
}

/** When a trouble that is no failure will have lasted longer than an ordinary rollout explains. Infinite if none. */
export function stuckAt(status: RolloutStatus, { stoodSince, moving }: Circumstances): number {
  const patienceMs = ({ type }: Warning): number => {
    if (!moving) return GRACE_MS;
    if (status.verdict !== "blocked") return PROGRESS_DEADLINE_MS;
    // Fleet takes a while to release the next partition of a large site.
    return type === "rollout-held" ? GRACE_MS : SETTLE_MS;
  };
  const troubles = status.warnings.filter(({ type, health }) => health === "troubled" && !ASIDE.includes(type));
  const held = status.verdict === "blocked" ? troubles.filter(({ type }) => type === "rollout-held") : [];
  return Math.min(
    ...(held.length > 0 ? held : troubles).map((one) => Math.max(stoodSince, msOf(one.since)) + patienceMs(one)),
  );
}

/** A state lasts until there is another to tell of, so a retry or a store that wakes makes no transition. */
export function nextState(before: State, { verdict, health, liveElsewhere }: RolloutStatus, stuck: boolean): State {
  if (verdict === "live") return "live";
  if (liveElsewhere) return wentLive(before) ? "live" : "suspended";
  if (wentLive(before)) return verdict === "failed" || stuck ? "degraded" : before;
  if (verdict === "failed") return "failed";
  if (before === "failed") return before;
  if (stuck) return "blocked";
  return health === "suspended" ? "suspended" : before;
}

export function wentLive(state: State): boolean {
  return state === "live" || state === "degraded";
}
