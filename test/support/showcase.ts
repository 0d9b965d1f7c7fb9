import { COMMIT_LABEL, REPO_LABEL } from "../../functions/lib/fleet/labels.ts";
import { WORKSPACE_ANNOTATION } from "../../functions/namespace-annotation/fields.ts";
import * as make from "./objects.ts";

const workspace = "fleet-default";
const [OLD, NEW] = ["9b2e41d07c55a3f8e6d1c0b49a7f3e2d5c8b6a10", "4f1c9e2ab37d60c8e5f91a2b3c4d5e6f708192a3"];

const cluster = (name, env, lastSeen) =>
  make.fleetObject("Cluster", workspace, name, { labels: { env }, status: { agent: { lastSeen } } });
const deployment = (name, patch = {}) =>
  make.changed(
    make.bundleDeployment({ workspace, cluster: name, bundle: "shop-app", repo: "shop", commit: OLD, resources: 9 }),
    patch,
  );
const bundle = (name, commit) =>
  make.changed(make.bundle(workspace, name, commit), { metadata: { labels: { [REPO_LABEL]: "shop" } } });
const failing = { ...make.readyCounts(9), ready: 0, waitApplied: 9 };
const drifting = { ...make.readyCounts(9), ready: 7, missing: 1, modified: 1 };

/** A workspace with one of everything that `check` and `show` have to say. */
export const SHOWCASE = [
  make.namespace(workspace),
  make.namespace("capi-prod"),
  make.namespace("capi-opted-out", { [WORKSPACE_ANNOTATION]: "false" }),
  ...["capi-prod", "capi-opted-out"].map((name) => ({
    ...make.capiCluster(name, "main"),
    status: make.initialisedStatus(),
  })),
  cluster("berlin", "edge", "2026-05-01T11:58:00Z"),
  cluster("lisbon", "lab", "2026-05-01T12:00:00Z"),
  cluster("oslo", "lab", "2026-05-01T09:00:00Z"),
  cluster("porto", "lab", "2026-05-01T11:50:00Z"),
  make.fleetObject("ClusterGroup", workspace, "edge", {
    spec: { selector: { matchLabels: { env: "edge" } } },
    status: { clusterCount: 2, display: { readyClusters: "2/2", readyBundles: "0/0" } },
  }),
  make.changed(make.gitRepo(workspace, "shop"), {
    status: {
      commit: NEW,
      readyClusters: 3,
      desiredReadyClusters: 5,
      display: { readyBundleDeployments: "3/5" },
      summary: { ready: 3, desiredReady: 5, errApplied: 1, modified: 1 },
      resourceCounts: { ready: 34, desiredReady: 45, waitApplied: 9, missing: 1, modified: 1 },
      perClusterResourceCounts: Object.fromEntries(
        Object.entries({
          berlin: make.readyCounts(9),
          lisbon: drifting,
          oslo: make.readyCounts(9),
          porto: failing,
          rome: make.readyCounts(9),
        }).map(([name, counts]) => [`${workspace}/${name}`, counts]),
      ),
    },
  }),
  bundle("shop-app", NEW),
  bundle("shop-db", OLD),
  deployment("berlin"),
  deployment("oslo"),
  deployment("lisbon", {
    metadata: { labels: { [COMMIT_LABEL]: NEW } },
    status: {
      nonModified: false,
      resourceCounts: drifting,
      modifiedStatus: [
        { kind: "ConfigMap", namespace: "shop", name: "prices", missing: true },
        { kind: "Secret", namespace: "shop", name: "db", patch: '{"data":{"password":"hunter2"}}' },
      ],
    },
  }),
  deployment("porto", {
    metadata: { labels: { [COMMIT_LABEL]: NEW } },
    spec: { deploymentID: "s-2", stagedDeploymentID: "s-2" },
    status: {
      resourceCounts: failing,
      conditions: [{ type: "Deployed", status: "False", message: "another operation is in progress" }],
    },
  }),
];
