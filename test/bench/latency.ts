// Single changes on a small site.
import { setTimeout as sleep } from "node:timers/promises";
import { untilNobodyWrites } from "../support/fleet.ts";
import { duration, during, median, observer, range, report, reportRatio, skip, spread, tally } from "./measure.ts";
import { countsClusters, MODES, startBare } from "./product.ts";
import { observeCounts, rightCounts } from "./rollout.ts";

/** From sending one deployment's change until a watch shows its repo right. The pauses make each change a lone one. */
export function latencies(sandbox, { repo, deployment, clusters }, count, apartMs) {
  return during(
    observer(sandbox, ["gitrepos"], ({ status }) => status.readyClusters),
    async (seen) => {
      const samples = [];
      for (const index of range(count)) {
        await sleep(apartMs);
        const ready = index % 2 === 1;
        const startedAt = performance.now();
        await sandbox.admin.patchStatus(deployment, { ready });
        samples.push((await seen.reached([[repo, ready ? clusters : clusters - 1]], 60_000)) - startedAt);
      }
      return samples;
    },
  );
}

export async function oneChange({ sandbox, repos: [repo] }) {
  const subject = { repo, deployment: repo.deployments[0], clusters: repo.deployments.length };
  const measure = () => latencies(sandbox, subject, 20, 200);
  const script = (mode) => startBare(sandbox, mode, repo.metadata.namespace, repo.metadata.name);
  const [ours, bare, least] = [[], [], []];
  for (const _ of range(6)) {
    ours.push(...(await during(MODES.run(sandbox), measure)));
    bare.push(...(await during(script("react"), measure)));
    least.push(...(await during(script("patch"), measure)));
  }
  const figures = `${spread(ours)}; the bare script ${spread(bare)}`;
  reportRatio("one change in a small repo", figures, median(ours), median(bare));
  reportRatio("  a script that only sends the patch", spread(least), median(least), median(bare));
}

/** As an agent reports a resource that was edited by hand, and then that it is back. */
const drifted = (site, modified) => ({
  nonModified: !modified,
  modifiedStatus: modified ? [{ apiVersion: "v1", kind: "ConfigMap", namespace: "web", name: "settings" }] : null,
  resourceCounts: { ready: site.resources - Number(modified), modified: Number(modified) },
});

export async function drift(site) {
  const what = "drift reaches the Cluster, and then its group";
  if (!countsClusters) return skip(what, "this build has no cluster-counts");
  const [deployment] = site.deployments();
  const { cluster } = deployment;
  const [toCluster, toGroup] = [[], []];
  await during(MODES.run(site.sandbox), () =>
    during(observeCounts(site), async (seen) => {
      for (const index of range(6)) {
        await sleep(500);
        const modified = index % 2 === 0;
        const startedAt = performance.now();
        await site.admin.patchStatus(deployment, drifted(site, modified));
        const reaches = (target) => seen.reached([[target, site.total(target) - Number(modified)]], 60_000);
        toCluster.push((await reaches(cluster)) - startedAt);
        toGroup.push((await reaches(cluster.group)) - startedAt);
      }
    }),
  );
  report(what, `${duration(median(toCluster))}, then ${spread(toGroup)}`, "1 s", Math.max(...toGroup) <= 1000);
}

export async function events(site) {
  const { admin, sandbox } = site;
  const [deployment] = site.deployments();
  const { repo, cluster } = deployment;
  await during(MODES.forward(sandbox), async ({ functions: { aws } }) => {
    const count = async (what, expected, change) => {
      const before = aws.accepted.length;
      await change();
      await untilNobodyWrites(() => aws.accepted);
      const slices = aws.accepted.slice(before).map(({ slice }) => slice);
      report(`events for ${what}`, tally(slices), String(expected), slices.length === expected);
    };
    await count("changes that leave nothing wrong (a check-in, a label, a release)", 0, async () => {
      await admin.patchStatus(cluster, { agent: { lastSeen: new Date().toISOString() } });
      await admin.label(cluster, { floor: "2" });
      await admin.patchStatus(deployment, { release: "web/web:2" });
    });
    await during(observeCounts(site), async (seen) => {
      await count("one repair", 1, async () => {
        await admin.patchStatus(repo, { resourceCounts: { ready: 0 } });
        await seen.reached(rightCounts(site, [repo]), 60_000);
      });
      const targets = countsClusters ? [repo, cluster, cluster.group] : [repo];
      await count(
        `a change that needs ${tally(targets.map(({ kind }) => kind))} repaired`,
        targets.length,
        async () => {
          await admin.patchStatus(deployment, drifted(site, true));
          await seen.reached(
            targets.map((target) => [target, site.total(target) - 1]),
            60_000,
          );
        },
      );
    });
  });
}
