import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../errors.ts";
import { isFailure } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { changesBetween, lockedPatch } from "../slice/owned.ts";
import type { Slice } from "../slice/slice.ts";
import { type Observed, observe, subresourceOf, usedOf, type WellFormed } from "../slice/view.ts";
import { entryFor, type Repair } from "./evaluate.ts";
import type { Entry } from "./report.ts";

const MAX_RESENDS = 2;

/** Sends one locked patch. Returns nothing when the target is gone, or someone else has put it right. Never throws. */
export async function write(
  client: KubeClient,
  slice: Slice,
  repair: Repair,
  signal: AbortSignal,
): Promise<Entry | undefined> {
  const { view, right, changes } = repair;
  const isRight = (target: Observed): boolean =>
    target.problem === undefined && changesBetween(view.owned, target.stored, right).length === 0;

  try {
    for (let target = repair.observed, resends = 0; ; resends++) {
      try {
        const patch = lockedPatch(view.owned, target, right);
        const stored = observe(view, await client.patch(view.kind, target, subresourceOf(view), patch, signal));
        if (isRight(stored)) return entryFor(slice, repair, { outcome: "patched", changes }, "follow");
        const reason = "the server stored other values than we sent; check its CRD and mutating webhooks";
        return entryFor(slice, repair, { outcome: "failed", changes, reason });
      } catch (error) {
        if (!isFailure(error, "conflict") || resends === MAX_RESENDS) throw error;
      }

      // Only the target is read again: Fleet rewrites a rolling GitRepo so often that relisting would never catch up.
      const object = await client.get(view.kind, target, signal);
      const fresh = object === undefined ? undefined : observe(view, object);
      if (!fresh || fresh.deleting) return undefined;
      if (!sameToComputation(target, fresh)) {
        if (isRight(fresh) && isDeepStrictEqual(usedOf(target), usedOf(fresh))) return undefined;
        return entryFor(slice, repair, { outcome: "held", changes, reason: "it changed after we read it" }, "follow");
      }
      target = fresh;
    }
  } catch (error) {
    if (isFailure(error, "gone")) return undefined;
    const sequel = isFailure(error, "refused") ? undefined : "retry";
    return entryFor(slice, repair, { outcome: "failed", changes, reason: messageOf(error) }, sequel);
  }
}

/** Owned values count too: whoever changed them may have seen newer inputs than we did. */
function sameToComputation(read: WellFormed, fresh: Observed): fresh is WellFormed {
  return (
    fresh.problem === undefined &&
    isDeepStrictEqual([read.scopes, read.fields, read.stored], [fresh.scopes, fresh.fields, fresh.stored])
  );
}
