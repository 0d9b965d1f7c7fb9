import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from "vitest";
import { changeEvent } from "../../events/change-event.ts";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { EventBridgePublisher } from "../../infra/daemon/bus.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cli, daemon } from "../support/cli.ts";
import { audit, createAll, isWrite, startSandbox } from "../support/control-plane.ts";
import { fakeAws } from "../support/fake-aws.ts";
import * as make from "../support/objects.ts";
import { never } from "../support/reconcile.ts";
import { metric } from "../support/telemetry.ts";

const NAMES = Array.from({ length: 25 }, (_, index) => `repo-${index}`);
const deploymentOf = (repo) =>
  make.bundleDeployment({ workspace: "w", cluster: "c", bundle: repo, repo, resources: 1 });
const bundle = make.changed(make.bundle("w", "app", "v1"), {
  spec: { resources: [{ name: "secret.yaml", content: "hunter2" }] },
});

let sandbox;
let aws;
let forward;
let spoilt = 100;
const args = () => ["forward", "--bus", "the-bus", "--kubeconfig", sandbox.kubeconfig()];

beforeAll(async () => {
  sandbox = await startSandbox();
  await createAll(sandbox.admin, [
    make.namespace("w"),
    make.namespace("cluster-w-c"),
    bundle,
    make.bundleDeployment({ workspace: "w", cluster: "c", bundle: "app", commit: "v1" }),
    ...NAMES.flatMap((name) => [make.gitRepo("w", name), deploymentOf(name)]),
  ]);
});
beforeEach(async () => {
  aws = await fakeAws();
});
afterEach(async () => {
  await forward?.stop("SIGKILL");
  aws.close();
});
afterAll(() => sandbox?.stop());

/** Starts it on a site where nothing is wrong. */
async function start() {
  await cli(["backfill", "--kubeconfig", sandbox.kubeconfig()]);
  forward = await daemon(args(), { env: { AWS_ENDPOINT_URL: aws.url } });
}

test("a missing bus, or an endpoint that is not there, exits 2 and names the bus", async () => {
  aws.busExists = false;
  expect(await cli(args(), { env: { AWS_ENDPOINT_URL: aws.url } })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^error: the bus "the-bus" does not exist.*\n$/),
  });
  expect(await cli(args())).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^error: cannot check the bus "the-bus" \(ECONNREFUSED\).*\n$/),
  });
});

const spoil = async (names) => {
  for (const name of names)
    await sandbox.admin.patchStatus(deploymentOf(name), { resourceCounts: { ready: ++spoilt } });
};
const isAnnounced = (name) =>
  aws.accepted.some(({ slice, scope }) => slice === "per-cluster-counts" && (scope.name ?? name) === name);

test("through failed entries, throttling, a hang and an outage, no scope is lost and no more than the scopes is kept", async () => {
  await start();
  const requests = audit(sandbox);
  const pending = async () => metric(await forward.metrics(), 'pending_scopes{stage="publishing"}');
  const failures = async () => metric(await forward.metrics(), "publish_failures");

  const faults = [
    () => Object.assign(aws, { failsEntry: () => true }),
    () => Object.assign(aws, { mode: "throttle" }),
    () => Object.assign(aws, { mode: "hang" }),
    () => aws.close(),
  ];
  for (const begin of faults) {
    const before = await failures();
    begin();
    for (let repeat = 0; repeat < 4; repeat++) {
      await spoil(NAMES);
      expect(await pending()).toBeLessThanOrEqual(NAMES.length);
    }
    await until("a failure to publish", async () => (await failures()) > before);
  }
  await until("every scope to be pending", async () => (await pending()) === NAMES.length);
  expect((await forward.get("/readyz")).status).toBe(503);
  expect(metric(await forward.metrics(), 'oldest_pending_seconds{stage="publishing"}')).toBeGreaterThan(0);
  expect(metric(await forward.metrics(), 'drifted_targets{slice="per-cluster-counts"}')).toBe(NAMES.length);

  Object.assign(aws, { mode: "ok", failsEntry: () => false });
  await aws.reopen();
  await until("every scope to be announced", () => NAMES.every(isAnnounced));
  await until("nothing to be pending", async () => metric(await forward.metrics(), "pending_scopes") === 0);
  expect(Math.max(...aws.calls.map((call) => call.entries.length))).toBeGreaterThan(1);
  expect((await forward.get("/readyz")).status).toBe(200);
  expect(requests().filter(isWrite)).toEqual([]);
  expect(forward.stderr).not.toMatch(/dummy-|Signature/);
});

test("a bus that replies after 7 s gets every scope's event, and none more than twice", async () => {
  await start();
  aws.replyMs = 7000;
  const names = NAMES.slice(0, 12);
  await spoil(names);
  await until("every scope to be announced", () => names.every(isAnnounced), 120_000);
  for (const name of names) expect(aws.accepted.filter(({ scope }) => scope.name === name).length).toBeLessThan(3);
});

test("on SIGTERM it flushes what waits, and its events carry names only", async () => {
  await start();
  aws.mode = "throttle";
  await sandbox.admin.label(bundle, { [COMMIT_LABEL]: "v2" });
  await until("the change to wait", async () => metric(await forward.metrics(), "pending_scopes") === 1);
  const exited = forward.stop();
  aws.mode = "ok";
  expect((await exited).code).toBe(0);
  expect(aws.accepted.at(-1)).toEqual({
    slice: "commit-label",
    version: 1,
    scope: { namespace: "w", kind: "Bundle", name: "app" },
    cause: { reason: "changed", kind: "Bundle", namespace: "w", name: "app", resourceVersion: expect.any(String) },
  });
  expect(aws.calls.at(-1).entries[0]).toMatchObject({ EventBusName: "the-bus", Source: "fleet-status" });
  expect(JSON.stringify(aws.calls) + forward.stderr).not.toContain("hunter2");
});

test("a bus that we may not describe gets its events, and a denied put names the right", async () => {
  aws.denied = ["DescribeEventBus"];
  await start();
  await spoil([NAMES[0]]);
  await until("the scope to be announced", () => isAnnounced(NAMES[0]));

  aws.denied.push("PutEvents");
  await spoil([NAMES[1]]);
  await until("the remedy", () => forward.stderr.includes("allow events:PutEvents"));
  expect(forward.stderr).not.toMatch(/dummy-|Signature/);
});

test("while the bus is missing events are refused, and its return calls for a sweep", async () => {
  const client = new EventBridgeClient({
    endpoint: aws.url,
    region: "us-east-1",
    credentials: { accessKeyId: "dummy", secretAccessKey: "dummy" },
  });
  const publisher = new EventBridgePublisher("the-bus", client);
  const stopping = new AbortController();
  const publish = () => publisher.publish([changeEvent("group-count", {}, { reason: "start" })], stopping.signal);
  const seen = [];
  await publisher.checkBus(stopping.signal);
  const checking = publisher.keepChecking(
    (level) => seen.push(level),
    () => seen.push("sweep"),
    stopping.signal,
    10,
  );

  aws.busExists = false;
  await until("the check to fail", () => seen.includes("error"));
  await expect(publish()).rejects.toThrow("does not exist");
  aws.busExists = true;
  await until("the sweep", () => seen.includes("sweep"));
  expect(await publish()).toEqual([undefined]);
  stopping.abort();
  await checking;
  expect(seen.filter((what) => what === "sweep")).toHaveLength(1);

  // It comes back with a policy that lets us put and no more.
  aws.busExists = false;
  await expect(publisher.checkBus(never)).rejects.toThrow("does not exist");
  Object.assign(aws, { busExists: true, denied: ["DescribeEventBus"] });
  expect([await publisher.checkBus(never), await publisher.checkBus(never)]).toEqual([true, false]);
});
