import pMap from "p-map";
import { until } from "../../infra/sandbox/until.ts";
import { daemon } from "./cli.ts";
import { audit, isWrite } from "./control-plane.ts";
import { bundleAt, registerCluster, untilNobodyWrites } from "./fleet.ts";
import * as make from "./objects.ts";

const WORKSPACE = "rollout";
const CLUSTERS = 500;

/** Rolls new commits out to 500 clusters with Fleet's controller, in turns without and with `run`, and counts Fleet's work. */
export async function compareRollouts(sandbox, fleet, rounds) {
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

  const totals = { alone: {}, beside: {}, contested: 0 };
  const add = (total, counts) => {
    for (const [name, count] of Object.entries(counts)) total[name] = (total[name] ?? 0) + count;
  };
  for (let round = 0; round < rounds; round++) {
    add(totals.alone, await rollOut(push));
    const run = await daemon(["run", "--kubeconfig", sandbox.kubeconfig()]);
    add(totals.beside, await rollOut(push));
    await run.stop();
    totals.contested += run.logs("contested").length;
  }
  return totals;
}
