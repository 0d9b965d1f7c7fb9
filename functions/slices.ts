import { commitLabel } from "./commit-label/slice.ts";
import { groupCount } from "./group-count/slice.ts";
import type { Slice } from "./lib/slice/slice.ts";
import { namespaceAnnotation } from "./namespace-annotation/slice.ts";
import { perClusterCounts } from "./per-cluster-counts/slice.ts";

/** In reading order: `per-cluster-counts` precedes `commit-label` so that one list of BundleDeployments serves both. */
export const SLICES: readonly Slice[] = [groupCount, perClusterCounts, commitLabel, namespaceAnnotation];
