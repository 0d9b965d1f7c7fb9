import { isFailure } from "../kube/api-error.ts";
import { FLEET_ROLLOUT } from "../record/fleet-rollout.ts";
import { type SliceReport, skipped, unreadable } from "./report.ts";
import type { Job } from "./slice.ts";

/** Runs a slice that writes FleetRollouts, or skips it without their CRD. Never rejects: errors are in the report. */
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
