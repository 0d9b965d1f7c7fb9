import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cliJson, daemon } from "../support/cli.ts";
import { audit, isWrite, startSandbox } from "../support/control-plane.ts";
import { bundleAt, registerCluster, startFleet, untilNobodyWrites, withoutFleet } from "../support/fleet.ts";
import { compareRollouts, withRun } from "../support/fleet-rollout.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { seeded } from "../support/random.ts";

const SEEDS = Array.from({ length: Number(process.env.FLEET_HISTORIES ?? 4) }, (_, index) => index + 1);
const REPOS = ["web", "db"];
const SELECTORS = [{ matchLabels: null }, { matchLabels: { env: "prod" } }, { matchLabels: { env: "dev" } }];
const CLUSTERS = { apiVersion: make.FLEET_API, kind: "Cluster" };
const DEPLOYMENTS = { apiVersion: make.FLEET_API, kind: "BundleDeployment" };

describe.skipIf(withoutFleet)(`beside Fleet's controller${withoutFleet ? ` (skipped: ${withoutFleet})` : ""}`, () => {
  let sandbox;
  let fleet;
  beforeAll(async () => {
    sandbox = await startSandbox();
    fleet = await startFleet(sandbox);
  });
  afterAll(async () => {
    await fleet?.stop();
    await sandbox?.stop();
  });

  test.each(SEEDS)("both settle on the same values, with no write loop: seed %i", async (seed) => {
    const { admin } = sandbox;
    const { pick, below, chance } = seeded(seed);
    const workspace = `w${seed}`;
    const flags = ["-n", workspace, "--kubeconfig", sandbox.kubeconfig()];
    const groups = SELECTORS.map((selector, index) =>
      make.fleetObject("ClusterGroup", workspace, `g${index}`, { spec: { selector } }),
    );
    const repos = REPOS.map((name) => fleet.gitRepo(workspace, name));
    const deployments = () =>
      admin.list(DEPLOYMENTS, undefined, `?labelSelector=fleet.cattle.io/bundle-namespace=${workspace}`);
    let clusters = 0;
    const addCluster = () => registerCluster(admin, workspace, `c-${++clusters}`, { env: pick(["prod", "dev"]) });
    const anyCluster = () => make.fleetObject("Cluster", workspace, `c-${1 + below(clusters)}`);
    const onAnyDeployment = async (change) => Promise.all([pick(await deployments())].filter(Boolean).map(change));
    const changes = [
      addCluster,
      () => admin.delete(anyCluster()),
      () => admin.label(anyCluster(), { env: pick(["prod", "dev", null]) }),
      () => admin.patch(anyCluster(), { spec: { paused: chance(0.5) } }),
      () => admin.patch(pick(groups), { spec: { selector: pick(SELECTORS) } }),
      () => {
        const bundle = bundleAt(workspace, pick(REPOS), `v${below(100)}`, pick(SELECTORS));
        return admin.patch(bundle, bundle);
      },
      () =>
        onAnyDeployment((one) => admin.patchStatus(one, { resourceCounts: { ready: below(9), missing: below(3) } })),
      () =>
        onAnyDeployment((one) =>
          admin.patchStatus(one, {
            ready: false,
            nonReadyStatus: [{ kind: "Pod", name: "p", summary: { state: "error" } }],
          }),
        ),
      () =>
        onAnyDeployment((one) =>
          admin.patchStatus(one, {
            nonModified: false,
            modifiedStatus: [{ kind: "Secret", name: "s", missing: true }],
          }),
        ),
      () =>
        onAnyDeployment((one) =>
          admin.patchStatus(one, { appliedDeploymentID: "old", conditions: [{ type: "Deployed", status: "False" }] }),
        ),
    ];

    await admin.create(
      make.namespace(workspace),
      ...groups,
      ...repos,
      ...REPOS.map((name) => bundleAt(workspace, name, "v0")),
    );
    for (let count = 0; count < 12; count++) await addCluster();
    const [fleets, ours] = [audit(sandbox, "fleet"), audit(sandbox)];
    const writes = () =>
      [...fleets(), ...ours()].filter(
        (event) => isWrite(event) && /gitrepos|clusters|clustergroups|bundledeployments/.test(event.objectRef.resource),
      );
    const run = await daemon(["run", "--sweep-interval", "0", ...flags]);
    for (let step = 0; step < 60; step++) {
      await pick(changes)().catch((error) => expect(error.message).toContain(": 404 "));
      await delay(below(300));
    }
    await untilNobodyWrites(writes);
    await run.stop();
    expect(run.logs("patched")).not.toEqual([]);
    expect(run.logs("contested")).toEqual([]);
    expect(await cliJson(["check", ...flags])).toMatchObject({ code: 0, results: [] });

    // With us gone, spoil every target: what Fleet then writes by itself must be what we compute.
    const targets = [...groups, ...repos, ...(await admin.list(CLUSTERS, workspace))];
    for (const target of targets)
      await admin.patchStatus(target, { summary: { pending: 999 }, resourceCounts: { ready: 999 } });
    for (const one of await deployments()) await admin.label(one, { [COMMIT_LABEL]: "spoiled" });
    for (const name of REPOS)
      await admin.patch(bundleAt(workspace, name, ""), { metadata: { annotations: { wake: "up" } } });
    await until(
      "Fleet to recompute",
      async () =>
        !/spoiled|:999\b/.test(
          JSON.stringify([await deployments(), await Promise.all(targets.map((one) => admin.get(one)))]),
        ),
    );
    await untilNobodyWrites(writes);
    expect(await cliJson(["check", ...flags])).toMatchObject({ code: 0, results: [] });
  });

  // Fleet's conflicts are races with its own cache, so their number is a matter of timing: the benchmark has it.
  test("in a rollout to 500 clusters we write no label, and add at most a quarter to Fleet's status writes", async () => {
    const { alone, beside } = await compareRollouts(sandbox, fleet, 1, { alone() {}, beside: withRun });
    expect(beside.statusWrites).toBeLessThanOrEqual(1.25 * alone.statusWrites);
    expect(beside).toMatchObject({ contested: 0, ourLabelWrites: 0 });
  });
});
