import { isFailure } from "../kube/api-error.ts";
import { FLEET_ROLLOUT } from "../record/fleet-rollout.ts";
import type { RecordJob, RecordReconciler } from "./record-slice.ts";
import { type SliceReport, skipped, unreadable } from "./report.ts";

/** Runs a slice of records, unless their CRD is missing. Never rejects: what goes wrong is in the report. */
export async function reconcileRecords(slice: RecordReconciler, job: RecordJob): Promise<SliceReport> {
  const { client, scope, signal } = job;
  try {
    if (!(await client.serves(FLEET_ROLLOUT, signal))) return skipped(slice.name, FLEET_ROLLOUT.whenAbsent);
    return await slice.reconcile(job);
  } catch (error) {
    const report = unreadable(slice.name, [FLEET_ROLLOUT], scope, signal.aborted ? signal.reason : error);
    return { ...report, notGranted: isFailure(error, "denied") };
  }
}
