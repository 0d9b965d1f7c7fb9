import { RESOURCE_COUNTERS, SUMMARY_COUNTERS } from "../lib/fleet/counts.ts";
import { BUNDLE_DEPLOYMENT, CLUSTER } from "../lib/fleet/kinds.ts";
import { type OwnedField, ownedUnder } from "../lib/reconcile/owned.ts";
import { repairSlice } from "../lib/reconcile/reconcile.ts";
import { ownScope, type RepairSlice } from "../lib/reconcile/repair-slice.ts";
import { compute } from "./compute.ts";
import { CLUSTER_FIELDS, type Counted, DEPLOYMENT_FIELDS, type Given, type Target, WAITING_COUNTER } from "./fields.ts";

const owned: OwnedField[] = [
  { path: ["status", "display", "readyBundles"] },
  ...ownedUnder(["status", "summary"], SUMMARY_COUNTERS),
  ...ownedUnder(["status", "resourceCounts"], RESOURCE_COUNTERS),
];

/** Fleet recomputes a cluster when a deployment comes or goes, changes its spec, is applied, or turns ready or not. */
function fleetReacts(before: Counted | undefined, after: Counted | undefined): boolean {
  // One that is not yet applied and ready is likely to make such a change in a moment.
  const settled = (deployment?: Counted): boolean => deployment?.applied === true && deployment.ready;
  return !settled(before) || !settled(after) || before?.generation !== after?.generation;
}

export const clusterCounts: RepairSlice<Target, Given> = repairSlice<Target, Given>({
  name: "cluster-counts",
  targets: {
    ...ownScope(),
    models: [CLUSTER],
    reads: CLUSTER_FIELDS,
    owned,
    stored: ({ counts }) => ({ status: counts }),
    fleetReacts: () => true,
  },
  inputs: {
    deployments: {
      model: BUNDLE_DEPLOYMENT,
      reads: DEPLOYMENT_FIELDS,
      scopesOf: (deployment, store) =>
        store
          .table(CLUSTER)
          .ownedBy({ namespace: deployment.namespace })
          .map(({ namespace, name }) => ({ namespace, kind: CLUSTER.kind, name })),
      select: (deployments, _scope, cluster) => deployments.inNamespace(cluster.deploymentNamespace),
      // A cluster counts every deployment in its namespace, whatever its labels, so several clusters need a full list.
      // One that has no such namespace yet is held, so its workspace stands in, to keep the list short.
      locate: (scope, only) => ({ namespace: only && (only.deploymentNamespace || scope.namespace) }),
      fleetReacts,
    },
  },
  needs: {
    anyField: [{ kind: CLUSTER, path: ["status", "readyHelmOps"] }],
    otherwise:
      "Clusters have no status.readyHelmOps, as before Fleet 0.13, where each write to one makes Fleet reconcile its Bundles",
  },
  asksAbout: [WAITING_COUNTER],
  compute,
});
