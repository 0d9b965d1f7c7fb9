import { expect, test, vi } from "vitest";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { scenario } from "./simulated.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const MINUTE = 60_000;
const repo = make.gitRepo("w", "web");
const bundle = make.bundle("w", "app", "v2");
const deploymentOn = (cluster) =>
  make.bundleDeployment({ workspace: "w", cluster, bundle: "app", repo: "web", commit: "v2", resources: 3 });
const deployment = deploymentOn("c");

const RIVALS = {
  "per-cluster-counts": { path: "gitrepos", revert: (admin) => admin.patchStatus(repo, { readyClusters: 7 }) },
  "commit-label": { path: "bundledeployments", revert: (admin) => admin.label(deployment, { [COMMIT_LABEL]: "v1" }) },
};

const fights = Object.keys(RIVALS).flatMap((slice) =>
  [0, 2000, 7000].flatMap((afterMs) => ["bus", "embedded"].map((mode) => ({ slice, afterMs, mode }))),
);

test.each(fights)(
  "$slice, $mode: writes thin out against a rival that reverts after $afterMs ms",
  ({ slice, afterMs, mode }) =>
    scenario(mode, async (admin, installation) => {
      const { path, revert } = RIVALS[slice];
      await admin.create(repo, bundle, deployment);
      await installation.startProcess();
      await delay(30 * MINUTE);

      const startedAt = performance.now();
      const writesBetween = (from, to) =>
        installation.writes.filter(
          (write) => write.path.includes(path) && write.at >= startedAt + from && write.at < startedAt + to,
        ).length;
      let fighting = true;
      for (const transport of installation.transports) {
        transport.beforeWrite = async () => void delay(afterMs).then(() => fighting && revert(admin));
      }
      await revert(admin);
      await delay(120 * MINUTE);

      expect(writesBetween(0, 30_000)).toBeGreaterThan(1);
      expect(writesBetween(0, 30_000)).toBeLessThanOrEqual(12);
      expect(writesBetween(60 * MINUTE, 120 * MINUTE)).toBeGreaterThan(1);
      expect(writesBetween(60 * MINUTE, 120 * MINUTE)).toBeLessThanOrEqual(7);
      expect(installation.logs("contested")).toMatchObject([{ slice, level: "warn" }]);
      expect(await installation.metric("contested_scopes")).toBe(1);

      // The brake delays and never drops: once the rival gives up, our value stands.
      fighting = false;
      await delay(45 * MINUTE);
      expect((await admin.get(repo)).status.readyClusters).toBe(1);
      expect((await admin.get(deployment)).metadata.labels[COMMIT_LABEL]).toBe("v2");
      expect(await installation.metric("contested_scopes")).toBe(0);
    }),
);

test("a healthy rollout, with Fleet writing its own stale values every 3 s, is never contested", () =>
  scenario("bus", async (admin, installation) => {
    const deployments = Array.from({ length: 60 }, (_, index) => deploymentOn(`c${index}`));
    await admin.create(repo, bundle, ...deployments);
    await installation.startProcess();

    for (const commit of ["v3", "v4", "v5", "v6", "v7"]) {
      await admin.label(bundle, { [COMMIT_LABEL]: commit });
      for (const one of deployments)
        await admin.patch(one, {
          metadata: { labels: { [COMMIT_LABEL]: commit } },
          spec: { deploymentID: commit, stagedDeploymentID: commit },
        });
      for (const [index, one] of deployments.entries()) {
        await admin.patchStatus(one, { appliedDeploymentID: commit });
        if (index % 10 === 9) await admin.patchStatus(repo, { readyClusters: index - 2 });
        await delay(300);
      }
      await delay(MINUTE);
    }
    expect((await admin.get(repo)).status.readyClusters).toBe(60);
    expect(installation.logs("contested")).toEqual([]);
    expect(installation.writes.filter(({ path }) => path.includes("bundledeployments"))).toEqual([]);
  }));
