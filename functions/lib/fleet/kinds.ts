import type { Kind } from "../kube/kind.ts";

function fleetKind(kind: string, whenAbsent = "Fleet is not installed"): Kind {
  return { kind, group: "fleet.cattle.io", version: "v1alpha1", plural: `${kind.toLowerCase()}s`, whenAbsent };
}

export const BUNDLE = fleetKind("Bundle");
export const BUNDLE_DEPLOYMENT = fleetKind("BundleDeployment");
export const CLUSTER = fleetKind("Cluster");
export const CLUSTER_GROUP = fleetKind("ClusterGroup");
export const GIT_REPO = fleetKind("GitRepo");
export const HELM_OP = fleetKind("HelmOp", "this Fleet has no HelmOps");
