import { DEPLOYMENT } from "../lib/fleet/controller-deployment.ts";
import { type ObjectRef, refKey } from "../lib/kube/kind.ts";
import type { KubeObject, Model } from "../lib/kube/model.ts";
import { ownedUnder } from "../lib/reconcile/owned.ts";
import { repairSlice } from "../lib/reconcile/reconcile.ts";
import { type Input, present, type RepairSlice } from "../lib/reconcile/repair-slice.ts";
import { annotated, compute } from "./compute.ts";
import {
  ANNOTATED_NAMESPACE,
  CAPI_CLUSTER,
  FLEET_WORKSPACE,
  type Given,
  MARKER_ANNOTATION,
  type Namespace,
  RANCHER_SETTING,
  WORKSPACE_ANNOTATION,
} from "./fields.ts";

/** One object that tells Rancher's version. */
function versionIn<T extends KubeObject>(model: Model<T>, ref: ObjectRef, field: keyof T & string): Input<T> {
  return {
    model,
    guard: true,
    reads: [field],
    scopesOf: (object) => (refKey(object) === refKey(ref) ? [{}] : []),
    select: (table) => present(table.get(ref)),
    locate: () => ref,
  };
}

export const namespaceAnnotation: RepairSlice<Namespace, Given> = repairSlice<Namespace, Given>({
  name: "namespace-annotation",
  targets: {
    models: [ANNOTATED_NAMESPACE],
    reads: [],
    owned: ownedUnder(["metadata", "annotations"], [WORKSPACE_ANNOTATION, MARKER_ANNOTATION]),
    stored: annotated,
    scopeOf: ({ name }) => ({ namespace: name }),
    select: (namespaces, { namespace = "" }) => present(namespaces.get({ name: namespace })),
    locate: ({ namespace }) => ({ name: namespace }),
  },
  inputs: {
    clusters: {
      model: CAPI_CLUSTER,
      reads: ["labels", "initialised", "madeByRancher"],
      scopesOf: ({ namespace }) => [{ namespace }],
      select: (clusters, { namespace }) => clusters.inNamespace(namespace),
      locate: ({ namespace }) => ({ namespace }),
    },
    workspaces: {
      model: FLEET_WORKSPACE,
      guard: true,
      reads: [],
      scopesOf: ({ name }) => [{ namespace: name }],
      select: (workspaces, { namespace = "" }) => present(workspaces.get({ name: namespace })),
      locate: ({ namespace }) => ({ name: namespace }),
    },
    rancherSettings: versionIn(RANCHER_SETTING, { name: "server-version" }, "value"),
    rancherDeployments: versionIn(DEPLOYMENT, { namespace: "cattle-system", name: "rancher" }, "tag"),
  },
  readsLive: true,
  needsSettings: true,
  compute,
});
