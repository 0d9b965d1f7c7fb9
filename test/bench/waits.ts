import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../infra/sandbox/until.ts";
import { EXECUTABLE, launch } from "../support/cli.ts";
import { audit } from "../support/control-plane.ts";
import { peakMiB, serverSeconds, untilIdle } from "../support/usage.ts";
import { duration, eightAtATime, msOf, range, report, reportRatio, tally } from "./measure.ts";
import { COMMIT } from "./site.ts";

const WAITS = 30;
/** Longer than any watch, so that each is renewed. */
const WINDOW_MS = 120_000;

const waitFor = (site, ...args) =>
  launch(process.execPath, [EXECUTABLE, "wait", ...args, "--timeout", "30m", ...site.flags]);

async function untilWaiting(site, waits, lines) {
  const isWaiting = ({ stderr, stdout, child }) => {
    if (child.exitCode !== null) throw new Error(`wait ended before the proof:\n${stdout}${stderr}`);
    return stderr.split(" live, ").length > lines;
  };
  await until("each wait to have looked", () => waits.every(isWaiting), 600_000);
  await untilIdle(site.sandbox, ...waits.map(({ child }) => child.pid));
}

/** Every source lacks one deployment, and all of those turn ready together. */
export async function manySources(site) {
  const setReady = (ready) =>
    eightAtATime(site.repos, ({ deployments }) => site.admin.patchStatus(deployments[0], { ready }));
  await setReady(false);
  const requests = audit(site.sandbox);
  const wait = waitFor(site, ...site.repos.map(({ metadata }) => metadata.name), "--revision", COMMIT);
  let mib;
  await untilWaiting(site, [wait], site.repos.length)
    .then(() => {
      mib = peakMiB(wait.child.pid);
    })
    .finally(() => setReady(true));
  const provenAt = performance.now();
  const sampling = setInterval(() => {
    try {
      mib = peakMiB(wait.child.pid);
    } catch {
      // It has just ended.
    }
  }, 20);
  const { code, stdout } = await wait.exited.finally(() => clearInterval(sampling));
  const ms = performance.now() - provenAt;
  if (code !== 0) throw new Error(`wait exited ${code}:\n${stdout}`);
  // The short ones are probes.
  const watches = requests().filter(
    ({ verb, requestURI }) => verb === "watch" && Number(/timeoutSeconds=(\d+)/.exec(requestURI)[1]) >= 60,
  );
  const queries = new Set(
    watches.map(({ requestURI }) => requestURI.replace(/&?(resourceVersion|timeoutSeconds)=\d+/g, "")),
  );
  const kinds = new Set(watches.map(({ objectRef }) => objectRef.resource));
  await untilIdle(site.sandbox);
  const bareMs = await msOf(() => eightAtATime(site.repos, (repo) => site.admin.get(repo)));
  const what = `\`wait\` for ${site.repos.length} sources returns after they are all proven at once`;
  report(what, `${duration(ms)}; a bare read of each source ${duration(bareMs)}`, "2 s", ms <= 2000);
  report("  peak memory", `${mib} MiB`, "250 MiB at 50,000", mib <= 250);
  report("  watches", `${queries.size} for ${kinds.size} kinds`, "one set", queries.size === kinds.size);
}

/** Pipelines that wait for a commit which does not come. */
export async function idleWaits(site) {
  const cpuInWindow = async () => {
    const before = serverSeconds(site.sandbox);
    await sleep(WINDOW_MS);
    return serverSeconds(site.sandbox) - before;
  };
  const idle = await cpuInWindow();
  const waits = range(WAITS).map((index) =>
    waitFor(site, site.repos[index % site.repos.length].metadata.name, "--revision", "b".repeat(40)),
  );
  try {
    await untilWaiting(site, waits, 1);
    const requests = audit(site.sandbox);
    const busy = await cpuInWindow();
    const lists = requests()
      .filter(({ verb }) => verb === "list")
      .map(({ objectRef }) => objectRef.resource);
    report(
      `lists by ${WAITS} waits in ${duration(WINDOW_MS)} while nothing changes`,
      tally(lists),
      "none",
      lists.length === 0,
    );
    reportRatio("  the server's CPU", `${busy.toFixed(1)} s; idle ${idle.toFixed(1)} s`, busy, idle);
  } finally {
    for (const { child } of waits) child.kill();
  }
}
