import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { until } from "../../infra/sandbox/until.ts";
import { startSandbox } from "../support/control-plane.ts";
import { fleetInstallation } from "../support/fleet.ts";
import * as make from "../support/objects.ts";
import { untilIdle } from "../support/usage.ts";
import { eightAtATime, number, range } from "./measure.ts";

export const COMMIT = "a".repeat(40);
const CONTENT = "c".repeat(64);
export const deploymentId = (content) => `s-${content.slice(0, 61)}:${"f".repeat(64)}`;
const DEPLOYMENT_ID = deploymentId(CONTENT);
const NOW = `${new Date().toISOString().slice(0, 19)}Z`;
const MAX_GROUPS = 10;

const holding = (...types) => types.map((type) => ({ type, status: "True", lastUpdateTime: NOW }));
const allReady = (count) => ({ ready: count, desiredReady: count });
const ref = (kind, namespace, name) => ({ apiVersion: make.FLEET_API, kind, metadata: { namespace, name } });

/** Restores from the database alone, as the same member: a newer etcd cannot replay an older one's log. */
async function keepData(sandbox, data, kept) {
  const part = `${kept}.part`;
  const flags = readFileSync(`/proc/${sandbox.etcdPid}/cmdline`, "utf8").split("\0");
  const member = flags.filter((flag) => flag.startsWith("--initial-"));
  const restore = ["snapshot", "restore", join(data, "member/snap/db"), "--skip-hash-check", "--data-dir", part];
  rmSync(part, { recursive: true, force: true });
  await untilIdle(sandbox);
  await sandbox.restart(() =>
    execFileSync(join(sandbox.binaries, "etcdctl"), [...restore, ...member], { stdio: "pipe" }),
  );
  renameSync(part, kept);
}

/**
 * A management cluster without Fleet, in which every source is live and every count is right. Each workspace has
 * `clusters` and `repos`, and each repo deploys one Bundle to `reach` of the clusters: by default, to all.
 */
export class Site {
  /** How many resources every deployment reports. */
  resources = 9;
  /** Each of these is an object's name, with `deployments`: those that it counts. */
  repos = [];
  clusters = [];
  groups = [];

  constructor({ workspaces = 1, clusters, repos, reach = clusters }) {
    this.workspaces = range(workspaces).map((index) => (index === 0 ? "fleet-default" : `team-${index}`));
    for (const workspace of this.workspaces) this.#plan(workspace, Math.min(clusters, repos * reach), repos, reach);
    this.size = workspaces * repos * reach;
    this.name = `${workspaces}x${clusters}x${repos}x${reach}`;
  }

  #plan(workspace, clusterCount, repoCount, reach) {
    const named = (kind, prefix, count) =>
      range(count).map((index) => ({ ...ref(kind, workspace, `${prefix}-${index}`), deployments: [] }));
    const groups = named("ClusterGroup", "region", Math.min(MAX_GROUPS, Math.ceil(clusterCount / 5)));
    const clusters = named("Cluster", "store", clusterCount);
    const repos = named("GitRepo", "repo", repoCount);
    for (const [index, cluster] of clusters.entries()) cluster.group = groups[index % groups.length];
    for (const group of groups) group.members = clusters.filter((cluster) => cluster.group === group).length;
    for (const [index, repo] of repos.entries()) {
      repo.bundle = ref("Bundle", workspace, `${repo.metadata.name}-app`);
      for (const offset of range(reach)) {
        const cluster = clusters[(index * reach + offset) % clusterCount];
        const namespace = make.clusterNamespace(workspace, cluster.metadata.name);
        const deployment = { ...ref("BundleDeployment", namespace, repo.bundle.metadata.name), repo, cluster };
        for (const owner of [repo, cluster, cluster.group]) owner.deployments.push(deployment);
      }
    }
    this.groups.push(...groups);
    this.clusters.push(...clusters);
    this.repos.push(...repos);
  }

  /** With `keep`, the seeded etcd folder is copied there, and a later start takes that copy instead of seeding. */
  static async start(shape, keep) {
    const site = new Site(shape);
    const kept = keep && join(keep, site.name);
    const seeded = kept && existsSync(kept);
    const sandbox = await startSandbox(seeded ? [] : undefined);
    Object.assign(site, { sandbox, admin: sandbox.admin, flags: ["--kubeconfig", sandbox.kubeconfig()] });
    const data = join(sandbox.folder, "etcd");
    if (seeded) {
      await sandbox.restart(() => {
        rmSync(data, { recursive: true });
        cpSync(kept, data, { recursive: true });
      });
    } else {
      await site.#seed();
      if (kept) await keepData(sandbox, data, kept);
    }
    await site.#untilCached();
    return site;
  }

  stop() {
    return this.sandbox.stop();
  }

  toString() {
    const counts = { workspaces: this.workspaces, clusters: this.clusters, repos: this.repos };
    const parts = Object.entries(counts).filter(([, { length }]) => length > 1);
    return [`${number(this.size)} deployments`, ...parts.map(([name, { length }]) => `${number(length)} ${name}`)].join(
      ", ",
    );
  }

  /** Cluster by cluster, all repos roll out together. Repo by repo, all clusters do. */
  deployments(byRepo = false) {
    return (byRepo ? this.repos : this.clusters).flatMap(({ deployments }) => deployments);
  }

  /** What a repo, Cluster or group must show as `resourceCounts.ready`. */
  total({ deployments }) {
    return deployments.length * this.resources;
  }

  /** The least that makes a target's counts right after its deployments have reported more resources. */
  countsOf(target, counts = allReady) {
    const resourceCounts = counts(this.total(target));
    if (target.kind !== "GitRepo") return { resourceCounts };
    const perCluster = target.deployments.map(({ cluster: { metadata } }) => [
      `${metadata.namespace}/${metadata.name}`,
      counts(this.resources),
    ]);
    return { resourceCounts, perClusterResourceCounts: Object.fromEntries(perCluster) };
  }

  patchCounts(targets) {
    return eightAtATime(targets, (target) => this.admin.patchStatus(target, this.countsOf(target)));
  }

  /** Every agent reports one more resource for every deployment. */
  reportMore(byRepo, onChange) {
    const status = { resourceCounts: allReady(++this.resources) };
    return eightAtATime(this.deployments(byRepo), (deployment) => {
      onChange?.(deployment);
      return this.admin.patchStatus(deployment, status);
    });
  }

  async #seed() {
    const create = (items, manifestOf) => eightAtATime(items, (item) => this.admin.create(manifestOf(item)));
    // No agent checks in here, and a kept site must not turn silent.
    await this.admin.create(...fleetInstallation({ agentCheckinInterval: "8760h" }));
    await create(this.workspaces, (name) => make.namespace(name));
    await create(this.clusters, ({ deployments }) => make.namespace(deployments[0].metadata.namespace));
    await create(this.groups, (group) => this.#group(group));
    await create(this.clusters, (cluster) => this.#cluster(cluster));
    await create(this.repos, (repo) => this.#repo(repo));
    await create(this.repos, (repo) => this.#bundle(repo));
    await create(this.deployments(), (deployment) => this.#deployment(deployment));
  }

  /** The server answers 429 while it fills a kind's cache. */
  async #untilCached() {
    for (const plural of ["bundledeployments", "bundles", "gitrepos", "helmops", "clusters", "clustergroups"]) {
      const path = `/apis/${make.FLEET_API}/${plural}?resourceVersion=0&labelSelector=none`;
      await until(
        `the cache of ${plural}`,
        async () => (await this.admin.exchange("GET", path)).status === 200,
        900_000,
      );
    }
    await untilIdle(this.sandbox);
  }

  #counted(target, { display, ...status }, parts) {
    const { length } = target.deployments;
    const ready = target.kind === "GitRepo" ? "readyBundleDeployments" : "readyBundles";
    return make.fleetObject(target.kind, target.metadata.namespace, target.metadata.name, {
      ...parts,
      status: {
        ...status,
        ...this.countsOf(target, make.readyCounts),
        summary: allReady(length),
        display: { ...display, [ready]: `${length}/${length}` },
      },
    });
  }

  #group(group) {
    const { members } = group;
    const status = {
      clusterCount: members,
      nonReadyClusterCount: 0,
      display: { readyClusters: `${members}/${members}` },
    };
    return this.#counted(group, status, { spec: { selector: { matchLabels: { region: group.metadata.name } } } });
  }

  #cluster(cluster) {
    const { deployments, group } = cluster;
    const status = {
      namespace: deployments[0].metadata.namespace,
      agent: { lastSeen: NOW, namespace: "cattle-fleet-system" },
      conditions: holding("Processed", "Imported", "Reconciled", "Ready"),
      readyGitRepos: deployments.length,
      desiredReadyGitRepos: deployments.length,
      readyHelmOps: 0,
      desiredReadyHelmOps: 0,
    };
    return this.#counted(cluster, status, { labels: { region: group.metadata.name } });
  }

  #repo(repo) {
    const status = {
      observedGeneration: 1,
      commit: COMMIT,
      gitJobStatus: "Current",
      conditions: holding("Accepted", "Ready"),
      readyClusters: repo.deployments.length,
      desiredReadyClusters: repo.deployments.length,
    };
    const spec = { repo: `https://git.example/${repo.metadata.name}`, branch: "main", disablePolling: true };
    return this.#counted(repo, status, { spec });
  }

  #bundle({ bundle, metadata, deployments: { length } }) {
    return make.fleetObject("Bundle", metadata.namespace, bundle.metadata.name, {
      labels: { "fleet.cattle.io/repo-name": metadata.name, "fleet.cattle.io/commit": COMMIT },
      status: {
        observedGeneration: 1,
        resourcesSha256Sum: CONTENT,
        conditions: holding("Ready"),
        summary: allReady(length),
        display: { readyClusters: `${length}/${length}` },
        unavailable: 0,
        maxUnavailable: length,
        partitions: [{ name: "All", count: length, maxUnavailable: length, summary: allReady(length) }],
      },
    });
  }

  /** With the options, conditions and nine resources that a real one carries: about 5 KB as the server lists it. */
  #deployment({ metadata, repo, cluster }) {
    const { namespace: workspace, name } = repo.metadata;
    const options = { defaultNamespace: name, helm: { releaseName: name, chart: "chart", takeOwnership: true } };
    const placement = { workspace, cluster: cluster.metadata.name, bundle: metadata.name, repo: name, commit: COMMIT };
    const plain = make.bundleDeployment({ ...placement, resources: this.resources });
    return {
      ...plain,
      spec: {
        deploymentID: DEPLOYMENT_ID,
        stagedDeploymentID: DEPLOYMENT_ID,
        options,
        stagedOptions: options,
      },
      status: {
        ...plain.status,
        appliedDeploymentID: DEPLOYMENT_ID,
        release: `${name}/${name}:1`,
        display: { deployed: "True", monitored: "True", state: "Ready" },
        conditions: holding("Installed", "Deployed", "Ready", "Monitored"),
        resources: range(this.resources).map((index) => ({
          apiVersion: "v1",
          kind: "ConfigMap",
          namespace: name,
          name: `${name}-${index}`,
          createdAt: NOW,
        })),
      },
    };
  }
}
