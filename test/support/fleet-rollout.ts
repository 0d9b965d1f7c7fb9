import pMap from "p-map";
import { until } from "../../infra/sandbox/until.ts";
import { daemon } from "./cli.ts";
import { audit, isWrite } from "./control-plane.ts";
import { bundleAt, registerCluster, untilNobodyWrites } from "./fleet.ts";
import * as make from "./objects.ts";

const WORKSPACE = "rollout";
const CLUSTERS = 500;

export const withRun = (sandbox) => daemon(["run", "--kubeconfig", sandbox.kubeconfig()]);

/**
 * Rolls new commits out to 500 clusters with Fleet's controller, and counts its work. `companions` start, by name, what
 * runs beside it; they take turns.
 */
export async function compareRollouts(sandbox, fleet, rounds, companions) {
  const { admin } = sandbox;
  const repo = fleet.gitRepo(WORKSPACE, "shop");
  const group = make.fleetObject("ClusterGroup", WORKSPACE, "all", { spec: { selector: {} } });
  await admin.create(make.namespace(WORKSPACE));
  await pMap(Array(CLUSTERS).keys(), (index) => registerCluster(admin, WORKSPACE, `c${index}`), { concurrency: 8 });

  const rollOut = async (start) => {
    const [fleets, ours] = [audit(sandbox, "fleet", "ResponseComplete"), audit(sandbox)];
    await start();
    await untilNobodyWrites(() => [...fleets(), ...ours()].filter(isWrite));
    await until("every cluster to be ready", async () => (await admin.get(repo)).status.readyClusters === CLUSTERS);
    const writes = fleets().filter(isWrite);
    const statusWrites = writes.filter(({ objectRef }) => objectRef.subresource === "status");
    const to = (resource) => statusWrites.filter(({ objectRef }) => objectRef.resource === resource).length;
    return {
      conflicts: writes.filter(({ responseStatus }) => responseStatus.code === 409).length,
      statusWrites: statusWrites.length,
      repoWrites: to("gitrepos"),
      groupWrites: to("clustergroups"),
      ourWrites: ours().filter(isWrite).length,
      ourLabelWrites: ours().filter((event) => isWrite(event) && event.objectRef.resource === "bundledeployments")
        .length,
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
      const counts = { ...(await rollOut(push)), contested: companion?.logs?.("contested").length ?? 0 };
      await companion?.stop();
      for (const [key, count] of Object.entries(counts)) totals[name][key] = (totals[name][key] ?? 0) + count;
    }
  }
  return totals;
}
