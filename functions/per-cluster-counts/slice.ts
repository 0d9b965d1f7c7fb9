import { RESOURCE_COUNTERS, SUMMARY_COUNTERS } from "../lib/fleet/counts.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, GIT_REPO, HELM_OP } from "../lib/fleet/kinds.ts";
import { deploymentsIn } from "../lib/fleet/labels.ts";
import { type OwnedField, ownedUnder } from "../lib/reconcile/owned.ts";
import { repairSlice } from "../lib/reconcile/reconcile.ts";
import { ownScope, type RepairSlice } from "../lib/reconcile/repair-slice.ts";
import { compute } from "./compute.ts";
import { DEPLOYMENT_FIELDS, type Given, REPO_FIELDS, type Repo, WAITING_COUNTER } from "./fields.ts";

const PER_CLUSTER = ["status", "perClusterResourceCounts"];

const owned: OwnedField[] = [
  ...ownedUnder(["status"], ["readyClusters", "desiredReadyClusters"]),
  { path: ["status", "display", "readyBundleDeployments"] },
  ...ownedUnder(["status", "summary"], SUMMARY_COUNTERS),
  ...ownedUnder(["status", "resourceCounts"], RESOURCE_COUNTERS),
  { path: PER_CLUSTER, keyed: true },
];

export const perClusterCounts: RepairSlice<Repo, Given> = repairSlice<Repo, Given>({
  name: "per-cluster-counts",
  targets: {
    ...ownScope(),
    models: [GIT_REPO, HELM_OP],
    reads: REPO_FIELDS,
    owned,
    stored: ({ counts }) => ({ status: counts }),
  },
  inputs: {
    deployments: {
      model: BUNDLE_DEPLOYMENT,
      reads: DEPLOYMENT_FIELDS,
      scopesOf: ({ owners }) => owners.filter(({ kind }) => kind !== BUNDLE.kind),
      select: (deployments, scope) => deployments.ownedBy(scope),
      locate: deploymentsIn,
    },
  },
  // Older BundleDeployments have no counts, so our sums would put zeros over real numbers.
  needs: {
    anyField: [
      { kind: GIT_REPO, path: PER_CLUSTER },
      { kind: BUNDLE_DEPLOYMENT, path: ["status", "resourceCounts"] },
    ],
    otherwise: "Fleet before 0.12 has no per-cluster counts, and counts resources by other rules",
  },
  asksAbout: [WAITING_COUNTER],
  compute,
});
