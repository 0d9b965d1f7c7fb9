import { afterAll, beforeAll, expect, test } from "vitest";
import { collectionPath, httpsExchange, objectPath } from "../../infra/sandbox/admin.ts";
import { FLEET_CRDS, RECORD_CRD, untilServed } from "../../infra/sandbox/crds.ts";
import { registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { cliJson, daemon, succeed } from "../support/cli.ts";
import { startSandbox, tokenFor } from "../support/control-plane.ts";
import { scratch } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { commit, playRepo, RECORD_TYPE, recordOf, statusOf } from "../support/records.ts";
import { HELM, installChart, named, RELEASE_NAMESPACE, rendered } from "./tools.ts";

const EVENTBRIDGE = { mode: "eventbridge", "aws.bus": "b", "aws.region": "r" };

/** By role, what it may write. */
function writesIn(objects) {
  const writes = objects.flatMap(({ metadata, rules = [] }) =>
    rules.flatMap(({ verbs, resources }) =>
      verbs.filter((verb) => !/get|list|watch/.test(verb)).map((verb) => `${metadata.name}: ${verb} ${resources}`),
    ),
  );
  return {
    records: writes.filter((one) => one.endsWith("fleetrollouts")),
    others: writes.filter((one) => !one.endsWith("fleetrollouts")),
  };
}

test.each([
  [{ mode: "embedded" }, "write-fleet-status", true],
  [EVENTBRIDGE, "write-fleet-status", true],
  [{ mode: "embedded", records: false }, undefined, true],
  [{ mode: "embedded", "slices.rollout-record": false }, undefined, true],
  [{ mode: "embedded", dryRun: true }, undefined, false],
  [{ mode: "embedded", dryRun: true, records: true }, "write-fleet-status", false],
  [{ mode: "monitor" }, undefined, false],
  [{ mode: "monitor", records: true }, "fleet-status-monitor", false],
])("with %j, records are written by: %s", async (values, role, repairs) => {
  const objects = await rendered(values);
  const { records, others } = writesIn(objects);
  const { args } = named(objects, "Deployment").spec.template.spec.containers[0];
  expect([...new Set(records)].sort()).toEqual(
    role ? ["create", "delete", "patch"].map((verb) => `${role}: ${verb} fleetrollouts`) : [],
  );
  expect(others.length > 0).toBe(repairs);
  expect([named(objects, "CustomResourceDefinition") !== undefined, args.includes("--slice=rollout-record")]).toEqual([
    !!role,
    !!role,
  ]);
});

test("`skipCrd` leaves out the CRD alone", async () => {
  const objects = await rendered({ skipCrd: true });
  expect(named(objects, "CustomResourceDefinition")).toBeUndefined();
  expect(writesIn(objects).records).not.toEqual([]);
});

// One release. The tests run in order.

let sandbox;
let shop;
const readers = { serviceAccounts: [{ namespace: "w", name: "ci" }] };
beforeAll(async () => {
  sandbox = await startSandbox();
  const { admin } = sandbox;
  const account = { apiVersion: "v1", kind: "ServiceAccount", metadata: readers.serviceAccounts[0] };
  await admin.create(
    make.namespace("w"),
    make.namespace(make.clusterNamespace("w", "oslo")),
    registeredCluster("w", "oslo"),
    account,
  );
  shop = playRepo(admin, { workspace: "w", repo: "shop", commit: commit(1), clusters: ["oslo"] });
  await shop.create();
});
afterAll(() => sandbox?.stop());

test("one value gives a monitor records, under its own account and arguments", async () => {
  await installChart(sandbox, { mode: "monitor", readers });
  const { podArgs, podToken } = await installChart(sandbox, { records: true }, { flags: ["--reuse-values"] });
  const run = await daemon(podArgs);
  await shop.rollOut(commit(2));
  await expect
    .poll(() => statusOf(sandbox.admin, shop.repo), { timeout: 60_000 })
    .toMatchObject({ liveRevision: commit(2) });
  expect((await run.stop()).stderr).not.toMatch(/"level":"error"|Forbidden/);

  const pod = httpsExchange(sandbox.server, sandbox.ca, podToken);
  expect((await pod("DELETE", objectPath(shop.repo))).status).toBe(403);
  expect((await pod("PATCH", `${objectPath(shop.repo)}/status`, {})).status).toBe(403);
});

test("where owner references are enforced, a record loses its owner, and goes 30 days after its source", async ({
  onTestFinished,
}) => {
  await sandbox.stopApiServer();
  await sandbox.startApiServer(["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]);
  await untilServed(sandbox.admin, [...FLEET_CRDS, RECORD_CRD]);
  const { admin } = sandbox;
  const { podArgs } = await installChart(sandbox, {}, { flags: ["--reuse-values"] });
  const gone = make.gitRepo("w", "gone");
  const owner = { apiVersion: make.FLEET_API, kind: "GitRepo", name: "shop", uid: "of-an-earlier-source" };
  await admin.patch(recordOf(shop.repo), { metadata: { ownerReferences: [owner] } });
  await admin.create(recordOf(gone));
  await admin.patch(recordOf(gone), { status: { deletedAt: new Date(Date.now() - 31 * 86_400_000).toISOString() } });

  const run = await daemon(podArgs);
  onTestFinished(() => run.stop());
  const owners = async () =>
    (await admin.list(RECORD_TYPE)).map(({ metadata }) => [metadata.name, metadata.ownerReferences]);
  await expect.poll(owners, { timeout: 60_000 }).toEqual([["gitrepo-shop", undefined]]);
});

test("a reader sees the history and the groups, and writes no record", async () => {
  const token = await tokenFor(sandbox.admin, "w", "ci");
  expect((await cliJson(["history", "--kubeconfig", sandbox.kubeconfig(token)])).items[0].revision).toBe(commit(2));
  const reader = httpsExchange(sandbox.server, sandbox.ca, token);
  expect((await reader("GET", collectionPath({ apiVersion: make.FLEET_API, kind: "ClusterGroup" }))).status).toBe(200);
  expect((await reader("PATCH", objectPath(recordOf(shop.repo)), {})).status).toBe(403);
});

test("records outlast turning them off and uninstalling, and the next install takes the CRD up again", async () => {
  const { podToken } = await installChart(sandbox, { mode: "monitor" });
  const pod = httpsExchange(sandbox.server, sandbox.ca, podToken);
  await expect.poll(async () => (await pod("PATCH", objectPath(recordOf(shop.repo)), {})).status).toBe(403);

  await installChart(sandbox, { mode: "monitor", records: true });
  const place = ["-n", RELEASE_NAMESPACE, "--kubeconfig", sandbox.kubeconfig(sandbox.tokens.admin)];
  await succeed(HELM, ["uninstall", "fleet-status", ...place], { env: { HOME: scratch() } });
  expect(await sandbox.admin.list(RECORD_TYPE)).toHaveLength(1);

  await sandbox.admin.patch(RECORD_CRD, {
    spec: { versions: [{ ...RECORD_CRD.spec.versions[0], additionalPrinterColumns: [] }] },
  });
  await installChart(sandbox, { mode: "embedded" }, { flags: ["--force-conflicts"] });
  expect((await sandbox.admin.get(RECORD_CRD)).spec.versions).toEqual(RECORD_CRD.spec.versions);
  expect(await sandbox.admin.list(RECORD_TYPE)).toHaveLength(1);
});
