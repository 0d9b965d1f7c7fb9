import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { KubeClient } from "../../functions/lib/kube/client.ts";
import { REPAIR_SLICES } from "../../functions/slices.ts";
import { repairing } from "../../infra/daemon/run.ts";
import { installCrds } from "../../infra/sandbox/crds.ts";
import { freePort } from "../../infra/sandbox/sandbox.ts";
import { namespaceStory } from "../../infra/sandbox/stories.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cli, daemon, EXECUTABLE, launch } from "../support/cli.ts";
import {
  audit,
  capiCrds,
  expectedIn,
  fleetCrds,
  isWrite,
  startSandbox,
  transportTo,
  valuesIn,
} from "../support/control-plane.ts";
import { scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { metric, recordingTelemetry } from "../support/telemetry.ts";

let sandbox;
let admin;
let run;
beforeAll(async () => {
  sandbox = await startSandbox(fleetCrds());
  admin = sandbox.admin;
});
afterEach(() => run?.stop());
afterAll(() => sandbox?.stop());

async function start(...args) {
  run = await daemon(["run", "--kubeconfig", sandbox.kubeconfig(), ...args]);
}

async function staleWorkspace(name) {
  const cluster = make.fleetObject("Cluster", name, "c", { labels: { env: "prod" } });
  const group = make.fleetObject("ClusterGroup", name, "g", {
    spec: { selector: { matchLabels: { env: "prod" } } },
    status: { clusterCount: 5 },
  });
  await admin.create(make.namespace(name), make.namespace(make.clusterNamespace(name, "c")), cluster, group);
  const count = async () => (await admin.get(group).catch(() => undefined))?.status.clusterCount;
  return {
    cluster,
    group,
    count,
    countBecomes: (expected) => until(`a count of ${expected}`, async () => (await count()) === expected),
  };
}

test("agent check-ins cause no request", async () => {
  const { cluster } = await staleWorkspace("idle");
  await cli(["backfill", "--kubeconfig", sandbox.kubeconfig()]);
  await start("--slice", "group-count");

  const requests = audit(sandbox);
  for (let second = 10; second < 60; second++)
    await admin.patchStatus(cluster, { agent: { lastSeen: `2026-05-01T12:00:${second}Z` } });
  await until("the check-ins to be seen", async () => metric(await run.metrics(), "changes_dropped") === 50);
  expect(requests()).toEqual([]);
});

test("a repair is one request: the patch", async () => {
  const { cluster, countBecomes } = await staleWorkspace("lean");
  await start("-n", "lean", "--slice", "group-count");
  await countBecomes(1);
  const requests = audit(sandbox);
  await admin.label(cluster, { env: null });
  await countBecomes(0);
  expect(requests().map(({ verb }) => verb)).toEqual(["patch"]);
});

test("drift downstream reaches the Cluster, and then its group", async () => {
  const { cluster, group } = await staleWorkspace("drifting");
  const deployment = make.bundleDeployment({ workspace: "drifting", cluster: "c", bundle: "app", resources: 3 });
  await admin.create(deployment);
  await admin.patchStatus(cluster, { namespace: deployment.metadata.namespace, display: { state: "Fleet's own" } });
  await start("-n", "drifting");
  const shows = (bundles) =>
    until(`${bundles} ready`, async () => (await admin.get(group)).status.display?.readyBundles === bundles);
  await shows("1/1");
  await admin.patchStatus(deployment, { nonModified: false, resourceCounts: { ready: 2, modified: 1 } });
  await shows("0/1");
  expect((await admin.get(cluster)).status).toMatchObject({
    summary: { ready: 0, desiredReady: 1, modified: 1 },
    resourceCounts: { ...make.readyCounts(3), ready: 2, modified: 1 },
    display: { readyBundles: "0/1", state: "Fleet's own" },
  });
});

test("--dry-run only logs", async () => {
  const { count } = await staleWorkspace("dry");
  const requests = audit(sandbox);
  await start("--dry-run");
  const [line] = await until("the log line", () => run.logs("drifted").length > 0 && run.logs("drifted"));
  expect(line).toMatchObject({
    namespace: "dry",
    name: "g",
    changes: expect.arrayContaining([{ path: ["status", "clusterCount"], from: 5, to: 1 }]),
  });
  expect((await run.stop("SIGINT")).code).toBe(0);
  expect([await count(), requests().filter(isWrite)]).toEqual([5, []]);
});

test("Node's own warnings are JSON lines too", async () => {
  const hook = scratchFile('process.on("SIGUSR2", () => process.emitWarning("look out"));', "warn.cjs");
  run = await daemon(["run", "--kubeconfig", sandbox.kubeconfig()], { env: { NODE_OPTIONS: `--require ${hook}` } });
  run.child.kill("SIGUSR2");
  await until("the warning", () => run.stderr.includes("look out"));
  const lines = (await run.stop()).stderr
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines.filter(({ msg }) => msg.endsWith("Warning"))).toMatchObject([{ level: "warn", reason: "look out" }]);
});

test("-n keeps to one workspace, in the periodic sweep too", async () => {
  const [inside, outside] = [await staleWorkspace("inside"), await staleWorkspace("outside")];
  await start("-n", "inside", "--sweep-interval", "1s");
  await inside.countBecomes(1);
  await admin.label(outside.cluster, { env: null });
  const requests = audit(sandbox);
  const sweeps = () =>
    requests().filter(({ verb, objectRef }) => verb === "list" && objectRef.resource === "clustergroups");
  await until("two periodic sweeps", () => sweeps().length >= 2);
  expect(await outside.count()).toBe(5);
  // A sweep is no sign of trouble.
  expect(await run.metrics()).not.toMatch(/how="relist"\} [1-9]/);
});

test("it serves health and metrics", async () => {
  const { countBecomes } = await staleWorkspace("measured");
  await start();
  await countBecomes(1);
  await until(
    "the outcome",
    async () => metric(await run.metrics(), 'outcomes_total{slice="group-count",outcome="patched"}') > 0,
  );
  expect(
    await Promise.all(["/healthz", "/readyz", "/other"].map(async (path) => (await run.get(path)).status)),
  ).toEqual([200, 200, 404]);
  const text = await run.metrics();
  for (const name of [
    "watch_restarts",
    "changes_dropped",
    "changes_merged",
    "pending_scopes",
    "oldest_pending",
    "contested_scopes",
  ]) {
    expect(text).toContain(`# TYPE fleet_status_${name}`);
  }
  expect(text).not.toMatch(/publish_failures|events_published/);
  expect(metric(text, "synced")).toBe(1);
  await until("no drift", async () => metric(await run.metrics(), 'drifted_targets{slice="group-count"}') === 0);
});

test("a label follows when the hold on it ends: an upgrade from an unsafe Fleet", async () => {
  await staleWorkspace("held");
  const controller = make.changed(make.fleetController("rancher/fleet:v0.13.6", "held"), {
    metadata: { name: "fleet-controller-shard-a" },
  });
  const deployment = make.bundleDeployment({ workspace: "held", cluster: "c", bundle: "app", commit: "v1" });
  const commit = async () => (await admin.get(deployment)).metadata.labels[COMMIT_LABEL];
  await admin.create(controller, make.bundle("held", "app", "v2"), deployment);
  await start();
  await until("the hold", () => run.logs("held").length > 0);
  expect([run.logs("held")[0].reason, await commit()]).toEqual([
    expect.stringContaining("Fleet v0.13.6 deletes"),
    "v1",
  ]);
  await admin.patch(controller, { spec: make.fleetController("rancher/fleet:v0.13.9").spec });
  await until("the label", async () => (await commit()) === "v2");
});

test("it goes on after a restart of the API server, and is not ready meanwhile", async () => {
  const { cluster, countBecomes } = await staleWorkspace("restarted");
  await start();
  await countBecomes(1);
  await sandbox.stopApiServer();
  await until("it to be unready", async () => (await run.get("/readyz")).status === 503);
  expect((await run.get("/healthz")).status).toBe(200);
  await sandbox.startApiServer();
  await until("the change to be taken", () => admin.label(cluster, { env: null }).catch(() => false));
  await countBecomes(0);
  await until("it to be ready", async () => (await run.get("/readyz")).status === 200);
});

test("it lists again when the server's versions went back, even if it never saw the server away", async () => {
  const { cluster, countBecomes } = await staleWorkspace("restored");
  const [data, backup] = [join(sandbox.folder, "etcd"), join(sandbox.folder, "backup")];
  await sandbox.restart(() => cpSync(data, backup, { recursive: true }));

  // As behind a load balancer that holds requests until a server is back.
  let gate;
  const inner = transportTo(sandbox);
  const transport = { send: async (request) => inner.send(await Promise.resolve(gate).then(() => request)) };
  const telemetry = recordingTelemetry();
  run = repairing({
    client: new KubeClient(transport),
    slices: REPAIR_SLICES,
    scope: { namespace: "restored" },
    settings: {},
    dryRun: false,
    sweepEveryMs: 0,
    telemetry,
  });
  await run.service.start();
  for (let change = 0; change < 200; change++) await admin.label(cluster, { env: null, n: `${change}` });
  await countBecomes(0);

  gate = sandbox.restart(() => {
    rmSync(data, { recursive: true });
    cpSync(backup, data, { recursive: true });
  });
  await gate;
  await countBecomes(1);
  expect(telemetry.lines).toContainEqual(expect.objectContaining({ reason: "the server's versions went back" }));
});

test("it starts a slice whose CRD is installed later", async () => {
  await start();
  expect(run.logs("skipped").filter(({ slice }) => slice !== "rollout-record")).toMatchObject([
    { slice: "namespace-annotation", reason: "Cluster API is not installed" },
  ]);
  await installCrds(admin, capiCrds());
  const story = namespaceStory("late");
  expect(await valuesIn(admin, story)).toEqual(expectedIn(story));
});

const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

test("it reports health though Cluster API cannot be listed", async () => {
  // The stored version is no longer served, and nothing answers for the webhook that would convert it.
  const path = `${CRDS}/clusters.cluster.x-k8s.io`;
  const { versions } = (await admin.request("GET", path)).spec;
  const stored = versions.find(({ storage }) => storage);
  const webhook = { conversionReviewVersions: ["v1"], clientConfig: { url: `https://127.0.0.1:${await freePort()}` } };
  await admin.create(make.capiCluster("default", "unreadable"));
  await admin.request("PATCH", path, {
    spec: {
      versions: [
        { ...stored, served: false },
        { ...stored, name: "v2", storage: false },
      ],
      conversion: { strategy: "Webhook", webhook },
    },
  });
  const list = () => admin.exchange("GET", "/apis/cluster.x-k8s.io/v2/clusters");
  await until("lists to fail", async () => (await list()).status >= 429);

  const address = `127.0.0.1:${await freePort()}`;
  const { child } = launch(process.execPath, [
    EXECUTABLE,
    "run",
    "--kubeconfig",
    sandbox.kubeconfig(),
    "--listen",
    address,
  ]);
  onTestFinished(() => child.kill());
  const metrics = () =>
    fetch(`http://${address}/metrics`).then(
      (answer) => answer.text(),
      () => "",
    );
  await until("health", async () => (await metrics()).includes('fleet_status_health{kind="Cluster"'));
  expect(metric(await metrics(), "synced")).toBe(0);
});

test("it is neither synced nor ready once the GitRepo CRD is deleted", async () => {
  await start("--slice", "group-count");
  expect(metric(await run.metrics(), "synced")).toBe(1);
  await admin.request("DELETE", `${CRDS}/gitrepos.fleet.cattle.io`);
  await until("the reason", async () =>
    (await (await run.get("/readyz")).text()).startsWith("health cannot be judged"),
  );
  expect([metric(await run.metrics(), "synced"), (await run.get("/readyz")).status]).toEqual([0, 503]);
});
