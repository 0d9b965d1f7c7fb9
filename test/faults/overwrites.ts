import { isDeepStrictEqual } from "node:util";
import { parseObject } from "../../functions/lib/kube/model.ts";
import { ownedValues } from "../../functions/lib/reconcile/owned.ts";
import { REPAIR_SLICES } from "../../functions/slices.ts";
import { checkObjects } from "../support/reconcile.ts";

const isSame = (a, b) =>
  a.apiVersion === b.apiVersion &&
  a.kind === b.kind &&
  a.metadata.namespace === b.metadata.namespace &&
  a.metadata.name === b.metadata.name;

/**
 * Finds a write of ours that replaced a right value with one from older inputs than that value's own. A value that was
 * right at some moment since another writer last wrote is excused: no reader can know that inputs are about to change back.
 */
export function laggingOverwrite(server, writes) {
  const ours = new Map(writes.map((write) => [write.version, write]));
  const history = server.history();
  return history.find(({ version, before, after }) => {
    if (!ours.has(version)) return false;
    const slice = REPAIR_SLICES.find(({ targets }) => targets.models.some(({ kind }) => kind === after.kind));
    const { targets } = slice;
    const model = targets.models.find(({ kind }) => kind === after.kind);
    const owned = (object) => object && ownedValues(targets.owned, targets.stored(parseObject(model, object)));
    const isRightAt = (at, target) => {
      const objects = [...server.objectsAt(at).filter((one) => !isSame(one, target)), target];
      const { results, skipped } = checkObjects(objects, { slices: [slice], complete: true });
      const isTarget = ({ kind, namespace, name }) =>
        isSame(target, { ...target, kind, metadata: { namespace, name } });
      return skipped.length === 0 && !results.some(isTarget);
    };
    if (!isRightAt(version - 1, before)) return false;

    const theirs = history.findLast(
      (entry) =>
        entry.version <= ours.get(version).computedFor &&
        !ours.has(entry.version) &&
        isSame(entry.stamped, after) &&
        !isDeepStrictEqual(owned(entry.before), owned(entry.after)),
    );
    for (let at = theirs.version; at < version; at++) if (isRightAt(at, after)) return false;
    return true;
  });
}
