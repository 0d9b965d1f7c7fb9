import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { MARKER_ANNOTATION, WORKSPACE_ANNOTATION } from "../../functions/namespace-annotation/fields.ts";
import { SLICES } from "../../functions/slices.ts";
import { collectionPath, httpsExchange, objectPath } from "../../infra/sandbox/admin.ts";
import { allStories, stage } from "../../infra/sandbox/stories.ts";
import { CASES } from "../support/cases.ts";
import { cli, cliJson, daemon, succeed } from "../support/cli.ts";
import { createAll, expectedIn, startSandbox, valuesIn } from "../support/control-plane.ts";
import * as make from "../support/objects.ts";
import { CHART, HELM, helmTemplate, installChart, NODE_24, named, rendered, untilPolicyHolds } from "./tools.ts";

const EVENTBRIDGE = { mode: "eventbridge", "aws.bus": "b", "aws.region": "eu-west-1" };

describe("rendering", () => {
  test.each([
    [[]],
    [["--set=mode=eventbridge,aws.bus=b,aws.region=r"]],
    [["--set=mode=monitor,monitoring.enabled=true"]],
  ])("helm lint is clean with %j", async (args) => {
    expect(await succeed(HELM, ["lint", "--strict", CHART, ...args])).not.toMatch(/WARNING|ERROR/);
  });

  test.each([
    [{ mode: "lambda" }, "/mode"],
    [{ dryrun: true }, "dryrun"],
    [{ "slices.group-counts": false }, "group-counts"],
    [{ "monitoring.enabled": true, "monitoring.alerts.Stuck.for": "2h" }, "Stuck: no such alert"],
    [{ "readers.serviceAccounts": [{ name: "ci" }] }, "namespace"],
    [{ mode: "eventbridge" }, "needs aws.bus"],
    [{ ...EVENTBRIDGE, dryRun: true }, "set them on the stack"],
    [Object.fromEntries(SLICES.map(({ name }) => [`slices.${name}`, false])), "every slice is off"],
  ])("%j is refused", async (values, cause) => {
    expect(await helmTemplate(values)).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
  });

  test("below Kubernetes 1.30 it fails, unless the policy is waived by name", async () => {
    expect(await helmTemplate({}, "--kube-version=v1.29.9-eks-1")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("waiveAdmissionPolicy=true"),
    });
    expect(
      named(await rendered({ waiveAdmissionPolicy: true }, "--kube-version=1.29.9"), "ValidatingAdmissionPolicy", ""),
    ).toBeUndefined();
    expect(named(await rendered({}, "--kube-version=v1.30.0-eks-1"), "ValidatingAdmissionPolicy", "")).toBeDefined();
  });

  test("mode monitor needs no policy, so no Kubernetes 1.30, and gives nobody a right to write", async () => {
    const objects = await rendered({ mode: "monitor" }, "--kube-version=1.24.0");
    expect(new Set(objects.map(({ kind }) => kind))).toEqual(
      new Set(["ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Deployment"]),
    );
    expect(new Set(objects.flatMap(({ rules = [] }) => rules.flatMap(({ verbs }) => verbs)))).toEqual(
      new Set(["get", "list", "watch"]),
    );
    expect(named(objects, "Deployment").spec.template.spec.containers[0].args).toContain("--dry-run");
  });

  test("the pod listens on all of its addresses, as a port-forward needs, in a form that the program takes", async () => {
    const { args } = named(await rendered({ port: 9000 }), "Deployment").spec.template.spec.containers[0];
    expect(args.at(-1)).toBe("--listen=:9000");
    expect(await cli([...args, "--help"])).toMatchObject({ code: 0 });
  });

  test.each([
    ["ServiceMonitor", "endpoints", false],
    ["PodMonitor", "podMetricsEndpoints", true],
  ])("a %s finds the pod's port, and names the job that the rules select", async (kind, endpoints, podMonitor) => {
    const labels = { release: "kube-prometheus-stack" };
    const objects = await rendered({ monitoring: { enabled: true, podMonitor, labels } });
    const [monitor, service, rule] = [kind, "Service", "PrometheusRule"].map((one) => named(objects, one));
    const pod = named(objects, "Deployment").spec.template;
    const [{ port, relabelings }] = monitor.spec[endpoints];
    expect((podMonitor ? pod : service).metadata.labels).toMatchObject(monitor.spec.selector.matchLabels);
    expect(service?.spec).toEqual(
      podMonitor
        ? undefined
        : { selector: monitor.spec.selector.matchLabels, ports: [{ name: port, port: 8080, targetPort: port }] },
    );
    expect(pod.metadata.labels).toMatchObject(monitor.spec.selector.matchLabels);
    expect(pod.spec.containers[0].ports).toEqual([{ name: port, containerPort: 8080 }]);
    for (const { expr } of rule.spec.groups[0].rules) expect(expr).toContain(`job="${relabelings[0].replacement}"`);
    expect([monitor, rule]).toMatchObject(Array(2).fill({ metadata: { labels } }));
  });

  test("a slice that is off gets no rights, and a dry run gets none to write", async () => {
    const objects = await rendered({ "slices.commit-label": false, "slices.namespace-annotation": false });
    const patchable = (all) =>
      all
        .flatMap(({ rules = [] }) => rules)
        .filter(({ verbs }) => verbs.includes("patch"))
        .flatMap(({ resources }) => resources);
    expect(patchable(objects)).toEqual([
      "fleetrollouts",
      "clusters/status",
      "clustergroups/status",
      "gitrepos/status",
      "helmops/status",
    ]);
    expect(JSON.stringify(objects)).not.toMatch(/"deployments"|cluster.x-k8s.io|--slice=commit-label/);
    expect(patchable(await rendered({ dryRun: true }))).toEqual([]);
  });

  test("a new aws.roleArn replaces the pod", async () => {
    const pod = async (role) =>
      named(await rendered({ ...EVENTBRIDGE, "aws.roleArn": role }), "Deployment").spec.template;
    const pods = await Promise.all(["", "arn:aws:iam::1:role/old", "arn:aws:iam::1:role/new"].map(pod));
    expect(new Set(pods.map((one) => JSON.stringify(one))).size).toBe(3);
  });

  test("the forwarder can only read, and takes IRSA or a Secret", async () => {
    const objects = await rendered({
      ...EVENTBRIDGE,
      "aws.roleArn": "arn:aws:iam::1:role/f",
      "aws.credentialsSecret": "keys",
    });
    expect(new Set(named(objects, "ClusterRole", "forwarder").rules.flatMap(({ verbs }) => verbs))).toEqual(
      new Set(["get", "list", "watch"]),
    );
    expect(named(objects, "ServiceAccount", "forwarder").metadata.annotations).toEqual({
      "eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/f",
    });
    expect(named(objects, "Deployment", "").spec.template.spec.containers[0].envFrom).toEqual([
      { secretRef: { name: "keys" } },
    ]);
  });

  test("the policy names the subjects of the role binding, whatever is in their names", async () => {
    const objects = await rendered({ ...EVENTBRIDGE, "functions.users": ['a" || true || "'] });
    expect(named(objects, "ClusterRoleBinding", "write-fleet-status").subjects.map(({ name }) => name)).toEqual([
      "fleet-status-functions",
      "fleet-status-functions",
      'a" || true || "',
    ]);
    expect(
      named(objects, "ValidatingAdmissionPolicy", "").spec.matchConditions[0].expression.split(" || request"),
    ).toEqual([
      'request.userInfo.username == "system:serviceaccount:fleet-status:fleet-status-functions" || "fleet-status-functions" in request.userInfo.?groups.orValue([])',
      '.userInfo.username == "a\\" || true || \\""',
    ]);
  });
});

test("an upgrade turns a monitor into a writer only if it names the mode", async ({ onTestFinished }) => {
  const sandbox = await startSandbox();
  onTestFinished(() => sandbox.stop());
  const writes = async (values) => !(await installChart(sandbox, values)).podArgs.includes("--dry-run");
  expect(await writes({ mode: "monitor" })).toBe(false);
  expect(await writes({ "image.repository": "other" })).toBe(false);
  expect(await writes({ mode: "embedded" })).toBe(true);
  expect(await writes({ "image.repository": "other" })).toBe(true);
});

describe("installed in mode embedded", () => {
  const workspace = "fleet-default";
  const deployment = make.bundleDeployment({ workspace, cluster: "imported-0", bundle: "guarded", commit: "v1" });
  const repo = { ...make.gitRepo(workspace, "guarded"), status: { commit: "a", display: { state: "Modified" } } };
  const helmOp = make.fleetObject("HelmOp", workspace, "guarded");
  const group = make.fleetObject("ClusterGroup", workspace, "guarded");
  const cluster = make.fleetObject("Cluster", workspace, "guarded");
  const plain = make.namespace("plain", { other: "x" });
  const optedOut = make.namespace("opted-out", { [WORKSPACE_ANNOTATION]: "false" });
  const byHand = make.namespace("by-hand", { [WORKSPACE_ANNOTATION]: "true" });
  const OURS = { [WORKSPACE_ANNOTATION]: "true", [MARKER_ANNOTATION]: "true" };
  const annotate = (annotations, more) => ({ metadata: { annotations, ...more } });

  let sandbox;
  let chart;
  let functions;
  beforeAll(async () => {
    sandbox = await startSandbox();
    await sandbox.admin.create(...stage(workspace), deployment, repo, helmOp, group, cluster, plain, optedOut, byHand);
    chart = await installChart(sandbox, {});
    functions = httpsExchange(sandbox.server, sandbox.ca, chart.functionsToken);
    await untilPolicyHolds(functions);
  });
  afterAll(() => sandbox?.stop());

  test.each([
    ["a BundleDeployment's spec", deployment, "", { spec: { deploymentID: "evil" } }],
    [
      "its spec beside our label",
      deployment,
      "",
      { metadata: { labels: { [COMMIT_LABEL]: "v2" } }, spec: { paused: true } },
    ],
    ["another of its labels", deployment, "", { metadata: { labels: { other: "x" } } }],
    ["the removal of another label", deployment, "", { metadata: { labels: { "fleet.cattle.io/cluster": null } } }],
    ["the removal of all its labels", deployment, "", { metadata: { labels: null } }],
    ["its annotations", deployment, "", annotate({ other: "x" })],
    ["its finalizers", deployment, "", { metadata: { finalizers: ["example.com/x"] } }],
    [
      "its owner references",
      deployment,
      "",
      { metadata: { ownerReferences: [{ apiVersion: "v1", kind: "Pod", name: "x", uid: "1" }] } },
    ],
    ["GitRepo.status.pollingCommit", repo, "/status", { status: { pollingCommit: "evil" } }],
    ["the removal of GitRepo.status.commit", repo, "/status", { status: { commit: null } }],
    ["GitRepo.status.display.state", repo, "/status", { status: { display: { state: "Ready" } } }],
    [
      "GitRepo.status.summary.nonReadyResources",
      repo,
      "/status",
      { status: { summary: { nonReadyResources: [{ name: "x" }] } } },
    ],
    ["HelmOp.status.version", helmOp, "/status", { status: { version: "6.6.6" } }],
    ["Cluster.status.namespace", cluster, "/status", { status: { namespace: "kube-system" } }],
    ["a Cluster's check-in", cluster, "/status", { status: { agent: { lastSeen: "2030-01-01T00:00:00Z" } } }],
    ["a ClusterGroup's conditions", group, "/status", { status: { conditions: [{ type: "Ready", status: "True" }] } }],
    [
      "a namespace's labels",
      plain,
      "",
      annotate(OURS, { labels: { "pod-security.kubernetes.io/enforce": "privileged" } }),
    ],
    ["a namespace's other annotations", plain, "", annotate({ ...OURS, other: null })],
    ["our annotation without its marker", plain, "", annotate({ [WORKSPACE_ANNOTATION]: "true" })],
    ["our annotation on a system namespace", make.namespace("kube-system"), "", annotate(OURS)],
    ["our annotation over someone's false", optedOut, "", annotate(OURS)],
    ["the removal of an annotation that we did not set", byHand, "", annotate({ [WORKSPACE_ANNOTATION]: null })],
    ["our marker on an annotation that we did not set", byHand, "", annotate(OURS)],
  ])("the policy denies %s", async (_, object, subresource, patch) => {
    const path = `${objectPath(object)}${subresource}?dryRun=All`;
    expect(await functions("PATCH", path, patch)).toMatchObject({
      status: 403,
      body: { message: expect.stringContaining("denied request: fleet-status may") },
    });
    expect((await sandbox.admin.exchange("PATCH", path, patch)).status).toBe(200);
  });

  test.each([
    ["GET", "/api/v1/secrets"],
    ["POST", collectionPath(deployment, deployment.metadata.namespace), deployment],
    ["DELETE", objectPath(deployment)],
    ["PATCH", objectPath(repo), {}],
    ["PATCH", `${objectPath(deployment)}/status`, {}],
    ["GET", "/api/v1/configmaps"],
    ["PATCH", objectPath(cluster), {}],
  ])("RBAC denies %s %s", async (method, path, body) => {
    expect(await functions(method, path, body)).toMatchObject({
      status: 403,
      body: { message: expect.stringContaining("cannot") },
    });
  });

  test("the stories pass under the pod's account and arguments", async () => {
    await sandbox.admin.create(make.fleetController("rancher/fleet:v0.16.1", "default"));
    const run = await daemon(chart.podArgs, { node: NODE_24 });
    const stories = allStories(workspace);
    expect(await Promise.all(stories.map((story) => valuesIn(sandbox.admin, story)))).toEqual(stories.map(expectedIn));
    // The stories' clusters and rollouts are in trouble, and the log says so.
    expect((await run.stop()).stderr).not.toMatch(/"level":"(warn|error)"(?!.*"msg":"(cluster|rollout) changed")/);
  });

  test("the patches of every case pass the policy, and so does one for 2,000 clusters", async () => {
    const onCluster = (index) =>
      make.changed(
        make.bundleDeployment({
          workspace,
          cluster: `store-${index}`,
          bundle: `large-${index}`,
          repo: "large",
          resources: 9,
        }),
        { metadata: { namespace: deployment.metadata.namespace } },
      );
    const clusterIds = Array.from({ length: 2000 }, (_, index) => `${workspace}/store-${index}`);
    const resources = Array.from({ length: 9 }, (_, index) => ({
      id: `r${index}`,
      perClusterState: { ready: clusterIds },
    }));
    const large = { ...make.gitRepo(workspace, "large"), status: { resources } };
    await createAll(sandbox.admin, [
      ...CASES.flatMap(({ objects }) => objects),
      large,
      ...clusterIds.map((_, index) => onCluster(index)),
    ]);
    const report = await cliJson(["backfill", "--kubeconfig", sandbox.kubeconfig(chart.functionsToken)]);
    expect(report).toMatchObject({ code: 0, skipped: [], totals: { failed: 0 } });
    const repairs = report.results.filter(({ kind, outcome }) => kind !== "FleetRollout" && outcome === "patched");
    expect(repairs).toHaveLength(CASES.flatMap(({ drifted }) => drifted).length + 1);
    expect(Object.keys((await sandbox.admin.get(large)).status.perClusterResourceCounts)).toHaveLength(2000);
  });
});
