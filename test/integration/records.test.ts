import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { objectPath } from "../../infra/sandbox/admin.ts";
import { installCrds, RECORD_CRD } from "../../infra/sandbox/crds.ts";
import { gitJob, jobFailure, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cli, cliJson, daemon, launch, ROOT } from "../support/cli.ts";
import { audit, isWrite, startSandbox } from "../support/control-plane.ts";
import { fakeAws } from "../support/fake-aws.ts";
import { lambdaInstance, STAGE_ENV } from "../support/lambda.ts";
import { scratch } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { commit, playRepo, recordOf, statusOf } from "../support/records.ts";

// The tests run in order: the first has no CRD.

const CLUSTERS = ["oslo", "porto"];
const ONLY = ["--slice", "rollout-record"];
const [A, B, C] = ["a", "b", "c"].map(commit);

let sandbox;
let admin;
let flags;
beforeAll(async () => {
  sandbox = await startSandbox();
  ({ admin } = sandbox);
  flags = ["--kubeconfig", sandbox.kubeconfig()];
});
afterAll(() => sandbox?.stop());

/** A workspace with one GitRepo that is live at A. */
async function site(workspace) {
  const namespaces = [workspace, ...CLUSTERS.map((name) => make.clusterNamespace(workspace, name))];
  await admin.create(
    ...namespaces.map((name) => make.namespace(name)),
    ...CLUSTERS.map((name) => registeredCluster(workspace, name)),
  );
  const shop = playRepo(admin, { workspace, repo: "shop", commit: A, clusters: CLUSTERS });
  await shop.create();
  return { ...shop, flags: [...flags, "-n", workspace] };
}

const record = (source) => expect.poll(() => statusOf(admin, source), { timeout: 60_000 });
const kubectl = (...args) =>
  launch(join(sandbox.binaries, "kubectl"), [...args, ...flags, "--cache-dir", join(sandbox.folder, "cache")]).exited;

test("without the CRD the slice is skipped, and it starts when the CRD comes", async ({ onTestFinished }) => {
  const shop = await site("early");
  expect(await cliJson(["backfill", ...shop.flags])).toMatchObject({
    code: 0,
    skipped: [{ slice: "rollout-record", reason: "the FleetRollout CRD is not installed" }],
  });
  expect(await cli(["history", ...flags])).toMatchObject({ code: 2, stderr: expect.stringContaining("records=true") });

  const run = await daemon(["run", ...shop.flags]);
  onTestFinished(() => run.stop());
  expect(run.logs("skipped")).toMatchObject([{ slice: "rollout-record" }]);
  await installCrds(admin, [RECORD_CRD]);
  await record(shop.repo).toMatchObject({ liveRevision: A });
});

test("absent records are no drift for `check` or a dry run, unless the slice is named", async () => {
  const shop = await site("unrecorded");
  await cli(["backfill", ...shop.flags, "--slice", "per-cluster-counts", "--slice", "cluster-counts"]);
  expect(await cliJson(["check", ...shop.flags])).toMatchObject({ code: 0, results: [], skipped: [] });
  expect(await cliJson(["check", ...shop.flags, ...ONLY])).toMatchObject({
    code: 1,
    results: [{ kind: "FleetRollout", name: "gitrepo-shop", outcome: "drifted" }],
  });
  const run = await daemon(["run", "--dry-run", ...shop.flags]);
  expect(await run.metrics()).not.toContain("rollout-record");
  await run.stop();
  expect(await statusOf(admin, shop.repo)).toBeUndefined();
});

async function throughFunctions(args) {
  const aws = await fakeAws();
  aws.secret = readFileSync(sandbox.kubeconfig(), "utf8");
  const env = { AWS_ENDPOINT_URL: aws.url };
  const instance = lambdaInstance(`${ROOT}dist/functions/rollout-record/index.js`, { ...STAGE_ENV, ...env });
  aws.failsEntry = ({ DetailType, Detail }) =>
    void instance.invoke({ source: "fleet-status", "detail-type": DetailType, detail: JSON.parse(Detail) });
  const forward = await daemon(["forward", "--bus", "b", ...ONLY, ...args], { env });
  return { stop: () => forward.stop().then(instance.stop).then(aws.close) };
}

const KEEPERS = [
  ["monitor", (args) => daemon(["run", "--dry-run", "--records", ...args])],
  ["functions", throughFunctions],
];

test.for(KEEPERS)("`show` and `wait` blame the commit that the %s saw fail first", async ([keeper, start], context) => {
  const workspace = `blame-${keeper}`;
  const shop = await site(workspace);
  const running = await start(shop.flags);
  context.onTestFinished(() => running.stop());
  await record(shop.repo).toMatchObject({ liveRevision: A });
  for (const revision of [B, C]) {
    const [job, failure] = [gitJob({ workspace, repo: "shop", commit: revision }), jobFailure(revision, "a typo")];
    await admin.patchStatus(shop.repo, { commit: revision, gitJobStatus: "InProgress", conditions: [] });
    await admin.create(job);
    await admin.patchStatus(job, failure.job);
    await admin.patchStatus(shop.repo, failure.repo);
    await record(shop.repo).toMatchObject({ revision, verdict: "failed", reason: expect.stringContaining("a typo") });
  }
  await record(shop.repo).toMatchObject({ troubleBeganWith: B });
  await running.stop();

  // C came within a poll of B, so the Job of B may have cloned it.
  const past = `last good: ${A.slice(0, 12)}; the trouble began with ${B.slice(0, 12)} or ${C.slice(0, 12)}`;
  expect((await cli(["show", ...shop.flags])).stdout).toContain(past);
  expect(await cli(["wait", "shop", ...shop.flags])).toMatchObject({ code: 1, stdout: expect.stringContaining(past) });
});

describe.each(KEEPERS)("a source's story, as the %s records it", (workspace, start) => {
  let shop;
  let running;
  let requests;
  beforeAll(async () => {
    shop = await site(workspace);
    requests = audit(sandbox);
    running = await start(shop.flags);
  });
  afterAll(() => running?.stop());

  test("the record lies beside its source, and has no owner", async () => {
    await record(shop.repo).toMatchObject({ liveRevision: A, clusters: "2/2", history: [{ initial: true }] });
    const { metadata, status } = await admin.get(recordOf(shop.repo));
    expect(metadata.ownerReferences).toBeUndefined();
    expect([metadata.finalizers, status.conditions, status.lastLive]).toEqual([undefined, undefined, { revision: A }]);
  });

  test("kubectl wait passes only once the last cluster runs the commit", async () => {
    const wait = (revision, timeout) =>
      kubectl(
        "wait",
        "fleetrollout/gitrepo-shop",
        "-n",
        workspace,
        `--for=jsonpath={.status.liveRevision}=${revision}`,
        `--timeout=${timeout}`,
      );
    await shop.want(B);
    await record(shop.repo).toMatchObject({ revision: B, verdict: "progressing", lastLive: { revision: A } });
    await shop.stage(B);
    await shop.apply(B, {}, 1);
    expect([(await wait(A, "1s")).code, (await wait(B, "1s")).code]).toEqual([1, 1]);
    const passed = wait(B, "60s");
    await shop.apply(B);
    expect(await passed).toMatchObject({ code: 0 });
    const { history } = await statusOf(admin, shop.repo);
    expect(Date.parse(history[0].endedAt) - Date.parse(history[0].wantedAt)).toBeGreaterThan(2000);
  });

  test("a failed Job is recorded with its cause and the last good commit", async () => {
    const [job, failure] = [
      gitJob({ workspace, repo: "shop", commit: C }),
      jobFailure(C, "fleet.yaml: line 2 is wrong"),
    ];
    await admin.create(job);
    await admin.patchStatus(job, failure.job);
    await admin.patchStatus(shop.repo, failure.repo);
    await record(shop.repo).toMatchObject({
      verdict: "failed",
      history: [{ outcome: "failed", reason: expect.stringContaining("line 2") }, {}, {}],
    });
    const [heads, row] = (await kubectl("get", "fleetrollouts", "-n", workspace)).stdout
      .split("\n")
      .map((line) => line.split(/\s+/));
    expect(heads).toEqual(["NAME", "REVISION", "VERDICT", "LIVE", "LAST-GOOD", "SINCE"]);
    expect(row).toEqual(["gitrepo-shop", C, "failed", "0/2", B, expect.stringMatching(/^\d+s$/)]);
    // Only the record can tell `show` when that commit went live.
    const { lastLive } = await statusOf(admin, shop.repo);
    expect(lastLive.at).toBeDefined();
    expect((await cliJson(["show", ...shop.flags])).items[0].lastLive).toEqual(lastLive);
    await admin.request("DELETE", `${objectPath(job)}?propagationPolicy=Background`);
  });

  test("a rollback is a new entry, and `history` tells it all", async () => {
    await admin.patchStatus(shop.repo, { commit: B, gitJobStatus: "Current", conditions: shop.repo.status.conditions });
    await record(shop.repo).toMatchObject({ liveRevision: B });
    const { transitions } = await statusOf(admin, shop.repo);
    expect(transitions.map(({ sequence, type }) => `${sequence} ${type}`).join(", ")).toBe(
      "1 live, 2 started, 3 live, 4 started, 5 failed, 6 started, 7 live",
    );

    const { stdout } = await cli(["history", "shop", ...shop.flags]);
    expect(
      stdout.split("\n").map((line) =>
        line
          .replace(/\d{4}-\S+ \S+/, "TIME")
          .replace(/ \d+m?s\b/, " 1s")
          .split(/ {2,}/),
      ),
    ).toEqual([
      ["WANTED (UTC)", "WORKSPACE", "SOURCE", "REVISION", "OUTCOME", "AFTER", "NOTE"],
      ["TIME", workspace, "gitrepo/shop", B.slice(0, 12), "live", "1s", "rollback"],
      ["TIME", workspace, "gitrepo/shop", C.slice(0, 12), "failed", "1s", expect.stringContaining("line 2")],
      ["TIME", workspace, "gitrepo/shop", B.slice(0, 12), "live", "1s"],
      ["by TIME", workspace, "gitrepo/shop", A.slice(0, 12), "live", "-"],
      [""],
      ["BEGAN (UTC)", "WORKSPACE", "INCIDENT OF", "REVISION", "TROUBLE", "LASTED", "NOTE"],
      ["TIME", workspace, "gitrepo/shop", C.slice(0, 12), "failed", "1s", expect.stringMatching(/line 2.*; until /)],
      [""],
      [expect.stringMatching(/^4 rollouts, 25% failed, median 1s to live; 1 incident, median \w+ to recover$/)],
      [""],
    ]);
    const recent = await cliJson(["history", "--since", "90d", ...shop.flags]);
    expect(recent.items.map(({ revision }) => revision)).toEqual([B, C, B]);
    // Only the record tells that Fleet has seen this one.
    const rerun = await cliJson(["wait", "shop", "--revision", A, "--timeout", "0", ...shop.flags]);
    expect(rerun).toMatchObject({ code: 1, verdict: "superseded" });
    const saved = join(scratch(), "records.yaml");
    writeFileSync(saved, (await kubectl("get", "fleetrollouts", "-A", "-o", "yaml")).stdout);
    expect(await cliJson(["history", "--since", "1h", "-n", workspace, "-f", saved])).toEqual(recent);
    expect(await cli(["history", "helmop/shop", ...shop.flags])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no record"),
    });
  });

  test("a malformed record is mended, and keeps its history", async () => {
    await admin.patch(recordOf(shop.repo), {
      status: { transitions: [{ sequence: "x" }], memory: "x", notified: { sequence: 7 } },
    });
    await record(shop.repo).toMatchObject({
      liveRevision: B,
      transitions: [{ sequence: 1, initial: true }],
      history: { length: 4 },
    });
    expect((await statusOf(admin, shop.repo)).notified).toBeUndefined();
  });

  test("`notified`, and the labels that others put on a record, outlast our writes", async () => {
    await admin.patch(recordOf(shop.repo), {
      metadata: { labels: { team: "shop" } },
      status: { notified: { sequence: 1, more: [1] } },
    });
    await shop.rollOut(C);
    await record(shop.repo).toMatchObject({ liveRevision: C, notified: { sequence: 1, more: [1] } });
    expect((await admin.get(recordOf(shop.repo))).metadata.labels).toEqual({ team: "shop" });
  });

  test("a source that is deleted and made again keeps its history, and is not live in between", async () => {
    const { history, transitions } = await statusOf(admin, shop.repo);
    await admin.delete(shop.repo);
    await record(shop.repo).toMatchObject({ deletedAt: expect.any(String), history });
    expect((await statusOf(admin, shop.repo)).liveRevision).toBeUndefined();
    expect((await cliJson(["history", "shop", ...shop.flags])).items).toHaveLength(history.length);

    await admin.create(make.changed(shop.repo, { status: { commit: C } }));
    const { uid } = (await admin.get(shop.repo)).metadata;
    await record(shop.repo).toMatchObject({ uid, liveRevision: C, history });
    const added = (await statusOf(admin, shop.repo)).transitions.filter(
      ({ sequence }) => sequence > transitions.at(-1).sequence,
    );
    expect(added.map(({ type }) => type)).toEqual(["deleted", "resolved"]);
    expect((await statusOf(admin, shop.repo)).deletedAt).toBeUndefined();
  });

  test("once the CRD is made again, a rollback that was told is no news", async () => {
    await shop.rollOut(B);
    await record(shop.repo).toMatchObject({ liveRevision: B });
    expect((await statusOf(admin, shop.repo)).history[0].rollback).toBe(true);
    await admin.delete(RECORD_CRD);
    await until("the CRD to go", async () => (await admin.exchange("GET", objectPath(RECORD_CRD))).status === 404);
    await installCrds(admin, [RECORD_CRD]);
    await record(shop.repo).toMatchObject({ liveRevision: B, transitions: [{ type: "live", initial: true }] });
  });

  test("nothing of Fleet's was written", () => {
    expect(
      new Set(
        requests()
          .filter(isWrite)
          .map(({ objectRef }) => objectRef.resource),
      ),
    ).toEqual(new Set(["fleetrollouts"]));
  });
});

test("`backfill` records every source once, whatever its name, and leaves a later format alone", async () => {
  const shop = await site("backfilled");
  const long = ["a", "b"].map((end) => make.gitRepo("backfilled", end.padStart(253, "x")));
  const helmOp = make.fleetObject("HelmOp", "backfilled", "shop");
  await admin.create(...long, helmOp);
  const backfill = () => cliJson(["backfill", ...ONLY, ...shop.flags]);
  expect(await backfill()).toMatchObject({ code: 0, totals: { checked: 4, patched: 4 } });
  expect(await backfill()).toMatchObject({ code: 0, totals: { checked: 4, patched: 0, held: 0 } });
  for (const source of [...long, helmOp])
    expect(await statusOf(admin, source)).toMatchObject({ kind: source.kind, name: source.metadata.name });

  await admin.patch(recordOf(shop.repo), { status: { version: 3 } });
  await shop.rollOut(B);
  expect(await backfill()).toMatchObject({
    code: 0,
    results: [{ outcome: "held", reason: expect.stringContaining("later release") }],
  });
  expect(await cli(["history", "gitrepo/shop", ...shop.flags])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(A.slice(0, 12)),
    stderr: expect.stringContaining("later release"),
  });
});
