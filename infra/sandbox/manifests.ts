import { type ResourceCounts, sumResourceCounts } from "../../functions/lib/fleet/counts.ts";
import * as label from "../../functions/lib/fleet/labels.ts";
import type { JsonObject } from "../../functions/lib/json.ts";
import type { Manifest } from "./admin.ts";

export const FLEET_API = "fleet.cattle.io/v1alpha1";

type Parts = JsonObject & { readonly labels?: JsonObject };

export function namespace(name: string, annotations?: JsonObject): Manifest {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, annotations } };
}

export function fleetObject(kind: string, workspace: string, name: string, { labels, ...parts }: Parts = {}): Manifest {
  return { apiVersion: FLEET_API, kind, metadata: { namespace: workspace, name, labels }, spec: {}, ...parts };
}

export function gitRepo(workspace: string, name: string): Manifest {
  return fleetObject("GitRepo", workspace, name, { spec: { repo: `https://git.example/${name}` } });
}

export function bundle(workspace: string, name: string, commit?: string): Manifest {
  return fleetObject("Bundle", workspace, name, { labels: { [label.COMMIT_LABEL]: commit } });
}

export function readyCounts(resources: number): ResourceCounts {
  return { ...sumResourceCounts([]), ready: resources, desiredReady: resources };
}

export function clusterNamespace(workspace: string, cluster: string): string {
  return `cluster-${workspace}-${cluster}`;
}

export interface Placement {
  readonly workspace: string;
  readonly cluster: string;
  readonly bundle: string;
  readonly repo?: string;
  readonly commit?: string;
  /** Left out for a Fleet that has no resource counts. */
  readonly resources?: number;
}

/** One that its agent has applied, and reports ready. */
export function bundleDeployment({ workspace, cluster, bundle, repo, commit, resources }: Placement): Manifest {
  return fleetObject("BundleDeployment", clusterNamespace(workspace, cluster), bundle, {
    labels: {
      [label.BUNDLE_NAMESPACE_LABEL]: workspace,
      [label.BUNDLE_LABEL]: bundle,
      [label.CLUSTER_NAMESPACE_LABEL]: workspace,
      [label.CLUSTER_LABEL]: cluster,
      [label.REPO_LABEL]: repo,
      [label.COMMIT_LABEL]: commit,
    },
    spec: { deploymentID: "s-1", stagedDeploymentID: "s-1" },
    status: {
      appliedDeploymentID: "s-1",
      ready: true,
      nonModified: true,
      resourceCounts: resources === undefined ? undefined : readyCounts(resources),
    },
  });
}

export type CapiVersion = "v1beta1" | "v1beta2";

export function capiCluster(inNamespace: string, name: string, version: CapiVersion = "v1beta2"): Manifest {
  const metadata = { namespace: inNamespace, name };
  return { apiVersion: `cluster.x-k8s.io/${version}`, kind: "Cluster", metadata, spec: { paused: false } };
}

export function initialisedStatus(version: CapiVersion = "v1beta2"): JsonObject {
  return version === "v1beta2" ? { initialization: { controlPlaneInitialized: true } } : { controlPlaneReady: true };
}
