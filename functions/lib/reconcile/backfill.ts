import { requiredInputs } from "./availability.ts";
import { type Reconcile, reconcile } from "./reconcile.ts";
import { combined, type SliceReport } from "./report.ts";

const MAX_ROUNDS = 3;

/**
 * Reconciles until a round writes nothing. The lock does not cover the inputs, so a write can be stale as it lands,
 * and here nobody is watching to notice.
 */
export async function backfill(options: Reconcile): Promise<SliceReport[]> {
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
