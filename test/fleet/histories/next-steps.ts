// Causes troubles beside a real Fleet, runs the command that `show` advises for each, and checks what that does.
import assert from "node:assert";
import { load } from "js-yaml";
import pMap from "p-map";
import { failedJob, partsOf, stalled } from "../../../functions/lib/judge/steps.ts";
import { controlPlaneBinaries } from "../../../infra/sandbox/binaries.ts";
import { until } from "../../../infra/sandbox/until.ts";
import { succeed } from "../../support/cli.ts";
import { scratch } from "../../support/loopback.ts";
import { certificate, serveHttps } from "../../support/tls.ts";
import { startSite } from "../site/site.ts";
import { watchSite } from "./observers.ts";
import { query, STEPS } from "./steps.ts";
import { SOURCE, Workspace } from "./workspace.ts";

const CLUSTER = "oslo";
const PATIENCE_MS = 180_000;

const workspaces = new Map();
const [site, binaries] = [await startSite([CLUSTER]), await controlPlaneBinaries()];
await watchSite(site, workspaces);

const statusOf = async (workspace, name = SOURCE) =>
  (await query(workspace, "show")).items.find((one) => one.name === name);
const untilLive = (workspace) =>
  until("live", async () => (await statusOf(workspace))?.lastLive?.revision === workspace.wanted, PATIENCE_MS);

/** Waits for the trouble, and runs its step in a shell, on the cluster that the sentence names. */
async function follow(workspace, type, name = SOURCE) {
  const stepFor = async () => (await statusOf(workspace, name)).warnings.find((one) => one.type === type)?.next;
  return run(await until(type, stepFor, PATIENCE_MS));
}

function run(step) {
  const [sentence, command] = partsOf(step);
  const { kubeconfig } = /on (the|its) cluster/.test(sentence) ? site.downstreams[CLUSTER] : site.management;
  const env = { PATH: `${binaries}:${process.env.PATH}`, HOME: scratch(), KUBECONFIG: kubeconfig, KUBE_EDITOR: "cat" };
  return succeed("sh", ["-c", command], { env });
}

async function untilForced(workspace, kind, generationOf) {
  await until(`a new ${kind}`, () => workspace.seen(kind).some((one) => generationOf(one) === 1), PATIENCE_MS);
}

const STORIES = {
  async "a forced update starts a failed Job again"(workspace) {
    await workspace.push("B", { id: "B", fault: "job" });
    await until("its cause", async () => (await statusOf(workspace)).verdict === "failed", PATIENCE_MS);
    await follow(workspace, "job-failed");
    await untilForced(workspace, "Job", ({ metadata }) => metadata.annotations.generation - 1);
  },

  // These steps come only while Fleet gives no cause, or after 15 minutes. The node's part of a log is played.
  async "a Job's pod is described, and the logs of all its containers are read"(workspace) {
    await workspace.push("B", { id: "B", fault: "job" });
    await until("its failure", async () => (await statusOf(workspace)).verdict === "failed", PATIENCE_MS);
    const about = { job: workspace.seen("Job")[0].metadata };
    const pods = `/api/v1/namespaces/${workspace.name}/pods`;
    const [{ metadata }] = (await site.management.request("GET", pods)).items;
    const { port } = await serveHttps(certificate("node"), ({ url }, response) => response.end(`the log at ${url}\n`));
    const status = {
      addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
      daemonEndpoints: { kubeletEndpoint: { Port: port } },
    };
    await site.management.request("POST", "/api/v1/nodes", { metadata: { name: "node" }, status });
    await site.management.request("POST", `${pods}/${metadata.name}/binding`, {
      metadata: { name: metadata.name },
      target: { name: "node" },
    });
    assert.match(
      await run(failedJob({ about })),
      new RegExp(`${metadata.name}/gitcloner-initializer.*${metadata.name}/fleet`, "s"),
    );
    assert.match(await run(stalled({ about })), /Exit Code: +1/);
  },

  async "a forced update has a refused deployment applied again"(workspace) {
    await workspace.push("B", { id: "B", fault: "refused" });
    await follow(workspace, "deploy-error");
    await untilForced(workspace, "BundleDeployment", ({ spec }) => spec.options.forceSyncGeneration);
  },

  async "a forced update brings back a missing resource"(workspace) {
    await STEPS["delete-by-hand"](workspace, { cluster: CLUSTER });
    await follow(workspace, "modified");
    await untilLive(workspace);
  },

  async "a modified resource shows who wrote it, and the entry for comparePatches ends the trouble"(workspace) {
    await STEPS["edit-by-hand"](workspace, { cluster: CLUSTER });
    assert.match(await follow(workspace, "modified"), /^\S*fleet\S* \S+/);
    const { stdout } = await workspace.command("show", SOURCE);
    const { diff } = load(/^ {2}diff:\n(?: {4}.*\n)+/m.exec(stdout)[0]);
    await workspace.push("B", { id: "A", diff });
    await untilLive(workspace);
    await STEPS["edit-by-hand"](workspace, { cluster: CLUSTER });
    // A change that the agent does report shows that it has looked since the edit.
    await STEPS.crash(workspace, { on: CLUSTER });
    await follow(workspace, "not-ready");
    assert.deepEqual(
      (await statusOf(workspace)).warnings.map(({ type }) => type),
      ["not-ready"],
    );
  },

  async "a workload that is not ready is described"(workspace) {
    await workspace.push("B", { id: "B", fault: "crash" });
    assert.match(await follow(workspace, "not-ready"), /^Name: +web$.*CRASH/ms);
  },

  async "a source without targets is shown the clusters' labels"(workspace) {
    await workspace.editSource({ targets: [{ clusterName: "olso" }] });
    assert.match(await follow(workspace, "no-targets"), /^oslo .*env=prod/m);
  },

  async "a Bundle's whole error is shown"(workspace) {
    // biome-ignore lint/suspicious/noTemplateCurlyInString: Fleet fills this in
    await workspace.push("B", { id: "B", options: { helm: { values: { a: "${ nosuch }" } } } });
    assert.match(await follow(workspace, "bundle-error"), /nosuch/);
  },

  async "a deployment that waits for a dependency is shown the Bundles"(workspace) {
    await workspace.push("B", { id: "B", options: { dependsOn: [{ name: "shop-ap" }] } });
    assert.match(await follow(workspace, "dependency"), /^shop-app .*repo-name=shop/m);
  },

  async "a forced update makes a lost Bundle again"(workspace) {
    await site.management.delete(workspace.seen("Bundle")[0]);
    await until("it to go", () => workspace.seen("Bundle").length === 0, PATIENCE_MS);
    await follow(workspace, "no-bundles");
    await until("it to be live", async () => (await statusOf(workspace)).verdict === "live", PATIENCE_MS);
  },

  async "a cluster whose import fails is described, and a silent one is asked for a new agent"(workspace) {
    await until("a check-in", () => workspace.seen("Cluster", CLUSTER).status.agent?.lastSeen, PATIENCE_MS);
    await workspace.stopAgent(CLUSTER);
    await workspace.editCluster(CLUSTER, { spec: { kubeConfigSecret: "gone" } });
    await follow(workspace, "agent-silent", CLUSTER);
    await until(
      "the request",
      () => workspace.seen("Cluster", CLUSTER).spec.redeployAgentGeneration === 1,
      PATIENCE_MS,
    );
    assert.match(await follow(workspace, "import-failed", CLUSTER), /"gone" not found/);
  },

  async "a source whose polls fail is opened"(workspace) {
    await workspace.editSource({ branch: "mian" });
    assert.match(await follow(workspace, "poll-failed"), /branch: mian/);
  },
};

async function play([title, story], index) {
  const workspace = new Workspace(site, `steps-${index}`, { clusters: [CLUSTER] });
  workspaces.set(workspace.name, workspace);
  await workspace.open();
  await workspace.push("A", { id: "A" });
  await untilLive(workspace);
  await story(workspace);
  await workspace.stopAgent(CLUSTER);
  console.log(`ok: ${title}`);
}

await pMap(Object.entries(STORIES), play, { concurrency: 6 });
console.log("every step worked");
process.exit(0);
