import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { commitStory, groupStory, namespaceStory, repoStory, stage } from "../../infra/sandbox/stories.ts";
import { cliJson, daemon } from "../support/cli.ts";
import {
  capiCrds,
  expectedIn,
  fleetCrds,
  fleetCrdsThatCountWaiting,
  startSandbox,
  valuesIn,
} from "../support/control-plane.ts";
import * as make from "../support/objects.ts";

const WORKSPACE = "fleet-default";

describe.each([
  { fleet: "0.16.1", capi: "v1beta2", hasCounts: true },
  { fleet: "0.12.19", capi: "v1beta1", hasCounts: true },
  { fleet: "0.11.14", capi: undefined, hasCounts: false },
  { fleet: "0.6.0", capi: undefined, hasCounts: false },
])("`run` on Fleet $fleet with Cluster API $capi", ({ fleet, capi, hasCounts }) => {
  let sandbox;
  let run;
  beforeAll(async () => {
    sandbox = await startSandbox([...fleetCrds(fleet), ...(capi ? capiCrds(capi) : [])]);
    await sandbox.admin.create(...stage(WORKSPACE));
    run = await daemon(["run", "--kubeconfig", sandbox.kubeconfig()]);
  });
  afterAll(async () => {
    await run?.stop();
    await sandbox?.stop();
  });

  const stories = [
    groupStory(WORKSPACE),
    hasCounts && repoStory(WORKSPACE),
    commitStory(WORKSPACE),
    capi && namespaceStory(WORKSPACE, capi),
  ];
  test.concurrent.for(stories.filter(Boolean))("$title", async (story, { expect }) => {
    expect(await valuesIn(sandbox.admin, story)).toEqual(expectedIn(story));
  });

  if (!hasCounts) {
    test("the slices that it lacks the fields for are skipped, and real numbers stay", async () => {
      const repo = {
        ...make.gitRepo(WORKSPACE, "old"),
        status: { readyClusters: 1, resourceCounts: make.readyCounts(9) },
      };
      await sandbox.admin.create(
        repo,
        make.bundleDeployment({ workspace: WORKSPACE, cluster: "imported-0", bundle: "old", repo: "old" }),
      );
      expect(await cliJson(["backfill", "--kubeconfig", sandbox.kubeconfig()])).toMatchObject({
        code: 0,
        skipped: [
          { slice: "per-cluster-counts", reason: expect.stringContaining("before 0.12") },
          { slice: "namespace-annotation", reason: "Cluster API is not installed" },
          { slice: "cluster-counts", reason: expect.stringContaining("before Fleet 0.13") },
          { slice: "rollout-record", reason: "the FleetRollout CRD is not installed" },
        ],
      });
      expect((await sandbox.admin.get(repo)).status).toMatchObject(repo.status);
      expect(run.logs("skipped")).toHaveLength(4);
    });
  }

  test("it logs each repair with the old and new value, logs no trouble of its own, and exits 0 on SIGTERM", async () => {
    expect(run.logs("patched").flatMap(({ changes }) => changes)).toContainEqual({
      path: ["status", "clusterCount"],
      from: 2,
      to: 1,
    });
    const { code, stdout, stderr } = await run.stop();
    expect({ code, stdout }).toEqual({ code: 0, stdout: "" });
    expect(
      stderr
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
        // The stories' clusters have no agents.
        .filter(({ level, msg }) => level !== "info" && msg !== "cluster changed"),
    ).toEqual([]);
  });
});

test.each([
  ["errApplied", fleetCrds],
  ["waitingForDependency", fleetCrdsThatCountWaiting],
])("a deployment that waits for a dependency counts as %s, as the CRDs have it", async (counter, crds) => {
  const sandbox = await startSandbox(crds());
  const deployment = make.changed(
    make.bundleDeployment({ workspace: WORKSPACE, cluster: "imported-0", bundle: "app", repo: "web" }),
    {
      spec: { deploymentID: "s-2" },
      status: { conditions: [{ type: "Deployed", status: "False", reason: "WaitingForDependency" }] },
    },
  );
  const targets = [
    make.gitRepo(WORKSPACE, "web"),
    make.fleetObject("Cluster", WORKSPACE, "imported-0", { status: { namespace: deployment.metadata.namespace } }),
    make.fleetObject("ClusterGroup", WORKSPACE, "all", { spec: { selector: {} } }),
  ];
  await sandbox.admin.create(...stage(WORKSPACE), deployment, ...targets);
  const { code } = await cliJson(["backfill", "--kubeconfig", sandbox.kubeconfig()]);
  const stored = await Promise.all(targets.map((target) => sandbox.admin.get(target)));
  await sandbox.stop();
  expect([code, ...stored.map(({ status }) => status.summary)]).toEqual([
    0,
    ...Array(3).fill({ ready: 0, desiredReady: 1, [counter]: 1 }),
  ]);
});
