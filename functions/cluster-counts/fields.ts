import type { BundleDeployment } from "../lib/fleet/bundle-deployment.ts";
import type { Cluster } from "../lib/fleet/cluster.ts";
import { CLUSTER } from "../lib/fleet/kinds.ts";
import { waitingCounterOf } from "../lib/fleet/summary.ts";
import type { Fields } from "../lib/reconcile/repair-slice.ts";

export const CLUSTER_FIELDS = ["deploymentNamespace", "unknown"] as const;
/** The last three are not summed: they tell whether Fleet notices a change. */
export const DEPLOYMENT_FIELDS = ["state", "resourceCounts", "unknown", "generation", "applied", "ready"] as const;
export const WAITING_COUNTER = waitingCounterOf(CLUSTER);

export type Target = Fields<Cluster, [...typeof CLUSTER_FIELDS, "counts"]>;
export type Counted = Fields<BundleDeployment, typeof DEPLOYMENT_FIELDS>;
export type Given = { readonly deployments: readonly Counted[] };
