import { requiredInputs } from "./availability.ts";
import { type Reconcile, reconcile } from "./reconcile.ts";
import { isRepairSlice } from "./repair-slice.ts";
import { combined, reasonToRetry, type SliceReport, skipped } from "./report.ts";
import type { Job, Slice } from "./slice.ts";

const MAX_ROUNDS = 3;

export interface Backfill extends Job {
  readonly slices: readonly Slice[];
}

/** Repairs Fleet's status, and then brings the records up to date. */
export async function backfill(options: Backfill): Promise<SliceReport[]> {
  const reports = await repair({ ...options, slices: options.slices.filter(isRepairSlice) });
  for (const slice of options.slices.filter((one) => !isRepairSlice(one))) {
    const report = await slice.reconcile(options);
    // A user may have the rights to repair and none on records. Skip those, unless nothing else was asked for.
    const reason = report.notGranted && options.slices.length > 1 ? reasonToRetry(report) : undefined;
    reports.push(reason === undefined ? report : skipped(slice.name, reason));
  }
  return reports;
}

/**
 * Reconciles until a round writes nothing. A patch's resourceVersion does not cover its inputs, so a write can be
 * stale as it lands, and a backfill has no watch that would notice.
 */
async function repair(options: Reconcile): Promise<SliceReport[]> {
  const reports = new Map<string, SliceReport>();
  let { slices } = options;
  for (let round = 1; round <= MAX_ROUNDS && slices.length > 0; round++) {
    const latest = await reconcile({ ...options, slices });
    for (const report of latest) reports.set(report.slice, combined(reports.get(report.slice), report));
    if (options.dryRun || options.signal.aborted) break;
    const unsettled = slices.filter((_, index) => latest[index]?.entries.some(({ requeue }) => requeue));
    // One slice's targets can be another's inputs.
    const written = unsettled.flatMap(({ targets }) => targets.models);
    slices = options.slices.filter(
      (slice) => unsettled.includes(slice) || requiredInputs(slice).some((model) => written.includes(model)),
    );
  }
  return [...reports.values()];
}
