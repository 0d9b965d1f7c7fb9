import type { Entry, Outcome, SliceReport } from "../lib/reconcile/report.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../lib/record/fleet-rollout.ts";
import { notifiedOf, queuesOf, recordedAt } from "./ledger.ts";
import { notify } from "./slice.ts";

/** A destination that fails for a moment is no failure of ours, since the record keeps what it is owed. */
const LATE_MS = 15 * 60_000;

/** For a record that had work at the start, and is as it is now. */
export function recordEntry(before: FleetRollout, after: FleetRollout | undefined, dryRun: boolean): Entry {
  const { namespace, name, owners } = before;
  const [from, to] = [notifiedOf(before).sequence, after ? notifiedOf(after).sequence : null];
  const changes = from === to ? [] : [{ path: ["status", "notified", "sequence"], from, to }];
  const outcome: Outcome =
    dryRun || changes.length > 0
      ? { outcome: dryRun ? "drifted" : "patched", changes }
      : { outcome: "held", changes, reason: "it waits for a destination's turn" };
  return {
    scope: owners[0] ?? {},
    result: { slice: notify.name, kind: FLEET_ROLLOUT.kind, namespace, name, ...outcome },
  };
}

export function destinationFailure(name: string, reason: string): Entry {
  return {
    scope: {},
    result: { slice: notify.name, kind: "Destination", name, outcome: "failed", changes: [], reason },
  };
}

export function reportOf(records: readonly FleetRollout[], entries: readonly Entry[]): SliceReport {
  const late = [...queuesOf(records)]
    .filter(([, { debts }]) =>
      debts.some(({ record, sequence }) => recordedAt(record, sequence) < Date.now() - LATE_MS),
    )
    .map(([name]) => destinationFailure(name, "it has been owed a notification for over 15 minutes"));
  return { slice: notify.name, checked: records.length, entries: [...entries, ...late] };
}
