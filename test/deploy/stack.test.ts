import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test } from "vitest";
import { SLICES } from "../../functions/slices.ts";
import { succeed } from "../support/cli.ts";
import { sample } from "../support/samples.ts";
import { evaluated, NODE_24, params, serviceCopy } from "./tools.ts";

const service = serviceCopy();
const EKS = { eksCluster: "management", eksEndpoint: "https://eks.example", eksCa: "Y2E=" };

async function packaged(values, ...args) {
  await service.succeed(["package", ...params(values), ...args]);
  const { Resources, Outputs } = JSON.parse(
    readFileSync(join(service.output, "cloudformation-template-update-stack.json"), "utf8"),
  );
  const all = (type) =>
    Object.values(Resources)
      .filter(({ Type }) => Type === `AWS::${type}`)
      .map(({ Properties }) => Properties);
  const statements = (role) => Resources[role].Properties.Policies[0].PolicyDocument.Statement;
  return { all, statements, Resources, Outputs };
}
const NAMES = SLICES.map(({ name }) => name);
const each = (properties) => NAMES.map(() => properties);

const configuration = join(service.folder, "serverless.yml");
const original = readFileSync(configuration, "utf8");
const configure = (yaml) => writeFileSync(configuration, `${original}\n${yaml}\n`);
afterEach(() => writeFileSync(configuration, original));

test("packaging needs no parameter, and gives the defaults", async () => {
  const { all, statements, Outputs } = await packaged({});
  expect(all("Lambda::Function")).toMatchObject(each({ Runtime: "nodejs24.x", Architectures: ["arm64"] }));
  // A new account's limit allows no reservation.
  expect(all("Lambda::Function").filter((one) => "ReservedConcurrentExecutions" in one)).toEqual([]);
  expect(all("Lambda::EventInvokeConfig")).toMatchObject(
    each({ DestinationConfig: { OnFailure: { Destination: { "Fn::GetAtt": ["FailedInvocations", "Arn"] } } } }),
  );
  expect(all("Logs::LogGroup")).toMatchObject(each({ RetentionInDays: 30 }));
  expect(all("Events::Rule")).toMatchObject(
    NAMES.flatMap((name) =>
      Array(2).fill({
        State: name === "notify" ? "DISABLED" : "ENABLED",
        Targets: [{ DeadLetterConfig: expect.anything() }],
      }),
    ),
  );
  const sweeps = all("Events::Rule").filter((rule) => rule.ScheduleExpression);
  expect(sweeps.map(({ Targets }) => JSON.parse(Targets[0].Input))).toContainEqual(sample("event-scheduled-sweep"));
  const minutes = sweeps.map(({ ScheduleExpression }) =>
    Number(/^cron\((\d+) \* \* \* \? \*\)$/.exec(ScheduleExpression)[1]),
  );
  const gaps = minutes.map((minute, index) => (minutes[index + 1] ?? 60) - minute);
  expect(Math.min(...gaps) * 60, "one sweep ends before the next starts").toBeGreaterThan(
    all("Lambda::Function")[0].Timeout,
  );
  expect([all("IAM::Role"), all("SQS::Queue"), all("EKS::AccessEntry")].map(({ length }) => length)).toEqual([
    NAMES.length,
    2,
    0,
  ]);
  expect(statements("GroupCountRole").flatMap(({ Action }) => Action)).toEqual([
    "logs:CreateLogStream",
    "logs:PutLogEvents",
    "sqs:SendMessage",
  ]);
  expect(Object.keys(Outputs)).toEqual(expect.arrayContaining(["BusName", "ForwarderPolicyArn"]));
  for (const { name } of SLICES) expect(statSync(join(service.output, `${name}.zip`)).size).toBeLessThan(600_000);
});

test("each slice has its own code, role, rule, sweep and alarms", async () => {
  const { all, Resources } = await packaged({ notifySecret: "destinations" });
  for (const name of NAMES) {
    const FunctionName = `fleet-status-dev-${name}`;
    const [id, { Properties }] = Object.entries(Resources).find(
      ([, one]) => one.Properties.FunctionName === FunctionName,
    );
    expect(Properties.Handler).toBe(`dist/functions/${name}/index.handler`);
    expect(Resources[/\w+/.exec(Properties.Role["Fn::Sub"])[0]].Properties.Policies[0].PolicyName).toBe(name);
    expect(all("Events::Rule").filter(({ Targets }) => Targets[0].Arn["Fn::GetAtt"][0] === id)).toMatchObject([
      { EventPattern: { source: ["fleet-status"], "detail-type": [name] } },
      { Targets: [{ Input: expect.stringContaining(`"detail-type":"${name}"`) }] },
    ]);
    const alarm = (suffix) =>
      all("CloudWatch::Alarm").find(({ AlarmName }) => AlarmName === `${FunctionName}-${suffix}`);
    expect(alarm("old-events")).toMatchObject({
      MetricName: "AsyncEventAge",
      Dimensions: [{ Name: "FunctionName", Value: FunctionName }],
    });
    expect(alarm("failed-targets").Metrics[0].MetricStat.Metric).toEqual({
      Namespace: Properties.Environment.Variables.POWERTOOLS_METRICS_NAMESPACE,
      MetricName: "failed",
      Dimensions: [{ Name: "service", Value: name }],
    });
  }
});

test.each([
  [3, "aws", "us-east-1"],
  [24, "aws-cn", "cn-north-1"],
  [30, "aws-us-gov", "us-gov-west-1"],
])(
  "with a stage name of %i characters in %s, the queue takes what our rules send, and no other's",
  async (length, partition, region) => {
    const stack = `fleet-status-${"s".repeat(length)}`;
    const { all, Resources } = await packaged(
      { ...EKS, subnetIds: "subnet-1", securityGroupIds: "sg-1" },
      `--stage=${"s".repeat(length)}`,
      `--region=${region}`,
    );
    const references = { "AWS::Partition": partition, "AWS::Region": region, "AWS::AccountId": "1", "Bus.Name": stack };
    const allowed = [all("SQS::QueuePolicy")[0].PolicyDocument.Statement[0].Condition.ArnLike["aws:SourceArn"]].flat();
    const admits = (arn) =>
      allowed.some((one) => new RegExp(`^${evaluated(one, references).replaceAll("*", ".*")}$`).test(arn));
    const rules = all("Lambda::Permission").map(({ SourceArn }) => evaluated(SourceArn, references));
    expect(rules.map(admits)).toEqual(Array(2 * NAMES.length).fill(true));
    expect(rules.map((arn) => arn.replaceAll(stack, `${stack}-eu`)).filter(admits)).toEqual([]);
    expect(JSON.stringify(Resources)).not.toContain("arn:aws");

    const longest = (type, key) => Math.max(...all(type).map((one) => one[key].length));
    expect(longest("Lambda::Function", "FunctionName")).toBeLessThanOrEqual(64);
    expect(longest("Events::Rule", "Name")).toBeLessThanOrEqual(64);
    expect(longest("SQS::Queue", "QueueName")).toBeLessThanOrEqual(80);
  },
);

test("a stage name that AWS cannot take is refused", async () => {
  const { code, stdout, stderr } = await service.attempt(["package", `--stage=${"s".repeat(31)}`]);
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("may have 30 characters, not 31")]);
});

test("EKS, a VPC, a concurrency cap, a schedule, an alarm topic and a slice left off", async () => {
  const vpc = { subnetIds: "subnet-1,subnet-2", securityGroupIds: "sg-1" };
  const { all } = await packaged({
    ...EKS,
    ...vpc,
    concurrency: 5,
    sweepSchedule: "rate(1 day)",
    slices: "group-count,commit-label",
    alarmTopic: "arn:aws:sns:r:1:t",
  });
  expect(all("EKS::AccessEntry")).toEqual(
    ["GroupCountRole", "CommitLabelRole"].map((role) => ({
      ClusterName: "management",
      PrincipalArn: { "Fn::GetAtt": [role, "Arn"] },
      KubernetesGroups: ["fleet-status-functions"],
    })),
  );
  expect(all("Lambda::Function")).toMatchObject(
    each({ VpcConfig: { SubnetIds: ["subnet-1", "subnet-2"], SecurityGroupIds: ["sg-1"] } }),
  );
  expect(all("Lambda::Function")).toMatchObject(each({ ReservedConcurrentExecutions: 5 }));
  expect(all("Events::Rule").flatMap((rule) => rule.ScheduleExpression ?? [])).toEqual(each("rate(1 day)"));
  expect(
    all("Events::Rule")
      .filter(({ State }) => State === "ENABLED")
      .map(({ Name }) => Name.replace(/^fleet-status-dev-|-rule-1$/g, "")),
  ).toEqual(["group-count", "group-count", "commit-label", "commit-label"]);
  expect(all("CloudWatch::Alarm")).toMatchObject(Array(6).fill({ AlarmActions: ["arn:aws:sns:r:1:t"] }));
});

test.each([
  "params: { prod: PARAMS }",
  "stages: { prod: { params: PARAMS } }",
  "stages: { default: { params: PARAMS } }",
])("parameters under `%s` bind the stage, and the command line wins", async (place) => {
  configure(
    place.replace("PARAMS", "{ kubeconfigSecret: fleet/prod, dryRun: true, namespace: a, slices: [group-count] }"),
  );
  const { all, statements } = await packaged({ namespace: "b", capiSelector: "env=prod" }, "--stage=prod");
  expect(all("Lambda::Function")[0].Environment.Variables).toMatchObject({
    FLEET_STATUS_DRY_RUN: "true",
    FLEET_STATUS_NAMESPACE: "b",
    FLEET_STATUS_CAPI_SELECTOR: "env=prod",
  });
  expect(JSON.stringify(statements("GroupCountRole"))).toContain("secret:fleet/prod-??????");
  expect(JSON.stringify(statements("CommitLabelRole"))).not.toContain("secret");
});

test.each([
  "stages: { default: { params: ALL }, prod: { params: PROD }, test: { params: TEST } }",
  "params: { default: ALL, prod: PROD, test: TEST }",
])("under `%s`, a stage's own parameters win over the defaults", async (places) => {
  configure(
    places
      .replace("ALL", "{ namespace: all, kubeconfigSecret: all, logRetentionDays: 1 }")
      .replace("PROD", `{ kubeconfigSecret: "own/\${sls:stage}" }`)
      .replace("TEST", "{ dryRun: true }"),
  );
  const { all } = await packaged({}, "--stage=prod");
  expect(all("Logs::LogGroup")[0].RetentionInDays).toBe(1);
  expect(all("Lambda::Function")[0].Environment.Variables).toMatchObject({
    FLEET_STATUS_NAMESPACE: "all",
    FLEET_STATUS_KUBECONFIG_SECRET: "own/prod",
    FLEET_STATUS_DRY_RUN: "false",
  });
});

test("Serverless 4, which constructs what `import()` gives as the default, can load the plugin", async () => {
  const script = `const { default: Plugin } = await import("./dist/aws/stages-plugin.cjs");
    console.log(new Plugin({ configSchemaHandler: { schema: { properties: { stages: {} } } } }).constructor.name);`;
  expect(await succeed(NODE_24, ["--input-type=module", "-e", script], { cwd: service.folder })).toBe("StagesPlugin\n");
});

test.each([
  ["stages: {}\nparams: { dev: { dryRun: true } }", "both `stages` and `params`"],
  ["stages: { dev: { dryRun: true } }", "unrecognized property 'dryRun'"],
  ["stages: { dev: { params: { dryrun: true } } }", 'Unrecognized key: "dryrun"'],
])("`%s` is refused", async (yaml, cause) => {
  configure(yaml);
  const { code, stdout, stderr } = await service.attempt(["package"]);
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(cause)]);
});

test.each([
  [{ dryrun: true }, 'Unrecognized key: "dryrun"'],
  [{ dryRun: "yes" }, "dryRun: Invalid option"],
  [{ slices: "groups" }, "slices.0: Invalid option"],
  [{ eksCluster: "management" }, "eksCluster, eksEndpoint and eksCa go together"],
  [{ kubeconfigSecret: "arn:aws:secretsmanager:eu-west-1:111122223333:secret:prod" }, "not the name or full ARN"],
  [{ slices: "notify" }, "the slice notify needs notifySecret"],
  [{ notifyBuses: "releases" }, "notifyBuses.0: not the ARN of a bus"],
  [{ fleetVersion: "latest" }, "fleetVersion: not a Fleet version"],
])("%j is refused", async (values, cause) => {
  const { code, stdout, stderr } = await service.attempt(["package", ...params(values)]);
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(cause)]);
});

test("`npm run deploy` refuses a stage that names no cluster", async () => {
  const { code, stdout, stderr } = await service.attempt(["deploy"], { npm_lifecycle_event: "deploy" });
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("the stage names no cluster")]);
});
