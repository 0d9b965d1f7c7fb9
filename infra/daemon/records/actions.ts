import { changeEvent } from "../../../events/change-event.ts";
import { BUNDLE_DEPLOYMENT } from "../../../functions/lib/fleet/kinds.ts";
import type { KubeClient } from "../../../functions/lib/kube/client.ts";
import { resourceName } from "../../../functions/lib/kube/kind.ts";
import { isOlder } from "../../../functions/lib/kube/model.ts";
import type { RecordSlice } from "../../../functions/lib/reconcile/record-slice.ts";
import { reconcileRecords } from "../../../functions/lib/reconcile/records.ts";
import { logRepair, logUnwritten } from "../../../functions/lib/reconcile/result-log.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { allow } from "../../../functions/lib/timing.ts";
import type { Outbox } from "../engine/outbox.ts";
import { newest } from "../repairs/freshness.ts";
import type { Telemetry } from "../telemetry.ts";
import type { RecordAction } from "./controller.ts";

/** A function is given this long, and more for a backlog, before its worker goes on to the next event. */
const FUNCTION_MS = 5000;
const MS_PER_SOURCE = 100;

export interface ReconcilingOptions {
  readonly client: KubeClient;
  readonly store: Store;
  readonly dryRun: boolean;
  readonly telemetry: Telemetry;
  readonly signal: AbortSignal;
}

/** What `run` does: the same as a function, with the help of its store. */
export function reconciling(
  slice: RecordSlice,
  { client, store, dryRun, telemetry, signal }: ReconcilingOptions,
): RecordAction {
  const records = store.table(FLEET_ROLLOUT);
  return {
    repeatMs: dryRun ? 60_000 : 1000,
    async act({ scope, observed, view }) {
      const report = await reconcileRecords(slice, {
        ...{ client, dryRun, signal, scope, observed, view },
        onWrite: (entry) => logRepair(telemetry.log, entry),
        // At once, so that the next write starts from it. A watch that is past it knows better.
        onStored: (record) => isOlder(records.version, record.resourceVersion) && records.put(record),
      });
      // A read that our own stop cut short is no failure.
      if (!signal.aborted) logUnwritten(telemetry.log, [report]);
      for (const { result } of report.entries) telemetry.outcomes.inc({ slice: slice.name, outcome: result.outcome });
      return report.entries.flatMap((entry) => (entry.result.outcome === "failed" ? entry.scope : []));
    },
  };
}

/** What `forward` does: one event. It holds its worker until the function has written, which bounds their rate. */
export function announcing(slice: RecordSlice, outbox: Outbox): RecordAction {
  return {
    repeatMs: 15_000,
    async act({ scope, cause, observed, view, mended }) {
      // The server's cache is sure to reach a version that one of its objects had.
      const deployments = view?.store.table(BUNDLE_DEPLOYMENT).ownedBy(scope) ?? [];
      const version = newest(deployments.map(({ resourceVersion }) => resourceVersion));
      const notOlderThan = version ? { [resourceName(BUNDLE_DEPLOYMENT)]: version } : undefined;
      await outbox.send(changeEvent(slice.name, scope, cause, { notOlderThan, observed: [...observed] }), mended);
      await allow(FUNCTION_MS + MS_PER_SOURCE * observed.length, mended);
      return [];
    },
  };
}
