// A rollout without Fleet: every deployment reports new counts, as fast as the server takes them.
import { audit, isWrite } from "../support/control-plane.ts";
import { cpuSeconds, peakMiB, serverSeconds, untilIdle } from "../support/usage.ts";
import {
  duration,
  during,
  median,
  msOf,
  number,
  observer,
  range,
  report,
  reportRatio,
  seconds,
  spread,
  tally,
} from "./measure.ts";
import { countsClusters, MODES, startBare } from "./product.ts";

const TARGETS = { run: { cpu: 1.15, lagMs: 6000, mib: 220 }, forward: { cpu: 1.35, lagMs: 10_000, mib: 180 } };
const STILL_MS = 90_000;
const SCRAPE_EVERY_MS = 5000;

/** The floor is watched by the same observer, so that it costs the same there. */
export const observeCounts = (site) =>
  observer(site.sandbox, ["gitrepos", "clusters", "clustergroups"], ({ status }) => status.resourceCounts.ready);

export const rightCounts = (site, targets) => targets.map((target) => [target, site.total(target)]);

/** Measures the changes with an idle watcher, then one patch for each repo, then one for each Cluster and group. */
export async function floorOf(site, byRepo) {
  const { sandbox } = site;
  const floor = await during(startBare(sandbox, "watch"), () =>
    during(observeCounts(site), async (seen) => {
      await untilIdle(sandbox);
      const cpuBefore = serverSeconds(sandbox);
      const patch = async (targets) => ({
        ms: await msOf(() => Promise.all([site.patchCounts(targets), seen.reached(rightCounts(site, targets))])),
        cpu: serverSeconds(sandbox) - cpuBefore,
      });
      const changes = { ms: await msOf(() => site.reportMore(byRepo)), cpu: serverSeconds(sandbox) - cpuBefore };
      return { changes, repos: await patch(site.repos), all: await patch([...site.clusters, ...site.groups]) };
    }),
  );
  const { changes, repos, all } = floor;
  report(
    `the floor of a rollout, ${byRepo ? "repo by repo" : "cluster by cluster"}, in CPU of kube-apiserver and etcd`,
    `${seconds(changes.cpu)} for the changes (${duration(changes.ms)}), ${seconds(repos.cpu)} with a patch for each repo, ` +
      `${seconds(all.cpu)} with one for each Cluster and group too`,
  );
  return floor;
}

/** The least CPU for a rollout of this length: each repo is patched once for each minute begun. */
function leastCpu({ changes, repos, all }, ms) {
  return all.cpu + (Math.ceil(ms / 60_000) - 1) * (repos.cpu - changes.cpu);
}

function scraper(product) {
  const samples = [];
  const timer = setInterval(() => samples.push(msOf(product.metrics).catch(() => Infinity)), SCRAPE_EVERY_MS);
  return { samples: () => Promise.all(samples), stop: () => clearInterval(timer) };
}

/** From a repo's first change, the longest wait for its next write while it was not yet right. */
function longestStill(site, seen, firstChanges) {
  const waits = site.repos.flatMap((repo) => {
    const rightAt = seen.since([repo, site.total(repo)]);
    const writes = seen.writesTo(repo).filter(({ at }) => at <= rightAt);
    return writes.map(({ at }, index) => at - (writes[index - 1]?.at ?? firstChanges.get(repo)));
  });
  return Math.max(...waits);
}

async function rollOut(site, byRepo, product, seen, scrapes) {
  const { sandbox } = site;
  const requests = audit(sandbox);
  const eventsBefore = product.functions?.aws.accepted.length;
  const firstChanges = new Map();
  const [cpuBefore, startedAt] = [serverSeconds(sandbox), performance.now()];
  await site.reportMore(byRepo, ({ repo }) => firstChanges.has(repo) || firstChanges.set(repo, performance.now()));
  const endedAt = performance.now();
  const lagOf = async (targets) => Math.max(0, (await seen.reached(rightCounts(site, targets))) - endedAt);
  const lags = { repos: await lagOf(site.repos) };
  if (countsClusters) Object.assign(lags, { Clusters: await lagOf(site.clusters), groups: await lagOf(site.groups) });
  return {
    cpu: serverSeconds(sandbox) - cpuBefore,
    ms: endedAt - startedAt,
    lags,
    requests: requests(),
    events: product.functions?.aws.accepted.slice(eventsBefore),
    stillMs: longestStill(site, seen, firstChanges),
    scrapes: await scrapes.samples(),
  };
}

function reportCost(mode, { cpu, ms, requests, events }, floor, product) {
  const what = `\`${mode}\`: CPU of kube-apiserver and etcd in a rollout of ${duration(ms)}`;
  const least = leastCpu(floor, ms);
  reportRatio(what, `${seconds(cpu)}; floor ${seconds(least)}`, cpu, least, TARGETS[mode].cpu);
  const resources = (matches) => requests.filter(matches).map(({ objectRef }) => objectRef?.resource ?? "discovery");
  const lists = resources(({ verb }) => verb === "list");
  report("  lists", tally(lists), ...(mode === "run" ? ["none", lists.length === 0] : []));
  report("  patches", `${tally(resources(isWrite))}; gets: ${tally(resources(({ verb }) => verb === "get"))}`);
  if (events) reportFunctions(product.functions, events, product.functions.cpuSeconds());
}

export function reportFunctions({ instances, failures }, events, cpu) {
  const failed = failures.length > 0 ? `; ${failures.length} invocations failed, such as: ${failures[0]}` : "";
  report("  events", `${tally(events.map(({ slice }) => slice))}; ${instances().length} instances${failed}`);
  report("  the functions' own CPU, on the same cores", seconds(cpu));
}

function reportTimes(site, mode, { lags, stillMs }, floor) {
  const lagMs = Math.max(...Object.values(lags));
  const each = Object.entries(lags).map(([name, ms]) => `${name} ${duration(ms)}`);
  report(
    "  all right after the last change",
    `${duration(lagMs)} (${each.join(", ")}); bare patches of the repos ${duration(floor.repos.ms)}, of the rest ${duration(floor.all.ms)}`,
    `${duration(TARGETS[mode].lagMs)} at 5,000`,
    site.size <= 5000 ? lagMs <= TARGETS[mode].lagMs : undefined,
  );
  report(
    "  the longest that a wrong repo stood still",
    duration(stillMs),
    `${duration(STILL_MS)} at 50,000`,
    stillMs <= STILL_MS,
  );
}

async function reportProcess(mode, product, scrapes) {
  const after = [];
  for (const _ of range(5)) after.push(await msOf(product.metrics));
  const series = (await product.metrics()).match(/^\w/gm).length;
  for (const [when, samples] of Object.entries({ during: scrapes, after })) {
    if (samples.length === 0) continue;
    const what = `  a scrape of ${number(series)} series ${when} the rollout`;
    report(what, spread(samples), "a median under 100 ms", median(samples) < 100);
  }
  report("  its own CPU, start-up included", seconds(cpuSeconds(product.child.pid)));
  const [peak, { mib }] = [peakMiB(product.child.pid), TARGETS[mode]];
  const flags = mode === "run" ? "Node's default heap" : "the image's settings";
  report(`  peak memory, with ${flags}`, `${peak} MiB`, `${mib} MiB at 50,000`, peak <= mib);
}

export async function rollout(site, mode, floor, byRepo) {
  await during(MODES[mode](site.sandbox), async (product) => {
    const result = await during(observeCounts(site), (seen) =>
      during(scraper(product), (scrapes) => rollOut(site, byRepo, product, seen, scrapes)),
    );
    reportCost(mode, result, floor, product);
    reportTimes(site, mode, result, floor);
    await reportProcess(mode, product, result.scrapes);
  });
  // The next part starts from a site that is right.
  if (!countsClusters) await site.patchCounts([...site.clusters, ...site.groups]);
}
