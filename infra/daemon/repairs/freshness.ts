import type { SeenVersions } from "../../../events/change-event.ts";
import { namesOneObject, resourceName } from "../../../functions/lib/kube/kind.ts";
import { isOlder, type Model, newest } from "../../../functions/lib/kube/model.ts";
import { requiredInputs } from "../../../functions/lib/reconcile/availability.ts";
import { selected, targetsOf } from "../../../functions/lib/reconcile/evaluate.ts";
import { readsOf } from "../../../functions/lib/reconcile/read.ts";
import { inputsOf, modelsOf, type RepairSlice } from "../../../functions/lib/reconcile/repair-slice.ts";
import type { Read } from "../../../functions/lib/store/listing.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { Watches } from "../../follow/watches.ts";
import type { RepairTask } from "./task.ts";

/** A cached list comes in one piece, so a larger scope is left to paged reads. */
const MAX_CACHED_OBJECTS = 5000;
/** Milliseconds of the API server's CPU, as measured on etcd 3.4. */
const COST = { request: 10, cachedObject: 0.1, scannedObject: 0.4, listedObject: 0.7, wideRead: 500 };

/** Whether the inputs' watches have reached the targets' last write. If not, we could overwrite a newer value. */
export function hasCaughtUp(slice: RepairSlice, { scope, writtenAt, conflictedAt }: RepairTask, store: Store): boolean {
  return (
    modelsOf(slice).every((model) => store.table(model).state.name !== "syncing") &&
    targetsOf(slice, store, scope).every(({ target }) => target.resourceVersion !== conflictedAt) &&
    requiredInputs(slice).every((model) => !isOlder(store.table(model).version, writtenAt))
  );
}

/** Versions that let a live read of the scope come from the server's cache, and still hold all that we have seen. */
export function seenVersions(
  slice: RepairSlice,
  task: RepairTask,
  store: Store,
  watches: Watches,
): SeenVersions | undefined {
  const { scope, size, writtenAt } = task;
  if (size > MAX_CACHED_OBJECTS) return undefined;
  const targets = targetsOf(slice, store, scope);
  // What we have patched is stored ahead of its watch, and a list from before that would hide the drift.
  const listVersion = (model: Model): string | undefined => {
    const watched = watches.cacheVersion(model);
    const inputs = inputsOf(slice).filter((input) => input.model === model);
    const objects = [
      ...targets.flatMap((one) => (one.model === model ? one.target : [])),
      ...inputs.flatMap((input) => selected(input, store, targets[0])),
    ];
    return watched && newest([watched, ...objects.map(({ resourceVersion }) => resourceVersion)]);
  };
  const versions: SeenVersions = {};
  for (const { model, query, optional } of readsOf(slice, scope)) {
    const isTarget = slice.targets.models.includes(model);
    // For a single target, send its own version, so that the function can tell whether it has changed since.
    const version =
      isTarget && namesOneObject(model, query) ? store.table(model).get(query)?.resourceVersion : listVersion(model);
    const usable = isTarget || !(optional || slice.readsLive || isOlder(version ?? "", writtenAt));
    if (version && usable) versions[resourceName(model)] = version;
  }
  return Object.keys(versions).length > 0 ? versions : undefined;
}

/** The number of scopes like this one at which listing everything costs the API server less than reading each. */
export function batchFrom(
  slice: RepairSlice,
  { scope, size }: RepairTask,
  store: Store,
  seen: SeenVersions = {},
): number {
  const reads = readsOf(slice, scope, targetsOf(slice, store, scope)[0]?.target).filter(({ optional }) => !optional);
  const costOf = ({ model, query }: Read): number => {
    if (namesOneObject(model, query)) return 0;
    const table = store.table(model);
    const searched = query.namespace === undefined ? table.size : table.inNamespace(query.namespace).length;
    if (seen[resourceName(model)]) return COST.cachedObject * (query.labelSelector ? size : searched);
    return (query.labelSelector ? COST.scannedObject : COST.listedObject) * searched;
  };
  const wide = reads.reduce((sum, { model }) => sum + COST.listedObject * store.table(model).size, COST.wideRead);
  return wide / reads.reduce((sum, read) => sum + costOf(read), COST.request);
}
