import * as z from "zod";

const NAMESPACE_NAME = /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/;
const OBJECT_NAME = /^(?=.{1,253}$)[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$/;

export const namespaceName = z.string().regex(NAMESPACE_NAME, "not a valid namespace name");
export const objectName = z.string().regex(OBJECT_NAME, "not a valid object name");

/** Where to look. An absent field means all: `{}` is a sweep of the whole cluster. */
export const scopeSchema = z
  .strictObject({
    namespace: namespaceName.optional(),
    kind: z
      .string()
      .regex(/^[A-Za-z]{1,63}$/, "not a valid kind")
      .optional(),
    name: objectName.optional(),
  })
  .refine((scope) => scope.name === undefined || scope.namespace !== undefined, "a name needs a namespace");

export type Scope = z.infer<typeof scopeSchema>;

export function scopeKey(scope: Scope): string {
  return `${scope.namespace ?? ""}/${scope.kind ?? ""}/${scope.name ?? ""}`;
}

/** The scope of the object that two labels name, or none when no object can have that name. */
export function namedScope(kind: string, namespace: string | undefined, name: string | undefined): Scope[] {
  const possible = NAMESPACE_NAME.test(namespace ?? "") && OBJECT_NAME.test(name ?? "");
  return possible ? [{ namespace, kind, name }] : [];
}

export function overlaps(a: Scope, b: Scope): boolean {
  const agree = (x?: string, y?: string): boolean => x === undefined || y === undefined || x === y;
  return agree(a.namespace, b.namespace) && agree(a.kind, b.kind) && agree(a.name, b.name);
}

/** The part of `scope` inside `bound`, for scopes that overlap. */
export function narrow(scope: Scope, bound: Scope): Scope {
  return bound.namespace === undefined ? scope : { ...scope, namespace: bound.namespace };
}
