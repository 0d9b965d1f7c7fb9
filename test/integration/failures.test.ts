import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { collectionPath } from "../../infra/sandbox/admin.ts";
import { FLEET_CRDS, installCrds, RECORD_CRD } from "../../infra/sandbox/crds.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cli, cliJson, daemon, EXECUTABLE, launch, NODE } from "../support/cli.ts";
import { audit, createAll, isWrite, startSandbox, tokenFor } from "../support/control-plane.ts";
import { kubeconfigText, scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { metric } from "../support/telemetry.ts";

// On our own CRDs, which take the malformed objects that the real ones refuse.

let sandbox;
let admin;
beforeAll(async () => {
  sandbox = await startSandbox(FLEET_CRDS);
  admin = sandbox.admin;
});
afterAll(() => sandbox?.stop());

const groupOf = (namespace, name) =>
  make.fleetObject("ClusterGroup", namespace, name, { spec: { selector: { matchLabels: { group: name } } } });
const memberOf = (namespace, group, name, summary) =>
  make.fleetObject("Cluster", namespace, name, { labels: { group }, status: { summary } });

describe("a missing right", () => {
  const RBAC = "rbac.authorization.k8s.io";
  let accounts = 0;
  async function allowed(...rules) {
    const metadata = { name: `account-${++accounts}` };
    await admin.create(
      { apiVersion: "v1", kind: "ServiceAccount", metadata: { ...metadata, namespace: "rights" } },
      {
        apiVersion: `${RBAC}/v1`,
        kind: "ClusterRole",
        metadata,
        rules: rules.map(([verbs, apiGroups]) => ({ verbs, apiGroups, resources: ["*"] })),
      },
      {
        apiVersion: `${RBAC}/v1`,
        kind: "ClusterRoleBinding",
        metadata,
        roleRef: { apiGroup: RBAC, kind: "ClusterRole", ...metadata },
        subjects: [{ kind: "ServiceAccount", namespace: "rights", ...metadata }],
      },
    );
    return ["-n", "rights", "--kubeconfig", sandbox.kubeconfig(await tokenFor(admin, "rights", metadata.name))];
  }
  const oneLine = (text) => ({ code: 2, stderr: expect.stringMatching(new RegExp(`^error: .*${text}.*\\n$`)) });

  beforeAll(() =>
    admin.create(
      make.namespace("rights"),
      make.namespace("cluster-rights-c"),
      groupOf("rights", "g"),
      make.bundle("rights", "app", "v2"),
      make.bundleDeployment({ workspace: "rights", cluster: "c", bundle: "app", commit: "v1" }),
    ),
  );

  test.each(["check", "backfill", "run"])("to list: %s names it and the remedy, once", async (command) => {
    const result = await cli([command, "--slice", "group-count", ...(await allowed())]);
    expect(result).toMatchObject({ ...oneLine("cannot list cluster.*: 403 Forbidden; grant"), stdout: "" });
  });

  test("to watch: `run` does not start", async () => {
    expect(await cli(["run", "--slice", "group-count", ...(await allowed([["list"], ["*"]]))])).toMatchObject(
      oneLine("cannot watch cluster"),
    );
  });

  test("to patch: `check` does not need it, and `backfill` names it", async () => {
    const flags = ["--slice", "group-count", ...(await allowed([["get", "list"], ["*"]]))];
    expect(await cli(["check", ...flags])).toMatchObject({ code: 1, stderr: "" });
    expect(await cli(["backfill", ...flags])).toMatchObject(
      oneLine("cannot patch clustergroups.fleet.cattle.io/status: 403"),
    );
  });

  test("to read Fleet's Deployment: labels are held, unless the version is stated", async () => {
    const flags = ["--slice", "commit-label", ...(await allowed([["*"], ["fleet.cattle.io"]]))];
    const run = await daemon(["run", ...flags]);
    await until("the hold", () => run.logs("held").length > 0);
    await run.stop();
    expect(run.logs("held")[0].reason).toContain("cannot be read; grant that, or state --fleet-version");
    expect((await cliJson(["backfill", "--fleet-version", "0.16.1", ...flags])).results).toMatchObject([
      { outcome: "patched" },
    ]);
  });

  test("to read namespaces: finding nothing in one is not taken for clean", async () => {
    const flags = [...(await allowed([["*"], ["fleet.cattle.io"]])).with(1, "typo"), "--slice", "group-count"];
    expect(await cli(["check", ...flags])).toMatchObject(oneLine("found nothing in the namespace typo"));
  });

  /** Grants all on these of Fleet's kinds, in the whole cluster or in one namespace. */
  async function grant(resources, namespace) {
    const subject = { kind: "ServiceAccount", namespace: "rights", name: `account-${accounts}` };
    const [kind, metadata] = [namespace ? "Role" : "ClusterRole", { name: `more-${accounts}`, namespace }];
    const common = { apiVersion: `${RBAC}/v1`, metadata };
    await admin.create(
      { ...common, kind, rules: [{ verbs: ["*"], apiGroups: ["fleet.cattle.io"], resources }] },
      {
        ...common,
        kind: `${kind}Binding`,
        roleRef: { apiGroup: RBAC, kind, name: metadata.name },
        subjects: [subject],
      },
    );
  }
  const CRDS = [["get"], ["apiextensions.k8s.io"]];

  test("to read Bundles, which only health needs: `run` repairs, and is neither synced nor ready", async () => {
    const flags = ["--slice", "group-count", ...(await allowed(CRDS))];
    await grant(["gitrepos", "helmops", "bundledeployments", "clusters", "clustergroups", "clustergroups/status"]);
    await admin.create(groupOf("rights", "blind"));
    const run = await daemon(["run", ...flags]);
    onTestFinished(() => run.stop());
    await until("the repair", () => run.logs("patched").some(({ name }) => name === "blind"));
    const ready = await run.get("/readyz");
    expect([metric(await run.metrics(), "synced"), ready.status]).toEqual([0, 503]);
    expect(await ready.text()).toMatch(/^health cannot be judged: .*bundles.fleet.cattle.io: 403/);
  });

  test("to read Clusters everywhere: `run -n` repairs, and judges those of its workspace", async () => {
    const flags = ["--slice", "group-count", ...(await allowed(CRDS))];
    await grant(["bundledeployments"]);
    await grant(["*"], "rights");
    await admin.create(groupOf("rights", "narrow"), memberOf("rights", "narrow", "member", {}));
    const run = await daemon(["run", ...flags]);
    onTestFinished(() => run.stop());
    await until("the repair", async () => (await admin.get(groupOf("rights", "narrow"))).status?.clusterCount === 1);
    const narrowed = run.logs("a kind is read in one workspace only").map(({ resource }) => resource);
    expect(narrowed.sort()).toEqual(["clustergroups.fleet.cattle.io", "clusters.fleet.cattle.io"]);
    expect(metric(await run.metrics(), 'health{kind="Cluster",workspace="rights",name="member"')).toBe(1);
    expect((await run.get("/readyz")).status).toBe(200);
  });

  test("a refused token, or an unknown certificate authority, is named without the token", async () => {
    const refused = await cli(["check", "--kubeconfig", sandbox.kubeconfig("secret-token")]);
    const untrusted = await cli([
      "check",
      "--kubeconfig",
      scratchFile(kubeconfigText({ cluster: { server: sandbox.server } })),
    ]);
    expect(refused).toMatchObject(oneLine("401 Unauthorized"));
    expect(untrusted).toMatchObject(oneLine("check the kubeconfig's certificate authority"));
    expect(refused.stderr + untrusted.stderr).not.toContain("secret-token");
  });
});

test.each([["check"], ["backfill"], ["run"]])("%s refuses a namespace that does not exist", async (command) => {
  const { code, stdout, stderr } = await cli([command, "-n", "typo", "--kubeconfig", sandbox.kubeconfig()]);
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr).toMatch(/^error: the namespace typo does not exist\n$/m);
});

test("a namespace that exists and is empty is clean", async () => {
  expect(await cli(["check", "-n", "default", "--kubeconfig", sandbox.kubeconfig()])).toMatchObject({ code: 0 });
});

test("an interrupted backfill says what it wrote", async () => {
  const groups = Array.from({ length: 600 }, (_, index) => groupOf("interrupted", `g${index}`));
  await createAll(admin, [make.namespace("interrupted"), ...groups]);
  const flags = ["-n", "interrupted", "--slice", "group-count", "--kubeconfig", sandbox.kubeconfig()];
  const requests = audit(sandbox);
  const running = launch(NODE, [EXECUTABLE, "backfill", "-o", "json", ...flags]);
  await until("a write", () => requests().some(isWrite));
  running.child.kill("SIGINT");
  const { code, stdout, stderr } = await running.exited;
  const { patched } = JSON.parse(stdout).totals;
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(`interrupted with ${patched} target`) });
  expect(patched).toBeLessThan(groups.length);
  expect((await cliJson(["check", ...flags])).totals.drifted).toBe(groups.length - patched);
});

test("a malformed or oversized object fails alone, and is not retried", async () => {
  const large = { nonReadyResources: [{ name: "app", message: "hunter2 ".repeat(110_000) }] };
  await admin.create(
    make.namespace("mixed"),
    ...["fine", "malformed", "oversized"].map((name) => groupOf("mixed", name)),
    memberOf("mixed", "fine", "a", { ready: 1, desiredReady: 1 }),
    memberOf("mixed", "malformed", "b", { ready: "hunter2" }),
    memberOf("mixed", "oversized", "c", large),
    memberOf("mixed", "oversized", "d", large),
  );
  const flags = ["-n", "mixed", "--slice", "group-count", "--kubeconfig", sandbox.kubeconfig()];
  const report = await cliJson(["backfill", ...flags]);
  expect(report).toMatchObject({
    code: 2,
    results: [
      { name: "fine", outcome: "patched" },
      {
        name: "malformed",
        outcome: "failed",
        reason: expect.stringContaining("Cluster mixed/b is malformed: status.summary.ready"),
      },
      { name: "oversized", outcome: "failed", reason: expect.stringContaining("etcd's size limit") },
    ],
  });

  const requests = audit(sandbox);
  const run = await daemon(["run", ...flags]);
  await until("the sweep", async () => metric(await run.metrics(), "outcomes_total") === 2);
  expect(metric(await run.metrics(), "pending_scopes")).toBe(0);
  expect(metric(await run.metrics(), "failed_targets")).toBe(2);
  const { stderr } = await run.stop();
  expect(requests().filter(isWrite)).toHaveLength(1);
  expect(stderr + JSON.stringify(report)).not.toContain("hunter2");
});

test("a site that outgrows the heap is refused with one line, in a watch and in a list", async () => {
  const env = { NODE_OPTIONS: "--max-old-space-size=64" };
  const flags = ["-n", "large", "--slice", "group-count", "--kubeconfig", sandbox.kubeconfig()];
  const refusal = {
    code: 2,
    stderr: expect.stringMatching(/^({.*\n)*error: .*the site is too large: memory ran out.*\n$/),
  };
  await admin.create(make.namespace("large"));
  const run = await daemon(["run", ...flags], { env });
  const cluster = (_, index) =>
    memberOf("large", "g", `c${index}`, {
      nonReadyResources: [{ name: "app", message: `${index} `.padEnd(100_000, "x") }],
    });
  await createAll(admin, [groupOf("large", "a"), groupOf("large", "b"), ...Array.from({ length: 700 }, cluster)]);
  expect(await run.exited).toMatchObject(refusal);
  for (const command of ["run", "check"]) expect(await cli([command, ...flags], { env })).toMatchObject(refusal);
});

// Last, since the tests above expect no records.
describe("a 403 that no right would mend", () => {
  beforeAll(() => installCrds(admin, [RECORD_CRD]));
  const record = (namespace) =>
    cliJson(["backfill", "--slice", "rollout-record", "-n", namespace, "--kubeconfig", sandbox.kubeconfig()]);
  // The server's admission learns of a change a moment after it is stored.
  const untilRefused = (namespace, words) =>
    until(words, async () => {
      const object = { apiVersion: "fleet-status.internal/v1", kind: "FleetRollout", metadata: { name: "probe" } };
      const { body } = await admin.exchange("POST", `${collectionPath(object, namespace)}?dryRun=All`, object);
      return body.message?.includes(words);
    });
  const reasons = async (namespace) => (await record(namespace)).results.map(({ reason }) => reason);
  const CANNOT = "cannot create fleetrollouts.fleet-status.internal";

  test("names the quota, and the record is made once that is raised", async () => {
    const records = (count) => ({ "count/fleetrollouts.fleet-status.internal": String(count) });
    const metadata = { namespace: "capped", name: "objects" };
    const quota = { apiVersion: "v1", kind: "ResourceQuota", metadata, spec: { hard: records(0) } };
    await admin.create(make.namespace("capped"), make.gitRepo("capped", "shop"));
    await admin.create({ ...quota, status: { hard: records(0) } });
    await untilRefused("capped", "status unknown");
    expect(await reasons("capped")).toEqual([
      `${CANNOT}: the namespace's ResourceQuota "objects" has not been counted yet; try again later`,
    ]);

    await admin.patchStatus(quota, { used: records(0) });
    await untilRefused("capped", "exceeded quota");
    expect(await reasons("capped")).toEqual([
      `${CANNOT}: the namespace's ResourceQuota "objects" is used up; raise it`,
    ]);

    await admin.patch(quota, { spec: { hard: records(1) } });
    await admin.patchStatus(quota, { hard: records(1) });
    await until("the record", async () => (await record("capped")).totals.patched === 1);
  });

  test("names a namespace that is being deleted", async () => {
    await admin.create(make.namespace("leaving"), make.gitRepo("leaving", "shop"));
    await admin.delete(make.namespace("leaving"));
    await untilRefused("leaving", "being terminated");
    expect(await reasons("leaving")).toEqual([
      `${CANNOT}: the namespace is being deleted; if that is stuck, check its finalizers`,
    ]);
  });
});
