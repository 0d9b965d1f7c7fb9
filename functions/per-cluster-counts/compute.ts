import { groupBy } from "../lib/collections.ts";
import { type ResourceCounts, type Summary, storedSummary, sumResourceCounts } from "../lib/fleet/counts.ts";
import type { Seen, Verdict } from "../lib/slice/slice.ts";
import type { Deployment, Repo } from "./fields.ts";

function summaryOf(deployments: readonly Deployment[]): Summary {
  const inState = (wanted: Deployment["state"]): number => deployments.filter(({ state }) => state === wanted).length;
  return {
    ready: inState("Ready"),
    desiredReady: deployments.length,
    notReady: inState("NotReady"),
    waitApplied: inState("WaitApplied"),
    errApplied: inState("ErrApplied"),
    outOfSync: inState("OutOfSync"),
    modified: inState("Modified"),
    // Only a Bundle's own summary has pending targets: they have no BundleDeployment yet.
    pending: 0,
    waitingForDependency: 0,
  };
}

export function compute(repo: Seen<Repo>, inputs: readonly Seen<Deployment>[]): Verdict {
  const deployments = inputs.map(({ fields }) => fields);
  const byCluster = groupBy(deployments, ({ clusterNamespace, cluster }) => `${clusterNamespace}/${cluster}`);
  // A missing label still gives a key in the map, but no cluster in the two cluster counts.
  const clusters = [...byCluster.values()].filter(([first]) => first.cluster !== "" && first.clusterNamespace !== "");
  const countsOf = (some: readonly Deployment[]): ResourceCounts =>
    sumResourceCounts(some.map(({ resourceCounts }) => resourceCounts));
  const perCluster = [...byCluster].map(([key, onCluster]) => [key, countsOf(onCluster)] as const);
  const summary = summaryOf(deployments);

  const status = {
    perClusterResourceCounts: perCluster.length > 0 ? Object.fromEntries(perCluster) : undefined,
    resourceCounts: countsOf(deployments),
    desiredReadyClusters: clusters.length,
    readyClusters: clusters.filter((onCluster) => onCluster.every(({ state }) => state === "Ready")).length,
    summary: storedSummary(summary),
    display: { readyBundleDeployments: `${summary.ready}/${summary.desiredReady}` },
  };
  return repo.fields.hasSource
    ? { type: "write", right: { status } }
    : { type: "hold", reason: "its spec.repo is empty, so Fleet leaves its status alone", right: { status } };
}
