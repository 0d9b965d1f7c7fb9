import pMap from "p-map";
import * as make from "../support/objects.ts";

export const WORKSPACE = "fleet-default";
const TIME = "2026-05-01T12:00:00Z";
const range = (length) => [...Array(length).keys()];

export const deploymentId = (commit) => `s-${commit.padEnd(61, "0")}:${"f".repeat(64)}`;
const COMMIT = "a".repeat(40);

/** With the options, conditions and nine resources that a real one carries: about 4 KB as the server lists it. */
function deployment(cluster, repo) {
  const options = { defaultNamespace: repo, helm: { releaseName: repo, chart: "chart", takeOwnership: true } };
  const id = deploymentId(COMMIT);
  return make.changed(
    make.bundleDeployment({ workspace: WORKSPACE, cluster, bundle: `${repo}-app`, repo, commit: COMMIT, resources: 9 }),
    {
      spec: { deploymentID: id, stagedDeploymentID: id, options, stagedOptions: options },
      status: {
        appliedDeploymentID: id,
        release: `${repo}/${repo}:1`,
        display: { deployed: "True", monitored: "True", state: "Ready" },
        conditions: ["Installed", "Deployed", "Ready", "Monitored"].map((type) => ({
          type,
          status: "True",
          lastUpdateTime: TIME,
        })),
        resources: range(9).map((index) => ({
          apiVersion: "v1",
          kind: "ConfigMap",
          namespace: repo,
          name: `${repo}-${index}`,
          createdAt: TIME,
        })),
      },
    },
  );
}

/** A management cluster in which every repo deploys to every cluster. It can grow, so that one run measures two sizes. */
export class Site {
  clusters = [];
  repos = [];

  constructor(sandbox) {
    this.sandbox = sandbox;
    this.flags = ["--kubeconfig", sandbox.kubeconfig()];
  }

  get size() {
    return this.clusters.length * this.repos.length;
  }

  cluster(name) {
    const status = {
      summary: { ready: 10, desiredReady: 10 },
      resourceCounts: make.readyCounts(90),
      agent: { lastSeen: TIME },
    };
    return make.fleetObject("Cluster", WORKSPACE, name, { labels: { region: `r${name.at(-1)}` }, status });
  }

  /** Cluster by cluster, so that all repos roll out together. */
  *deployments() {
    for (const cluster of this.clusters) for (const repo of this.repos) yield deployment(cluster, repo);
  }

  async growTo(clusterCount, repoCount) {
    const { admin } = this.sandbox;
    const create = (objects) => pMap(objects, (object) => admin.create(object), { concurrency: 8 });
    if (this.size === 0) {
      const groups = range(10).map((index) =>
        make.fleetObject("ClusterGroup", WORKSPACE, `r${index}`, {
          spec: { selector: { matchLabels: { region: `r${index}` } } },
        }),
      );
      await admin.create(make.namespace(WORKSPACE), ...groups);
    }
    const clusters = range(clusterCount)
      .map((index) => `store-${index}`)
      .slice(this.clusters.length);
    const repos = range(repoCount)
      .map((index) => `repo-${index}`)
      .slice(this.repos.length);
    await create(
      clusters.flatMap((name) => [make.namespace(make.clusterNamespace(WORKSPACE, name)), this.cluster(name)]),
    );
    await create(
      repos.flatMap((name) => [make.gitRepo(WORKSPACE, name), make.bundle(WORKSPACE, `${name}-app`, COMMIT)]),
    );
    await create(this.clusters.flatMap((cluster) => repos.map((repo) => deployment(cluster, repo))));
    this.repos.push(...repos);
    await create(clusters.flatMap((cluster) => this.repos.map((repo) => deployment(cluster, repo))));
    this.clusters.push(...clusters);
  }
}
