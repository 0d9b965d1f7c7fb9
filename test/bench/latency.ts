import { GIT_REPO } from "../../functions/lib/fleet/kinds.ts";
import { until } from "../../infra/sandbox/until.ts";
import { launch } from "../support/cli.ts";
import { startSandbox } from "../support/control-plane.ts";
import { bundleAt, registerCluster, startFleet } from "../support/fleet.ts";
import { compareRollouts, withRun } from "../support/fleet-rollout.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { BARE, duration, median, observer, quantile, report, times } from "./measure.ts";

const workspace = "small";
const CLUSTERS = ["a", "b", "c"];
const ROLLOUTS = 5;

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

async function withBare(sandbox, mode, ...args) {
  const script = launch(process.execPath, [BARE, mode, sandbox.kubeconfig(), ...args]);
  await until("the bare script", () => script.stdout);
  return { stop: () => script.child.kill() };
}

async function during(starting, measure) {
  const companion = await starting;
  const samples = await measure();
  await companion.stop();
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
    const measure = () => latencies(sandbox, 60, 200);
    ours.push(...(await during(withRun(sandbox), measure)));
    bare.push(...(await during(withBare(sandbox, "react", workspace, "web"), measure)));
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
  const beside = await during(withRun(sandbox), () => latencies(sandbox, 10, 4000));
  const ratio = median(alone) / median(beside);
  report(
    "the same beside Fleet",
    `median ${duration(median(beside))}; Fleet alone ${duration(median(alone))}: ${times(ratio)} sooner`,
    "20x",
    ratio >= 20,
  );

  // Any second watcher raises Fleet's conflicts. `watched` tells that effect from ours.
  const companions = { alone() {}, watched: () => withBare(sandbox, "watch"), beside: withRun };
  const totals = await compareRollouts(sandbox, fleet, ROLLOUTS, companions);
  for (const [name, key, baseline, otherwise] of [
    ["status writes", "statusWrites", "alone", "alone"],
    ["conflicts", "conflicts", "alone", "alone"],
    ["conflicts", "conflicts", "watched", "beside an idle watcher"],
  ]) {
    const [without, withUs] = [totals[baseline][key], totals.beside[key]];
    report(
      `Fleet's ${name} in ${ROLLOUTS} rollouts to 500 clusters`,
      `${withUs} with us, ${without} ${otherwise}: ${times(withUs / without)}`,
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
    `${totals.beside.ourWrites}, of which ${totals.beside.ourLabelWrites} to labels; ${totals.beside.contested} scopes contested`,
  );
  await fleet.stop();
  await sandbox.stop();
}
