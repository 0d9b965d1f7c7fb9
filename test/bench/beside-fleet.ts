import { until } from "../../infra/sandbox/until.ts";
import { startSandbox } from "../support/control-plane.ts";
import { bundleAt, registerCluster, startFleet, withoutFleet } from "../support/fleet.ts";
import { compareRollouts } from "../support/fleet-rollout.ts";
import * as make from "../support/objects.ts";
import { latencies } from "./latency.ts";
import { duration, during, median, number, report, reportRatio, skip, times } from "./measure.ts";
import { MODES, startBare } from "./product.ts";

async function oneChange(sandbox, fleet) {
  const { admin } = sandbox;
  const [workspace, clusters] = ["small", ["a", "b", "c"]];
  const repo = fleet.gitRepo(workspace, "web");
  await admin.create(make.namespace(workspace), repo, bundleAt(workspace, "web", "v1"));
  for (const name of clusters) await registerCluster(admin, workspace, name);
  await until("Fleet's rollout", async () => (await admin.get(repo)).status?.readyClusters === clusters.length);

  const deployment = make.bundleDeployment({ workspace, cluster: "a", bundle: "web-app" });
  // Past Fleet's own 3 s delay, so that no change rides on the timer of the one before.
  const measure = async () =>
    median(await latencies(sandbox, { repo, deployment, clusters: clusters.length }, 4, 3500));
  const alone = await measure();
  const beside = await during(MODES.run(sandbox), measure);
  const figure = `median ${duration(beside)}; Fleet alone ${duration(alone)}: ${times(alone / beside)} sooner`;
  report("one change to the right status", figure, "20x", alone / beside >= 20);
}

async function rollouts(sandbox, fleet, { rounds, clusters }) {
  // Any second watcher raises Fleet's conflicts. `watched` tells that effect from ours.
  const companions = { alone() {}, watched: () => startBare(sandbox, "watch"), beside: MODES.run };
  const totals = await compareRollouts(sandbox, fleet, rounds, companions, clusters);
  const { alone, watched, beside } = totals;
  console.log(
    `     ${rounds} rollouts to ${number(clusters)} clusters in each set-up, each ratio against the last figure:`,
  );
  for (const [what, key, baseline, limit] of [
    ["CPU seconds of kube-apiserver and etcd", "cpu", "watched", 1.05],
    ["Fleet's writes to the GitRepo", "repoWrites", "alone", 2],
    ["Fleet's conflicts", "conflicts", "watched", 1.1],
    ["Fleet's writes to Clusters", "clusterWrites", "alone", 1.1],
    ["Fleet's writes to the group", "groupWrites", "alone"],
    ["all of Fleet's status writes", "statusWrites", "alone"],
  ]) {
    const others = [`${number(alone[key])} alone`, `${number(watched[key])} with an idle watcher`];
    const figures = [`${number(beside[key])} with \`run\``, ...(baseline === "alone" ? others.toReversed() : others)];
    reportRatio(what, figures.join(", "), beside[key], totals[baseline][key], limit);
  }
  report(
    "our writes",
    `${beside.ourRepoWrites} to the GitRepo, ${beside.ourClusterWrites} to Clusters, ${beside.ourGroupWrites} to the group, ${beside.ourLabelWrites} to labels`,
  );
  report("scopes contested", String(beside.contested), "none", beside.contested === 0);
}

export async function besideFleet(options) {
  if (withoutFleet) return skip("beside Fleet", withoutFleet);
  await during(startSandbox(), (sandbox) =>
    during(startFleet(sandbox), async (fleet) => {
      await oneChange(sandbox, fleet);
      await rollouts(sandbox, fleet, options);
    }),
  );
}
