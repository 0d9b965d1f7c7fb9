import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { KubeClient } from "../../functions/lib/kube/client.ts";
import { formatSelector, matches, parseSelector, selectorFault } from "../../functions/lib/kube/selector.ts";
import { backfill } from "../../functions/lib/reconcile/backfill.ts";
import { publicReport } from "../../functions/lib/reconcile/report.ts";
import { collectionPath } from "../../infra/sandbox/admin.ts";
import { audit, createAll, isWrite, startSandbox, transportTo } from "../support/control-plane.ts";
import fc from "../support/fast-check.ts";
import * as make from "../support/objects.ts";
import { reconcileOn, reconcileOptions, slicesNamed } from "../support/reconcile.ts";

let sandbox;
let admin;
beforeAll(async () => {
  sandbox = await startSandbox();
  admin = sandbox.admin;
});
afterAll(() => sandbox?.stop());

/** A client, with another writer who gets in just before each request that `matcher` picks. */
function interrupted(matcher, interfere) {
  const inner = transportTo(sandbox);
  let count = 0;
  return new KubeClient({
    async send(request) {
      if (`${request.method} ${request.path}`.match(matcher)) await interfere(++count);
      return inner.send(request);
    },
  });
}

let workspaces = 0;
async function workspaceWith(objects) {
  const namespace = `w${++workspaces}`;
  const made = objects(namespace);
  await admin.create(
    make.namespace(namespace),
    make.namespace(make.clusterNamespace(namespace, "c")),
    ...Object.values(made),
  );
  return { ...made, scope: { namespace } };
}

describe("the lock", () => {
  const staleGroup = () =>
    workspaceWith((namespace) => ({
      cluster: make.fleetObject("Cluster", namespace, "c", { labels: { env: "prod" } }),
      group: make.fleetObject("ClusterGroup", namespace, "g", {
        spec: { selector: { matchLabels: { env: "prod" } } },
        status: { clusterCount: 5 },
      }),
    }));
  const repair = (client, scope) => reconcileOn(client, { write: true, scope, slices: slicesNamed("group-count") });
  const count = async (group) => (await admin.get(group)).status.clusterCount;

  test.each([
    ["an owned field", (group) => admin.patchStatus(group, { clusterCount: 7 }), 7],
    ["its selector", (group) => admin.patch(group, { spec: { selector: { matchLabels: { env: "dev" } } } }), 5],
  ])("a target is not overwritten when %s changed between our read and our write", async (_, change, stays) => {
    const { group, scope } = await staleGroup();
    const { results } = await repair(
      interrupted(/^PATCH/, () => change(group)),
      scope,
    );
    expect(results).toMatchObject([{ outcome: "held", reason: "it changed after we read it" }]);
    expect(await count(group)).toBe(stays);
  });

  test("after a change to something else, only the target is read again, and the patch is resent", async () => {
    const { group, scope } = await staleGroup();
    const requests = audit(sandbox);
    const { results } = await repair(
      interrupted(/^PATCH/, (nth) => nth < 3 && admin.label(group, { n: `${nth}` })),
      scope,
    );
    expect(results).toMatchObject([{ outcome: "patched" }]);
    expect(
      requests()
        .filter(({ objectRef }) => objectRef)
        .map(({ verb }) => verb),
    ).toEqual(["list", "list", "patch", "get", "patch", "get", "patch"]);
  });

  test("a third conflict fails the target", async () => {
    const { group, scope } = await staleGroup();
    const { results } = await repair(
      interrupted(/^PATCH/, (nth) => admin.label(group, { n: `${nth}` })),
      scope,
    );
    expect(results).toMatchObject([{ outcome: "failed", reason: expect.stringContaining("kept changing") }]);
    expect(await count(group)).toBe(5);
  });

  test("a target that was deleted meanwhile is not brought back", async () => {
    const { group, scope } = await staleGroup();
    expect(
      (
        await repair(
          interrupted(/^PATCH/, () => admin.delete(group)),
          scope,
        )
      ).results,
    ).toEqual([]);
    await expect(admin.get(group)).rejects.toThrow("404");
  });

  test("a backfill repeats when an input changed under its write", async () => {
    const { cluster: member, group, scope } = await staleGroup();
    const client = interrupted(/^PATCH/, () => admin.label(member, { env: null }));
    const options = reconcileOptions(client, { write: true, scope, slices: slicesNamed("group-count") });
    const { results } = publicReport(await backfill(options));
    expect(results[0].changes[0]).toEqual({ path: ["status", "clusterCount"], from: 5, to: 0 });
    expect(await count(group)).toBe(0);
  });
});

describe("Fleet goes first", () => {
  test("labels are written only for Bundles where nothing moved during the one wait", async () => {
    const { moving, scope } = await workspaceWith((workspace) => ({
      a: make.bundle(workspace, "still", "v2"),
      b: make.bundle(workspace, "moving", "v2"),
      still: make.bundleDeployment({ workspace, cluster: "c", bundle: "still", commit: "v1" }),
      moving: make.bundleDeployment({ workspace, cluster: "c", bundle: "moving", commit: "v0" }),
    }));
    const requests = audit(sandbox);
    const client = interrupted(
      /^GET .*bundledeployments\?/,
      (nth) => nth === 2 && admin.label(moving, { [COMMIT_LABEL]: "v1" }),
    );
    const { results } = await reconcileOn(client, { write: true, scope, slices: slicesNamed("commit-label") });
    expect(results).toMatchObject([
      { name: "moving", outcome: "held" },
      { name: "still", outcome: "patched" },
    ]);
    expect(requests().filter(({ objectRef }) => objectRef?.resource === "bundles")).toHaveLength(2);
  });
});

describe("lists", () => {
  test("a long list is paged, and counted whole", async () => {
    const { group, scope } = await workspaceWith((namespace) => ({
      group: make.fleetObject("ClusterGroup", namespace, "g", { spec: { selector: {} } }),
    }));
    await createAll(
      admin,
      Array.from({ length: 1100 }, (_, index) => make.fleetObject("Cluster", scope.namespace, `c${index}`)),
    );
    const requests = audit(sandbox);
    await reconcileOn(new KubeClient(transportTo(sandbox)), { write: true, scope, slices: slicesNamed("group-count") });
    expect((await admin.get(group)).status.clusterCount).toBe(1100);
    expect(requests().filter(({ objectRef }) => objectRef?.resource === "clusters")).toHaveLength(3);
  });

  test("an event's version gives a cached list; one that the cache cannot reach falls back to a consistent list", async () => {
    const { repo, deployment, scope } = await workspaceWith((workspace) => ({
      repo: make.gitRepo(workspace, "web"),
      deployment: make.bundleDeployment({ workspace, cluster: "c", bundle: "app", repo: "web", resources: 4 }),
    }));
    const client = new KubeClient(transportTo(sandbox));
    const listsWith = async (version, more) => {
      const requests = audit(sandbox);
      const notOlderThan = { "bundledeployments.fleet.cattle.io": version, ...more };
      const { results } = await reconcileOn(client, { notOlderThan, scope, slices: slicesNamed("per-cluster-counts") });
      expect(results[0].changes).toContainEqual({
        path: ["status", "resourceCounts", "ready"],
        from: expect.toBeOneOf([null, 0]),
        to: 4,
      });
      expect(requests().filter(isWrite)).toEqual([]);
      const lists = requests().filter(
        ({ verb, objectRef }) => verb === "list" && objectRef.resource === "bundledeployments",
      );
      return lists.map(({ requestURI }) => (requestURI.includes("NotOlderThan") ? "cached" : "consistent"));
    };
    const { resourceVersion } = (await admin.get(deployment)).metadata;
    expect(await listsWith(resourceVersion)).toEqual(["cached"]);
    expect(await listsWith("999999999")).toEqual(["cached", "consistent"]);

    // A target that is newer than the cache is only trusted to it when the forwarder had seen that target.
    const seen = {
      "gitrepos.fleet.cattle.io": (await admin.patchStatus(repo, { readyClusters: 5 })).metadata.resourceVersion,
    };
    expect(await listsWith(resourceVersion, seen)).toEqual(["cached"]);
  });

  /** For each read of a resource in a reconcile, the value of one of its parameters. */
  async function readsOf(resource, parameter, options) {
    const requests = audit(sandbox);
    const { results } = await reconcileOn(new KubeClient(transportTo(sandbox)), options);
    const reads = requests().filter((request) => !isWrite(request) && request.objectRef?.resource === resource);
    const values = reads.map(({ requestURI }) => new URL(requestURI, sandbox.server).searchParams.get(parameter));
    return { values, outcomes: results.map(({ outcome }) => outcome) };
  }

  test("an event's version gives a cached target, but never a cached Bundle to copy a commit from", async () => {
    const { repo, bundle, scope } = await workspaceWith((workspace) => ({
      repo: make.gitRepo(workspace, "web"),
      bundle: make.bundle(workspace, "app", "v2"),
      deployment: make.bundleDeployment({ workspace, cluster: "c", bundle: "app", repo: "web", commit: "v1" }),
    }));
    const versionsAsked = async (slice, { kind, metadata }, resource, version) => {
      const { values, outcomes } = await readsOf(resource, "resourceVersion", {
        slices: slicesNamed(slice),
        scope: { ...scope, kind, name: metadata.name },
        notOlderThan: { [`${resource}.fleet.cattle.io`]: version },
      });
      expect(outcomes).toHaveLength(1);
      return values;
    };
    const versionOf = async (object) => (await admin.get(object)).metadata.resourceVersion;
    const seen = await versionOf(repo);
    expect(await versionsAsked("per-cluster-counts", repo, "gitrepos", seen)).toEqual([seen]);
    expect(await versionsAsked("per-cluster-counts", repo, "gitrepos", "999999999")).toEqual(["999999999", null]);
    expect(new Set(await versionsAsked("commit-label", bundle, "bundles", await versionOf(bundle)))).toEqual(
      new Set([null]),
    );
  });

  test.each([
    ["labels", { matchLabels: { env: "prod" } }, "env=prod", 1],
    [
      "a long set",
      {
        matchExpressions: [
          { key: "env", operator: "In", values: ["prod", ...Array.from({ length: 2000 }, (_, index) => `v${index}`)] },
        ],
      },
      null,
      1,
    ],
    ["an exclusion", { matchExpressions: [{ key: "env", operator: "NotIn", values: ["prod"] }] }, null, 2],
    ["text that is no label", { matchLabels: { env: "prod,tier" } }, null, undefined],
  ])("one group that selects by %s asks for no fewer Clusters than its members", async (_, selector, query, count) => {
    const { group, scope } = await workspaceWith((workspace) => ({
      group: make.fleetObject("ClusterGroup", workspace, "g", { spec: { selector } }),
      prod: make.fleetObject("Cluster", workspace, "a", { labels: { env: "prod" } }),
      test: make.fleetObject("Cluster", workspace, "b", { labels: { env: "test" } }),
      other: make.fleetObject("Cluster", workspace, "c"),
    }));
    const options = { write: true, scope, slices: slicesNamed("group-count") };
    expect(await readsOf("clusters", "labelSelector", options)).toEqual({
      values: [query],
      outcomes: [count ? "patched" : "held"],
    });
    expect((await admin.get(group)).status?.clusterCount).toBe(count);
  });
});

describe("our selectors agree with the server's", () => {
  const KEYS = ["env", "constructor", "example.com/tier"];
  const VALUES = ["a", "b", "", "1.10"];
  const listed = (namespace, text) =>
    admin.exchange(
      "GET",
      `${collectionPath(make.fleetObject("Cluster", namespace, "c"), namespace)}?${new URLSearchParams({ labelSelector: text })}`,
    );

  test("on what they match", async () => {
    const labelSets = fc.sample(fc.dictionary(fc.constantFrom(...KEYS), fc.constantFrom(...VALUES)), 40);
    const { scope } = await workspaceWith((namespace) =>
      labelSets.map((labels, index) => make.fleetObject("Cluster", namespace, `c${index}`, { labels })),
    );
    const key = fc.constantFrom(...KEYS);
    const requirement = fc.oneof(
      fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values: fc.subarray(VALUES, { minLength: 1 }) }),
      fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist"), values: fc.constant([]) }),
    );
    const agree = fc.asyncProperty(fc.array(requirement, { maxLength: 3 }), async (selector) => {
      const text = formatSelector(selector);
      const ours = labelSets.flatMap((labels, index) => (matches(selector, labels) ? [`c${index}`] : []));
      expect((await listed(scope.namespace, text)).body.items.map(({ metadata }) => metadata.name).sort()).toEqual(
        ours.sort(),
      );
      expect(parseSelector(text)).toEqual(selector);
    });
    await fc.assert(agree, { numRuns: 300 });
  });

  test("on which keys and values are valid", async () => {
    const word = fc.string({
      unit: fc.constantFrom("a", "Z", "9", "-", "_", ".", "/", "x".repeat(31)),
      minLength: 1,
      maxLength: 5,
    });
    const verdicts = new Set();
    const agree = fc.asyncProperty(
      fc.oneof(fc.tuple(word, fc.constant("v")), fc.tuple(fc.constant("k"), word)),
      async ([key, value]) => {
        const valid = selectorFault([{ key, operator: "In", values: [value] }]) === undefined;
        verdicts.add(valid);
        expect((await listed("default", `${key}=${value}`)).status).toBe(valid ? 200 : 400);
      },
    );
    await fc.assert(agree, { numRuns: 500 });
    expect(verdicts.size).toBe(2);
  });
});
