import { expect, test } from "vitest";
import { startReceiver } from "../../infra/sandbox/receiver.ts";
import { registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { until } from "../../infra/sandbox/until.ts";
import { daemon } from "../support/cli.ts";
import { startSandbox } from "../support/control-plane.ts";
import { scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { commit, playRepo, statusOf } from "../support/records.ts";
import { helmTemplate, installChart, named, rendered } from "./tools.ts";

const MONITOR = { mode: "monitor", records: true, "notify.secret": "destinations" };
const AWS = { "aws.region": "eu-west-1", "aws.roleArn": "arn:aws:iam::1:role/r" };

test.each([MONITOR, { ...MONITOR, mode: "embedded" }])(
  "with %j, the pod has the file and its AWS role",
  async (values) => {
    const objects = await rendered({ ...values, ...AWS });
    const { volumes, containers, serviceAccountName } = named(objects, "Deployment").spec.template.spec;
    const [{ args, env, volumeMounts }] = containers;
    expect(args).toContain(`--notify=${volumeMounts[0].mountPath}/${volumes[0].secret.items[0].path}`);
    expect([volumes[0].secret.secretName, volumeMounts[0].subPath]).toEqual(["destinations", undefined]);
    expect(env).toContainEqual({ name: "AWS_REGION", value: "eu-west-1" });
    expect(Object.values(named(objects, "ServiceAccount", serviceAccountName).metadata.annotations)).toEqual([
      AWS["aws.roleArn"],
    ]);
  },
);

test.each([
  { mode: "embedded", ...AWS },
  { ...MONITOR, "slices.notify": false },
])("with %j, the pod sends nothing", async (values) => {
  expect(JSON.stringify(await rendered(values))).not.toMatch(/[-=]notify|volumes|role-arn/);
});

test.each([
  [{ ...MONITOR, records: null }, "set records=true"],
  [{ ...MONITOR, mode: "eventbridge", "aws.bus": "b", ...AWS }, "set the stage parameter notifySecret"],
])("%j is refused", async (values, cause) => {
  expect(await helmTemplate(values)).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
});

test("a monitor that keeps records notifies, under its own account and arguments", async ({ onTestFinished }) => {
  const [sandbox, receiver] = await Promise.all([startSandbox(), startReceiver()]);
  onTestFinished(() => sandbox.stop());
  const { admin } = sandbox;
  await admin.create(
    make.namespace("w"),
    make.namespace(make.clusterNamespace("w", "oslo")),
    registeredCluster("w", "oslo"),
  );
  const { podArgs } = await installChart(sandbox, MONITOR);
  const file = scratchFile(JSON.stringify({ destinations: [receiver.destination] }));
  const run = await daemon(podArgs.map((arg) => arg.replace(/^--notify=.*/, `--notify=${file}`)));
  const shop = playRepo(admin, { workspace: "w", repo: "shop", commit: commit(1), clusters: ["oslo"] });
  await shop.create();
  await until("a record", () => statusOf(admin, shop.repo));
  await shop.rollOut(commit(2));
  await receiver.heard(({ type }) => type === "fleet-status.rollout.live");
  expect((await run.stop()).stderr).not.toMatch(/"level":"error"|Forbidden/);
});
