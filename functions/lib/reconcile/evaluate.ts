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

interface Subject {
  readonly scope: Scope;
  readonly model: Model;
  readonly target: KubeObject;
}

/** A target that differs from its right value, and that no rule holds. */
export interface Repair extends Subject {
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
  { scope, model, target }: Subject,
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

export function targetsOf(slice: RepairSlice, store: Store, scope: Scope): Subject[] {
  return slice.targets.models.flatMap((model) =>
    slice.targets.select(store.table(model), scope).map((target) => ({ scope, model, target })),
  );
}

export function selected(input: Input, store: Store, first: Subject | undefined): KubeObject[] {
  return first ? input.select(store.table(input.model), first.scope, first.target) : [];
}

/** Compares the targets of these scopes with their right values. Pure. */
export function evaluate(slice: RepairSlice, store: Store, scopes: readonly Scope[], settings: Settings): Comparison {
  const findings: Comparison = { checked: 0, size: 0, repairs: [], entries: [] };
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
    const subjects = targetsOf(slice, store, scope);
    findings.size += subjects.length;
    const inputs: Record<string, KubeObject[]> = {};
    // A sum that leaves out an input would be wrong, so a malformed one fails its targets.
    let spoiler: string | undefined;
    for (const [name, input] of Object.entries(slice.inputs)) {
      inputs[name] = selected(input, store, subjects[0]);
      findings.size += inputs[name].length;
      const malformed = inputs[name].find(({ problem }) => problem !== undefined);
      spoiler ??= malformed && `${input.model.kind} ${refKey(malformed)} is malformed: ${malformed.problem}`;
    }

    for (const subject of subjects) {
      const { target } = subject;
      if (target.deleting) continue;
      const reason = target.problem === undefined ? spoiler : `it is malformed: ${target.problem}`;
      if (reason !== undefined) {
        findings.checked++;
        findings.entries.push(entryFor(slice, subject, { outcome: "failed", reason, changes: [] }));
        continue;
      }

      const decision = slice.compute(target, inputs, context);
      if (decision.type === "not-ours") continue;
      findings.checked++;
      const { owned, stored } = slice.targets;
      const changes = decision.right ? changesBetween(owned, stored(target), decision.right) : [];
      if (decision.right && changes.length === 0) continue;
      if (decision.type === "write") findings.repairs.push({ ...subject, right: decision.right, changes });
      else {
        const entry = entryFor(slice, subject, { outcome: "held", reason: decision.reason, changes });
        findings.entries.push({ ...entry, overridable: decision.overridable });
      }
    }
  }
  return findings;
}

/** A digest of all that the decisions of one scope rest on, but for its guards. */
export function fingerprint(slice: RepairSlice, store: Store, scope: Scope): string {
  const { targets } = slice;
  const subjects = targetsOf(slice, store, scope);
  const lines = [
    ...subjects.map(({ target }) => [refKey(target), seenOf(targets, target), targets.stored(target)]),
    ...inputsOf(slice)
      .filter(({ guard }) => !guard)
      .flatMap((input) => selected(input, store, subjects[0]).map((one) => [refKey(one), seenOf(input, one)])),
  ].map((line) => JSON.stringify(line));
  return hash("sha1", lines.sort().join("\n"));
}
