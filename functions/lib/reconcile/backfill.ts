import { isDeepStrictEqual } from "node:util";
import type { Change } from "../slice/owned.ts";
import { requiredInputs } from "./availability.ts";
import { type Reconcile, reconcile } from "./reconcile.ts";
import { type Entry, entryKey, type SliceReport } from "./report.ts";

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

/** What was patched stays on record; of everything else, the later round knows better. */
function combined(earlier: SliceReport | undefined, later: SliceReport): SliceReport {
  if (!earlier) return later;
  const patched = earlier.entries.filter(({ result }) => result.outcome === "patched");
  const entries = new Map(patched.map((entry) => [entryKey(entry), entry]));
  for (const entry of later.entries) {
    const before = entries.get(entryKey(entry));
    if (!before || entry.result.outcome === "failed") entries.set(entryKey(entry), entry);
    else if (entry.result.outcome === "patched") entries.set(entryKey(entry), patchedTwice(before, entry));
  }
  return { ...later, checked: Math.max(earlier.checked, later.checked), entries: [...entries.values()] };
}

function patchedTwice(first: Entry, second: Entry): Entry {
  const changes = new Map<string, Change>();
  for (const change of [...first.result.changes, ...second.result.changes]) {
    const key = JSON.stringify(change.path);
    changes.set(key, { ...(changes.get(key) ?? change), to: change.to });
  }
  const net = [...changes.values()].filter(({ from, to }) => !isDeepStrictEqual(from, to));
  return { ...second, result: { ...second.result, changes: net } };
}
