import type { RecordStatus, State } from "../../events/record.ts";
import type { RolloutStatus, Setback } from "../../events/status.ts";

export interface Past {
  readonly state: State;
  /** Where this revision has been told to be live. */
  readonly toldLive: RecordStatus["memory"]["toldLive"];
  /** Its rollout has gone live on `all` clusters, or on all but the suspended `others`, perhaps with an earlier commit. */
  readonly rolloutLive: Past["toldLive"];
}

/**
 * A state lasts until there is another to tell of, so a retry, a pause or a store that wakes makes no transition.
 * Nor does a good spell of a revision that `keepsBreaking`.
 */
export function nextState(
  past: Past,
  status: RolloutStatus,
  setback: Setback | undefined,
  keepsBreaking: boolean,
): State {
  const { state: before, toldLive, rolloutLive } = past;
  const { verdict, health, liveElsewhere } = status;
  // A commit that is live for the first time must be told so, or its status would stay pending.
  if (keepsBreaking && before === "degraded" && toldLive === (verdict === "live" ? "all" : liveElsewhere && "others"))
    return before;
  if (verdict === "live") return "live";
  if (liveElsewhere) return toldLive === "all" ? "live" : "suspended";
  // A cluster that was suspended can still refuse the content. All else that comes afterwards is no outcome of it.
  const isAfterwards = rolloutLive === "all" || (rolloutLive === "others" && setback !== "rollout");
  if (isAfterwards && setback && setback !== "absence") return before === "failed" ? before : "degraded";
  if (toldLive && isAfterwards) return before;
  if ((verdict === "failed" && setback) || before === "failed") return "failed";
  if (setback) return "blocked";
  return health === "suspended" && before !== "degraded" ? "suspended" : before;
}
