export interface Kind {
  readonly kind: string;
  readonly group: string;
  readonly plural: string;
  /** Absent: whichever version the server prefers. */
  readonly version?: string;
  readonly clusterScoped?: boolean;
  /** What to say when the server lacks this kind. */
  readonly whenAbsent: string;
}

/** Which objects of a kind to read. No namespace means all of them. */
export interface Query {
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly labelSelector?: string | undefined;
}

export interface ObjectRef {
  readonly namespace?: string | undefined;
  readonly name: string;
}

export const NAMESPACE: Kind = {
  kind: "Namespace",
  group: "",
  version: "v1",
  plural: "namespaces",
  clusterScoped: true,
  whenAbsent: "the server has no Namespaces",
};

export const CRD: Kind = {
  kind: "CustomResourceDefinition",
  group: "apiextensions.k8s.io",
  version: "v1",
  plural: "customresourcedefinitions",
  clusterScoped: true,
  whenAbsent: "the server has no CustomResourceDefinitions",
};

/** As RBAC and kubectl spell it, such as `bundles.fleet.cattle.io`. */
export function resourceName(kind: Kind): string {
  return kind.group === "" ? kind.plural : `${kind.plural}.${kind.group}`;
}

export function refKey(ref: ObjectRef): string {
  return ref.namespace === undefined ? ref.name : `${ref.namespace}/${ref.name}`;
}

export function namesOneObject(kind: Kind, query: Query): query is Query & ObjectRef {
  return query.name !== undefined && (query.namespace !== undefined || kind.clusterScoped === true);
}
