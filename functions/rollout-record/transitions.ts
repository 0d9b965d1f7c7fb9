import { deliveredSchema, type State, type Transition, type TransitionType } from "../../events/record.ts";
import type { RolloutStatus } from "../../events/status.ts";
import type { Json } from "../lib/json.ts";
import { msOf } from "../lib/record/time.ts";

const KEPT_TRANSITIONS = 8;
/** Transitions that a destination is still owed are kept up to this size. */
const MAX_TRANSITION_BYTES = 128 * 1024;

export type Step = Omit<Transition, "sequence" | "at">;

/** What there is to tell of a change of state. `last` is the latest outcome that was told. */
export function outcomeOf(
  before: State,
  state: State,
  status: RolloutStatus,
  last: Transition | undefined,
): TransitionType | undefined {
  if (state === "progressing") return undefined;
  if (state !== before) return state === "live" && before === "degraded" ? "recovered" : state;
  // A suspended rollout is told once more, when only suspended clusters are left.
  const wasLiveElsewhere = last?.status.revision === status.revision && last.status.liveElsewhere;
  return state === "suspended" && status.liveElsewhere && !wasLiveElsewhere ? state : undefined;
}

/** A trouble that was there when the record was made is no news, even if its grace ends later. */
export function wasFound(last: Transition | undefined, { health, since }: RolloutStatus): boolean {
  if (!last?.initial || last.type === "live" || health !== "troubled") return false;
  return since === null ? last.status.health === "troubled" : msOf(since) <= msOf(last.at);
}

/** Whether this revision has ended just as the one before did. A failed Job says nothing of the content. */
export function repeats(before: Transition | undefined, { type, status }: Step): boolean {
  const endOf = (one: Pick<Step, "type" | "status">): string => {
    const isLive = one.type === "live" || one.type === "recovered";
    return isLive ? "live" : [one.type, one.status.liveElsewhere, one.status.warnings[0]?.cause].join();
  };
  if (!before || before.status.revision === status.revision || status.warnings[0]?.type === "job-failed") return false;
  return endOf(before) === endOf({ type, status });
}

/** Numbers the steps, and drops the oldest transitions that no destination is owed, or that do not fit. */
export function withSteps(earlier: Transition[], notified: Json, steps: readonly Step[], at: string): Transition[] {
  if (steps.length === 0) return earlier;
  const last = earlier.at(-1)?.sequence ?? 0;
  const all = [...earlier, ...steps.map((step, index) => ({ sequence: last + index + 1, at, ...step }))];
  const delivered = deliveredSchema.safeParse(notified).data?.sequence ?? Number.POSITIVE_INFINITY;

  const kept: Transition[] = [];
  let bytes = 0;
  for (const transition of all.toReversed()) {
    bytes += Buffer.byteLength(JSON.stringify(transition));
    const wanted = kept.length < KEPT_TRANSITIONS || transition.sequence > delivered;
    if (kept.length >= steps.length && (!wanted || bytes > MAX_TRANSITION_BYTES)) break;
    kept.unshift(transition);
  }
  return kept;
}
