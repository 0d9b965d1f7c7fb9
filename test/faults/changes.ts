import * as label from "../../functions/lib/fleet/labels.ts";
import { WORKSPACE_ANNOTATION } from "../../functions/namespace-annotation/fields.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";

const CLUSTERS = ["c-2", "c-10", "constructor"];
const REPOS = ["web", "db"];
const BUNDLES = ["front", "back"];
const COMMITS = ["v1", "1.10", "4f1c9e2", null];
const ENVS = ["prod", "dev", null];
const SELECTORS = [
  null,
  { matchLabels: null, matchExpressions: null },
  { matchLabels: { env: "prod" }, matchExpressions: null },
  { matchLabels: null, matchExpressions: [{ key: "env", operator: "NotIn", values: ["prod"] }] },
  { matchLabels: null, matchExpressions: [{ key: "env", operator: "In" }] },
];

/** A small workspace, and the things that users, agents and a stale Fleet do to it. */
export function workspaceChanges(admin, workspace, random) {
  const { pick, below, chance } = random;
  const capiNamespace = make.namespace(`${workspace}-capi`);
  const counts = () => ({ ...make.readyCounts(below(4)), missing: below(2) });
  const kinds = {
    cluster: CLUSTERS.map((name) =>
      make.fleetObject("Cluster", workspace, name, {
        labels: { env: "prod" },
        // One has no namespace yet, so its own counts are held and keep whatever Fleet wrote.
        status: { namespace: name === "c-2" ? undefined : make.clusterNamespace(workspace, name) },
      }),
    ),
    group: ["edge", "all"].map((name) => make.fleetObject("ClusterGroup", workspace, name, { spec: { selector: {} } })),
    repo: [...REPOS.map((name) => make.gitRepo(workspace, name)), make.fleetObject("HelmOp", workspace, "web")],
    bundle: BUNDLES.map((name) => make.bundle(workspace, name, "v1")),
    deployment: CLUSTERS.flatMap((cluster) =>
      BUNDLES.map((bundle) =>
        make.bundleDeployment({ workspace, cluster, bundle, repo: pick(REPOS), commit: "v1", resources: 3 }),
      ),
    ),
    capi: ["a", "b"].map((name) => make.capiCluster(capiNamespace.metadata.name, name)),
    controller: [make.fleetController("rancher/fleet:v0.16.1", workspace)],
  };
  const any = (kind) => pick(kinds[kind]);
  const anything = () => any(pick(Object.keys(kinds)));

  const changes = [
    () => admin.create(anything()),
    () => admin.create(anything()),
    () => admin.delete(anything()),
    () => admin.patch(anything(), { metadata: { finalizers: chance(0.3) ? ["example.com/wait"] : null } }),
    () => admin.label(any("cluster"), { env: pick(ENVS) }),
    () => admin.patchStatus(any("cluster"), { agent: { lastSeen: new Date().toISOString().replace(/\.\d+/, "") } }),
    () => {
      const nonReadyResources = chance(0.5) ? [{ name: "front", bundleState: pick(["Modified", "NotReady"]) }] : null;
      return admin.patchStatus(any("cluster"), {
        summary: { ready: below(3), desiredReady: 2, nonReadyResources },
        resourceCounts: counts(),
      });
    },
    () => admin.patchStatus(any("cluster"), { namespace: make.clusterNamespace(workspace, pick(CLUSTERS)) }),
    () => admin.patch(any("group"), { spec: { selector: pick(SELECTORS) } }),
    () => admin.patch(kinds.repo[below(2)], { spec: { repo: chance(0.7) ? "https://git.example/x" : null } }),
    () =>
      admin.patchStatus(any("deployment"), { ready: chance(0.7), nonModified: chance(0.8), resourceCounts: counts() }),
    () => admin.patch(any("deployment"), { spec: { deploymentID: pick(["s-1", "s-2"]), offSchedule: chance(0.2) } }),
    () =>
      admin.label(any("deployment"), {
        [label.REPO_LABEL]: pick([...REPOS, null]),
        [label.HELM_OP_LABEL]: pick(["web", null]),
      }),
    () => admin.label(any("deployment"), { [label.BUNDLE_LABEL]: pick(BUNDLES) }),
    () => admin.label(any("bundle"), { [label.COMMIT_LABEL]: pick(COMMITS) }),
    () => {
      const conditions = [{ type: "Ready", status: "False", reason: chance(0.3) ? "Error" : "" }];
      return admin.patchStatus(any("bundle"), { observedGeneration: pick([0, 1, 1]), conditions });
    },
    () => admin.patchStatus(any("capi"), { initialization: { controlPlaneInitialized: chance(0.7) } }),
    () =>
      admin.patch(any("controller"), {
        spec: make.fleetController(`rancher/fleet:${pick(["v0.13.6", "v0.16.1", "v0.16.1"])}`).spec,
      }),

    // A change, and then its undoing.
    async () => {
      const [cluster, env] = [any("cluster"), pick(ENVS)];
      const { labels } = (await admin.get(cluster)).metadata;
      await admin.label(cluster, { env });
      await delay(below(100));
      await admin.label(cluster, { env: labels?.env ?? null });
    },

    // Stale values from another writer.
    () => admin.patchStatus(any("group"), { clusterCount: 9, nonReadyClusters: ["gone"] }),
    () => admin.patchStatus(any("repo"), { readyClusters: 9, perClusterResourceCounts: { "old/gone": counts() } }),
    () => admin.label(any("deployment"), { [label.COMMIT_LABEL]: pick(COMMITS) }),
    () =>
      admin.patch(capiNamespace, {
        metadata: { annotations: { [WORKSPACE_ANNOTATION]: pick([null, null, "false"]) } },
      }),
  ];

  const namespaces = [workspace, ...CLUSTERS.map((cluster) => make.clusterNamespace(workspace, cluster))].map((name) =>
    make.namespace(name),
  );
  return {
    arrange: () =>
      admin.create(
        ...namespaces,
        capiNamespace,
        ...Object.values(kinds)
          .flat()
          .filter(() => chance(0.85)),
      ),
    async change() {
      try {
        await pick(changes)();
      } catch (error) {
        // The object was not there, was there already or is being deleted; or this Fleet requires a spec.repo.
        if (!/: (404|409) |no new finalizers|spec\.repo: Required/.test(error.message)) throw error;
      }
    },
  };
}
