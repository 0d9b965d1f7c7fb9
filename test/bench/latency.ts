import { GIT_REPO } from "../../functions/lib/fleet/kinds.ts";
import { until } from "../../infra/sandbox/until.ts";
import { daemon, launch } from "../support/cli.ts";
import { startSandbox } from "../support/control-plane.ts";
import { bundleAt, registerCluster, startFleet } from "../support/fleet.ts";
import { compareRollouts } from "../support/fleet-rollout.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { BARE, duration, median, observer, quantile, report, times } from "./measure.ts";

const workspace = "small";
const CLUSTERS = ["a", "b", "c"];

/** From sending one deployment's change until a watch shows the repo's right status. The changes are far enough apart to be lone ones. */
async function latencies(sandbox, count, apartMs) {
  const deployment = make.bundleDeployment({ workspace, cluster: "a", bundle: "web-app" });
  const repos = await observer(sandbox, GIT_REPO, { namespace: workspace });
  const samples = [];
  for (let index = 0; index < count; index++) {
    await delay(apartMs);
    const ready = index % 2 === 1;
    const seen = repos.seen(({ status }) => status.readyClusters === (ready ? 3 : 2));
    const startedAt = performance.now();
    await sandbox.admin.patchStatus(deployment, { ready });
    samples.push((await seen) - startedAt);
  }
  repos.stop();
  return samples;
}

async function withRun(sandbox, measure) {
  const run = await daemon(["run", "--kubeconfig", sandbox.kubeconfig()]);
  const samples = await measure();
  await run.stop();
  return samples;
}

const spread = (samples) => `median ${duration(median(samples))}, p99 ${duration(quantile(samples, 0.99))}`;

export async function latency() {
  const sandbox = await startSandbox();
  const namespaces = [workspace, ...CLUSTERS.map((cluster) => make.clusterNamespace(workspace, cluster))].map((name) =>
    make.namespace(name),
  );
  const deployments = CLUSTERS.map((cluster) =>
    make.bundleDeployment({ workspace, cluster, bundle: "web-app", repo: "web", resources: 9 }),
  );
  await sandbox.admin.create(...namespaces, make.gitRepo(workspace, "web"), ...deployments);
  const [ours, bare] = [[], []];
  for (let round = 0; round < 2; round++) {
    ours.push(...(await withRun(sandbox, () => latencies(sandbox, 60, 200))));
    const script = launch(process.execPath, [BARE, "react", sandbox.kubeconfig(), workspace, "web"]);
    await until("the bare script", () => script.stdout);
    bare.push(...(await latencies(sandbox, 60, 200)));
    script.child.kill();
  }
  await sandbox.stop();
  const ratio = median(ours) / median(bare);
  report("one change to the right status", `${spread(ours)}; bare ${spread(bare)}: ${times(ratio)}`, "2x", ratio <= 2);
}

export async function besideFleet() {
  const sandbox = await startSandbox();
  const fleet = await startFleet(sandbox);
  const repo = fleet.gitRepo(workspace, "web");
  await sandbox.admin.create(make.namespace(workspace), repo, bundleAt(workspace, "web", "v1"));
  for (const name of CLUSTERS) await registerCluster(sandbox.admin, workspace, name);
  await until("Fleet's rollout", async () => (await sandbox.admin.get(repo)).status?.readyClusters === 3);

  // Past Fleet's own 3 s delay, so that no change rides on the timer of the one before.
  const alone = await latencies(sandbox, 10, 4000);
  const beside = await withRun(sandbox, () => latencies(sandbox, 10, 4000));
  const ratio = median(alone) / median(beside);
  report(
    "the same beside Fleet",
    `median ${duration(median(beside))}; Fleet alone ${duration(median(alone))}: ${times(ratio)} sooner`,
    "20x",
    ratio >= 20,
  );

  const totals = await compareRollouts(sandbox, fleet, 3);
  for (const [name, key] of [
    ["status writes", "statusWrites"],
    ["conflicts", "conflicts"],
  ]) {
    const [without, withUs] = [totals.alone[key], totals.beside[key]];
    report(
      `Fleet's ${name} in three rollouts to 500 clusters`,
      `${withUs} with us, ${without} without: ${times(withUs / without)}`,
      "1.25x",
      withUs <= 1.25 * without,
    );
  }
  report(
    "  of its status writes, to the GitRepo and the group",
    `${totals.beside.repoWrites} and ${totals.beside.groupWrites} with us, ${totals.alone.repoWrites} and ${totals.alone.groupWrites} without`,
  );
  report(
    "  our writes",
    `${totals.beside.ourWrites}, of which ${totals.beside.ourLabelWrites} to labels; ${totals.contested} scopes contested`,
  );
  await fleet.stop();
  await sandbox.stop();
}
