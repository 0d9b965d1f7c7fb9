import { loadAll } from "js-yaml";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { collectionPath, httpsExchange } from "../../infra/sandbox/admin.ts";
import { ROOT, succeed } from "../support/cli.ts";
import { startSandbox, tokenFor } from "../support/control-plane.ts";
import { scratch } from "../support/loopback.ts";
import { CHART, HELM, installChart, RELEASE_NAMESPACE, untilPolicyHolds } from "./tools.ts";

const RBAC = "rbac.authorization.k8s.io/v1";
const begins = (name, prefixes) => prefixes.split(" ").some((prefix) => name.startsWith(`${prefix}-`));
const inFleetNamespace = ({ namespace }) => begins(namespace, "fleet cattle-fleet");

/** Of the kinds that the chart has, those that Rancher Backup's default sets save, and how they choose among them. */
const SAVED = [
  ["v1", "Namespace", ({ name }) => begins(name, "fleet")],
  [RBAC, "ClusterRole", ({ name }) => begins(name, "fleet cattle p c local user u project")],
  [
    RBAC,
    "ClusterRoleBinding",
    ({ name }) => begins(name, "fleet gitjob cattle clusterrolebinding globaladmin-user grb-u crb"),
  ],
  ["v1", "ServiceAccount", inFleetNamespace],
  ["v1", "ConfigMap", inFleetNamespace],
  ["apps/v1", "Deployment", (metadata) => inFleetNamespace(metadata) && begins(metadata.name, "fleet")],
];
const isSaved = ({ kind, metadata }) => SAVED.some(([, saved, chooses]) => saved === kind && chooses(metadata));
const isWrite = (verb) => !["get", "list", "watch"].includes(verb);

test.each(["fleet-status", "fleet", "cattle", "crb", "u", "mine"])(
  "for the release %s, neither a role that writes nor its binding is saved",
  async (release) => {
    const objects = loadAll(await succeed(HELM, ["template", release, CHART], { env: { HOME: scratch() } })).filter(
      Boolean,
    );
    const roles = objects.filter(({ rules }) => rules?.some(({ verbs }) => verbs.some(isWrite)));
    const bindings = objects.filter(({ roleRef }) => roles.some(({ metadata }) => metadata.name === roleRef?.name));
    expect(bindings).toMatchObject([{ metadata: { labels: { "app.kubernetes.io/instance": release } } }]);
    expect([...roles, ...bindings].filter(isSaved)).toEqual([]);
  },
);

async function backUp({ admin }) {
  const objects = await Promise.all(SAVED.map(([apiVersion, kind]) => admin.list({ apiVersion, kind })));
  return objects
    .flat()
    .filter(isSaved)
    .map(({ metadata: { uid, resourceVersion, creationTimestamp, ...metadata }, ...rest }) => ({ ...rest, metadata }));
}

async function restore({ admin }, backup) {
  for (const object of backup) await admin.request("POST", collectionPath(object, object.metadata.namespace), object);
}

/** The restore owns the fields of what it made, so Helm 4 must be told to take them back. */
const installAgain = (sandbox) => installChart(sandbox, {}, { flags: ["--force-conflicts"] });

async function asWriter({ admin, server, ca }) {
  return httpsExchange(server, ca, await tokenFor(admin, RELEASE_NAMESPACE, "fleet-status-functions"));
}

/** What the account that repairs may do to Fleet's objects, to namespaces and to records. */
async function rightsOn(sandbox) {
  const ask = await asWriter(sandbox);
  const { body } = await ask("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", {
    spec: { namespace: "default" },
  });
  return body.status.resourceRules
    .filter(({ apiGroups }) => !apiGroups[0].startsWith("auth"))
    .flatMap(({ verbs, resources }) => verbs.flatMap((verb) => resources.map((resource) => `${verb} ${resource}`)));
}
const writesOn = async (sandbox) => (await rightsOn(sandbox)).filter((right) => isWrite(right.split(" ")[0]));
const poll = (ask) => expect.poll(ask, { timeout: 60_000 });

async function expectConfinedWrites(sandbox) {
  await poll(() => writesOn(sandbox)).toEqual(
    expect.arrayContaining(["patch bundledeployments", "create fleetrollouts"]),
  );
  await untilPolicyHolds(await asWriter(sandbox));
}

/** The manual's recipe. It leaves nothing only if no other binding gives a right to write. */
async function expectOneBindingToStopAllWrites(sandbox) {
  await sandbox.admin.delete({
    apiVersion: RBAC,
    kind: "ClusterRoleBinding",
    metadata: { name: "write-fleet-status" },
  });
  await poll(() => writesOn(sandbox)).toEqual([]);
}

// The tests run in order.
describe("a release that began with the chart of 0.3.0", () => {
  let source;
  let backupOfOldChart;
  let backup;
  beforeAll(async () => {
    source = await startSandbox();
    await installChart(source, {}, { chart: `${ROOT}test/deploy/fleet-status-0.3.0.tgz` });
    backupOfOldChart = await backUp(source);
    await installChart(source, {}, { flags: ["--reuse-values"] });
    backup = await backUp(source);
  });
  afterAll(() => source?.stop());

  test("writes after the upgrade, by one binding, which the next upgrade restores", async () => {
    await expectConfinedWrites(source);
    await expectOneBindingToStopAllWrites(source);
    await installChart(source, {}, { flags: ["--reuse-values"] });
    await expectConfinedWrites(source);
    await source.stop();
  });

  test("can only read after a migration, until the chart is installed again", async ({ onTestFinished }) => {
    const target = await startSandbox();
    onTestFinished(() => target.stop());
    await restore(target, backup);
    await poll(() => rightsOn(target)).toEqual(
      expect.arrayContaining(["watch bundledeployments", "watch fleetrollouts"]),
    );
    expect(await writesOn(target)).toEqual([]);
    const ask = await asWriter(target);
    expect((await ask("PATCH", "/api/v1/namespaces/default", { metadata: { labels: { a: "b" } } })).status).toBe(403);

    await installAgain(target);
    await expectConfinedWrites(target);
  });

  test("loses the right that a backup of the old chart restores, once the chart is installed", async ({
    onTestFinished,
  }) => {
    const target = await startSandbox();
    onTestFinished(() => target.stop());
    await restore(target, backupOfOldChart);
    await poll(() => writesOn(target)).toContain("patch bundledeployments");

    await installAgain(target);
    await expectConfinedWrites(target);
    await expectOneBindingToStopAllWrites(target);
  });
});
