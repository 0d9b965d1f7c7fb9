import { clusterCounts } from "./cluster-counts/slice.ts";
import { commitLabel } from "./commit-label/slice.ts";
import { groupCount } from "./group-count/slice.ts";
import type { RepairSlice } from "./lib/reconcile/repair-slice.ts";
import type { Slice } from "./lib/reconcile/slice.ts";
import { namespaceAnnotation } from "./namespace-annotation/slice.ts";
import { NOTIFY } from "./notify/slice.ts";
import { perClusterCounts } from "./per-cluster-counts/slice.ts";
import { rolloutRecord } from "./rollout-record/slice.ts";

/** These repair Fleet's own fields. */
export const REPAIR_SLICES: readonly RepairSlice[] = [
  groupCount,
  perClusterCounts,
  commitLabel,
  namespaceAnnotation,
  clusterCounts,
];

/** In the order of reports. The last two write FleetRollouts, and nothing of Fleet's. */
export const SLICES: readonly Slice[] = [...REPAIR_SLICES, rolloutRecord, NOTIFY];
