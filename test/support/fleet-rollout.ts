import pMap from "p-map";
import { until } from "../../infra/sandbox/until.ts";
import { daemon } from "./cli.ts";
import { audit, isWrite } from "./control-plane.ts";
import { bundleAt, registerCluster, untilNobodyWrites } from "./fleet.ts";
import * as make from "./objects.ts";
import { serverSeconds, untilIdle } from "./usage.ts";

const WORKSPACE = "rollout";

export const withRun = (sandbox) => daemon(["run", "--kubeconfig", sandbox.kubeconfig()]);

/**
 * Rolls new commits out to many clusters with Fleet's controller, and counts its work. `companions` start, by name, what
 * runs beside it; they take turns.
 */
export async function compareRollouts(sandbox, fleet, rounds, companions, clusters = 500) {
  const { admin } = sandbox;
  const repo = fleet.gitRepo(WORKSPACE, "shop");
  const group = make.fleetObject("ClusterGroup", WORKSPACE, "all", { spec: { selector: {} } });
  await admin.create(make.namespace(WORKSPACE));
  await pMap(Array(clusters).keys(), (index) => registerCluster(admin, WORKSPACE, `c${index}`), { concurrency: 8 });

  const rollOut = async (start) => {
    const [fleets, ours] = [audit(sandbox, "fleet", "ResponseComplete"), audit(sandbox)];
    const cpuBefore = serverSeconds(sandbox);
    await start();
    await untilNobodyWrites(() => [...fleets(), ...ours()].filter(isWrite));
    await until("every cluster to be ready", async () => (await admin.get(repo)).status.readyClusters === clusters);
    const writes = fleets().filter(isWrite);
    const statusWrites = writes.filter(({ objectRef }) => objectRef.subresource === "status");
    const to = (resource) => statusWrites.filter(({ objectRef }) => objectRef.resource === resource).length;
    const oursTo = (resource) =>
      ours().filter((event) => isWrite(event) && event.objectRef.resource === resource).length;
    return {
      cpu: serverSeconds(sandbox) - cpuBefore,
      conflicts: writes.filter(({ responseStatus }) => responseStatus.code === 409).length,
      statusWrites: statusWrites.length,
      repoWrites: to("gitrepos"),
      groupWrites: to("clustergroups"),
      clusterWrites: to("clusters"),
      ourRepoWrites: oursTo("gitrepos"),
      ourGroupWrites: oursTo("clustergroups"),
      ourClusterWrites: oursTo("clusters"),
      ourLabelWrites: oursTo("bundledeployments"),
    };
  };
  let commit = 0;
  const next = () => bundleAt(WORKSPACE, "shop", `v${++commit}`);
  const push = () => {
    const bundle = next();
    return admin.patch(bundle, bundle);
  };
  await rollOut(() => admin.create(repo, group, next()));

  const totals = Object.fromEntries(Object.keys(companions).map((name) => [name, {}]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, start] of Object.entries(companions)) {
      const companion = await start(sandbox);
      await untilIdle(sandbox);
      const counts = { ...(await rollOut(push)), contested: companion?.logs?.("contested").length ?? 0 };
      await companion?.stop();
      for (const [key, count] of Object.entries(counts)) totals[name][key] = (totals[name][key] ?? 0) + count;
    }
  }
  return totals;
}
