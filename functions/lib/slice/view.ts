import type * as z from "zod";
import type { Scope } from "../../../events/scope.ts";
import { describeIssue, parseOrRefuse } from "../errors.ts";
import { type Json, valueAt } from "../json.ts";
import { type Labels, type Metadata, metadataSchema } from "../kube/fields.ts";
import type { Kind, ObjectRef, Query } from "../kube/kind.ts";
import type { OwnedField } from "./owned.ts";

/** What one reader needs of one kind. A change outside `fields` and `owned` is no change to it. */
export interface View<Fields = unknown> {
  readonly kind: Kind;
  readonly fields: z.ZodType<Fields>;
  readonly owned?: readonly OwnedField[];
  scopesOf(metadata: Metadata): Scope[];
  /** May select more than the scope's objects, never fewer. */
  locate(scope: Scope): Query;
}

export interface TargetView<Fields = unknown> extends View<Fields> {
  readonly owned: readonly OwnedField[];
}

export function subresourceOf({ owned }: TargetView): "status" | undefined {
  return owned.every(({ path }) => path[0] === "status") ? "status" : undefined;
}

interface Identity extends ObjectRef {
  readonly resourceVersion: string;
  readonly deleting: boolean;
  readonly scopes: readonly Scope[];
}

export interface WellFormed<Fields = unknown> extends Identity {
  readonly fields: Fields;
  /** The values of the view's owned fields, in their order. */
  readonly stored: readonly Json[];
  readonly problem?: undefined;
}

export interface Malformed extends Identity {
  readonly problem: string;
  readonly labels: Labels;
}

/** All that is kept of an object. */
export type Observed<Fields = unknown> = WellFormed<Fields> | Malformed;

const NOTHING_OWNED: readonly Json[] = [];

export function parseMetadata(kind: Kind, object: unknown): Metadata {
  return parseOrRefuse(metadataSchema, object, `a ${kind.kind} is malformed`).metadata;
}

/** The boundary: past here, nothing looks at a raw object. */
export function observe<Fields>(
  view: View<Fields>,
  object: unknown,
  metadata: Metadata = parseMetadata(view.kind, object),
): Observed<Fields> {
  const { namespace, name, resourceVersion, labels } = metadata;
  const deleting = metadata.deletionTimestamp !== "";
  const scopes = view.scopesOf(metadata);
  const parsed = view.fields.safeParse(object);
  if (!parsed.success) {
    return { namespace, name, resourceVersion, deleting, scopes, problem: describeIssue(parsed.error), labels };
  }
  const stored = view.owned?.map(({ path }) => valueAt(object, path)) ?? NOTHING_OWNED;
  return { namespace, name, resourceVersion, deleting, scopes, fields: parsed.data, stored };
}

/** What a computation used of an object, leaving out its owned fields. */
export function usedOf(observed: Observed): unknown {
  return [observed.deleting, observed.problem === undefined ? observed.fields : [observed.problem, observed.labels]];
}

/** For a namespaced kind in which each object is a scope. */
export function scopedToItself(kind: Kind): Pick<View, "kind" | "scopesOf" | "locate"> {
  return {
    kind,
    scopesOf: ({ namespace, name }) => [{ namespace, kind: kind.kind, name }],
    locate: ({ namespace, name }) => ({ namespace, name }),
  };
}
