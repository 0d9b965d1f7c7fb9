import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { ROOT } from "./cli.ts";

/** What the daemon and the functions are wired from, in the source under `root`. */
async function exportsIn(root, ...ownFiles) {
  const files = [
    "functions/lib/kube/client.ts",
    "functions/lib/lambda/invocation.ts",
    "functions/lib/lambda/serve.ts",
    "functions/lib/reconcile/report.ts",
    "functions/rollout-record/slice.ts",
    "functions/slices.ts",
    "infra/daemon/run.ts",
    ...ownFiles,
  ];
  const all = {};
  for (const file of files) Object.assign(all, await import(root + file));
  return all;
}

export const THIS_RELEASE = await exportsIn(ROOT, "functions/notify/slice.ts", "infra/daemon/forward.ts");

/** 0.3.0 from git's history, behind this release's interface. Undefined in a shallow clone that lacks it. */
export async function earlierRelease() {
  const commit = "71ee4fe";
  if (spawnSync("git", ["cat-file", "-e", commit], { cwd: ROOT }).status !== 0) return undefined;
  const root = `${ROOT}.cache/release-${commit}/`;
  rmSync(root, { recursive: true, force: true });
  mkdirSync(root, { recursive: true });
  const input = execFileSync("git", ["archive", commit, "events", "functions", "infra/daemon"], {
    cwd: ROOT,
    maxBuffer: 2 ** 26,
  });
  execFileSync("tar", ["-x", "-C", root], { input });
  const old = await exportsIn(
    root,
    "functions/lib/rollout/reader.ts",
    "functions/lib/store/store.ts",
    "infra/daemon/forwarder/forward.ts",
    "infra/daemon/health.ts",
  );
  const { reconcile } = await import(`${root}functions/notify/reconcile.ts`);

  /** As its commands wired a daemon that keeps records and notifies. */
  const wired = (daemon) => (options) => {
    const [store, stopped, { client, telemetry }] = [new old.Store(), new AbortController(), options];
    const reader = new old.HealthReader(client, stopped.signal);
    const tracker = old.trackHealth({ store, reader, registry: telemetry.registry, log: telemetry.log });
    const [records, otherReads] = [{ slices: [old.rolloutRecord], tracker }, old.readsForHealth(undefined)];
    const { service, stop } = daemon({ ...options, slices: [], store, records, otherReads, notifies: true });
    void tracker.start(stopped.signal);
    return { service, stop: () => Promise.all([stopped.abort(), stop()]) };
  };
  return {
    ...old,
    repairing: wired(old.repairing),
    forwarding: wired(old.forwarding),
    notifySlice: (read) => ({ ...old.NOTIFY, reconcile: (job) => reconcile(job, read) }),
  };
}
