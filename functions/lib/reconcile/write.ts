import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import type { Scope } from "../../../events/scope.ts";
import { messageOf } from "../errors.ts";
import { isFailure } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { type KubeObject, type Model, parseObject } from "../kube/model.ts";
import { type Comparison, entryFor, type Repair } from "./evaluate.ts";
import { changesBetween, lockedPatch } from "./owned.ts";
import { type RepairSlice, seenOf, subresourceOf } from "./repair-slice.ts";
import type { Entry, SliceReport } from "./report.ts";

/** More at a time does not raise the rate that an API server takes. */
const CONCURRENT_WRITES = 8;
const MAX_RESENDS = 2;

export interface WriteOptions {
  readonly client: KubeClient;
  readonly dryRun: boolean;
  /** Stops new writes. Those in flight are left to finish, so that we can report what was written. */
  readonly signal: AbortSignal;
  /** The targets come from a watch. After a conflict it will bring the newer version, so we do not read that. */
  readonly watched?: boolean | undefined;
  /** Called as each write ends, so that it is logged even if the process dies before its report. */
  readonly onWrite?: ((entry: Entry) => void) | undefined;
  /** Called with a target as the server stored it after our patch. */
  readonly onPatched?: ((model: Model, target: KubeObject) => void) | undefined;
}

/** Never rejects: what goes wrong is in the report. */
export async function writeAll(
  slice: RepairSlice,
  comparison: Comparison,
  options: WriteOptions,
): Promise<SliceReport> {
  // Where we lack the right to patch one of a scope's targets, we do not try the others.
  const denials = new Map<Scope, unknown>();
  const repair = async (one: Repair): Promise<Entry | undefined> => {
    const { scope, changes } = one;
    if (options.dryRun || options.signal.aborted) return entryFor(slice, one, { outcome: "drifted", changes });
    try {
      if (denials.has(scope)) throw denials.get(scope);
      const entry = await write(slice, one, options);
      if (entry) options.onWrite?.(entry);
      return entry;
    } catch (error) {
      if (isFailure(error, "gone")) return undefined;
      if (isFailure(error, "denied")) denials.set(scope, error);
      const requeue = isFailure(error, "refused") ? undefined : "retry";
      const entry = entryFor(slice, one, { outcome: "failed", changes, reason: messageOf(error) }, requeue);
      return isFailure(error, "conflict") ? { ...entry, conflict: true } : entry;
    }
  };
  const written = await pMap(comparison.repairs, repair, { concurrency: CONCURRENT_WRITES });
  const entries = [...comparison.entries, ...written.filter((entry) => entry !== undefined)];
  return { slice: slice.name, checked: comparison.checked, entries };
}

/** Sends one locked patch. Returns nothing when the target is gone, or someone else has put it right. */
async function write(slice: RepairSlice, repair: Repair, options: WriteOptions): Promise<Entry | undefined> {
  const { client, watched, onPatched } = options;
  const { targets } = slice;
  const { model, right, changes } = repair;
  // Never aborted: a write in flight is left to finish.
  const { signal } = new AbortController();
  const isRight = (target: KubeObject): boolean =>
    target.problem === undefined && changesBetween(targets.owned, targets.stored(target), right).length === 0;
  const changed = entryFor(
    slice,
    repair,
    { outcome: "held", changes, reason: "it changed after we read it" },
    "recheck",
  );

  for (let target = repair.target, resends = 0; ; resends++) {
    try {
      const patch = lockedPatch(targets.owned, targets.stored(target), target.resourceVersion, right);
      const patched = parseObject(model, await client.patch(model, target, subresourceOf(targets), patch, signal));
      onPatched?.(model, patched);
      if (isRight(patched)) return entryFor(slice, repair, { outcome: "patched", changes }, "recheck");
      const reason = "the server stored other values than we sent; check its CRD and mutating webhooks";
      return entryFor(slice, repair, { outcome: "failed", changes, reason });
    } catch (error) {
      if (!isFailure(error, "conflict") || resends === MAX_RESENDS) throw error;
      if (watched) return changed;
    }

    // Only the target is read again: Fleet rewrites a rolling GitRepo so often that relisting would never catch up.
    const object = await client.get(model, target, signal);
    const fresh = object === undefined ? undefined : parseObject(model, object);
    if (!fresh || fresh.deleting) return undefined;
    const sameSpec = isDeepStrictEqual(seenOf(targets, target), seenOf(targets, fresh));
    if (sameSpec && isRight(fresh)) return undefined;
    // Whoever changed the owned values may have seen newer inputs than we did.
    if (!sameSpec || changesBetween(targets.owned, targets.stored(target), targets.stored(fresh)).length > 0) {
      return changed;
    }
    target = fresh;
  }
}
