import { storedSummary, sumResourceCounts } from "../lib/fleet/counts.ts";
import { summaryOf } from "../lib/fleet/summary.ts";
import type { Context, Decision } from "../lib/reconcile/repair-slice.ts";
import { holdForUnknown } from "../lib/reconcile/unknown.ts";
import { type Given, type Target, WAITING_COUNTER } from "./fields.ts";

export function compute(cluster: Target, { deployments }: Given, context: Context): Decision {
  if (cluster.deploymentNamespace === "") {
    return { type: "hold", reason: "Fleet has not yet made a namespace for its deployments" };
  }
  // Fleet leaves such a deployment out if its Bundle no longer matches the cluster, and otherwise counts it.
  if (deployments.some(({ deleting }) => deleting)) {
    return {
      type: "hold",
      reason: "one of its deployments is being deleted, and only Fleet knows whether that counts",
    };
  }

  const summary = summaryOf(deployments, context.has(WAITING_COUNTER));
  const status = {
    summary: storedSummary(summary),
    resourceCounts: sumResourceCounts(deployments.map(({ resourceCounts }) => resourceCounts)),
    display: { readyBundles: `${summary.ready}/${summary.desiredReady}` },
  };
  return holdForUnknown(cluster, deployments) ?? { type: "write", right: { status } };
}
