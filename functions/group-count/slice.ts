import { RESOURCE_COUNTERS, SUMMARY_COUNTERS } from "../lib/fleet/counts.ts";
import { CLUSTER, CLUSTER_GROUP } from "../lib/fleet/kinds.ts";
import { type Json, valueAt } from "../lib/json.ts";
import { equalitiesIn } from "../lib/kube/selector.ts";
import { type OwnedField, ownedUnder } from "../lib/reconcile/owned.ts";
import { repairSlice } from "../lib/reconcile/reconcile.ts";
import { ownScope, type RepairSlice } from "../lib/reconcile/repair-slice.ts";
import { compute, selects } from "./compute.ts";
import { type Given, GROUP_FIELDS, type Group, MEMBER_FIELDS } from "./fields.ts";

/** The entries' messages and patches can quote users' manifests. */
function namesAndStates(resources: Json): Json {
  if (!Array.isArray(resources)) return undefined;
  return resources.map((entry) => ({ name: valueAt(entry, ["name"]), bundleState: valueAt(entry, ["bundleState"]) }));
}

const owned: OwnedField[] = [
  ...ownedUnder(["status"], ["clusterCount", "nonReadyClusterCount", "nonReadyClusters"]),
  ...ownedUnder(["status", "display"], ["readyClusters", "readyBundles", "state"]),
  ...ownedUnder(["status", "summary"], SUMMARY_COUNTERS),
  { path: ["status", "summary", "nonReadyResources"], redact: namesAndStates },
  ...ownedUnder(["status", "resourceCounts"], RESOURCE_COUNTERS),
];

export const groupCount: RepairSlice<Group, Given> = repairSlice<Group, Given>({
  name: "group-count",
  targets: {
    ...ownScope(),
    models: [CLUSTER_GROUP],
    reads: GROUP_FIELDS,
    owned,
    stored: ({ counts }) => ({ status: counts }),
  },
  inputs: {
    members: {
      model: CLUSTER,
      reads: MEMBER_FIELDS,
      scopesOf: (cluster, store) =>
        store
          .table(CLUSTER_GROUP)
          .inNamespace(cluster.namespace)
          .filter((group) => selects(group, cluster))
          .map(({ namespace, name }) => ({ namespace, kind: CLUSTER_GROUP.kind, name })),
      select: (clusters, { namespace }, group) => clusters.inNamespace(namespace).filter((one) => selects(group, one)),
      locate: ({ namespace }, only) => ({ namespace, labelSelector: equalitiesIn(only?.selector ?? []) }),
      // Counts that drop to zero are most likely a check-in's, which Fleet is about to restore.
      fleetReacts: (before, after) => after?.summary.desiredReady === 0 && (before?.summary.desiredReady ?? 0) > 0,
    },
  },
  compute,
});
