import { readFileSync } from "node:fs";
import { KubeClient } from "../../functions/lib/kube/client.ts";
import { launch, ROOT } from "../support/cli.ts";
import { transportTo } from "../support/control-plane.ts";

export const BARE = `${ROOT}test/bench/bare.mjs`;
/** The heap flags that the image sets. */
export const IMAGE_ENV = {
  NODE_OPTIONS: /NODE_OPTIONS="?([^"\n]*)/.exec(readFileSync(`${ROOT}infra/chart/Dockerfile`, "utf8"))[1],
};

export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
export const median = (values) => quantile(values, 0.5);
export const times = (ratio) => `${ratio.toFixed(ratio < 10 ? 2 : 0)}x`;
export const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);
export const number = (count) => count.toLocaleString("en-US");

/** `holds` is left out for a figure that has no target. */
export function report(what, figure, target, holds) {
  console.log(
    `${holds === undefined ? "    " : holds ? "ok  " : "MISS"} ${what}: ${figure}${target ? ` (target: ${target})` : ""}`,
  );
}

/** `VmRSS` is now, `VmHWM` the peak so far. Linux only. */
export function residentMiB(pid, field = "VmHWM") {
  return Math.round(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024);
}

export function cpuSeconds(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  return (Number(user) + Number(system)) / 100;
}

const PRINT_PEAK = `data:text/javascript,import { readFileSync } from "node:fs"; process.on("exit", () => console.error(/VmHWM.*/.exec(readFileSync("/proc/self/status"))[0]))`;

/** Runs Node to its end: how long it took, and its peak resident memory. */
export async function timed(args, env) {
  const startedAt = performance.now();
  const { code, stdout, stderr } = await launch(process.execPath, ["--import", PRINT_PEAK, ...args], { env }).exited;
  if (code > 1) throw new Error(stderr);
  return { ms: performance.now() - startedAt, mib: Math.round(/VmHWM:\s*(\d+)/.exec(stderr)[1] / 1024), stdout };
}

/** Runs each in turn, `rounds` times over, so that a noisy minute hits all alike. Gives medians of time and peaks of memory. */
export async function inTurns(rounds, ...measures) {
  const samples = measures.map(() => []);
  for (let round = 0; round < rounds; round++)
    for (const [index, measure] of measures.entries()) samples[index].push(await measure());
  return samples.map((all) => ({ ms: median(all.map(({ ms }) => ms)), mib: Math.max(...all.map(({ mib }) => mib)) }));
}

/** Watches a kind as a dashboard would. `seen` resolves to the time at which a matching object next appears. */
export async function observer(sandbox, kind, query) {
  const stopping = new AbortController();
  const client = new KubeClient(transportTo(sandbox, sandbox.tokens.admin));
  const version = await client.currentVersion(kind, query, stopping.signal);
  const events = await client.watch(kind, query, { version, seconds: 3600 }, stopping.signal);
  const log = [];
  let waiter;
  (async () => {
    for await (const { type, object } of events) {
      if (type === "BOOKMARK") continue;
      log.push({
        name: object.metadata.name,
        at: performance.now(),
        status: { ...object.status, perClusterResourceCounts: undefined, resources: undefined },
      });
      if (waiter?.matches(object)) waiter.resolve(performance.now());
    }
  })().catch((error) => stopping.signal.aborted || Promise.reject(error));
  const seen = (matches) =>
    new Promise((resolve) => {
      waiter = { matches, resolve };
    });
  return { log, seen, stop: () => stopping.abort() };
}
