import { DELETED, type Incident, published } from "../../../events/incident.ts";
import { type HistoryEntry, wentLive } from "../../../events/record.ts";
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

/** An incident of a source, or of a workspace's clusters or Bundles. Those have no `name`, and are in `affected`. */
export interface PastIncident extends Omit<Incident, "kind"> {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string | undefined;
}

/** Newest first. With `since`, those that were open at any time after it. */
export function incidentsIn(records: readonly FleetRollout[], since = Number.NEGATIVE_INFINITY): PastIncident[] {
  return records
    .flatMap(({ owners: [owner], past }) => {
      const { kind = "", namespace = "", name } = owner ?? {};
      const all = owner ? past.incidents.map(published) : [];
      return all.map((one) => ({ kind, namespace, name: one.kind ? undefined : name, ...one }) as PastIncident);
    })
    .filter(({ endedAt }) => endedAt === undefined || msOf(endedAt) >= since)
    .sort(
      (a, b) =>
        msOf(b.startedAt) - msOf(a.startedAt) || byBytes(`${a.namespace} ${a.name}`, `${b.namespace} ${b.name}`),
    );
}

/** A median is null where nothing was timed. */
export interface Summary {
  readonly rollouts: number;
  readonly failed: number;
  readonly medianSecondsToLive: number | null;
  readonly incidents: number;
  readonly medianSecondsToRecover: number | null;
}

export function summaryOf(rollouts: readonly HistoryEntry[], incidents: readonly PastIncident[]): Summary {
  const recoverable = incidents.filter(({ type }) => type !== DELETED);
  return {
    rollouts: rollouts.length,
    failed: rollouts.filter(({ outcome }) => outcome === "failed").length,
    medianSecondsToLive: medianSeconds(rollouts.filter(wentLive).map((one) => [one.wantedAt, one.endedAt])),
    incidents: incidents.length,
    medianSecondsToRecover: medianSeconds(recoverable.map((one) => [one.startedAt, one.endedAt])),
  };
}

function medianSeconds(spans: readonly (readonly [string | undefined, string | undefined])[]): number | null {
  const sorted = spans
    .flatMap(([from, to]) => (from && to ? Math.max(msOf(to) - msOf(from), 0) : []))
    .sort((a, b) => a - b);
  const [low, high] = [sorted[Math.floor((sorted.length - 1) / 2)], sorted[Math.floor(sorted.length / 2)]];
  return low === undefined || high === undefined ? null : (low + high) / 2000;
}
