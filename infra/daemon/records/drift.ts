import type { View } from "../../../functions/rollout-record/look.ts";
import { needOf } from "../../../functions/rollout-record/write.ts";
import type { Drift, Task } from "../engine/task.ts";

export interface RecordDrift<T extends Task = Task> extends Drift {
  readonly task: T;
  readonly view: View;
}

/** Compares a record with the view, and brings the task's counts up to date. */
export function driftOf<T extends Task>(
  task: T,
  view: View,
  canTell: boolean,
  dryRun: boolean | undefined,
  now: number,
): RecordDrift<T> {
  const { write, recheckAt = Number.POSITIVE_INFINITY } = canTell ? needOf(view, now) : {};
  const dueInMs = Math.max(Math.min(write?.at ?? recheckAt, recheckAt) - now, 0);
  task.drifted = Number(dueInMs === 0);
  if (dueInMs > 0) task.failed = 0;
  return { task, view, dueInMs, digest: write?.digest, once: dryRun, writes: 1 };
}
