import { RESOURCE_COUNTERS, SUMMARY_COUNTERS } from "../lib/fleet/counts.ts";
import { BUNDLE_DEPLOYMENT, GIT_REPO, HELM_OP } from "../lib/fleet/kinds.ts";
import { deploymentsIn, reposOf } from "../lib/fleet/labels.ts";
import { type OwnedField, ownedUnder } from "../lib/slice/owned.ts";
import type { Slice } from "../lib/slice/slice.ts";
import { scopedToItself } from "../lib/slice/view.ts";
import { compute } from "./compute.ts";
import { type Deployment, deploymentFields, gitRepoFields, helmOpFields, type Repo } from "./fields.ts";

const PER_CLUSTER = ["status", "perClusterResourceCounts"];

const owned: OwnedField[] = [
  ...ownedUnder(["status"], ["readyClusters", "desiredReadyClusters"]),
  { path: ["status", "display", "readyBundleDeployments"] },
  ...ownedUnder(["status", "summary"], SUMMARY_COUNTERS),
  ...ownedUnder(["status", "resourceCounts"], RESOURCE_COUNTERS),
  { path: PER_CLUSTER, keyed: true },
];

export const perClusterCounts: Slice<Repo, Deployment> = {
  name: "per-cluster-counts",
  targets: [
    { ...scopedToItself(GIT_REPO), fields: gitRepoFields, owned },
    { ...scopedToItself(HELM_OP), fields: helmOpFields, owned },
  ],
  input: { kind: BUNDLE_DEPLOYMENT, fields: deploymentFields, scopesOf: reposOf, locate: deploymentsIn },
  // Older BundleDeployments have no counts, so our sums would put zeros over real numbers.
  needs: {
    anyField: [
      { kind: GIT_REPO, path: PER_CLUSTER },
      { kind: BUNDLE_DEPLOYMENT, path: ["status", "resourceCounts"] },
    ],
    otherwise: "Fleet before 0.12 has no per-cluster counts, and counts resources by other rules",
  },
  compute,
};
