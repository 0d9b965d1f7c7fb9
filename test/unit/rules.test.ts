import { describe, expect, test } from "vitest";
import { CLUSTER_LABEL } from "../../functions/lib/fleet/labels.ts";
import { parseSelector } from "../../functions/lib/kube/selector.ts";
import { statedFleetVersion } from "../../functions/lib/reconcile/settings.ts";
import { WORKSPACE_ANNOTATION } from "../../functions/namespace-annotation/fields.ts";
import * as make from "../support/objects.ts";
import { changed } from "../support/objects.ts";
import { checkObjects, slicesNamed } from "../support/reconcile.ts";

const DELETING = { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z" } };
const WAITING = {
  spec: { deploymentID: "s-2" },
  status: { conditions: [{ type: "Deployed", status: "False", reason: "WaitingForDependency" }] },
};
const resultsOf = async (slice, objects, settings = {}) =>
  (await checkObjects(objects, { slices: slicesNamed(slice), settings })).results;
const rightValues = ({ changes }) => Object.fromEntries(changes.map(({ path, to }) => [path.slice(1).join("."), to]));

describe("group-count", () => {
  const group = (selector, name = "g") => make.fleetObject("ClusterGroup", "w", name, { spec: { selector } });
  const cluster = (name, status, labels) => make.fleetObject("Cluster", "w", name, { status, labels });
  const check = (...objects) => resultsOf("group-count", objects);

  test.each([
    [{ key: "a", operator: "Like", values: ["b"] }, '"Like" is not an operator'],
    [{ key: "a", operator: "In" }, "In needs values"],
    [{ key: "a", operator: "Exists", values: ["b"] }, "Exists takes no values"],
    [{ key: "a b", operator: "Exists" }, '"a b" is not a label key'],
    [{ key: "a", operator: "In", values: ["-"] }, '"-" is not a label value'],
  ])("an invalid selector holds that group alone: %j", async (requirement, fault) => {
    expect(
      await check(group({ matchExpressions: [requirement] }, "bad"), group({}, "good"), cluster("c")),
    ).toMatchObject([
      { name: "bad", outcome: "held", reason: `its selector is invalid: ${fault}` },
      { name: "good", outcome: "drifted" },
    ]);
  });

  test("names sort by bytes, and only ten are listed", async () => {
    const clusters = Array.from({ length: 12 }, (_, index) =>
      cluster(`c-${index + 1}`, { summary: { desiredReady: 1 } }),
    );
    const [result] = await check(group({}), ...clusters);
    expect(rightValues(result)["display.readyClusters"]).toBe("0/12 (c-1,c-10,c-11,c-12,c-2,c-3,c-4,c-5,c-6,c-7)");
  });

  test("`constructor` is a label key like any other", async () => {
    const selector = { matchExpressions: [{ key: "constructor", operator: "Exists" }] };
    const [result] = await check(group(selector), cluster("with", {}, { constructor: "x" }), cluster("without"));
    expect(rightValues(result).clusterCount).toBe(1);
  });

  test("a cluster that is being deleted still counts, and a group that is gets no write", async () => {
    const results = await check(group({}), changed(group({}, "going"), DELETING), changed(cluster("c"), DELETING));
    expect(results.map((result) => [result.name, rightValues(result).clusterCount])).toEqual([["g", 1]]);
  });

  test("absent, null, zero and empty are one stored value", async () => {
    const display = { readyClusters: "0/0", readyBundles: "0/0", state: "" };
    const status = {
      clusterCount: null,
      nonReadyClusters: [],
      summary: { pending: 0, nonReadyResources: null },
      display,
    };
    expect(await check({ ...group(undefined), status }, cluster("c"))).toEqual([]);
  });

  test("a malformed cluster fails the groups that select it, and no other", async () => {
    const broken = cluster("c", { summary: { ready: "three" } }, { env: "prod" });
    const results = await check(
      group({ matchLabels: { env: "dev" } }, "dev"),
      group({ matchLabels: { env: "prod" } }, "prod"),
      broken,
    );
    expect(results).toMatchObject([
      { name: "dev", outcome: "drifted" },
      {
        name: "prod",
        outcome: "failed",
        reason: expect.stringContaining("Cluster w/c is malformed: status.summary.ready"),
      },
    ]);
  });

  test("the zeros that an old agent's check-in leaves are not copied, but a cluster that is truly empty is", async () => {
    const status = (readyBundles) => ({ summary: { ready: 0, desiredReady: 0 }, display: { readyBundles } });
    expect(await check(group({}), cluster("c", status("2/2")))).toMatchObject([
      { outcome: "held", reason: expect.stringContaining("zeroed the counts of c") },
    ]);
    expect(await check(group({}), cluster("c", status("0/0")))).toMatchObject([{ outcome: "drifted" }]);
  });

  test("WaitingForDependency is summed, and ranks between ErrApplied and WaitApplied", async () => {
    const inStates = (...states) => ({
      summary: { waitingForDependency: 1, nonReadyResources: states.map((bundleState) => ({ bundleState })) },
    });
    const right = async (...states) =>
      rightValues((await check(group({}), cluster("a", inStates(...states)), cluster("b", inStates())))[0]);
    expect(await right("WaitApplied", "WaitingForDependency")).toMatchObject({
      "summary.waitingForDependency": 2,
      "display.state": "WaitingForDependency",
    });
    expect((await right("WaitingForDependency", "ErrApplied"))["display.state"]).toBe("ErrApplied");
  });

  test.each([
    [{}, { summary: { rollingBack: 1 } }, "w/c has the counter summary.rollingBack"],
    [{}, { resourceCounts: { evicted: 2 } }, "w/c has the counter resourceCounts.evicted"],
    [{}, { summary: { nonReadyResources: [{ bundleState: "RollingBack" }] } }, "w/c has the state RollingBack"],
    [{ summary: { rollingBack: 1 } }, {}, "it has the counter summary.rollingBack"],
    [{ display: { state: "RollingBack" } }, {}, "it has the state RollingBack"],
  ])("what we do not know holds the group: %j over %j", async (status, member, reason) => {
    expect(await check({ ...group({}), status }, cluster("c", member))).toMatchObject([
      { outcome: "held", reason: expect.stringContaining(reason) },
    ]);
  });

  test("reports leave out the messages and patches of non-ready resources", async () => {
    const entry = { name: "app", bundleState: "Modified", message: "hunter2", modifiedStatus: [{ patch: "hunter2" }] };
    const [result] = await check(group({}), cluster("c", { summary: { nonReadyResources: [entry] } }));
    expect(rightValues(result)["summary.nonReadyResources"]).toEqual([{ name: "app", bundleState: "Modified" }]);
  });
});

describe("per-cluster-counts", () => {
  const repo = make.gitRepo("w", "web");
  const deployment = make.bundleDeployment({ workspace: "w", cluster: "c", bundle: "app", repo: "web", resources: 2 });
  const check = (...objects) => resultsOf("per-cluster-counts", objects);

  test("a GitRepo with an empty spec.repo is held", async () => {
    expect(await check(changed(repo, { spec: { repo: "" } }), deployment)).toMatchObject([
      { outcome: "held", reason: expect.stringContaining("spec.repo is empty") },
    ]);
  });

  test("a hold that keeps back no change is not reported", async () => {
    const idle = changed(make.gitRepo("w", "idle"), {
      spec: { repo: "" },
      status: { display: { readyBundleDeployments: "0/0" } },
    });
    expect(await check(idle, deployment)).toEqual([]);
  });

  test("a cluster's entry of eight zeros is still an entry", async () => {
    const [result] = await check(repo, changed(deployment, { status: { resourceCounts: make.readyCounts(0) } }));
    expect(rightValues(result)["perClusterResourceCounts.w/c"]).toEqual(make.readyCounts(0));
  });

  test("a missing cluster label gives a key, but no cluster", async () => {
    const [result] = await check(repo, changed(deployment, { metadata: { labels: { [CLUSTER_LABEL]: null } } }));
    expect(rightValues(result)).toHaveProperty(["perClusterResourceCounts.w/"]);
    expect(rightValues(result)).not.toHaveProperty("desiredReadyClusters");
  });

  test("a deployment that waits for a dependency is an error, unless this Fleet has a counter for it", async () => {
    const waiting = changed(deployment, WAITING);
    const other = changed(make.gitRepo("w", "zzz"), { status: { summary: { waitingForDependency: 1 } } });
    const summary = async (...more) =>
      Object.keys(rightValues((await check(repo, waiting, ...more))[0])).filter((path) => path.startsWith("summary"));
    expect(await summary()).toEqual(["summary.desiredReady", "summary.errApplied"]);
    expect(await summary(other)).toEqual(["summary.desiredReady", "summary.waitingForDependency"]);
  });

  test.each([
    [{ summary: { rollingBack: 1 } }, {}, "it has the counter summary.rollingBack"],
    [{}, { display: { state: "RollingBack" } }, "cluster-w-c/app has the state RollingBack"],
  ])("what we do not know holds the repo: %j over %j", async (status, its, reason) => {
    expect(await check({ ...repo, status }, changed(deployment, { status: its }))).toMatchObject([
      { outcome: "held", reason: expect.stringContaining(reason) },
    ]);
  });

  test("objects from Fleet before 0.12 skip the slice", async () => {
    const old = [
      changed(repo, { status: { resourceCounts: make.readyCounts(2) } }),
      changed(deployment, { status: { resourceCounts: null } }),
    ];
    expect(await checkObjects(old, { slices: slicesNamed("per-cluster-counts") })).toMatchObject({
      results: [],
      skipped: [{ reason: expect.stringContaining("before 0.12") }],
    });
  });
});

describe("cluster-counts", () => {
  const cluster = make.fleetObject("Cluster", "w", "c", { status: { namespace: "cluster-w-c", readyHelmOps: 0 } });
  const deployment = (bundle, patch = {}) =>
    changed(make.bundleDeployment({ workspace: "w", cluster: "c", bundle, resources: 2 }), patch);
  const check = (...objects) => resultsOf("cluster-counts", objects);

  test("sums the deployments in the cluster's namespace, whatever their labels", async () => {
    const [result] = await check(
      cluster,
      deployment("unlabelled", { metadata: { labels: null } }),
      deployment("drifted", { status: { nonModified: false, resourceCounts: { ready: 1, modified: 1 } } }),
      deployment("waiting", WAITING),
      deployment("elsewhere", { metadata: { namespace: "other" } }),
    );
    expect(rightValues(result)).toEqual({
      "display.readyBundles": "1/3",
      "summary.ready": 1,
      "summary.desiredReady": 3,
      "summary.errApplied": 1,
      "summary.modified": 1,
      "resourceCounts.ready": 5,
      "resourceCounts.desiredReady": 6,
      "resourceCounts.modified": 1,
    });
  });

  test.each([
    [{ status: { namespace: null } }, {}, "not yet made a namespace"],
    [{}, DELETING, "being deleted"],
    [{ status: { summary: { rollingBack: 1 } } }, {}, "the counter summary.rollingBack"],
  ])("holds a cluster with %j and a deployment with %j", async (own, its, reason) => {
    expect(await check(changed(cluster, own), deployment("app", its))).toMatchObject([
      { outcome: "held", reason: expect.stringContaining(reason) },
    ]);
  });

  test("objects from Fleet before 0.13 skip the slice", () => {
    const old = [changed(cluster, { status: { readyHelmOps: null } }), deployment("app")];
    expect(checkObjects(old, { slices: slicesNamed("cluster-counts") })).toMatchObject({
      results: [],
      skipped: [{ reason: expect.stringContaining("before Fleet 0.13") }],
    });
  });
});

describe("commit-label", () => {
  const bundle = changed(make.bundle("w", "app", "1.10"), { metadata: { generation: 2 } });
  const deployment = make.bundleDeployment({ workspace: "w", cluster: "c", bundle: "app", commit: "1.1" });
  const ready = (status, reason, message) => ({ status: { conditions: [{ type: "Ready", status, reason, message }] } });
  const check = (objects, settings) => resultsOf("commit-label", objects, settings);

  test.each([
    ["is being deleted", DELETING, "being deleted"],
    ["has a generation that Fleet has not seen", { status: { observedGeneration: 1 } }, "latest generation"],
    ["has an observed generation of 0", { status: { observedGeneration: 0 } }, "latest generation"],
    ["reports an error", ready("False", "Error"), "reports an error"],
    ["reports an error with no reason, as on Fleet 0.12", ready("False", "", "no label zone"), "reports an error"],
    [
      "was not processed, as Fleet 0.9 says it",
      { status: { conditions: [{ type: "Processed", status: "False", message: "no label zone" }] } },
      "reports an error",
    ],
  ])("holds while the Bundle %s", async (_, patch, reason) => {
    expect(await check([changed(bundle, patch), deployment])).toMatchObject([
      { outcome: "held", reason: expect.stringContaining(reason) },
    ]);
  });

  test.each([
    ["has no status", {}],
    ["is rolling out", ready("False", "")],
    ["lists the states of its clusters", ready("False", "", "NotReady(1) [Cluster w/c]; deployment.apps w/x is late")],
    ["is ready, with an old reason left", ready("True", "Error")],
    ["has been processed", { status: { observedGeneration: 2 } }],
  ])("copies when the Bundle %s", async (_, patch) => {
    expect(await check([changed(bundle, patch), deployment])).toMatchObject([
      { outcome: "drifted", changes: [{ from: "1.1", to: "1.10" }] },
    ]);
  });

  test("holds a deployment that is off schedule, and that one alone", async () => {
    const off = changed(deployment, { metadata: { name: "off" }, spec: { offSchedule: true } });
    expect(await check([bundle, deployment, off])).toMatchObject([
      { outcome: "drifted" },
      { name: "off", outcome: "held" },
    ]);
  });

  test("removes the label when the Bundle has none, and leaves it when there is no Bundle", async () => {
    expect(await check([make.bundle("w", "app"), deployment])).toMatchObject([
      { changes: [{ from: "1.1", to: null }] },
    ]);
    expect(await check([make.bundle("w", "other"), deployment])).toEqual([]);
  });

  test.each([
    ["rancher/fleet:v0.13.4", undefined, "drifted"],
    ["rancher/fleet:v0.13.5", undefined, "held"],
    ["mirror.example:5000/rancher/fleet:v0.13.8@sha256:abc", undefined, "held"],
    ["rancher/fleet:v0.13.9-rc.1", undefined, "held"],
    ["rancher/fleet:v0.13.9", undefined, "drifted"],
    ["rancher/fleet:v0.13.50", undefined, "drifted"],
    ["rancher/fleet:v0.14.0-beta.1", undefined, "held"],
    ["rancher/fleet:v0.14.0", undefined, "drifted"],
    ["rancher/fleet:dev", undefined, "held"],
    ["mirror.example:5000/fleet", undefined, "held"],
    ["rancher/fleet@sha256:abc", undefined, "held"],
    ["rancher/fleet:dev", "0.16.1", "drifted"],
    ["rancher/fleet:dev", "0.13.6", "held"],
    ["rancher/fleet:v0.13.6", "0.16.1", "held"],
    ["rancher/fleet:dev", "107.0.5+up0.13.5", "held"],
    ["rancher/fleet:dev", "108.0.0+up0.14.0", "drifted"],
    ["rancher/fleet:v2.12.4", undefined, "held"],
  ])("beside %s, with the stated version %s: %s", async (image, stated, outcome) => {
    const settings = { fleetVersion: stated && statedFleetVersion(stated) };
    expect(await check([bundle, deployment, make.fleetController(image)], settings)).toMatchObject([{ outcome }]);
  });

  test.each(["2.12.4", "v2.12.4", "107.0.5", "0.0.0", "0.13", "107.0.5+up2.12.4"])("%s is no Fleet release", (text) => {
    expect(() => statedFleetVersion(text)).toThrow("not a Fleet version");
  });

  test.each([
    ["fleet-controller-shard-a", "held"],
    ["fleet-controller-dashboard", "drifted"],
  ])("beside a safe controller and an unsafe Deployment %s: %s", async (name, outcome) => {
    const other = changed(make.fleetController("rancher/fleet:v0.13.6"), { metadata: { name } });
    expect(await check([bundle, deployment, make.fleetController("rancher/fleet:v0.16.1"), other])).toMatchObject([
      { outcome },
    ]);
  });

  test("holds while pods of an earlier Fleet may still run", async () => {
    const upgrading = changed(make.fleetController("rancher/fleet:v0.13.9"), {
      status: { replicas: 2, updatedReplicas: 1 },
    });
    expect(await check([bundle, deployment, upgrading])).toMatchObject([
      { outcome: "held", reason: expect.stringContaining("rolling out") },
    ]);
  });
});

describe("namespace-annotation", () => {
  // Spelled out: it is stored in users' clusters, and every later release must still know it.
  const MARKER = "fleet-status/set-workspace-annotation";
  const OURS = { [WORKSPACE_ANNOTATION]: "true", [MARKER]: "true" };
  const cluster = (status = make.initialisedStatus(), namespace = "n") => ({
    ...make.capiCluster(namespace, "c"),
    status,
  });
  const elsewhere = cluster({}, "elsewhere");
  const check = (objects, settings) => resultsOf("namespace-annotation", [...objects, elsewhere], settings);
  const written = async (objects, settings) =>
    Object.fromEntries(
      (await check(objects, settings)).flatMap(({ changes }) => changes.map(({ path, to }) => [path[2], to])),
    );

  test.each([
    make.initialisedStatus("v1beta2"),
    make.initialisedStatus("v1beta1"),
    { conditions: [{ type: "ControlPlaneInitialized", status: "True" }] },
  ])("sets the annotation with the marker for %j", async (status) => {
    expect(await written([make.namespace("n"), cluster(status)])).toEqual(OURS);
  });

  test("does not set it for a cluster that is not initialised, or is being deleted; but either keeps it", async () => {
    for (const one of [cluster({}), changed(cluster(), DELETING)]) {
      expect(await check([make.namespace("n"), one])).toEqual([]);
      expect(await check([make.namespace("n", OURS), one])).toEqual([]);
    }
  });

  test("removes only what carries our marker", async () => {
    expect(await written([make.namespace("n", OURS)])).toEqual({ [WORKSPACE_ANNOTATION]: null, [MARKER]: null });
    expect(await written([make.namespace("n", { ...OURS, [WORKSPACE_ANNOTATION]: "false" })])).toEqual({
      [MARKER]: null,
    });
    expect(await check([make.namespace("n", { [WORKSPACE_ANNOTATION]: "true" })])).toEqual([]);
  });

  test("never claims an annotation that someone else set", async () => {
    expect(await check([make.namespace("n", { [WORKSPACE_ANNOTATION]: "true" }), cluster()])).toEqual([]);
  });

  test.each(["false", ""])("holds where someone set %j", async (value) => {
    expect(await check([make.namespace("n", { [WORKSPACE_ANNOTATION]: value }), cluster()])).toMatchObject([
      { outcome: "held" },
    ]);
  });

  test.each([
    ["kube-system", "held"],
    ["cattle-system", "held"],
    ["cluster-fleet-default-c-1", "held"],
    ["fleet-system", "held"],
    ["default", "drifted"],
    ["fleet-systems", "drifted"],
  ])("in %s: %s", async (name, outcome) => {
    expect(await check([make.namespace(name), cluster(undefined, name)])).toMatchObject([{ outcome }]);
  });

  test("Rancher's own clusters do not count, and what they once made us set is removed", async () => {
    const ownerReferences = [{ apiVersion: "provisioning.cattle.io/v1", kind: "Cluster", name: "c" }];
    const own = changed(cluster(), { metadata: { ownerReferences } });
    expect(await check([make.namespace("n"), own])).toEqual([]);
    expect(await written([make.namespace("n", OURS), own])).toEqual({ [WORKSPACE_ANNOTATION]: null, [MARKER]: null });
  });

  test("a namespace that is a workspace already needs nothing", async () => {
    const workspace = { apiVersion: "management.cattle.io/v3", kind: "FleetWorkspace", metadata: { name: "n" } };
    expect(await check([make.namespace("n"), cluster(), workspace])).toEqual([]);
    expect(await check([make.namespace("fleet-default"), cluster(undefined, "fleet-default")])).toEqual([]);
  });

  test.each([
    ["v2.11.3", 0],
    ["v2.11.4", 1],
    ["v2.12.10", 1],
    ["v2.12.11", 0],
    ["v2.14.0-rc1", 1],
    ["v2.14.3", 0],
    ["v2.15.0", 0],
    ["head", 1],
  ])("beside Rancher %s, %i annotations are missing", async (value, missing) => {
    const setting = {
      apiVersion: "management.cattle.io/v3",
      kind: "Setting",
      metadata: { name: "server-version" },
      value,
    };
    const rancher = changed(make.fleetController(`rancher/rancher:${value}`, "cattle-system"), {
      metadata: { name: "rancher" },
    });
    for (const sign of [setting, rancher])
      expect(await check([make.namespace("n"), cluster(), sign])).toHaveLength(missing);
  });

  test("a selector narrows the clusters that count", async () => {
    const settings = { capiSelector: parseSelector("import=yes") };
    expect(await check([make.namespace("n"), cluster()], settings)).toEqual([]);
    expect(
      await written([make.namespace("n"), changed(cluster(), { metadata: { labels: { import: "yes" } } })], settings),
    ).toEqual(OURS);
  });

  test("a namespace that is being deleted gets no write", async () => {
    expect(await check([changed(make.namespace("n", OURS), DELETING)])).toEqual([]);
  });
});
