import type { HistoryEntry } from "../../../events/record.ts";
import { byBytes } from "../json.ts";
import type { FleetRollout } from "./fleet-rollout.ts";
import { msOf } from "./time.ts";

/** One rollout of one source. */
export interface PastRollout extends HistoryEntry {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

/** A rollout that a new record merely found does not count as a change. */
function changedSince({ initial, recordedAt, updatedAt }: HistoryEntry, since: number): boolean {
  return msOf(updatedAt) >= since && !(initial && updatedAt === recordedAt);
}

/** Newest first. With `since`, those that began, ended, broke or recovered after that time. */
export function rolloutsIn(records: readonly FleetRollout[], since?: number): PastRollout[] {
  const dated = records.flatMap(({ owners: [source], past }) => {
    if (!source) return [];
    const { kind = "", namespace = "", name = "" } = source;
    // A source's own rollouts keep their order, even if the clocks that dated them disagreed.
    let time = Number.POSITIVE_INFINITY;
    return past.history.map((entry) => {
      time = Math.min(time, msOf(entry.wantedAt ?? entry.recordedAt));
      return { time, key: `${namespace} ${kind} ${name}`, rollout: { kind, namespace, name, ...entry } };
    });
  });
  return dated
    .sort((a, b) => b.time - a.time || byBytes(a.key, b.key))
    .map(({ rollout }) => rollout)
    .filter((rollout) => since === undefined || changedSince(rollout, since));
}
