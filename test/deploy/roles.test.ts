import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runSimulation } from "@cloud-copilot/iam-simulate";
import { beforeAll, expect, test } from "vitest";
import { EVENT_SOURCE } from "../../events/change-event.ts";
import { NOTIFICATION_SOURCE } from "../../events/notification.ts";
import { SLICES } from "../../functions/slices.ts";
import { logicalId } from "../../infra/aws/names.ts";
import { evaluated, params, serviceCopy } from "./tools.ts";

// The packaged policies, as an offline simulator of IAM reads them.

const [ACCOUNT, OTHER_ACCOUNT, STACK] = ["111122223333", "444455556666", "fleet-status-dev"];
const ours = (service, resource) => `arn:aws:${service}:us-east-1:${ACCOUNT}:${resource}`;
const theirs = (service, resource) => `arn:aws:${service}:eu-north-1:${OTHER_ACCOUNT}:${resource}`;

const BUS = ours("events", `event-bus/${STACK}`);
const THEIR_BUS = theirs("events", "event-bus/releases");
const FAILED = ours("sqs", `${STACK}-failed-invocations`);
const KUBECONFIG = theirs("secretsmanager", "secret:fleet/prod-AbC123");
const DESTINATIONS = ours("secretsmanager", "secret:fleet/destinations-XyZ789");
/** The simulator does not know the key `kms:EncryptionContext:SecretARN`, so another stands in for it. */
const SECRET_OF_KEY = "aws:PrincipalTag/SecretARN";
const REFERENCES = {
  "AWS::Partition": "aws",
  "AWS::Region": "us-east-1",
  "AWS::AccountId": ACCOUNT,
  "Bus.Arn": BUS,
  "FailedInvocations.Arn": FAILED,
};

const FUNCTIONS = SLICES.map(({ name }) => name);
const OFF = "cluster-counts";
const ON = FUNCTIONS.filter((name) => name !== OFF);

let policies;
beforeAll(async () => {
  const service = serviceCopy();
  const parameters = {
    kubeconfigSecret: KUBECONFIG,
    notifySecret: "fleet/destinations",
    notifyBuses: THEIR_BUS,
    slices: ON,
    subnetIds: "subnet-1",
    securityGroupIds: "sg-1",
  };
  await service.succeed(["package", ...params(parameters)]);
  const template = readFileSync(join(service.output, "cloudformation-template-update-stack.json"), "utf8");
  const { Resources } = JSON.parse(template.replaceAll("kms:EncryptionContext:SecretARN", SECRET_OF_KEY));
  policies = [
    ...FUNCTIONS.map((name) => [name, Resources[logicalId(name, "Role")].Properties.Policies]),
    ["forwarder", [Resources.ForwarderPolicy.Properties]],
  ].map(([name, all]) => [name, all.map((one) => ({ name, policy: evaluated(one.PolicyDocument, REFERENCES) }))]);
});

/** The roles that IAM allows a request. A resource of the other account grants ours the action `granted`. */
async function whoMay(action, resource, contextVariables = {}, granted = action) {
  const accountId = resource.split(":")[4] ?? ACCOUNT;
  const grant = { Effect: "Allow", Principal: { AWS: `arn:aws:iam::${ACCOUNT}:root` }, Action: granted, Resource: "*" };
  const allowed = [];
  for (const [name, identityPolicies] of policies) {
    const principal = `arn:aws:iam::${ACCOUNT}:role/${name}`;
    const simulation = {
      request: { principal, action, resource: { resource, accountId }, contextVariables },
      identityPolicies,
      resourcePolicy: accountId === ACCOUNT ? undefined : { Version: "2012-10-17", Statement: [grant] },
      serviceControlPolicies: [],
      resourceControlPolicies: [],
    };
    // A request that it cannot read must not pass for one that is denied.
    const { errors, result, overallResult } = await runSimulation(simulation, {});
    expect(errors).toBeUndefined();
    expect(result.ignoredContextKeys ?? []).toEqual([]);
    if (overallResult === "Allowed") allowed.push(name);
  }
  return allowed;
}

const put = (bus, ...sources) => whoMay("events:PutEvents", bus, { "events:source": sources });
const read = (secret) => whoMay("secretsmanager:GetSecretValue", secret);

test.each(FUNCTIONS)("only %s writes its log", async (name) => {
  const stream = ours("logs", `log-group:/aws/lambda/${STACK}-${name}:log-stream:2027/01/01/a`);
  for (const action of ["logs:CreateLogStream", "logs:PutLogEvents"])
    expect(await whoMay(action, stream)).toEqual([name]);
});

test("every function may hand over a failed invocation, and nobody may read or drop one", async () => {
  expect(await whoMay("sqs:SendMessage", FAILED)).toEqual(FUNCTIONS);
  expect(await whoMay("sqs:SendMessage", ours("sqs", `${STACK}-undelivered-events`))).toEqual([]);
  for (const action of ["sqs:ReceiveMessage", "sqs:PurgeQueue"]) expect(await whoMay(action, FAILED)).toEqual([]);
});

test("the slices that are on read the kubeconfig, only notify the destinations, and nobody another secret", async () => {
  expect(await read(KUBECONFIG)).toEqual(ON);
  expect(await read(DESTINATIONS)).toEqual(["notify"]);
  expect(await read(ours("secretsmanager", "secret:fleet/destinations-old-XyZ789"))).toEqual([]);
  expect(await read(theirs("secretsmanager", "secret:fleet/test-AbC123"))).toEqual([]);
  expect(await whoMay("secretsmanager:PutSecretValue", DESTINATIONS)).toEqual([]);
});

test("a key decrypts only a role's own secret, and only through Secrets Manager", async () => {
  const decrypt = (context) => whoMay("kms:Decrypt", theirs("kms", "key/1234"), context);
  const via = { "kms:ViaService": "secretsmanager.eu-north-1.amazonaws.com" };
  const of = (secret) => ({ [SECRET_OF_KEY]: secret });
  expect(await decrypt({ ...via, ...of(KUBECONFIG) })).toEqual(ON);
  expect(await decrypt({ ...via, ...of(DESTINATIONS) })).toEqual(["notify"]);
  expect(await decrypt({ ...via, ...of(theirs("secretsmanager", "secret:other-AbC123")) })).toEqual([]);
  expect(await decrypt(of(KUBECONFIG))).toEqual([]);
});

test("only the forwarder puts change events, and only notify puts notifications", async () => {
  expect(await put(BUS, EVENT_SOURCE)).toEqual(["forwarder"]);
  expect(await put(BUS, NOTIFICATION_SOURCE)).toEqual(["notify"]);
  expect(await put(BUS, EVENT_SOURCE, NOTIFICATION_SOURCE)).toEqual([]);
  expect(await put(ours("events", "event-bus/default"), NOTIFICATION_SOURCE)).toEqual([]);
  expect(await whoMay("events:DescribeEventBus", BUS)).toEqual(["notify", "forwarder"]);
  expect(await whoMay("events:PutRule", ours("events", `rule/${STACK}/mine`))).toEqual([]);
});

test("a bus in another account that grants PutEvents alone takes notifications, and cannot be described", async () => {
  expect(await put(THEIR_BUS, NOTIFICATION_SOURCE)).toEqual(["notify"]);
  expect(await whoMay("events:DescribeEventBus", THEIR_BUS, {}, "events:PutEvents")).toEqual([]);
  expect(await put(THEIR_BUS, EVENT_SOURCE)).toEqual([]);
  expect(await put(theirs("events", "event-bus/unnamed"), NOTIFICATION_SOURCE)).toEqual([]);
});

test("nobody invokes a function", async () => {
  expect(await whoMay("lambda:InvokeFunction", ours("lambda", `function:${STACK}-commit-label`))).toEqual([]);
});

test("Lambda may attach each function to the VPC, and the function's own code may not", async () => {
  const detach = (context) => whoMay("ec2:DeleteNetworkInterface", ours("ec2", "network-interface/eni-1"), context);
  expect(await detach({})).toEqual(FUNCTIONS);
  for (const name of FUNCTIONS)
    expect(await detach({ "lambda:SourceFunctionArn": ours("lambda", `function:${STACK}-${name}`) })).not.toContain(
      name,
    );
});
