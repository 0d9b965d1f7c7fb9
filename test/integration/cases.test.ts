import { afterAll, beforeAll, expect, test } from "vitest";
import { CASES, identity, ownedStatus } from "../support/cases.ts";
import { cli, cliJson } from "../support/cli.ts";
import { audit, createAll, isWrite, startSandbox } from "../support/control-plane.ts";
import * as make from "../support/objects.ts";

// The tests run in order, on one cluster that holds all the cases.

const DRIFTED = CASES.flatMap(({ drifted }) => drifted).sort();
const manifestOf = ({ kind, namespace, name }) => make.fleetObject(kind, namespace, name);
// The cases' Clusters have no namespace, so their own counts are held.
const withoutClusters = (results) => results.filter(({ kind, outcome }) => kind !== "Cluster" || outcome !== "held");

let sandbox;
let flags;
beforeAll(async () => {
  sandbox = await startSandbox();
  await createAll(
    sandbox.admin,
    CASES.flatMap(({ objects }) => objects),
  );
  flags = ["--kubeconfig", sandbox.kubeconfig()];
});
afterAll(() => sandbox?.stop());

test.each([
  [["check"], 1],
  [["backfill", "--dry-run"], 0],
])("%j names exactly the drifted targets, and sends no write", async (command, exitCode) => {
  const requests = audit(sandbox);
  const { code, results } = await cliJson([...command, ...flags]);
  expect(withoutClusters(results).map(identity).sort()).toEqual(DRIFTED);
  expect(new Set(withoutClusters(results).map(({ outcome }) => outcome))).toEqual(new Set(["drifted"]));
  expect(code).toBe(exitCode);
  expect(requests().filter(isWrite)).toEqual([]);
});

test("a check lists each kind once, however many targets there are", async () => {
  const requests = audit(sandbox);
  await cli(["check", ...flags]);
  const lists = requests().filter(({ verb }) => verb === "list");
  expect(lists.map(({ objectRef }) => objectRef.resource).sort()).toEqual([
    "bundledeployments",
    "bundles",
    "clustergroups",
    "clusters",
    "clusters",
    "gitrepos",
    "helmops",
    "namespaces",
  ]);
  // The rest is discovery, of which there is more when the answers are slow.
  const single = requests().filter(({ verb, objectRef }) => verb !== "list" && objectRef);
  expect(single.map(({ objectRef }) => objectRef.name).sort()).toEqual([
    "clusters.fleet.cattle.io",
    "gitrepos.fleet.cattle.io",
  ]);
});

test("`show` gives the same picture live as from the saved objects", async () => {
  const args = ["show", "gitrepo/web", "-n", "ws02", "--as-of", "2100-01-01T00:00:00Z"];
  // Only the server gives an object a time of creation.
  const undated = ({ clusters }) => clusters.map((row) => ({ ...row, warnings: row.warnings.map(({ type }) => type) }));
  const live = undated(await cliJson([...args, ...flags]));
  expect(live).toHaveLength(2);
  expect(live).toEqual(undated(await cliJson([...args, "-f", CASES[1].path])));
});

test("-n and --slice keep a backfill to that part", async () => {
  const { results } = await cliJson(["backfill", "-n", "ws02", "--slice", "per-cluster-counts", ...flags]);
  expect(results.map(identity)).toEqual(["GitRepo ws02/web", "HelmOp ws02/web"]);
  expect((await cliJson(["check", ...flags])).totals.drifted).toBe(DRIFTED.length - 2);
});

test("a backfill leaves Fleet's exact values, and everything else as it was", async () => {
  const targets = CASES.flatMap(({ expected }) => expected);
  const read = () => Promise.all(targets.map((target) => sandbox.admin.get(manifestOf(target))));
  const before = await read();
  const requests = audit(sandbox);
  const { code, totals } = await cliJson(["backfill", ...flags]);
  expect({ code, totals }).toMatchObject({ code: 0, totals: { patched: DRIFTED.length - 2, failed: 0 } });
  expect(requests().filter(isWrite)).toHaveLength(DRIFTED.length - 2);

  const notOurs = ({ kind, spec, status: { conditions, resources, display, summary } = {} }) =>
    kind === "ClusterGroup"
      ? [spec, conditions]
      : [spec, conditions, resources, display?.state, summary?.nonReadyResources];
  for (const [index, after] of (await read()).entries()) {
    const target = targets[index];
    expect(ownedStatus(target.kind, after.status), identity(target)).toEqual(target.status);
    expect(notOurs(after)).toEqual(notOurs(before[index]));
    expect(after.metadata.managedFields.some(({ manager }) => manager === "fleet-status")).toBe(target.drifted);
  }
});

test("a second backfill writes nothing", async () => {
  const requests = audit(sandbox);
  const { code, results } = await cliJson(["backfill", ...flags]);
  expect([code, withoutClusters(results)]).toEqual([0, []]);
  expect(requests().filter(isWrite)).toEqual([]);
  expect(await cli(["check", ...flags])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/0 drifted.*judges only.*fleet-status show/s),
  });
});
