import type { State, Transition, TransitionType } from "../../events/record.ts";
import { type RolloutStatus, SETBACKS, type Setback } from "../../events/status.ts";
import { isLiveEnough } from "../lib/judge/verdict.ts";
import { msOf, timeOf } from "../lib/record/time.ts";
import type { Past } from "./state.ts";

export type Step = Omit<Transition, "sequence" | "at">;

/** Steps as the transitions that follow the one with this sequence. */
export function numbered<T>(
  steps: readonly T[],
  sequence: number,
  now: number,
): (T & Pick<Transition, "sequence" | "at">)[] {
  return steps.map((step, index) => ({ sequence: sequence + index + 1, at: timeOf(now), ...step }));
}

/** What there is to tell of a revision that was as in `past`. `last` is the latest outcome that was told. */
export function outcomeOf(
  past: Past,
  state: State,
  { liveElsewhere }: RolloutStatus,
  setback: Setback | undefined,
  last: Transition | undefined,
): TransitionType | undefined {
  if (state === "progressing") return undefined;
  const liveOn = state === "live" ? "all" : liveElsewhere ? "others" : undefined;
  if (liveOn && liveOn !== past.toldLive) return state;
  if (state !== past.state) return liveOn && past.state === "degraded" ? "recovered" : state;
  // It was held back by something else, and now has a trouble of its own.
  const isWorse = !!setback && !!last?.setback && SETBACKS.indexOf(setback) < SETBACKS.indexOf(last.setback);
  return isWorse && (state === "blocked" || state === "failed") ? state : undefined;
}

/** Whether the revision has an outcome that stands, so that its being replaced is nothing to tell of. */
export function hasEnded({ state, toldLive }: Past, last: Transition | undefined): boolean {
  return toldLive !== undefined || (state === "failed" && last?.setback !== "breakage");
}

/** What was there when the record was made is no news, even if a trouble's grace ends later, or the proof comes later. */
export function wasFound(last: Transition | undefined, status: RolloutStatus, wasInPlace = false): boolean {
  const { verdict, health, since } = status;
  if (!last?.initial || last.type === "live") return false;
  if (verdict === "live") return wasInPlace;
  if (health !== "troubled") return false;
  return since === null ? last.status.health === "troubled" : msOf(since) <= msOf(last.at);
}

/** Whether this revision has ended just as the one before did. */
export function repeats(before: Transition | undefined, { type, status }: Step): boolean {
  const endOf = (one: Pick<Step, "type" | "status">): string => {
    if (isLiveEnough(one.status)) return `live ${one.status.liveElsewhere}`;
    return `${one.type} ${one.status.warnings[0]?.cause}`;
  };
  return !!before && before.status.revision !== status.revision && endOf(before) === endOf({ type, status });
}
