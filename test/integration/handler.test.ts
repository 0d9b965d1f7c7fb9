import { readFileSync } from "node:fs";
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from "vitest";
import { changeEvent } from "../../events/change-event.ts";
import { cliJson, ROOT } from "../support/cli.ts";
import { audit, createAll, isWrite, startSandbox, tokenFor } from "../support/control-plane.ts";
import { fakeAws } from "../support/fake-aws.ts";
import { lambdaInstance, STAGE_ENV } from "../support/lambda.ts";
import * as make from "../support/objects.ts";
import { sample } from "../support/samples.ts";

const group = (namespace, name = "shop") => make.fleetObject("ClusterGroup", namespace, name);
const GROUPS = [group("fleet-default"), group("fleet-default", "other"), group("elsewhere")];
const kubeconfigFor = (token) => readFileSync(sandbox.kubeconfig(token), "utf8");

let sandbox;
let aws;
let instance;
beforeAll(async () => {
  [sandbox, aws] = await Promise.all([startSandbox(), fakeAws()]);
  await sandbox.admin.create(make.namespace("fleet-default"), make.namespace("elsewhere"), ...GROUPS);
});
beforeEach(async () => {
  Object.assign(aws, { secret: kubeconfigFor(), secretReads: 0 });
  for (const one of GROUPS) await sandbox.admin.patchStatus(one, { clusterCount: 5 });
});
afterEach(async () => {
  expect(await instance.stop()).not.toMatch(
    new RegExp(`${sandbox.tokens["fleet-status"]}|secret-token|certificate-authority-data"`),
  );
});
afterAll(() => sandbox?.stop());

function start(env = {}, slice = "group-count") {
  instance = lambdaInstance(`${ROOT}dist/functions/${slice}/index.js`, {
    ...STAGE_ENV,
    AWS_ENDPOINT_URL: aws.url,
    ...env,
  });
  return instance.invoke;
}
const patchedBy = ({ reply }) =>
  reply.results.filter(({ outcome }) => outcome === "patched").map(({ namespace, name }) => `${namespace}/${name}`);

test("an event repairs its scope, with logs and metrics, and later ones reuse the client", async () => {
  const invoke = start();
  expect(patchedBy(await invoke(sample("event-group-count")))).toEqual(["fleet-default/other", "fleet-default/shop"]);
  const requests = audit(sandbox);
  expect((await invoke(sample("event-group-count"))).reply).toEqual({
    results: [],
    skipped: [],
    totals: { checked: 2, drifted: 0, patched: 0, held: 0, failed: 0 },
  });
  expect([requests().length, aws.secretReads]).toEqual([2, 1]);

  const lines = (await instance.stop())
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines).toContainEqual(
    expect.objectContaining({
      message: "patched",
      name: "shop",
      function_request_id: "request-1",
      cause: sample("event-group-count").detail.cause,
    }),
  );
  expect(lines).toContainEqual(
    expect.objectContaining({ _aws: expect.anything(), service: "group-count", patched: 2 }),
  );
});

test("manual backfills: one target as a dry run, a namespace, everything", async () => {
  const invoke = start();
  expect((await invoke(sample("backfill-one-dry-run"))).reply.results).toMatchObject([
    { name: "shop", outcome: "drifted" },
  ]);
  expect(patchedBy(await invoke(sample("backfill-namespace")))).toEqual(["fleet-default/other", "fleet-default/shop"]);
  expect(patchedBy(await invoke(sample("backfill-all")))).toEqual(["elsewhere/shop"]);
});

test("a mistyped key is refused before any request", async () => {
  const requests = audit(sandbox);
  expect(await start()({ dryrun: true })).toEqual({ error: expect.stringContaining('Unrecognized key: "dryrun"') });
  expect(requests()).toEqual([]);
});

test("the stage's dryRun binds every invocation", async () => {
  const invoke = start({ FLEET_STATUS_DRY_RUN: "true" });
  const requests = audit(sandbox);
  for (const payload of [{ dryRun: false }, sample("event-sweep"), sample("event-scheduled-sweep")])
    expect((await invoke(payload)).reply.totals.drifted).toBe(3);
  expect(requests().filter(isWrite)).toEqual([]);
});

test("the stage's namespace binds every invocation", async () => {
  const invoke = start({ FLEET_STATUS_NAMESPACE: "elsewhere" });
  expect((await invoke(sample("event-group-count"))).reply).toMatchObject({
    results: [],
    skipped: [{ reason: expect.stringContaining("elsewhere only") }],
  });
  expect(await invoke(sample("backfill-namespace"))).toEqual({ error: expect.stringContaining("elsewhere only") });
  expect(patchedBy(await invoke(sample("event-scheduled-sweep")))).toEqual(["elsewhere/shop"]);
  expect((await invoke({})).reply.totals.checked).toBe(1);
});

test("a namespace that does not exist is refused, in a payload and as the stage's; an event's may have gone", async () => {
  const refusal = { error: "the namespace typo does not exist" };
  const event = sample("event-group-count");
  const invoke = start();
  expect(await invoke({ namespace: "typo" })).toEqual(refusal);
  expect(await invoke({ ...event, detail: { ...event.detail, scope: { namespace: "gone" } } })).toHaveProperty("reply");
  await instance.stop();
  expect(await start({ FLEET_STATUS_NAMESPACE: "typo" })(sample("event-scheduled-sweep"))).toEqual(refusal);
});

test("the sweep of a slice that the chart does not have yet is skipped, but its events fail", async () => {
  await sandbox.admin.create({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { namespace: "default", name: "none" },
  });
  aws.secret = kubeconfigFor(await tokenFor(sandbox.admin, "default", "none"));
  const invoke = start({}, "cluster-counts");
  expect((await invoke(changeEvent("cluster-counts", {}, { reason: "schedule" }))).reply.skipped).toEqual([
    { slice: "cluster-counts", reason: expect.stringContaining("the chart has not turned this slice on") },
  ]);
  expect(await invoke(sample("event-cluster-counts"))).toEqual({ error: expect.stringContaining("403") });
});

test("a slice that the stage leaves off does nothing", async () => {
  expect((await start({ FLEET_STATUS_SLICES: "commit-label" })({})).reply).toMatchObject({
    results: [],
    skipped: [{ slice: "group-count" }],
  });
});

test("a transient failure throws, and after a 401 the secret is fetched again", async () => {
  aws.secret = kubeconfigFor("secret-token");
  const invoke = start();
  expect(await invoke(sample("event-group-count"))).toEqual({ error: expect.stringContaining("401") });
  aws.secret = kubeconfigFor();
  expect(patchedBy(await invoke(sample("event-group-count")))).toHaveLength(2);
});

test("a kubeconfig that would run a program is refused", async () => {
  aws.secret = kubeconfigFor("secret-token").replace('"token"', '"exec":{"command":"false"},"token"');
  expect(await start()(sample("event-sweep"))).toEqual({ error: expect.stringContaining("would run a program") });
});

test("on EKS it needs no secret, and presents a token that it signed itself", async () => {
  const eks = {
    FLEET_STATUS_EKS_CLUSTER: "management",
    FLEET_STATUS_EKS_ENDPOINT: sandbox.server,
    FLEET_STATUS_EKS_CA: btoa(sandbox.ca),
  };
  // The TLS handshake passes; this server has no STS to ask, so it refuses the token.
  expect(await start(eks)(sample("event-sweep"))).toEqual({ error: expect.stringContaining("401") });
  expect([aws.secretReads, (await instance.stop()).includes("k8s-aws-v1")]).toEqual([0, false]);
});

test("a sweep that runs out of time keeps what it has written, and fails", async () => {
  await createAll(sandbox.admin, [
    make.namespace("large"),
    ...Array.from({ length: 1500 }, (_, index) => group("large", `g${index}`)),
  ]);
  const drifted = async () =>
    (await cliJson(["check", "--slice", "group-count", "--kubeconfig", sandbox.kubeconfig()])).totals.drifted;
  const invoke = start();
  // The handler stops 2 s before Lambda would. Longer and longer tries, until one gets as far as writing.
  for (let workMs = 100; (await drifted()) === 1503; workMs *= 1.5) {
    expect(await invoke(sample("event-sweep"), 2000 + workMs)).toEqual({
      error: expect.stringContaining("ran out of time"),
    });
  }
  expect(await drifted()).toBeGreaterThan(0);
  expect((await invoke(sample("event-sweep"))).reply.totals.failed).toBe(0);
  expect(await drifted()).toBe(0);
});
