import type { Scope } from "../../../events/scope.ts";
import type { JsonObject } from "../json.ts";
import type { Query } from "../kube/kind.ts";
import type { KubeObject, Model } from "../kube/model.ts";
import type { SchemaField, Store } from "../store/store.ts";
import type { Table } from "../store/table.ts";
import type { OwnedField } from "./owned.ts";
import type { Settings } from "./settings.ts";
import type { Slice } from "./slice.ts";

/** `right` has the shape of the target and holds its owned fields. */
export type Decision =
  | { readonly type: "write"; readonly right: JsonObject }
  /** Do not write. With `right`, it is reported only if there is drift. A setting can lift an `overridable` hold. */
  | { readonly type: "hold"; readonly reason: string; readonly right?: JsonObject; readonly overridable?: boolean }
  /** The slice does not apply to this object. */
  | { readonly type: "not-ours" };

/** An object with only the fields that a slice has declared, so that it cannot read one whose changes it would miss. */
export type Fields<T extends KubeObject, Names extends readonly (keyof T)[]> = KubeObject & Pick<T, Names[number]>;

interface Watched<T extends KubeObject> {
  /** The fields that the slice reads. Changes to any other are ignored. */
  readonly reads: readonly string[];
  /** Whether Fleet updates the target by itself after this change. If so, we wait and let it write first. */
  fleetReacts?(before: T | undefined, after: T | undefined): boolean;
}

/** What a slice patches. */
export interface Targets<T extends KubeObject = KubeObject> extends Watched<T> {
  /** The slice runs when the cluster has any of these kinds. */
  readonly models: readonly Model<T>[];
  readonly owned: readonly OwnedField[];
  /** The owned fields as they are stored, in the shape of the target. */
  stored(target: T): JsonObject;
  /** The unit of work that it is part of. */
  scopeOf(target: T, kind: string): Scope | undefined;
  /** The targets of a scope that `scopeOf` gave. */
  select(table: Table<T>, scope: Scope): T[];
  /** What to list for a scope of any width. May select more than its targets, never fewer. */
  locate(scope: Scope): Query;
}

/** A kind that a slice computes from. */
export interface Input<T extends KubeObject = KubeObject, Target = KubeObject> extends Watched<T> {
  readonly model: Model<T>;
  /** A guard can only prevent a write. So it is read only before one, and may be absent or denied to us. */
  readonly guard?: boolean;
  /** The scopes that it is an input of. `{}` stands for all. */
  scopesOf(input: T, store: Store): Scope[];
  /** The inputs of a scope, given one of its targets. */
  select(table: Table<T>, scope: Scope, target: Target): T[];
  /** What to list for a scope of any width. `only` is its target, where it has just one. */
  locate(scope: Scope, only?: Target): Query;
}

export interface Context {
  readonly settings: Settings;
  has(field: SchemaField): boolean;
  isDenied(guard: Model): boolean;
}

export type Inputs = Readonly<Record<string, readonly KubeObject[]>>;

/** A slice that repairs fields of Fleet's. `repairSlice` derives how it reads and writes from what it declares here. */
export interface RepairSlice<Target extends KubeObject = KubeObject, Given extends Inputs = Inputs> extends Slice {
  readonly targets: Targets<Target>;
  readonly inputs: { readonly [Name in keyof Given]: Input<Given[Name][number], Target> };
  /** The slice is skipped unless one of these fields exists. */
  readonly needs?: { readonly anyField: readonly SchemaField[]; readonly otherwise: string };
  /** The fields that `compute` asks its context about. */
  readonly asksAbout?: readonly SchemaField[];
  /** A write is never computed from the store alone, since a wrong one would do harm. */
  readonly readsLive?: boolean;
  /** Before a write, the scope is read twice, this far apart, and must not have changed in between. */
  readonly secondLookMs?: number;
  /** Its result depends on settings that the forwarder lacks, so the forwarder announces every change. */
  readonly needsSettings?: boolean;
  /** Pure. The inputs come in any order. */
  compute(target: Target, inputs: Given, context: Context): Decision;
}

export function isRepairSlice(slice: Slice): slice is RepairSlice {
  return "targets" in slice;
}

export function inputsOf(slice: RepairSlice): Input[] {
  return Object.values(slice.inputs);
}

export function modelsOf(slice: RepairSlice): Model[] {
  return [...slice.targets.models, ...inputsOf(slice).map(({ model }) => model)];
}

export function schemaFieldsOf(slice: Pick<RepairSlice, "needs" | "asksAbout">): SchemaField[] {
  return [...(slice.needs?.anyField ?? []), ...(slice.asksAbout ?? [])];
}

export function subresourceOf({ owned }: Targets): "status" | undefined {
  return owned.every(({ path }) => path[0] === "status") ? "status" : undefined;
}

/** All that a slice sees of an object, leaving out a target's owned fields. */
export function seenOf({ reads }: Watched<KubeObject>, object: KubeObject): unknown[] {
  return [object.deleting, object.problem, ...reads.map((name) => object[name as keyof KubeObject])];
}

/** For a namespaced kind in which each object is a scope. */
export function ownScope<T extends KubeObject>(): Pick<Targets<T>, "scopeOf" | "select" | "locate"> {
  return {
    scopeOf: ({ namespace, name }, kind) => ({ namespace, kind, name }),
    select: (table, { namespace, kind, name = "" }) =>
      kind === table.model.kind ? present(table.get({ namespace, name })) : [],
    locate: ({ namespace, name }) => ({ namespace, name }),
  };
}

export function present<T>(object: T | undefined): T[] {
  return object === undefined ? [] : [object];
}
