import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { gitJob, jobFailure, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cli, cliJson, daemon, EXECUTABLE, launch, NODE } from "../support/cli.ts";
import { audit, isWrite, startSandbox, tokenFor } from "../support/control-plane.ts";
import { serveService } from "../support/notifications.ts";
import * as make from "../support/objects.ts";
import { commit, playRepo, statusOf } from "../support/records.ts";
import { installChart, RELEASE_NAMESPACE } from "./tools.ts";

// The tests run in order, on one install of the chart.

const [WORKSPACE, CLUSTERS] = ["team", ["oslo", "porto"]];
const [A, B, C, D] = ["a", "b", "c", "d"].map(commit);
const RBAC = "rbac.authorization.k8s.io/v1";
const POD = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { namespace: RELEASE_NAMESPACE, name: "fleet-status" },
};

let sandbox;
let admin;
let shop;
let run;
let podArgs;
let [asAdmin, asTeam] = [];
beforeAll(async () => {
  sandbox = await startSandbox();
  ({ admin } = sandbox);
  const namespaces = [
    WORKSPACE,
    "other",
    "cattle-fleet-system",
    ...CLUSTERS.map((name) => make.clusterNamespace(WORKSPACE, name)),
  ];
  await admin.create(
    ...namespaces.map((name) => make.namespace(name)),
    ...CLUSTERS.map((name) => registeredCluster(WORKSPACE, name)),
  );
  shop = playRepo(admin, { workspace: WORKSPACE, repo: "shop", commit: A, clusters: CLUSTERS });
  await shop.create();
  await admin.patch(shop.repo, { spec: { repo: "https://github.com/acme/shop" } });
  await admin.patchStatus(shop.repo, { observedGeneration: (await admin.get(shop.repo)).metadata.generation });
  await admin.create(make.fleetController("rancher/fleet:v0.16.1"), {
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { namespace: WORKSPACE, name: "ci" },
  });
  asAdmin = ["--kubeconfig", sandbox.kubeconfig()];
  asTeam = ["--kubeconfig", sandbox.kubeconfig(await tokenFor(admin, WORKSPACE, "ci")), "-n", WORKSPACE];
});
afterAll(async () => {
  await run?.stop();
  await sandbox?.stop();
});

/** The exit code, and each check that did not pass. */
async function faults(args = asAdmin, input = undefined) {
  const { code, checks } = await cliJson(["doctor", ...args], { input });
  const failed = checks.filter(({ result }) => result === "failed");
  for (const { next } of failed) expect(next).toMatch(/\w/);
  expect(code).toBe(failed.length > 0 ? 1 : 0);
  return failed.map(({ name, message }) => `${name}: ${message}`);
}
const recorded = (fields) => expect.poll(() => statusOf(admin, shop.repo), { timeout: 90_000 }).toMatchObject(fields);

describe("doctor", () => {
  test("names what is missing, from nothing to a running pod", async () => {
    expect(await faults()).toEqual([
      "pod: no Deployment of the chart is installed",
      "crd: the FleetRollout CRD is not installed",
    ]);
    ({ podArgs } = await installChart(sandbox, {}));
    expect(await faults()).toEqual([
      "pod: fleet-status/fleet-status has 0 of 1 pods ready",
      "records: missing or out of date for 1 of 1 source: GitRepo team/shop",
    ]);
    run = await daemon(podArgs);
    await admin.patchStatus(POD, { replicas: 1, readyReplicas: 1, updatedReplicas: 1 });
    await recorded({ liveRevision: A });

    const requests = audit(sandbox);
    const { code, stdout } = await cli(["doctor", ...asAdmin]);
    expect([code, stdout.replace(/\d+\.\d+\.\d+ is/, "VERSION is")]).toEqual([
      0,
      `ok      fleet: v0.16.1
ok      rights: you can use show and wait in every workspace
ok      pod: fleet-status/fleet-status VERSION is ready, and repairs and keeps records
ok      writes: admission policies confine fleet-status-functions to our fields
ok      crd: FleetRollout is installed
ok      records: current for 1 source

6 checks passed.
`,
    ]);
    const written = requests()
      .filter(isWrite)
      .map(({ objectRef }) => objectRef.resource);
    expect(new Set(written)).toEqual(new Set(["selfsubjectaccessreviews", "subjectaccessreviews"]));
  });

  test("finds a right to patch without its policy, and a pod without its rights", async () => {
    const binding = { apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingAdmissionPolicyBinding" };
    await admin.request(
      "DELETE",
      `/apis/${binding.apiVersion}/validatingadmissionpolicybindings/fleet-status-commit-label`,
    );
    expect(await faults()).toEqual([
      "writes: fleet-status-functions may patch for commit-label, and no admission policy confines that",
    ]);
    await admin.delete({ apiVersion: RBAC, kind: "ClusterRoleBinding", metadata: { name: "write-fleet-status" } });
    await expect
      .poll(faults)
      .toEqual([expect.stringMatching(/^writes: .* may not write for group-count, .* and rollout-record$/)]);
    await installChart(sandbox, {});
    await expect.poll(faults).toEqual([]);
  });

  test("says which sources each destination matches, and finds a typo or a token that only reads", async ({
    onTestFinished,
  }) => {
    const forge = await serveService(({ headers }) => [headers.authorization.endsWith("writes") ? 422 : 403]);
    onTestFinished(() => forge.close());
    const [slack, github] = [
      { type: "slack", url: forge.url },
      { type: "github", api: forge.url, token: "writes", repositories: "https://github.com/acme/*" },
    ];
    const input = JSON.stringify({
      destinations: [
        { name: "ops", ...slack },
        { name: "typo", ...slack, workspaces: [WORKSPACE, "taem"] },
        { name: "nobody", ...slack, selector: "team=shop" },
        { name: "forge", ...github },
        { name: "amce", ...github, repositories: "https://github.com/amce/*" },
        { name: "reader", ...github, token: "reads" },
      ],
    });
    expect(await faults([...asAdmin, "-"], input)).toEqual([
      "destinations: the pod has not been given any",
      "destination typo: its workspace taem has no source or cluster",
      "destination nobody: it matches no source",
      "destination amce: none of the GitRepos that it selects is in github.com/amce/*",
      expect.stringMatching(/^destination reader: it cannot write statuses in github.com\/acme\/shop: it answered 403/),
    ]);
    const { stdout } = await cli(["doctor", ...asAdmin, "-"], { input });
    expect(stdout).toContain("ok      destination ops: it matches 1 source: GitRepo team/shop\n");
    expect(stdout).toContain("ok      destination forge: it may write statuses in github.com/acme/shop\n");
    expect(forge.requests.every(({ url }) => url.includes("/statuses/"))).toBe(true);
  });

  test("tells a team which role to ask for, and skips what it may not see", async () => {
    expect(await faults(asTeam)).toEqual([expect.stringMatching(/^rights: you may not read gitrepos.* in team$/)]);
    await admin.create({
      apiVersion: RBAC,
      kind: "RoleBinding",
      metadata: { namespace: WORKSPACE, name: "fleet-status-readers" },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "fleet-status-workspace-reader" },
      subjects: [{ kind: "ServiceAccount", namespace: WORKSPACE, name: "ci" }],
    });
    await expect.poll(() => faults(asTeam), { timeout: 30_000 }).toEqual([]);
    expect((await cli(["doctor", ...asTeam])).stdout).toMatch(
      /by the records\nskipped pod: you cannot list.*current for 1 source/s,
    );
  });
});

describe("a team with the workspace's role", () => {
  const wait = (...args) => cliJson(["wait", "shop", ...asTeam, ...args]);
  /** Resolves once the wait is under way, to its result. */
  async function waiting(...args) {
    const running = launch(NODE, [EXECUTABLE, "wait", "shop", ...asTeam, ...args]);
    await until("its first look", () => running.stderr !== "" || running.child.exitCode !== null);
    return { exited: running.exited };
  }

  test("sees its sources, and is told that this goes by the record", async () => {
    expect(await cliJson(["show", ...asTeam])).toMatchObject({
      code: 0,
      warnings: [],
      notes: expect.arrayContaining([expect.stringContaining("record")]),
      items: expect.arrayContaining([expect.objectContaining({ name: "shop", verdict: "live", liveClusters: 2 })]),
    });
    expect((await cli(["show", "shop", ...asTeam])).stdout).toMatch(
      /healthy: live on 2 of 2 clusters.*goes by .* record/s,
    );
    expect(await wait("--timeout", "0")).toMatchObject({ code: 0, notes: [expect.stringContaining("record")] });
  });

  test.each([
    [["show", ...[]], "name it with -n", true],
    [["wait", "shop"], "name it with -n", true],
    [["show", "-n", "other"], "403 Forbidden", true],
    [["wait", "shop", "--cluster-selector", "!a"], "a record cannot answer for chosen clusters"],
    [["wait", "bundle/shop-app"], "a Bundle has none"],
  ])("is refused %j", async (args, cause, elsewhere) => {
    const result = await cli([...args, ...(elsewhere ? asTeam.slice(0, 2) : asTeam)]);
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
  });

  test("waits for a commit, although the Bundle looks ready before it has arrived", async () => {
    await shop.want(B);
    await shop.stage(B);
    await recorded({ revision: B, verdict: "progressing" });
    expect(await wait("--revision", B, "--timeout", "0")).toMatchObject({ verdict: "progressing" });
    const { exited } = await waiting("--revision", B);
    await shop.apply(B);
    expect(await exited).toMatchObject({ code: 0, stdout: expect.stringContaining("live on 2 of 2") });
    expect(await wait("--min-clusters", "50%")).toMatchObject({ code: 0 });
    expect(await wait("--min-clusters", "3", "--timeout", "0")).toMatchObject({ code: 1 });
  });

  test("fails early on a failed Job, and on a failed deployment", async () => {
    const { exited } = await waiting("--revision", C);
    const [job, failure] = [gitJob({ workspace: WORKSPACE, repo: "shop", commit: C }), jobFailure(C, "bad yaml")];
    job.metadata.annotations.generation = String((await admin.get(shop.repo)).metadata.generation);
    await admin.create({ ...job, status: failure.job });
    await admin.patchStatus(shop.repo, failure.repo);
    expect(await exited).toMatchObject({ code: 1, stdout: expect.stringMatching(/^failed.*bad yaml/s) });

    await admin.patchStatus(shop.repo, { commit: D, gitJobStatus: null, conditions: null });
    await shop.stage(D);
    const second = await waiting("--revision", D);
    await shop.apply(D, { conditions: [{ type: "Installed", status: "False", message: "the hook failed" }] });
    expect(await second.exited).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/^failed.*oslo and porto.*the hook failed.*next: /s),
    });
  });

  test("never passes on a record that is out of date", async () => {
    await shop.rollOut(A);
    await shop.apply(A, { conditions: null });
    await recorded({ liveRevision: A });
    await run.stop();
    // While the pod is down another commit comes, and the branch is reset. The record's words still fit.
    for (const revision of [B, A]) {
      await shop.want(revision);
      await shop.stage(revision);
      await admin.patch(shop.bundle, { spec: { resources: revision === B ? [{ content: "b" }] : null } });
      await admin.patchStatus(shop.bundle, { observedGeneration: (await admin.get(shop.bundle)).metadata.generation });
    }
    await recorded({ liveRevision: A });
    expect(await wait("--revision", A, "--timeout", "3s")).toMatchObject({
      code: 2,
      reason: expect.stringContaining("out of date"),
    });
    expect((await cliJson(["show", "shop", ...asTeam])).health).toBe("progressing");
    await shop.want(B);
    expect(await faults(asTeam)).toEqual([expect.stringMatching(/^records: missing or out of date/)]);
  });
});
