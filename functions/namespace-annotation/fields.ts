import * as z from "zod";
import type { Deployment } from "../lib/fleet/controller-deployment.ts";
import { conditions, flag, type Labels, listOf, metadata, struct, text } from "../lib/kube/fields.ts";
import { NAMESPACE } from "../lib/kube/kind.ts";
import { identity, type KubeObject, type Model } from "../lib/kube/model.ts";

export const WORKSPACE_ANNOTATION = "field.cattle.io/allow-fleetworkspace-creation-for-existing-namespace";

/** Says that we set the annotation, and so may remove it. It is stored in users' clusters: its name and value are fixed. */
export const MARKER_ANNOTATION = "fleet-status/set-workspace-annotation";

export interface Namespace extends KubeObject {
  readonly annotation: string | undefined;
  readonly marker: string | undefined;
}

export interface CapiCluster extends KubeObject {
  readonly labels: Labels;
  readonly initialised: boolean;
  readonly madeByRancher: boolean;
}

export interface Setting extends KubeObject {
  readonly value: string;
}

export type Given = {
  readonly clusters: readonly CapiCluster[];
  readonly workspaces: readonly KubeObject[];
  readonly rancherSettings: readonly Setting[];
  readonly rancherDeployments: readonly Deployment[];
};

const annotations = struct({
  [WORKSPACE_ANNOTATION]: z.string().optional(),
  [MARKER_ANNOTATION]: z.string().optional(),
});

export const ANNOTATED_NAMESPACE: Model<Namespace> = {
  ...NAMESPACE,
  schema: z.object({ metadata: metadata.extend({ annotations }) }).transform(({ metadata }) => ({
    annotation: metadata.annotations[WORKSPACE_ANNOTATION],
    marker: metadata.annotations[MARKER_ANNOTATION],
    ...identity(metadata),
  })),
};

export const CAPI_CLUSTER: Model<CapiCluster> = {
  kind: "Cluster",
  group: "cluster.x-k8s.io",
  plural: "clusters",
  whenAbsent: "Cluster API is not installed",
  schema: z
    .object({
      metadata: metadata.extend({ ownerReferences: listOf(z.object({ apiVersion: text, kind: text })) }),
      // v1beta2 has the first, v1beta1 the second.
      status: struct({
        initialization: struct({ controlPlaneInitialized: flag }),
        controlPlaneReady: flag,
        conditions,
      }),
    })
    .transform(({ metadata, status }) => ({
      labels: metadata.labels,
      initialised:
        status.initialization.controlPlaneInitialized ||
        status.controlPlaneReady ||
        status.conditions.some(({ type, status }) => type === "ControlPlaneInitialized" && status === "True"),
      madeByRancher: metadata.ownerReferences.some(
        ({ apiVersion, kind }) => kind === "Cluster" && apiVersion.startsWith("provisioning.cattle.io/"),
      ),
      ...identity(metadata),
    })),
};

const RANCHERS = {
  group: "management.cattle.io",
  version: "v3",
  clusterScoped: true,
  whenAbsent: "Rancher is not installed",
};

export const FLEET_WORKSPACE: Model = {
  ...RANCHERS,
  kind: "FleetWorkspace",
  plural: "fleetworkspaces",
  schema: z.object({ metadata }).transform(({ metadata }) => identity(metadata)),
};

export const RANCHER_SETTING: Model<Setting> = {
  ...RANCHERS,
  kind: "Setting",
  plural: "settings",
  schema: z
    .object({ metadata, value: text, default: text })
    .transform((setting) => ({ value: setting.value || setting.default, ...identity(setting.metadata) })),
};
