import pMap from "p-map";
import { until } from "../../infra/sandbox/until.ts";
import { launch } from "../support/cli.ts";
import { watchFleet } from "../support/watch.ts";

export const range = (length) => [...Array(length).keys()];
export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
export const median = (values) => quantile(values, 0.5);
export const times = (ratio) => `${ratio.toFixed(ratio < 10 ? 2 : 0)}x`;
export const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);
export const seconds = (cpu) => `${cpu.toFixed(1)} s`;
export const number = (count) => count.toLocaleString("en-US");
export const spread = (samples) => `median ${duration(median(samples))}, slowest ${duration(Math.max(...samples))}`;

/** `holds` is left out for a figure that has no target. */
export function report(what, figure, target, holds) {
  const verdict = holds === undefined ? "    " : holds ? "ok  " : "MISS";
  console.log(`${verdict} ${what}: ${figure}${target ? ` (target: ${target})` : ""}`);
}

export function reportRatio(what, figures, ours, baseline, limit) {
  const ratio = baseline === 0 ? "" : `: ${times(ours / baseline)}`;
  report(what, figures + ratio, limit && `${limit}x`, limit && ours <= limit * baseline);
}

export const skip = (what, why) => console.log(`skip ${what}: ${why}`);

/** Such as "10 gitrepos, 2 clusters". */
export function tally(names) {
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => `${number(count)} ${name}`).join(", ") || "none";
}

/** As fast as the server takes them. Replies are dropped, so that 50,000 of them are not kept. */
export const eightAtATime = (items, request) =>
  pMap(items, async (item) => void (await request(item)), { concurrency: 8 });

export async function msOf(work) {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

/** Measures while something runs, and stops it whatever happens. */
export async function during(starting, measure) {
  const companion = await starting;
  try {
    return await measure(companion);
  } finally {
    await companion.stop();
  }
}

const PRINT_PEAK = `data:text/javascript,import { readFileSync } from "node:fs"; process.on("exit", () => console.error(/VmHWM.*/.exec(readFileSync("/proc/self/status"))[0]))`;

/** Runs Node, which must exit 0: how long it took, and its peak resident memory. */
export async function timed(args, env) {
  const startedAt = performance.now();
  const { code, stdout, stderr } = await launch(process.execPath, ["--import", PRINT_PEAK, ...args], { env }).exited;
  if (code !== 0) throw new Error(`${args.join(" ")} exited ${code}:\n${stdout.slice(0, 2000)}${stderr}`);
  return { ms: performance.now() - startedAt, mib: Math.round(/VmHWM:\s*(\d+)/.exec(stderr)[1] / 1024), stdout };
}

/** Runs each in turn, `rounds` times over, so that a noisy minute hits all alike. Gives medians of time and peaks of memory. */
export async function inTurns(rounds, ...measures) {
  const samples = measures.map(() => []);
  for (let round = 0; round < rounds; round++)
    for (const [index, measure] of measures.entries()) samples[index].push(await measure());
  return samples.map((all) => ({
    ms: median(all.map(({ ms }) => ms)),
    mib: Math.max(...all.map(({ mib }) => mib)),
    stdout: all[0].stdout,
  }));
}

export const keyOf = ({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`;

/** Watches kinds as a dashboard would, and notes when each object was written and what `read` finds in it. */
export async function observer(sandbox, plurals, read, apiVersion) {
  const stopping = new AbortController();
  const writes = new Map();
  let failure;
  const note = async (events) => {
    for await (const { object } of events) {
      if (!writes.has(keyOf(object))) writes.set(keyOf(object), []);
      writes.get(keyOf(object)).push({ at: performance.now(), value: read(object) });
    }
  };
  for (const plural of plurals) {
    note(await watchFleet(sandbox, plural, stopping.signal, apiVersion)).catch((error) => {
      failure = error;
    });
  }

  const writesTo = (object) => writes.get(keyOf(object)) ?? [];
  /** Since when the object has had this value, if it has. */
  const since = ([object, value]) => {
    const all = writesTo(object);
    return all[all.findLastIndex((write) => write.value !== value) + 1]?.at;
  };
  return {
    writesTo,
    since,
    /** Takes pairs of an object and a value, and resolves to the time from which all had theirs. */
    async reached(wanted, timeoutMs = 600_000) {
      const missing = () => wanted.filter((pair) => since(pair) === undefined);
      await until(
        () => `${missing().length} objects to be right, such as ${keyOf(missing()[0][0])}`,
        () => {
          if (failure) throw failure;
          return wanted.every((pair) => since(pair) !== undefined);
        },
        timeoutMs,
      );
      return Math.max(...wanted.map(since));
    },
    stop: () => stopping.abort(),
  };
}
