import { setTimeout as sleep } from "node:timers/promises";
import { type Scope, scopeKey } from "../../../events/scope.ts";
import { isFailure } from "../kube/api-error.ts";
import type { KubeObject } from "../kube/model.ts";
import { Store } from "../store/store.ts";
import { probe, skipReason } from "./availability.ts";
import { type Comparison, entryFor, evaluate, fingerprint, scopesIn } from "./evaluate.ts";
import { readGuards, readSlices, readsOf } from "./read.ts";
import { type Inputs, inputsOf, type RepairSlice, schemaFieldsOf } from "./repair-slice.ts";
import { type SliceReport, skipped, unreadable } from "./report.ts";
import type { Settings } from "./settings.ts";
import type { Job } from "./slice.ts";
import { writeAll } from "./write.ts";

/** By scope key, the fingerprint that the scope had. */
export type Fingerprints = ReadonlyMap<string, string>;

export interface Reconcile extends Job {
  readonly slices: readonly RepairSlice[];
  /** What a caller with watches saw. Only these scopes are reconciled, and one that has changed since is held. */
  readonly firstLook?: Fingerprints | undefined;
}

export function repairSlice<Target extends KubeObject, Given extends Inputs>(
  declaration: Omit<RepairSlice<Target, Given>, "reads" | "schemas" | "reconcile">,
): RepairSlice<Target, Given> {
  const slice: RepairSlice<Target, Given> = {
    ...declaration,
    reads: (scope) => readsOf(slice, scope),
    schemas: [...new Set(schemaFieldsOf(declaration).map(({ kind }) => kind))],
    reconcile: (job) => reconcileSlice(slice, job),
  };
  return slice;
}

export async function reconcileSlice(slice: RepairSlice, job: Omit<Reconcile, "slices">): Promise<SliceReport> {
  const [report] = await reconcile({ ...job, slices: [slice] });
  return report as SliceReport;
}

/** Reads each kind once for all the slices, computes and patches. Never rejects: what goes wrong is in the reports. */
export async function reconcile(options: Reconcile): Promise<SliceReport[]> {
  const store = new Store();
  const { client, slices, scope, signal } = options;
  const unable = await Promise.all(
    slices.map((slice) =>
      probe(client, store, slice, scope, signal).then(
        (reason) => (reason === undefined ? undefined : skipped(slice.name, reason)),
        (error: unknown) => ({
          ...unreadable(slice.name, slice.targets.models, scope, error),
          notGranted: isFailure(error, "denied"),
        }),
      ),
    ),
  );
  const able = slices.filter((_, index) => !unable[index]);
  const errors = await readSlices(store, able, options);

  return Promise.all(
    slices.map(async (slice, index) => {
      try {
        if (errors.has(slice)) throw errors.get(slice);
        return unable[index] ?? (await writeAll(slice, await examine(slice, store, options), options));
      } catch (error) {
        return unreadable(slice.name, slice.targets.models, scope, signal.aborted ? signal.reason : error);
      }
    }),
  );
}

/** Reports on objects that cannot change or be written, such as saved ones. */
export function checkStore(slice: RepairSlice, store: Store, scope: Scope, settings: Settings): SliceReport {
  const reason = skipReason(slice, store);
  if (reason !== undefined) return skipped(slice.name, reason);
  const { checked, repairs, entries } = evaluate(slice, store, scopesIn(slice, store, scope), settings);
  const drifted = repairs.map((repair) => entryFor(slice, repair, { outcome: "drifted", changes: repair.changes }));
  return { slice: slice.name, checked, entries: [...entries, ...drifted] };
}

/** Empty strings for a slice that takes no second look, so that its scopes are named and none seems to have moved. */
export function fingerprintsOf(slice: RepairSlice, store: Store, scopes: readonly Scope[]): Fingerprints {
  return new Map(scopes.map((scope) => [scopeKey(scope), slice.secondLookMs ? fingerprint(slice, store, scope) : ""]));
}

async function examine(slice: RepairSlice, firstStore: Store, options: Reconcile): Promise<Comparison> {
  const { scope, settings, signal } = options;
  let [store, firstLook] = [firstStore, options.firstLook];
  const scopes = (): Scope[] =>
    scopesIn(slice, store, scope).filter((one) => options.firstLook?.has(scopeKey(one)) ?? true);
  let comparison = evaluate(slice, store, scopes(), settings);

  if (slice.secondLookMs && !firstLook && comparison.repairs.length > 0) {
    firstLook = fingerprintsOf(slice, store, scopes());
    await sleep(slice.secondLookMs, undefined, { signal });
    store = new Store(store.fields);
    for (const error of (await readSlices(store, [slice], options)).values()) throw error;
  }

  // Guards and the second read can only hold a write back, so neither matters unless something was found.
  const guarded = inputsOf(slice).some(({ guard }) => guard);
  if ((guarded || store !== firstStore) && comparison.repairs.length + comparison.entries.length > 0) {
    await readGuards(store, slice, options);
    comparison = evaluate(slice, store, scopes(), settings);
  }
  return firstLook ? holdMoved(slice, comparison, firstLook, store) : comparison;
}

function holdMoved(slice: RepairSlice, comparison: Comparison, firstLook: Fingerprints, store: Store): Comparison {
  const { repairs, entries } = comparison;
  const secondLook = fingerprintsOf(slice, store, [...new Set(repairs.map(({ scope }) => scope))]);
  const moved = ({ scope }: { scope: Scope }): boolean =>
    firstLook.get(scopeKey(scope)) !== secondLook.get(scopeKey(scope));
  const reason = "it is still changing, and Fleet goes first";
  const held = repairs
    .filter(moved)
    .map((repair) => entryFor(slice, repair, { outcome: "held", changes: repair.changes, reason }, "recheck"));
  return { ...comparison, repairs: repairs.filter((repair) => !moved(repair)), entries: [...entries, ...held] };
}
