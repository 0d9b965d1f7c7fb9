import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { ROOT } from "./cli.ts";

/** What the daemon and the functions are wired from, in the source under `root`. */
async function releaseIn(root, ownFiles) {
  const files = [
    "functions/lib/kube/client.ts",
    "functions/lib/lambda/invocation.ts",
    "functions/lib/lambda/serve.ts",
    "functions/lib/reconcile/report.ts",
    "functions/lib/store/store.ts",
    "functions/rollout-record/slice.ts",
    "functions/slices.ts",
    "infra/daemon/run.ts",
    ...ownFiles,
  ];
  const release = { notify: (await import(`${root}functions/notify/reconcile.ts`)).reconcile };
  for (const file of files) Object.assign(release, await import(root + file));
  return release;
}

export const THIS_RELEASE = await releaseIn(ROOT, [
  "functions/lib/evidence/reader.ts",
  "infra/daemon/forward.ts",
  "infra/daemon/health/tracking.ts",
]);

/** An earlier release, from git's history. Undefined in a shallow clone that lacks it. */
export async function releaseAt(commit) {
  if (spawnSync("git", ["cat-file", "-e", commit], { cwd: ROOT }).status !== 0) return undefined;
  const root = `${ROOT}.cache/release-${commit}/`;
  rmSync(root, { recursive: true, force: true });
  mkdirSync(root, { recursive: true });
  const input = execFileSync("git", ["archive", commit, "events", "functions", "infra/daemon"], {
    cwd: ROOT,
    maxBuffer: 2 ** 26,
  });
  execFileSync("tar", ["-x", "-C", root], { input });
  return releaseIn(root, [
    "functions/lib/rollout/reader.ts",
    "infra/daemon/forwarder/forward.ts",
    "infra/daemon/health.ts",
  ]);
}
