import { RESOURCE_COUNTERS, SUMMARY_COUNTERS } from "../lib/fleet/counts.ts";
import { CLUSTER, CLUSTER_GROUP } from "../lib/fleet/kinds.ts";
import { type Json, valueAt } from "../lib/json.ts";
import { type OwnedField, ownedUnder } from "../lib/slice/owned.ts";
import type { Slice } from "../lib/slice/slice.ts";
import { compute, selects } from "./compute.ts";
import { type Cluster, clusterFields, type Group, groupFields } from "./fields.ts";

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

export const groupCount: Slice<Group, Cluster> = {
  name: "group-count",
  targets: [
    {
      kind: CLUSTER_GROUP,
      fields: groupFields,
      owned,
      scopesOf: ({ namespace }) => [{ namespace }],
      locate: ({ namespace, name }) => ({ namespace, name }),
    },
  ],
  input: {
    kind: CLUSTER,
    fields: clusterFields,
    scopesOf: ({ namespace }) => [{ namespace }],
    locate: ({ namespace }) => ({ namespace }),
  },
  compute,
  ignores: (group, labels) => !selects(group, labels),
};
