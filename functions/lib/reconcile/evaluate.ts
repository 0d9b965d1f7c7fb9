import { hash } from "node:crypto";
import { overlaps, type Scope, scopeKey } from "../../../events/scope.ts";
import type { JsonObject } from "../json.ts";
import { refKey } from "../kube/kind.ts";
import type { KubeObject, Model } from "../kube/model.ts";
import { checkHeap } from "../store/capacity.ts";
import type { Store } from "../store/store.ts";
import { type Change, changesBetween } from "./owned.ts";
import { type Context, type Input, inputsOf, type RepairSlice, seenOf } from "./repair-slice.ts";
import type { Entry, Outcome, Requeue } from "./report.ts";
import type { Settings } from "./settings.ts";

interface ScopedTarget {
  readonly scope: Scope;
  readonly model: Model;
  readonly target: KubeObject;
}

/** A target that differs from its right value, and that no rule holds. */
export interface Repair extends ScopedTarget {
  readonly right: JsonObject;
  readonly changes: readonly Change[];
}

export interface Comparison {
  checked: number;
  /** How many targets and inputs there were. */
  size: number;
  readonly repairs: Repair[];
  /** Held and failed targets. */
  readonly entries: Entry[];
}

export function entryFor(
  slice: RepairSlice,
  { scope, model, target }: ScopedTarget,
  outcome: Outcome,
  requeue?: Requeue,
): Entry {
  const { namespace, name } = target;
  return { scope, requeue, result: { slice: slice.name, kind: model.kind, namespace, name, ...outcome } };
}

/** The units of work inside a scope of any width. */
export function scopesIn(slice: RepairSlice, store: Store, within: Scope): Scope[] {
  const scopes = new Map<string, Scope>();
  for (const model of slice.targets.models) {
    for (const target of store.table(model).all()) {
      const scope = slice.targets.scopeOf(target, model.kind);
      if (scope && overlaps(scope, within)) scopes.set(scopeKey(scope), scope);
    }
  }
  return [...scopes.values()];
}

export function targetsOf(slice: RepairSlice, store: Store, scope: Scope): ScopedTarget[] {
  return slice.targets.models.flatMap((model) =>
    slice.targets.select(store.table(model), scope).map((target) => ({ scope, model, target })),
  );
}

export function selected(input: Input, store: Store, first: ScopedTarget | undefined): KubeObject[] {
  return first ? input.select(store.table(input.model), first.scope, first.target) : [];
}

/** Compares the targets of these scopes with their right values. Pure. */
export function evaluate(slice: RepairSlice, store: Store, scopes: readonly Scope[], settings: Settings): Comparison {
  const comparison: Comparison = { checked: 0, size: 0, repairs: [], entries: [] };
  const context: Context = {
    settings,
    has: (field) => store.has(field),
    isDenied(guard) {
      const { state } = store.table(guard);
      return state.name === "unavailable" && state.denied === true;
    },
  };

  for (const scope of scopes) {
    checkHeap();
    const scopedTargets = targetsOf(slice, store, scope);
    comparison.size += scopedTargets.length;
    const inputs: Record<string, KubeObject[]> = {};
    // A sum that leaves out an input would be wrong, so a malformed one fails its targets.
    let inputProblem: string | undefined;
    for (const [name, input] of Object.entries(slice.inputs)) {
      inputs[name] = selected(input, store, scopedTargets[0]);
      comparison.size += inputs[name].length;
      const malformed = inputs[name].find(({ problem }) => problem !== undefined);
      inputProblem ??= malformed && `${input.model.kind} ${refKey(malformed)} is malformed: ${malformed.problem}`;
    }

    for (const scoped of scopedTargets) {
      const { target } = scoped;
      if (target.deleting) continue;
      const reason = target.problem === undefined ? inputProblem : `it is malformed: ${target.problem}`;
      if (reason !== undefined) {
        comparison.checked++;
        comparison.entries.push(entryFor(slice, scoped, { outcome: "failed", reason, changes: [] }));
        continue;
      }

      const decision = slice.compute(target, inputs, context);
      if (decision.type === "not-ours") continue;
      comparison.checked++;
      const { owned, stored } = slice.targets;
      const changes = decision.right ? changesBetween(owned, stored(target), decision.right) : [];
      if (decision.right && changes.length === 0) continue;
      if (decision.type === "write") comparison.repairs.push({ ...scoped, right: decision.right, changes });
      else {
        const entry = entryFor(slice, scoped, { outcome: "held", reason: decision.reason, changes });
        comparison.entries.push({ ...entry, overridable: decision.overridable });
      }
    }
  }
  return comparison;
}

/** A digest of one scope's targets and inputs, without its guards, to tell whether any has changed. */
export function fingerprint(slice: RepairSlice, store: Store, scope: Scope): string {
  const { targets } = slice;
  const scopedTargets = targetsOf(slice, store, scope);
  const lines = [
    ...scopedTargets.map(({ target }) => [refKey(target), seenOf(targets, target), targets.stored(target)]),
    ...inputsOf(slice)
      .filter(({ guard }) => !guard)
      .flatMap((input) => selected(input, store, scopedTargets[0]).map((one) => [refKey(one), seenOf(input, one)])),
  ].map((line) => JSON.stringify(line));
  return hash("sha1", lines.sort().join("\n"));
}
