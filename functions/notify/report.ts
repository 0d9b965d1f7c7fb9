import { messageOf } from "../lib/errors.ts";
import { isFailure } from "../lib/kube/api-error.ts";
import type { Entry, Outcome, SliceReport } from "../lib/reconcile/report.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../lib/record/fleet-rollout.ts";
import { notifiedOf, recordedAt } from "./ledger.ts";
import { unverifiedQueues } from "./queue.ts";
import type { Failure } from "./records.ts";

export const NAME = "notify";

/** A destination that fails for a moment is no failure of ours, since the record keeps what it is owed. */
const LATE_MS = 15 * 60_000;

/** What became of a record that had work when the invocation began. */
export function recordEntry(
  before: FleetRollout,
  after: FleetRollout | undefined,
  failure: Failure | undefined,
  dryRun: boolean,
): Entry {
  const { namespace, name, owners } = before;
  const [from, to] = [notifiedOf(before).sequence, after ? notifiedOf(after).sequence : null];
  const changes = from === to ? [] : [{ path: ["status", "notified", "sequence"], from, to }];
  const outcome: Outcome = failure
    ? { outcome: "failed", changes, reason: messageOf(failure.error) }
    : dryRun || changes.length > 0
      ? { outcome: dryRun ? "drifted" : "patched", changes }
      : { outcome: "held", changes, reason: "it waits for a destination's turn" };
  return {
    scope: owners[0] ?? {},
    requeue: failure && !isFailure(failure.error, "refused") ? "retry" : undefined,
    result: { slice: NAME, kind: FLEET_ROLLOUT.kind, namespace, name, ...outcome },
  };
}

export function destinationFailure(name: string, reason: string): Entry {
  return {
    scope: {},
    result: { slice: NAME, kind: "Destination", name, outcome: "failed", changes: [], reason },
  };
}

export function reportOf(records: readonly FleetRollout[], entries: readonly Entry[]): SliceReport {
  const late = [...unverifiedQueues(records)]
    .filter(([, { debts }]) =>
      debts.some(({ record, owed }) => recordedAt(record, owed.sequence) < Date.now() - LATE_MS),
    )
    .map(([name]) => destinationFailure(name, "it has been owed a notification for over 15 minutes"));
  return { slice: NAME, checked: records.length, entries: [...entries, ...late] };
}
