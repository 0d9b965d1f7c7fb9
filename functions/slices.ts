import { clusterCounts } from "./cluster-counts/slice.ts";
import { commitLabel } from "./commit-label/slice.ts";
import { groupCount } from "./group-count/slice.ts";
import type { Slice } from "./lib/slice/slice.ts";
import { namespaceAnnotation } from "./namespace-annotation/slice.ts";
import { perClusterCounts } from "./per-cluster-counts/slice.ts";

/** In the order of reports. */
export const SLICES: readonly Slice[] = [groupCount, perClusterCounts, commitLabel, namespaceAnnotation, clusterCounts];
