import { hash } from "node:crypto";
import { HEALTH_MODELS } from "../../functions/lib/evidence/reads.ts";
import { judge, recorded } from "../../functions/lib/judge/judge.ts";
import { parseObject } from "../../functions/lib/kube/model.ts";
import { Store } from "../../functions/lib/store/store.ts";
import { gitJob, jobFailure, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { statusOf } from "../support/records.ts";
import { scenario } from "./simulated.ts";
import { startRecording, toldBy } from "./timeline.ts";

// One GitRepo, with Fleet and its agents played step by step, as the timelines show them to behave.

export const MINUTE = 60_000;
const SHOP = { kind: "GitRepo", namespace: "w", name: "shop" };
const now = () => new Date().toISOString().replace(/\.\d+/, "");
export const commitOf = (label) => hash("sha1", label);

const workload = (message, error) => ({
  ready: false,
  nonReadyStatus: [{ kind: "Deployment", name: "web", summary: { message: [message], error } }],
});
/** What an agent can report of the content that it has applied. */
export const REPORTS = {
  ready: { ready: true, nonModified: true, nonReadyStatus: null, modifiedStatus: null },
  down: workload("Available: 0/3"),
  up: (count) => workload(`Available: ${count}/30`),
  overdue: workload("Progress deadline exceeded", true),
  edited: { nonModified: false, modifiedStatus: [{ kind: "ConfigMap", name: "web", patch: "{}" }] },
};

class PlayedFleet {
  labels = {};
  #objects = new Map();
  #dark = new Set();
  /** By Bundle. */
  #contents = {};
  #forced = 0;
  #commit;
  #accepted = { type: "Accepted", status: "True", lastUpdateTime: now() };

  constructor(
    server,
    installation,
    { clusters = ["berlin", "oslo"], bundles = ["app"], helm = {}, ownValues = false },
  ) {
    Object.assign(this, { server, installation, clusters: [], bundles, helm, ownValues });
    const repo = make.fleetObject("GitRepo", "w", "shop", { spec: { repo: "https://git.example/a/b" } });
    this.#put(
      "repo",
      make.changed(repo, { metadata: { uid: "shop", generation: 1 }, status: { observedGeneration: 1 } }),
    );
    for (const name of clusters) this.join(name);
    this.timer = setInterval(() => this.checkIn(...this.clusters.filter((name) => !this.#dark.has(name))), 15 * MINUTE);
  }

  #put(key, patch) {
    const object = make.changed(this.#objects.get(key) ?? {}, patch);
    if (JSON.stringify(object) === JSON.stringify(this.#objects.get(key))) return;
    this.#objects.set(key, object);
    this.server.record("MODIFIED", object);
  }

  #remove(key) {
    if (this.#objects.has(key)) this.server.record("DELETED", this.#objects.get(key));
    this.#objects.delete(key);
  }

  /** Patches a deployment, and dates the patch as the API server does. */
  #write(key, manager, patch) {
    const before = this.#objects.get(key) ?? {};
    if (JSON.stringify(make.changed(before, patch)) === JSON.stringify(before)) return;
    const fieldsV1 =
      manager === "agent" ? { "f:status": { "f:appliedDeploymentID": {}, "f:conditions": {} } } : { "f:spec": {} };
    const others = before.metadata?.managedFields?.filter((entry) => entry.manager !== manager) ?? [];
    this.#put(
      key,
      make.changed(patch, { metadata: { managedFields: [...others, { manager, time: now(), fieldsV1 }] } }),
    );
  }

  checkIn(...names) {
    for (const name of names) this.#put(name, { status: { agent: { lastSeen: now() } } });
  }

  /** A cluster whose agent has yet to start has `provisioning`. */
  join(name, provisioning = false) {
    const patch = { metadata: { creationTimestamp: now() }, status: provisioning ? { agent: null } : {} };
    this.#put(name, make.changed(registeredCluster("w", name, now()), patch));
    this.clusters.push(name);
    if (provisioning) this.#dark.add(name);
    if (this.#commit) this.#give();
  }

  goDark(name, allowance = "14h") {
    this.#dark.add(name);
    if (allowance) this.#put(name, { metadata: { annotations: { "fleet-status/may-be-offline": allowance } } });
  }

  wake(name) {
    this.#dark.delete(name);
    this.checkIn(name);
  }

  pause(name, paused = true) {
    this.#put(name, { spec: { paused } });
    this.#give();
  }

  /** An edit of a cluster's labels, from which its values are made. */
  relabel(name, size) {
    this.#put(name, { metadata: { labels: { size } } });
    this.#give();
  }

  editRepo(patch) {
    this.#put("repo", patch);
  }

  /** A poll finds the commit, and nothing more happens. */
  async poll(label) {
    this.labels[label] = commitOf(label);
    this.#put("repo", { status: { pollingCommit: commitOf(label) } });
    await delay(1000);
  }

  async #runJob(failure) {
    const job = gitJob({ workspace: "w", repo: "shop", commit: this.#commit });
    this.#remove("job");
    this.#put("job", make.changed(job, { metadata: { annotations: { generation: String(1 + this.#forced) } } }));
    const status = {
      commit: this.#commit,
      observedGeneration: 1 + this.#forced,
      gitJobStatus: "Current",
      conditions: [this.#accepted],
    };
    this.#put("repo", { status });
    await delay(2000);
    if (failure) {
      const { job, repo } = jobFailure(this.#commit, failure);
      this.#put("job", { status: job });
      this.#put("repo", { status: repo });
    } else {
      this.#give();
      this.#remove("job");
    }
    await delay(1000);
  }

  /** `contents` says what each Bundle that it changes then holds; by default all get content named as the commit. */
  async push(label, contents = Object.fromEntries(this.bundles.map((name) => [name, label])), failure = undefined) {
    await this.poll(label);
    this.#commit = commitOf(label);
    Object.assign(this.#contents, contents);
    await this.#runJob(failure);
  }

  async force() {
    this.#put("repo", { metadata: { generation: 1 + ++this.#forced } });
    await this.#runJob();
  }

  /** A push that every agent which is at work applies. */
  async rollOut(label, contents) {
    await this.push(label, contents);
    await this.apply();
    await delay(MINUTE);
  }

  #give() {
    for (const name of this.bundles) {
      const sum = hash("sha256", this.#contents[name]);
      const spec = { forceSyncGeneration: this.#forced, resources: [{ content: this.#contents[name] }] };
      const labels = { "fleet.cattle.io/repo-name": "shop", "fleet.cattle.io/commit": this.#commit };
      this.#put(name, make.fleetObject("Bundle", "w", name, { labels, spec, status: { resourcesSha256Sum: sum } }));
      for (const cluster of this.clusters) {
        const { metadata, spec: { paused = false } = {} } = this.#objects.get(cluster);
        const id = `s-${sum.slice(0, 61)}:${[this.#forced, metadata.labels?.size, this.ownValues && cluster]}`;
        const { status: _, ...deployment } = make.bundleDeployment({
          workspace: "w",
          cluster,
          bundle: name,
          repo: "shop",
          commit: this.#commit,
        });
        const given = {
          stagedDeploymentID: id,
          paused,
          stagedOptions: { helm: this.helm },
          ...(!paused && { deploymentID: id }),
        };
        this.#write(`${name} ${cluster}`, "controller", { ...deployment, spec: given });
      }
    }
    this.#count();
  }

  #count() {
    for (const name of this.bundles) {
      const available = this.clusters
        .map((cluster) => this.#objects.get(`${name} ${cluster}`))
        .filter(({ spec, status }) => status?.ready && status.appliedDeploymentID === spec.stagedDeploymentID);
      const [count, ready] = [this.clusters.length, available.filter(({ status }) => status.nonModified).length];
      const summary = { ready, modified: available.length - ready, desiredReady: count };
      const partition = { name: "All", count, maxUnavailable: count, unavailable: count - available.length, summary };
      this.#put(name, {
        status: { summary, maxUnavailable: count + 1, partitions: [{ ...partition, maxUnavailable: count + 1 }] },
      });
    }
  }

  /** Calls `step` for each chosen deployment whose agent is at work, and writes the status and error that it returns. */
  async #agents({ on = this.clusters, of = this.bundles } = {}, step) {
    for (const cluster of [on].flat().filter((name) => !this.#dark.has(name))) {
      for (const key of [of].flat().map((name) => `${name} ${cluster}`)) {
        const deployment = this.#objects.get(key);
        if (deployment.spec.paused) continue;
        const { error, ...status } = step(deployment);
        const condition = (type, message = "") => {
          const next = { type, status: message ? "False" : "True", message };
          const known = deployment.status?.conditions?.find((one) => one.type === type && one.message === message);
          return known ?? { ...next, lastUpdateTime: now() };
        };
        const { nonReadyStatus, modifiedStatus } = make.changed(deployment.status ?? {}, status);
        const conditions = [
          condition("Deployed", error),
          condition("Ready", JSON.stringify(nonReadyStatus ?? modifiedStatus)),
        ];
        this.#write(key, "agent", { status: { ...status, conditions } });
      }
    }
    this.#count();
    await delay(1000);
  }

  /** An agent that is asked for what it last applied deploys nothing, and only clears its error. */
  apply(where, report = REPORTS.ready) {
    return this.#agents(where, ({ spec, status }) => {
      if (status?.appliedDeploymentID === spec.deploymentID) return {};
      const release = `w/app:${Number(status?.release?.split(":")[1] ?? 0) + 1}`;
      return { ...REPORTS.ready, ...report, appliedDeploymentID: spec.deploymentID, release };
    });
  }

  report(where, report) {
    return this.#agents(where, () => ({ ...REPORTS.ready, ...report }));
  }

  refuse(where, error) {
    return this.#agents(where, () => ({ error }));
  }

  /** Deletes the GitRepo and all that it made, and returns a function that makes them again, as a restore does. */
  wipe() {
    const saved = [...this.#objects].filter(([, { kind }]) => kind !== "Cluster");
    for (const [key] of saved) this.#remove(key);
    return async () => {
      const metadata = { uid: `made at ${now()}`, creationTimestamp: now() };
      for (const [key, object] of saved)
        await Promise.all([this.#put(key, make.changed(object, { metadata })), delay(500)]);
    };
  }

  deleteBundle(name) {
    for (const key of [name, ...this.clusters.map((cluster) => `${name} ${cluster}`)]) this.#remove(key);
  }

  /** Fleet clears the last check-in when it installs an agent. */
  redeployAgent(name) {
    const managedFields = [{ manager: "kubectl", time: now(), fieldsV1: { "f:spec": {} } }];
    this.#put(name, { metadata: { managedFields }, status: { agent: { lastSeen: null }, summary: { ready: 1 } } });
  }

  async restart() {
    await this.installation.killProcess();
    await startRecording(this.installation);
  }

  record() {
    return statusOf(this.server.admin, this.#objects.get("repo"));
  }

  /** As `show` and `wait` judge at their first look: from the objects and the record. */
  judged(criteria) {
    const store = new Store();
    for (const model of HEALTH_MODELS) {
      const objects = this.server.objectsAt(Infinity).filter(({ kind }) => kind === model.kind);
      for (const object of objects) store.table(model).put(parseObject(model, object));
      store.table(model).markSynced(true);
    }
    return judge(recorded(store, SHOP), store, SHOP, Date.now(), criteria);
  }

  labelOf(revision) {
    return Object.keys(this.labels).find((label) => this.labels[label] === revision);
  }

  async lastGood() {
    return this.labelOf((await this.record()).lastLive?.revision);
  }

  /** Each rollout, oldest first, as in `b..d failed`. */
  async history() {
    return (await this.record()).history.toReversed().map(({ revision, latest, outcome, degraded }) => {
      const commits = [revision, latest].filter(Boolean).map((one) => this.labelOf(one));
      return `${commits.join("..")} ${outcome}${degraded ? " degraded" : ""}`;
    });
  }

  /** What has been told since `a` went live. `colours` has each commit's last status. */
  async told() {
    const { events, statuses, messages } = await toldBy(this.server, this.labels);
    return {
      events: events.slice(events.indexOf("live a") + 1),
      chat: messages.slice(1),
      statuses,
      colours: Object.fromEntries(statuses.map(({ label, state }) => [label, state])),
    };
  }
}

/** Runs a script beside the daemon, on a site where the commit `a` has long been live. */
export function played(mode, site, script) {
  return scenario(mode, async (_, installation, server) => {
    site.arrange?.(installation);
    await startRecording(installation);
    const fleet = new PlayedFleet(server, installation, site);
    try {
      await fleet.rollOut("a");
      await delay(59 * MINUTE);
      return await script(fleet);
    } finally {
      clearInterval(fleet.timer);
    }
  });
}

/** A destination that wants every transition, and keeps those that it has `heard`. */
export function hookDestination() {
  const hook = { name: "hook", heard: [], isDown: false, wants: () => true, seal: () => "sealed" };
  hook.send = async ([{ id, transition }]) => {
    if (hook.isDown) throw new Error("down");
    hook.heard.push({ id, ...transition });
  };
  return hook;
}
