import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SLICES } from "../../functions/slices.ts";
import { sample } from "../support/samples.ts";
import { params, serviceCopy } from "./tools.ts";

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
  return { all, statements, Outputs };
}
const four = (properties) => SLICES.map(() => properties);

test("packaging needs no parameter, and gives the defaults", async () => {
  const { all, statements, Outputs } = await packaged({});
  expect(all("Lambda::Function")).toMatchObject(
    four({ Runtime: "nodejs24.x", Architectures: ["arm64"], ReservedConcurrentExecutions: 5 }),
  );
  expect(all("Lambda::EventInvokeConfig")).toMatchObject(
    four({ DestinationConfig: { OnFailure: { Destination: { "Fn::GetAtt": ["FailedInvocations", "Arn"] } } } }),
  );
  expect(all("Logs::LogGroup")).toMatchObject(four({ RetentionInDays: 30 }));
  expect(all("Events::Rule")).toMatchObject(
    Array(8).fill({ State: "ENABLED", Targets: [{ DeadLetterConfig: expect.anything() }] }),
  );
  expect(
    JSON.parse(all("Events::Rule").find((rule) => rule.ScheduleExpression === "rate(1 hour)").Targets[0].Input),
  ).toEqual(sample("event-scheduled-sweep"));
  expect(
    [all("IAM::Role"), all("SQS::Queue"), all("CloudWatch::Alarm"), all("EKS::AccessEntry")].map(
      ({ length }) => length,
    ),
  ).toEqual([4, 2, 2, 0]);
  expect(statements("GroupCountRole").flatMap(({ Action }) => Action)).toEqual([
    "logs:CreateLogStream",
    "logs:PutLogEvents",
    "sqs:SendMessage",
  ]);
  expect(Object.keys(Outputs)).toEqual(expect.arrayContaining(["BusName", "ForwarderPolicyArn"]));
  for (const { name } of SLICES) expect(statSync(join(service.output, `${name}.zip`)).size).toBeLessThan(600_000);
});

test("EKS, a VPC, no concurrency cap, an alarm topic and a slice left off", async () => {
  const vpc = { subnetIds: "subnet-1,subnet-2", securityGroupIds: "sg-1" };
  const { all } = await packaged({
    ...EKS,
    ...vpc,
    concurrency: "none",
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
    four({ VpcConfig: { SubnetIds: ["subnet-1", "subnet-2"], SecurityGroupIds: ["sg-1"] } }),
  );
  expect(all("Lambda::Function")[0]).not.toHaveProperty("ReservedConcurrentExecutions");
  expect(
    all("Events::Rule")
      .filter(({ State }) => State === "DISABLED")
      .map(({ Name }) => Name),
  ).toEqual(
    ["per-cluster-counts", "namespace-annotation"].flatMap((name) =>
      [1, 2].map((rule) => `fleet-status-dev-${name}-rule-${rule}`),
    ),
  );
  expect(all("CloudWatch::Alarm")).toMatchObject(Array(2).fill({ AlarmActions: ["arn:aws:sns:r:1:t"] }));
});

test("parameters in serverless.yml bind their stage, and the command line wins", async () => {
  const path = join(service.folder, "serverless.yml");
  const inFile =
    "params: { prod: { kubeconfigSecret: fleet/prod, dryRun: true, namespace: a, slices: [group-count] } }";
  writeFileSync(path, readFileSync(path, "utf8").replace("params: {}", inFile));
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
  [{ dryrun: true }, 'Unrecognized key: "dryrun"'],
  [{ dryRun: "yes" }, "dryRun: Invalid option"],
  [{ slices: "groups" }, "slices.0: Invalid option"],
  [{ eksCluster: "management" }, "eksCluster, eksEndpoint and eksCa go together"],
  [{ fleetVersion: "latest" }, "fleetVersion: not a Fleet version"],
])("%j is refused", async (values, cause) => {
  const { code, stdout, stderr } = await service.attempt(["package", ...params(values)]);
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(cause)]);
});

test("`npm run deploy` refuses a stage that names no cluster", async () => {
  const { code, stdout, stderr } = await service.attempt(["deploy"], { npm_lifecycle_event: "deploy" });
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("the stage names no cluster")]);
});
