import type * as z from "zod";
import type { KubeObject, Model } from "../kube/model.ts";
import { bundleSchema } from "./bundle.ts";
import { bundleDeploymentSchema } from "./bundle-deployment.ts";
import { clusterSchema } from "./cluster.ts";
import { clusterGroupSchema } from "./cluster-group.ts";
import { sourceSchema } from "./source.ts";

function fleetKind<T extends KubeObject>(
  kind: string,
  schema: z.ZodType<T>,
  whenAbsent = "Fleet is not installed",
): Model<T> {
  return { kind, group: "fleet.cattle.io", version: "v1alpha1", plural: `${kind.toLowerCase()}s`, whenAbsent, schema };
}

export const BUNDLE = fleetKind("Bundle", bundleSchema);
export const BUNDLE_DEPLOYMENT = fleetKind("BundleDeployment", bundleDeploymentSchema);
export const CLUSTER = fleetKind("Cluster", clusterSchema);
export const CLUSTER_GROUP = fleetKind("ClusterGroup", clusterGroupSchema);
export const GIT_REPO = fleetKind("GitRepo", sourceSchema("GitRepo"));
export const HELM_OP = fleetKind("HelmOp", sourceSchema("HelmOp"), "this Fleet has no HelmOps");
