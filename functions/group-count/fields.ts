import type { Cluster } from "../lib/fleet/cluster.ts";
import type { ClusterGroup } from "../lib/fleet/cluster-group.ts";
import type { Fields } from "../lib/reconcile/repair-slice.ts";

export const GROUP_FIELDS = ["selector", "unknown"] as const;
export const MEMBER_FIELDS = [
  "labels",
  "summary",
  "nonReadyResources",
  "resourceCounts",
  "readyBundles",
  "unknown",
] as const;

export type Group = Fields<ClusterGroup, [...typeof GROUP_FIELDS, "counts"]>;
export type Member = Fields<Cluster, typeof MEMBER_FIELDS>;
export type Given = { readonly members: readonly Member[] };
