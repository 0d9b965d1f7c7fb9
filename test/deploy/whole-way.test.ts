import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { SLICES } from "../../functions/slices.ts";
import { httpsExchange } from "../../infra/sandbox/admin.ts";
import { Program } from "../../infra/sandbox/program.ts";
import { startReceiver } from "../../infra/sandbox/receiver.ts";
import { registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { freePort } from "../../infra/sandbox/sandbox.ts";
import { allStories, stage } from "../../infra/sandbox/stories.ts";
import { until } from "../../infra/sandbox/until.ts";
import { daemon, ISOLATED_ENV, ROOT, succeed } from "../support/cli.ts";
import { expectedIn, startSandbox, valuesIn } from "../support/control-plane.ts";
import { lambdaInstance } from "../support/lambda.ts";
import { scratch, serveHttp } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { commit, playRepo, statusOf } from "../support/records.ts";
import { samplePath } from "../support/samples.ts";
import { installChart, MOTO, NODE_24, params, serviceCopy, staleCluster, untilPolicyHolds } from "./tools.ts";

// The built `forward` and the real SDK; moto, with the stack that `osls deploy` put there; each zip in its own
// Node 24 process; a real API server, under the chart's accounts and policy.

const WORKSPACE = "fleet-default";
const STACK = "fleet-status-dev";
const service = serviceCopy();
const endpoint = `http://127.0.0.1:${await freePort()}`;
const env = { AWS_ENDPOINT_URL: endpoint };

let moto;
let sandbox;
let chart;
let forward;
let receiver;
let pumping = true;
const pumps = [];
const instances = new Map();
const traffic = [];

async function aws(serviceName, target, body, path = "/") {
  const response = await fetch(endpoint + path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: {
      authorization: `AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/${serviceName}/aws4_request`,
      "content-type": "application/x-amz-json-1.0",
      "x-amz-target": target,
    },
  });
  const answer = await response.text();
  if (!response.ok) throw new Error(`${target}: ${answer}`);
  return JSON.parse(answer || "{}");
}

/** moto cannot run Lambda here, so each deployed rule's target becomes a queue that feeds the same function's zip. */
async function standInForLambda(rule) {
  const onRule = { Rule: rule.Name, EventBusName: STACK };
  const [target] = (await aws("events", "AWSEvents.ListTargetsByRule", onRule)).Targets;
  const name = target.Arn.split(":").at(-1);
  const { Configuration } = await aws("lambda", "", undefined, `/2015-03-31/functions/${name}`);
  const folder = scratch();
  await succeed(join(dirname(MOTO), "python"), [
    "-m",
    "zipfile",
    "-e",
    join(service.output, `${name.replace(`${STACK}-`, "")}.zip`),
    folder,
  ]);
  const bundle = join(folder, Configuration.Handler.replace(/\.handler$/, ".js"));
  const instance = lambdaInstance(
    bundle,
    { ...Configuration.Environment.Variables, ...env },
    { node: NODE_24, timeoutMs: Configuration.Timeout * 1000 },
  );
  instances.set(name, instance);

  const { QueueUrl } = await aws("sqs", "AmazonSQS.CreateQueue", { QueueName: name });
  await aws("events", "AWSEvents.PutTargets", {
    ...onRule,
    Targets: [{ Id: target.Id, Arn: `arn:aws:sqs:us-east-1:123456789012:${name}` }],
  });
  const pump = async () => {
    while (pumping) {
      const { Messages = [] } = await aws("sqs", "AmazonSQS.ReceiveMessage", { QueueUrl, WaitTimeSeconds: 1 });
      for (const { Body, ReceiptHandle } of Messages) {
        traffic.push({ event: JSON.parse(Body), ...(await instance.invoke(JSON.parse(Body))) });
        await aws("sqs", "AmazonSQS.DeleteMessage", { QueueUrl, ReceiptHandle });
      }
    }
  };
  pumps.push(pump());
}

beforeAll(async () => {
  moto = new Program(MOTO, ["-H", "127.0.0.1", "-p", new URL(endpoint).port], {
    ...ISOLATED_ENV,
    ...env,
    MOTO_IAM_LOAD_MANAGED_POLICIES: "true",
  });
  sandbox = await startSandbox();
  await moto.ready(async () => (await fetch(`${endpoint}/moto-api/`)).ok);
  await sandbox.admin.create(...stage(WORKSPACE));
  chart = await installChart(sandbox, { mode: "eventbridge", "aws.bus": STACK, "aws.region": "us-east-1" });
  await untilPolicyHolds(httpsExchange(sandbox.server, sandbox.ca, chart.functionsToken));

  const SecretString = readFileSync(sandbox.kubeconfig(chart.functionsToken), "utf8");
  await aws("secretsmanager", "secretsmanager.CreateSecret", { Name: "fleet-status/dev", SecretString });
  receiver = await startReceiver();
  const destinations = [receiver.destination, { name: "bus", type: "eventbridge", bus: STACK }];
  await aws("secretsmanager", "secretsmanager.CreateSecret", {
    Name: "destinations",
    SecretString: JSON.stringify({ destinations }),
  });
  await service.succeed(
    ["deploy", ...params({ kubeconfigSecret: "fleet-status/dev", notifySecret: "destinations" })],
    env,
  );
  for (const rule of (await aws("events", "AWSEvents.ListRules", { EventBusName: STACK })).Rules)
    await standInForLambda(rule);
  forward = await daemon(chart.podArgs, { node: NODE_24, env });
});

afterAll(async () => {
  pumping = false;
  await Promise.allSettled([...pumps, forward?.stop(), ...[...instances.values()].map((instance) => instance.stop())]);
  await moto?.stop();
  await sandbox?.stop();
});

test("every slice repairs", async () => {
  const secrets = {
    spec: { resources: [{ name: "secret.yaml", content: "hunter2" }], helm: { values: { password: "hunter2" } } },
  };
  const nonReadyResources = [
    { name: "app", bundleState: "Modified", message: "hunter2", modifiedStatus: [{ patch: "hunter2" }] },
  ];
  await sandbox.admin.create(
    make.changed(make.bundle(WORKSPACE, "private", "v2"), secrets),
    make.changed(make.bundleDeployment({ workspace: WORKSPACE, cluster: "imported-0", bundle: "private" }), {
      spec: { options: { helm: secrets.spec.helm } },
    }),
    make.fleetObject("Cluster", WORKSPACE, "private", { status: { summary: { nonReadyResources } } }),
    make.fleetObject("ClusterGroup", WORKSPACE, "everything", { spec: { selector: {} } }),
  );
  const stories = allStories(WORKSPACE);
  expect(await Promise.all(stories.map((story) => valuesIn(sandbox.admin, story)))).toEqual(stories.map(expectedIn));
  const stale = staleCluster(WORKSPACE, "oslo");
  await sandbox.admin.create(...stale.objects);
  await until("the Cluster's counts", async () => (await stale.readyBundles(sandbox.admin)) === "1/1");
  const patchedBy = () =>
    traffic.filter(({ reply }) => reply?.totals.patched > 0).map(({ event }) => event["detail-type"]);
  await expect
    .poll(() => new Set(patchedBy().filter((name) => name !== "notify")), { timeout: 60_000 })
    .toEqual(new Set(SLICES.map(({ name }) => name).filter((name) => name !== "notify")));
  expect(traffic.filter(({ error }) => error)).toEqual([]);
});

test("a rollout reaches a webhook and the manual's rule, and its events start none of our functions", async () => {
  const [, EventPattern] = /```json\n(.+?)```/s.exec(readFileSync(`${ROOT}docs/notifications.md`, "utf8"));
  const { QueueUrl } = await aws("sqs", "AmazonSQS.CreateQueue", { QueueName: "promote" });
  await aws("events", "AWSEvents.PutRule", { EventBusName: STACK, Name: "promote-shop", EventPattern });
  const Targets = [{ Id: "promote", Arn: "arn:aws:sqs:us-east-1:123456789012:promote" }];
  await aws("events", "AWSEvents.PutTargets", { EventBusName: STACK, Rule: "promote-shop", Targets });

  const { admin } = sandbox;
  const namespaces = ["staging", make.clusterNamespace("staging", "oslo")].map((name) => make.namespace(name));
  await admin.create(...namespaces, registeredCluster("staging", "oslo"));
  const shop = playRepo(admin, { workspace: "staging", repo: "shop", commit: commit(1), clusters: ["oslo"] });
  const live = (revision, rollback = false) =>
    receiver.heard(
      (one) => one.type === "fleet-status.rollout.live" && one.subject === revision && one.rollback === rollback,
    );
  await shop.create();
  await until("a record", async () => (await statusOf(admin, shop.repo))?.liveRevision);
  await shop.rollOut(commit(2));
  const promoted = [await live(commit(2))];
  await shop.rollOut(commit(1));
  await live(commit(1), true);
  await shop.rollOut(commit(3));
  promoted.push(await live(commit(3)));

  const matched = [];
  await until("the rule's events", async () => {
    const { Messages = [] } = await aws("sqs", "AmazonSQS.ReceiveMessage", { QueueUrl });
    matched.push(...Messages.map(({ Body }) => JSON.parse(Body).detail));
    return matched.at(-1)?.subject === commit(3);
  });
  expect(matched).toEqual(promoted.map(({ receivedAt: _, ...event }) => event));
  expect(traffic.some(({ event, reply }) => event["detail-type"] === "notify" && reply.totals.patched > 0)).toBe(true);
  expect(await forward.metrics()).toContain('fleet_status_notifications_oldest_owed_seconds{destination="hook"}');
  expect(traffic.filter(({ event, error }) => error || event.source !== "fleet-status")).toEqual([]);
});

test("the functions put out the metric that their alarm watches", () => {
  const [, instance] = [...instances].find(([name]) => name.endsWith("-group-count"));
  const record = JSON.parse(instance.output.split("\n").find((line) => line.includes('"_aws"')));
  expect(record).toMatchObject({ service: "group-count", failed: 0 });
  expect(record._aws.CloudWatchMetrics).toMatchObject([
    {
      Namespace: STACK,
      Dimensions: [["service"]],
      Metrics: expect.arrayContaining([{ Name: "failed", Unit: "Count" }]),
    },
  ]);
});

test("the forwarder's account cannot write", async () => {
  const forwarder = httpsExchange(sandbox.server, sandbox.ca, chart.podToken);
  expect(
    (await forwarder("PATCH", `/apis/fleet.cattle.io/v1alpha1/namespaces/${WORKSPACE}/clustergroups/edge/status`, {}))
      .status,
  ).toBe(403);
});

test("a manual backfill with `osls invoke` repairs what no event announced", async () => {
  expect((await forward.stop()).code).toBe(0);
  await until("the queue to drain", async () => {
    const QueueUrl = `${endpoint}/123456789012/${STACK}-per-cluster-counts`;
    const names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
    const { Attributes } = await aws("sqs", "AmazonSQS.GetQueueAttributes", { QueueUrl, AttributeNames: names });
    return names.every((name) => Attributes[name] === "0");
  });
  const lambdaApi = await serveHttp(async (request, response) => {
    const result = await instances.get(request.url.split("/")[3]).invoke(JSON.parse((await text(request)) || "{}"));
    traffic.push(result);
    response
      .writeHead(200, result.error ? { "x-amz-function-error": "Unhandled" } : {})
      .end(JSON.stringify(result.reply ?? { errorMessage: result.error }));
  });
  const invoke = (...args) =>
    service.attempt(["invoke", "-f", "per-cluster-counts", ...args], { AWS_ENDPOINT_URL: lambdaApi.url });
  const repo = make.gitRepo(WORKSPACE, "shop");
  await sandbox.admin.patchStatus(repo, { readyClusters: 9 });

  expect(await invoke("-d", '{"dryrun":true}')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Unrecognized key"),
  });
  expect(JSON.parse((await invoke("-p", samplePath("backfill-one-dry-run"))).stdout).totals).toMatchObject({
    drifted: 1,
  });
  expect(JSON.parse((await invoke("-d", "{}")).stdout).results).toMatchObject([
    { name: "shop", outcome: "patched", changes: [{ from: 9, to: 3 }] },
  ]);
  expect((await sandbox.admin.get(repo)).status.readyClusters).toBe(3);
});

test("no Bundle content, token or kubeconfig is in any event, log or reply", () => {
  const everything = [
    JSON.stringify(traffic),
    forward.stderr,
    ...[...instances.values()].map(({ output }) => output),
  ].join("\n");
  expect(everything).toContain('"name":"private"');
  expect(everything).toContain("nonReadyResources");
  for (const secret of [
    "hunter2",
    chart.functionsToken,
    chart.podToken,
    "certificate-authority",
    "dummy-secret-key",
    receiver.destination.secret,
    receiver.destination.url,
  ])
    expect(everything).not.toContain(secret);
});
