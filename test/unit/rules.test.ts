import { describe, expect, test } from "vitest";
import { CLUSTER_LABEL } from "../../functions/lib/fleet/labels.ts";
import { parseSelector } from "../../functions/lib/kube/selector.ts";
import { statedFleetVersion } from "../../functions/lib/slice/settings.ts";
import { WORKSPACE_ANNOTATION } from "../../functions/namespace-annotation/fields.ts";
import * as make from "../support/objects.ts";
import { changed } from "../support/objects.ts";
import { checkObjects, slicesNamed } from "../support/reconcile.ts";

const DELETING = { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z" } };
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

describe("commit-label", () => {
  const bundle = changed(make.bundle("w", "app", "1.10"), { metadata: { generation: 2 } });
  const deployment = make.bundleDeployment({ workspace: "w", cluster: "c", bundle: "app", commit: "1.1" });
  const ready = (status, reason) => ({ status: { conditions: [{ type: "Ready", status, reason }] } });
  const check = (objects, settings) => resultsOf("commit-label", objects, settings);

  test.each([
    ["is being deleted", DELETING, "being deleted"],
    ["has a generation that Fleet has not seen", { status: { observedGeneration: 1 } }, "latest generation"],
    ["has an observed generation of 0", { status: { observedGeneration: 0 } }, "latest generation"],
    ["reports an error", ready("False", "Error"), "reports an error"],
  ])("holds while the Bundle %s", async (_, patch, reason) => {
    expect(await check([changed(bundle, patch), deployment])).toMatchObject([
      { outcome: "held", reason: expect.stringContaining(reason) },
    ]);
  });

  test.each([
    ["has no status", {}],
    ["is rolling out", ready("False", "")],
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
  ])("beside %s, with the stated version %s: %s", async (image, stated, outcome) => {
    const settings = { fleetVersion: stated && statedFleetVersion(stated) };
    expect(await check([bundle, deployment, make.fleetController(image)], settings)).toMatchObject([{ outcome }]);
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
