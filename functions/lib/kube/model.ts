import type * as z from "zod";
import type { Scope } from "../../../events/scope.ts";
import { describeIssue, parseOrRefuse } from "../errors.ts";
import { intern } from "../intern.ts";
import { type Metadata, metadataSchema } from "./fields.ts";
import type { Kind, ObjectRef } from "./kind.ts";

/** What is kept of every object, beside the fields of its kind. */
export interface KubeObject extends ObjectRef {
  readonly resourceVersion: string;
  readonly deleting: boolean;
  /** What it belongs to, such as a BundleDeployment's Bundle and GitRepo. The store indexes these. */
  readonly owners: readonly Scope[];
  /** Why it is malformed, if it is. Its other fields then hold zero values, and must not be relied on. */
  readonly problem?: string | undefined;
}

/** A kind, with the schema that turns one of its objects into the few fields that we read. */
export interface Model<T extends KubeObject = KubeObject> extends Kind {
  /** Must accept an object that has nothing but metadata. */
  readonly schema: z.ZodType<T>;
}

const NO_OWNERS: readonly Scope[] = [];

/** Spread it last: V8 gives each object that starts with a spread a hidden class of its own, which triples its size. */
export function identity(metadata: Metadata, owners: readonly Scope[] = NO_OWNERS): KubeObject {
  return {
    namespace: intern(metadata.namespace),
    name: intern(metadata.name),
    resourceVersion: metadata.resourceVersion,
    deleting: metadata.deletionTimestamp !== "",
    owners: intern(owners),
  };
}

/** The boundary: past here, nothing looks at a raw object. Throws only if the object cannot even be named. */
export function parseObject<T extends KubeObject>(model: Model<T>, object: unknown): T {
  const parsed = model.schema.safeParse(object);
  if (parsed.success) return parsed.data;
  const named = parseOrRefuse(metadataSchema, object, `a ${model.kind} is malformed`);
  return { ...model.schema.parse(named), problem: describeIssue(parsed.error) };
}

/** Versions are revisions of one etcd, so they order the changes of all custom kinds. A missing one is the oldest. */
export function isOlder(version: string, than: string): boolean {
  return version.length === than.length ? version < than : version.length < than.length;
}

export function newest(versions: readonly string[]): string {
  return versions.reduce((a, b) => (isOlder(a, b) ? b : a), "");
}
