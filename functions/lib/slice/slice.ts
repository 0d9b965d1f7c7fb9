import type { JsonObject, Path } from "../json.ts";
import type { Labels } from "../kube/fields.ts";
import type { Kind, ObjectRef } from "../kube/kind.ts";
import type { Settings } from "./settings.ts";
import type { TargetView, View } from "./view.ts";

/** `right` has the shape of the target and holds its owned fields. */
export type Verdict =
  | { readonly type: "write"; readonly right: JsonObject }
  /** With `right`, the hold is reported only when it keeps back a change. */
  | { readonly type: "hold"; readonly reason: string; readonly right?: JsonObject }
  /** No rule speaks of this object. */
  | { readonly type: "not-ours" };

/** An object as a computation sees it. */
export interface Seen<Fields> extends ObjectRef {
  readonly deleting: boolean;
  readonly fields: Fields;
}

export interface KindField {
  readonly kind: Kind;
  readonly path: Path;
}

/** A check on the whole cluster, made only before writing. */
export interface Guard<Fields = unknown> {
  readonly view: View<Fields>;
  /** Why not to write. `found` is undefined when the objects could not be read. */
  hold(found: readonly Fields[] | undefined, settings: Settings): string | undefined;
}

/** Everything that the forwarder, the pass, the CLI and the tests of the deployment know about a slice. */
export interface Slice<Target = unknown, Input = unknown> {
  readonly name: string;
  /** The kinds that we patch. The slice runs when the cluster has any of them. */
  readonly targets: readonly TargetView<Target>[];
  readonly input: View<Input>;
  /** The slice is skipped unless one of these fields exists: in the CRD or, for saved objects, in some object. */
  readonly needs?: { readonly anyField: readonly KindField[]; readonly otherwise: string };
  /** For fields that Fleet is usually still writing: announce after `quietMs`, and read again after `recheckMs`. */
  readonly fleetGoesFirst?: { readonly quietMs: number; readonly recheckMs: number };
  readonly guard?: Guard;
  /** Pure. `inputs` are those of the target's scope, in any order. */
  compute(target: Seen<Target>, inputs: readonly Seen<Input>[], settings: Settings): Verdict;
  /** Whether an input with these labels is nothing to the target, so that it cannot fail it by being malformed. */
  ignores?(target: Target, inputLabels: Labels, settings: Settings): boolean;
}

export function viewsOf(slice: Slice): View[] {
  return [...slice.targets, slice.input, ...(slice.guard ? [slice.guard.view] : [])];
}
