import type { SeenVersions } from "../../../events/change-event.ts";
import type { Scope } from "../../../events/scope.ts";
import type { KubeClient } from "../kube/client.ts";
import { type Kind, namesOneObject, resourceName } from "../kube/kind.ts";
import { isOlder, type KubeObject, type Model } from "../kube/model.ts";
import { fill, mergeReads, type Read } from "../store/listing.ts";
import type { Store } from "../store/store.ts";
import { requiredInputs, targetModels } from "./availability.ts";
import { inputsOf, type RepairSlice } from "./repair-slice.ts";

export interface ReadOptions {
  readonly client: KubeClient;
  readonly scope: Scope;
  readonly signal: AbortSignal;
  readonly notOlderThan?: SeenVersions | undefined;
  readonly onRead?: ((kind: Kind, objects: number) => void) | undefined;
}

/** Everything that a slice reads for a scope. `only` is the scope's target, where it has just one. */
export function readsOf(slice: RepairSlice, scope: Scope, only?: KubeObject): Read[] {
  return [
    ...targetModels(slice, scope).map((model) => ({ model, query: slice.targets.locate(scope) })),
    ...inputsOf(slice).map(({ model, guard, locate }) => ({ model, query: locate(scope, only), optional: guard })),
  ];
}

/** Targets before their inputs, so that our patch conflicts if someone has since written a value from newer inputs. */
function inReadingOrder(slices: readonly RepairSlice[], scope: Scope): Model[] {
  const ordered = new Set<Model>();
  const add = (model: Model): void => {
    for (const slice of slices) if (requiredInputs(slice).includes(model)) targetModels(slice, scope).forEach(add);
    ordered.add(model);
  };
  slices.flatMap(requiredInputs).forEach(add);
  return [...ordered];
}

/** Lists each kind once for all the slices, except guards. Returns the error of each slice whose read failed. */
export async function readSlices(
  store: Store,
  slices: readonly RepairSlice[],
  { client, scope, signal, notOlderThan = {}, onRead }: ReadOptions,
): Promise<Map<RepairSlice, unknown>> {
  const errors = new Map<RepairSlice, unknown>();
  const targetsOf = (slice: RepairSlice): KubeObject[] =>
    slice.targets.models.flatMap((model) => store.table(model).all());

  for (const model of inReadingOrder(slices, scope)) {
    const able = slices.filter((slice) => !errors.has(slice));
    const usingAsInput = able.filter((slice) => requiredInputs(slice).includes(model) && targetsOf(slice).length > 0);
    const readers = able.filter((slice) => usingAsInput.includes(slice) || targetModels(slice, scope).includes(model));
    const reads = readers.flatMap((slice) => {
      const [first, second] = targetsOf(slice);
      return readsOf(slice, scope, second ? undefined : first);
    });
    const read = mergeReads(reads).find((one) => one.model === model);
    if (!read) continue;

    const table = store.table(model);
    const options = { signal, onRead: (objects: number) => onRead?.(model, objects) };
    // A target that is newer than the cached inputs may have been computed from inputs that the cache lacks.
    // If the forwarder had seen that target too, it has already checked that the inputs' version is new enough.
    const cacheLags = (target: Model): boolean =>
      store
        .table(target)
        .all()
        .some(({ resourceVersion }) =>
          [table.version, notOlderThan[resourceName(target)] ?? ""].every((seen) => isOlder(seen, resourceVersion)),
        );
    try {
      // A GET, unlike a list, does not return the cache's version, so we could not tell whether the cache lags.
      const isSingleInput = usingAsInput.length > 0 && namesOneObject(model, read.query);
      const version = isSingleInput ? undefined : notOlderThan[resourceName(model)];
      await fill(client, table, read, { ...options, notOlderThan: version });
      if (version && usingAsInput.some((slice) => slice.targets.models.some(cacheLags))) {
        await fill(client, table, read, options);
      }
    } catch (error) {
      for (const slice of readers) errors.set(slice, error);
    }
  }
  return errors;
}

export async function readGuards(
  store: Store,
  slice: RepairSlice,
  { client, scope, signal }: ReadOptions,
): Promise<void> {
  const guards = readsOf(slice, scope).filter(({ optional }) => optional);
  await Promise.all(guards.map((read) => fill(client, store.table(read.model), read, { signal })));
}
