import { groupBy } from "../lib/collections.ts";
import { type ResourceCounts, storedSummary, sumResourceCounts } from "../lib/fleet/counts.ts";
import { summaryOf } from "../lib/fleet/summary.ts";
import type { Context, Decision } from "../lib/reconcile/repair-slice.ts";
import { holdForUnknown } from "../lib/reconcile/unknown.ts";
import { type Given, type Repo, WAITING_COUNTER } from "./fields.ts";

export function compute(repo: Repo, { deployments }: Given, context: Context): Decision {
  const byCluster = groupBy(deployments, ({ cluster }) => `${cluster.namespace}/${cluster.name}`);
  // A missing label still gives a key in the map, but no cluster in the two cluster counts.
  const clusters = [...byCluster.values()].filter(([{ cluster }]) => cluster.name !== "" && cluster.namespace !== "");
  const countsOf = (some: Given["deployments"]): ResourceCounts =>
    sumResourceCounts(some.map(({ resourceCounts }) => resourceCounts));
  const perCluster = [...byCluster].map(([key, onCluster]) => [key, countsOf(onCluster)] as const);
  const summary = summaryOf(deployments, context.has(WAITING_COUNTER));

  const status = {
    perClusterResourceCounts: perCluster.length > 0 ? Object.fromEntries(perCluster) : undefined,
    resourceCounts: countsOf(deployments),
    desiredReadyClusters: clusters.length,
    readyClusters: clusters.filter((onCluster) => onCluster.every(({ state }) => state === "Ready")).length,
    summary: storedSummary(summary),
    display: { readyBundleDeployments: `${summary.ready}/${summary.desiredReady}` },
  };
  if (repo.lacksRepo) {
    return { type: "hold", reason: "its spec.repo is empty, so Fleet leaves its status alone", right: { status } };
  }
  return holdForUnknown(repo, deployments) ?? { type: "write", right: { status } };
}
