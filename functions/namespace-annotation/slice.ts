import { type Kind, NAMESPACE } from "../lib/kube/kind.ts";
import { ownedUnder } from "../lib/slice/owned.ts";
import type { Slice } from "../lib/slice/slice.ts";
import { compute, counts } from "./compute.ts";
import {
  type Cluster,
  clusterFields,
  MARKER_ANNOTATION,
  type Namespace,
  namespaceFields,
  WORKSPACE_ANNOTATION,
} from "./fields.ts";

const CAPI_CLUSTER: Kind = {
  kind: "Cluster",
  group: "cluster.x-k8s.io",
  plural: "clusters",
  whenAbsent: "Cluster API is not installed",
};

const owned = ownedUnder(["metadata", "annotations"], [WORKSPACE_ANNOTATION, MARKER_ANNOTATION]);

export const namespaceAnnotation: Slice<Namespace, Cluster> = {
  name: "namespace-annotation",
  targets: [
    {
      kind: NAMESPACE,
      fields: namespaceFields,
      owned,
      scopesOf: ({ name }) => [{ namespace: name }],
      locate: ({ namespace }) => ({ name: namespace }),
    },
  ],
  input: {
    kind: CAPI_CLUSTER,
    fields: clusterFields,
    scopesOf: ({ namespace }) => [{ namespace }],
    locate: ({ namespace }) => ({ namespace }),
  },
  compute,
  ignores: (_namespace, labels, settings) => !counts(labels, settings),
};
