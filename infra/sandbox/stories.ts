import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { isObject, valueAt } from "../../functions/lib/json.ts";
import { WORKSPACE_ANNOTATION } from "../../functions/namespace-annotation/fields.ts";
import type { Admin, Manifest } from "./admin.ts";
import * as make from "./manifests.ts";
import { type Story, shown } from "./story.ts";

const CLUSTERS = ["imported-0", "imported-1", "imported-2"];

/** The namespaces that the stories of one workspace need. */
export function stage(workspace: string): Manifest[] {
  return [workspace, ...CLUSTERS.map((cluster) => make.clusterNamespace(workspace, cluster))].map((name) =>
    make.namespace(name),
  );
}

export function groupStory(workspace: string): Story {
  const cluster = (name: string, bundles: number): Manifest =>
    make.fleetObject("Cluster", workspace, name, {
      labels: { env: "edge", region: "eu" },
      status: { summary: { ready: bundles, desiredReady: bundles } },
    });
  const [first, second] = [cluster("imported-0", 1), cluster("imported-1", 2)];
  const group = make.fleetObject("ClusterGroup", workspace, "edge", {
    spec: { selector: { matchLabels: { env: "edge" } } },
  });
  return {
    title: "A ClusterGroup follows its members",
    opening: {
      change: "a group selects two clusters",
      act: (admin) => admin.create(first, second, group),
      expected: "clusterCount 2, readyBundles 3/3",
    },
    steps: [
      {
        change: "remove the label from imported-1",
        act: (admin) => admin.label(second, { env: null }),
        expected: "clusterCount 1, readyBundles 1/1",
      },
      {
        change: "imported-0 and imported-1 swap places",
        act: (admin) => Promise.all([admin.label(first, { env: null }), admin.label(second, { env: "edge" })]),
        expected: "clusterCount 1, readyBundles 2/2",
      },
      {
        change: "edit the selector to take both",
        act: (admin) => admin.patch(group, { spec: { selector: { matchLabels: { env: null, region: "eu" } } } }),
        expected: "clusterCount 2, readyBundles 3/3",
      },
      {
        change: "delete imported-1",
        act: (admin) => admin.delete(second),
        expected: "clusterCount 1, readyBundles 1/1",
      },
    ],
    async read(admin) {
      const status = valueAt(await admin.get(group), ["status"]);
      return `clusterCount ${shown(valueAt(status, ["clusterCount"]))}, readyBundles ${shown(valueAt(status, ["display", "readyBundles"]))}`;
    },
  };
}

export function repoStory(workspace: string): Story {
  const repo = make.gitRepo(workspace, "shop");
  const deploymentOn = (cluster: string): Manifest =>
    make.bundleDeployment({ workspace, cluster, bundle: "shop-app", repo: "shop", resources: 9 });
  const key = `${workspace}/imported-0`;
  const onAllThree = `resources 27, readyClusters 3, ${key} listed`;
  return {
    title: "A GitRepo's per-cluster counts follow its deployments",
    opening: {
      change: "a repo deploys 9 resources to 3 clusters",
      act: (admin) => admin.create(repo, ...CLUSTERS.map(deploymentOn)),
      expected: onAllThree,
    },
    steps: [
      {
        change: "the repo stops deploying to imported-0",
        act: (admin) => admin.delete(deploymentOn("imported-0")),
        expected: `resources 18, readyClusters 2, ${key} absent`,
      },
      {
        change: "it deploys there again",
        act: (admin) => admin.create(deploymentOn("imported-0")),
        expected: onAllThree,
      },
    ],
    async read(admin) {
      const status = valueAt(await admin.get(repo), ["status"]);
      const listed = isObject(valueAt(status, ["perClusterResourceCounts", key])) ? "listed" : "absent";
      const resources = shown(valueAt(status, ["resourceCounts", "ready"]));
      return `resources ${resources}, readyClusters ${shown(valueAt(status, ["readyClusters"]))}, ${key} ${listed}`;
    },
  };
}

export function commitStory(workspace: string): Story {
  const bundle = make.bundle(workspace, "blog-app", "v1.0.0");
  const deployments = CLUSTERS.map((cluster) =>
    make.bundleDeployment({ workspace, cluster, bundle: "blog-app", commit: "v1.0.0" }),
  );
  return {
    title: "BundleDeployments follow their Bundle's commit, once Fleet has had its turn",
    opening: {
      change: "a Bundle is on 3 clusters",
      act: (admin) => admin.create(bundle, ...deployments),
      expected: "commits v1.0.0, v1.0.0, v1.0.0",
    },
    steps: [
      {
        change: "the Bundle's commit label goes to v1.0.1",
        act: (admin) => admin.label(bundle, { [COMMIT_LABEL]: "v1.0.1" }),
        expected: "commits v1.0.1, v1.0.1, v1.0.1",
      },
    ],
    async read(admin) {
      const stored = await Promise.all(deployments.map((deployment) => admin.get(deployment)));
      return `commits ${stored.map((one) => shown(valueAt(one, ["metadata", "labels", COMMIT_LABEL]))).join(", ")}`;
    },
  };
}

export function namespaceStory(workspace: string, version: make.CapiVersion = "v1beta2"): Story {
  const name = `${workspace}-capi`;
  const cluster = (clusterName: string): Manifest => make.capiCluster(name, clusterName, version);
  const deleteAll = (admin: Admin, ...names: string[]): Promise<unknown> =>
    Promise.all(names.map((one) => admin.delete(cluster(one))));
  return {
    title: "A Cluster API namespace gets the workspace annotation",
    opening: {
      change: "three clusters are being provisioned",
      act: (admin) => admin.create(make.namespace(name), cluster("a"), cluster("b"), cluster("c")),
      expected: "annotation absent",
    },
    steps: [
      {
        change: "the first of three clusters is initialised",
        act: (admin) => admin.patchStatus(cluster("a"), make.initialisedStatus(version)),
        expected: "annotation true",
      },
      { change: "delete it; two others remain", act: (admin) => deleteAll(admin, "a"), expected: "annotation true" },
      {
        change: "delete the last two together",
        act: (admin) => deleteAll(admin, "b", "c"),
        expected: "annotation absent",
      },
    ],
    read: async (admin) =>
      `annotation ${shown(valueAt(await admin.get(make.namespace(name)), ["metadata", "annotations", WORKSPACE_ANNOTATION]))}`,
  };
}

export function allStories(workspace: string): Story[] {
  return [groupStory(workspace), repoStory(workspace), commitStory(workspace), namespaceStory(workspace)];
}
