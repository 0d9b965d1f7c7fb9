import { isFailure } from "../kube/api-error.ts";
import { FLEET_ROLLOUT } from "../record/fleet-rollout.ts";
import { type SliceReport, skipped, unreadable } from "./report.ts";
import type { Job } from "./slice.ts";

/** Does the work of a slice of records, unless their CRD is missing. Never rejects: what goes wrong is in the report. */
export async function withRecords(slice: string, job: Job, work: () => Promise<SliceReport>): Promise<SliceReport> {
  const { client, scope, signal } = job;
  try {
    if (!(await client.serves(FLEET_ROLLOUT, signal))) return skipped(slice, FLEET_ROLLOUT.whenAbsent);
    return await work();
  } catch (error) {
    const report = unreadable(slice, [FLEET_ROLLOUT], scope, signal.aborted ? signal.reason : error);
    return { ...report, notGranted: isFailure(error, "denied") };
  }
}
