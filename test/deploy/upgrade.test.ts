import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { changeEvent } from "../../events/change-event.ts";
import { SLICES } from "../../functions/slices.ts";
import { httpsExchange } from "../../infra/sandbox/admin.ts";
import { stage } from "../../infra/sandbox/stories.ts";
import { until } from "../../infra/sandbox/until.ts";
import { ROOT } from "../support/cli.ts";
import { startSandbox } from "../support/control-plane.ts";
import { fakeAws } from "../support/fake-aws.ts";
import { lambdaInstance, STAGE_ENV } from "../support/lambda.ts";
import * as make from "../support/objects.ts";
import { installChart, staleCluster } from "./tools.ts";

// One release, from the first chart to today's. The tests run in order.

/** `helm package` of the chart as it was released. */
const FIRST_CHART = `${ROOT}test/deploy/fleet-status-0.1.0.tgz`;
const WORKSPACE = "fleet-default";
const group = make.fleetObject("ClusterGroup", WORKSPACE, "all", { spec: { selector: {} } });
const stale = staleCluster(WORKSPACE, "oslo");

let sandbox;
let aws;
let release;
const functions = new Map();
const sweep = (slice) => functions.get(slice).invoke(changeEvent(slice, {}, { reason: "schedule" }));
const upgrade = (values = {}) => installChart(sandbox, values, { flags: ["--reuse-values"] });

async function rightsOf(token) {
  const ask = httpsExchange(sandbox.server, sandbox.ca, token);
  const { body } = await ask("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", {
    spec: { namespace: "default" },
  });
  return body.status.resourceRules.flatMap(({ apiGroups, resources, verbs, resourceNames = [undefined] }) =>
    resources.flatMap((resource) =>
      verbs.flatMap((verb) => resourceNames.map((name) => ({ group: apiGroups[0], resource, verb, name }))),
    ),
  );
}

async function may(token, resourceAttributes) {
  const ask = httpsExchange(sandbox.server, sandbox.ca, token);
  const { body } = await ask("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {
    spec: { resourceAttributes },
  });
  return body.status.allowed;
}

beforeAll(async () => {
  [sandbox, aws] = await Promise.all([startSandbox(), fakeAws()]);
  await sandbox.admin.create(...stage(WORKSPACE), ...stale.objects, group, make.bundle(WORKSPACE, "oslo-app", "v1"));
  const values = {
    mode: "eventbridge",
    "aws.bus": "b",
    "aws.region": "eu-west-1",
    "image.repository": "registry.example/mine",
  };
  release = await installChart(sandbox, values, { chart: FIRST_CHART });
  aws.secret = readFileSync(sandbox.kubeconfig(release.functionsToken), "utf8");
  for (const { name } of SLICES) {
    functions.set(
      name,
      lambdaInstance(`${ROOT}dist/functions/${name}/index.js`, { ...STAGE_ENV, AWS_ENDPOINT_URL: aws.url }),
    );
  }
});

afterAll(async () => {
  await Promise.all([...functions.values()].map((instance) => instance.stop()));
  await aws?.close();
  await sandbox?.stop();
});

test("stack first: under the old chart no sweep fails, the old slices repair, and the new one is skipped", async () => {
  const results = await Promise.all(SLICES.map(({ name }) => sweep(name)));
  expect(results.filter(({ error, reply }) => error || reply.totals.failed > 0)).toEqual([]);
  expect((await sandbox.admin.get(group)).status.clusterCount).toBe(1);
  expect(await stale.readyBundles(sandbox.admin)).toBe("0/1");
  expect(JSON.stringify(results)).toContain("the chart has not turned this slice on");
});

test("chart first: `--reuse-values` keeps the values, turns the new slice on, and takes no right from the old programs", async () => {
  const tokens = [release.podToken, release.functionsToken];
  const before = await Promise.all(tokens.map(rightsOf));
  expect(before[1]).toContainEqual({ group: "fleet.cattle.io", resource: "bundledeployments", verb: "patch" });

  const { podArgs, image } = await upgrade();
  expect(image).toMatch(/^registry\.example\/mine:(?!0\.1\.0)/);
  expect(podArgs).toEqual(
    expect.arrayContaining(["forward", "--bus=b", ...SLICES.map(({ name }) => `--slice=${name}`)]),
  );
  await until("the new rights", () =>
    may(tokens[1], { group: "fleet.cattle.io", resource: "clusters/status", verb: "patch" }),
  );
  for (const [index, token] of tokens.entries()) {
    for (const right of before[index]) expect([right, await may(token, right)]).toEqual([right, true]);
  }
});

test("once both are new, the new slice repairs", async () => {
  expect((await sweep("cluster-counts")).reply.totals).toMatchObject({ patched: 1, failed: 0 });
  expect(await stale.readyBundles(sandbox.admin)).toBe("1/1");
});

test("the new slice can be left off, and monitoring's values can be given one at a time", async () => {
  const { podArgs } = await upgrade({
    "slices.cluster-counts": false,
    "monitoring.podMonitor": true,
    "readers.groups": ["ci"],
  });
  expect(podArgs.filter((arg) => arg.startsWith("--slice"))).toHaveLength(SLICES.length - 1);
  expect(podArgs).not.toContain("--slice=cluster-counts");
});

test("a change to mode monitor takes every right to write away", async () => {
  const { podToken } = await upgrade({ mode: "monitor" });
  const writes = (await rightsOf(podToken)).filter(
    ({ group, verb }) => !/^auth/.test(group) && !/get|list|watch/.test(verb),
  );
  expect(writes).toEqual([]);
  const kinds = [
    { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRoleBinding" },
    { apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingAdmissionPolicy" },
  ];
  const left = await Promise.all(
    kinds.map((kind) => sandbox.admin.list(kind, undefined, "?labelSelector=app.kubernetes.io/name=fleet-status")),
  );
  expect(left.flat().map(({ metadata }) => metadata.name)).toEqual(["fleet-status-monitor", "fleet-status-reader"]);
});
