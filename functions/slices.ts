import { clusterCounts } from "./cluster-counts/slice.ts";
import { commitLabel } from "./commit-label/slice.ts";
import { groupCount } from "./group-count/slice.ts";
import type { AnySlice, RecordSlice, RecordWriter } from "./lib/reconcile/record-slice.ts";
import type { Slice } from "./lib/reconcile/slice.ts";
import { namespaceAnnotation } from "./namespace-annotation/slice.ts";
import { notify } from "./notify/slice.ts";
import { perClusterCounts } from "./per-cluster-counts/slice.ts";
import { rolloutRecord } from "./rollout-record/slice.ts";

/** These repair Fleet's own fields. */
export const REPAIR_SLICES: readonly Slice[] = [
  groupCount,
  perClusterCounts,
  commitLabel,
  namespaceAnnotation,
  clusterCounts,
];

/** These write FleetRollouts, and nothing of Fleet's. */
export const RECORD_SLICES: readonly RecordSlice[] = [rolloutRecord];

/** It tells destinations what the records hold, and notes in them what it has told. */
export const NOTIFY: RecordWriter = notify;

/** In the order of reports. */
export const SLICES: readonly AnySlice[] = [...REPAIR_SLICES, ...RECORD_SLICES, NOTIFY];
