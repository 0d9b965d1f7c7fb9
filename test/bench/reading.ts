import { EXECUTABLE, launch } from "../support/cli.ts";
import { untilIdle } from "../support/usage.ts";
import { duration, inTurns, report, reportRatio, skip, timed } from "./measure.ts";
import { BARE, hasWait } from "./product.ts";
import { COMMIT } from "./site.ts";

/** A long run evens out its own noise. */
const roundsFor = (site) => (site.size > 5000 ? 1 : 2);
const ours =
  (site, ...args) =>
  () =>
    timed([EXECUTABLE, ...args, ...site.flags]);
const bare =
  (site, mode, ...args) =>
  () =>
    timed([BARE, mode, site.flags[1], ...args]);

export async function wholeSite(site) {
  const [listing, backfill, show] = await inTurns(
    roundsFor(site),
    bare(site, "list"),
    ours(site, "backfill", "-o", "json"),
    ...(hasWait ? [ours(site, "show", "--exit-code")] : []),
  );
  const { checked, patched } = JSON.parse(backfill.stdout).totals;
  if (checked < site.size || patched > 0) throw new Error(`backfill checked ${checked} and patched ${patched}`);
  const compare = (what, { ms, mib }, limit) => {
    reportRatio(what, `${duration(ms)}; a bare listing ${duration(listing.ms)}`, ms, listing.ms, limit);
    report("  peak memory", `${mib} MiB; the bare listing ${listing.mib} MiB`, "250 MiB at 50,000", mib <= 250);
  };
  compare("`backfill` with no drift", backfill, 1.5);
  if (show) compare("`show`", show, 1.3);
  else skip("`show` without a name", "this build lacks it");
}

export async function oneSource(site) {
  const { namespace, name } = site.repos[0].metadata;
  const [read, cached, show, wait] = await inTurns(
    roundsFor(site),
    bare(site, "read", namespace, name),
    bare(site, "cached", namespace, name),
    ours(site, "show", name, "-n", namespace),
    ...(hasWait ? [ours(site, "wait", name, "-n", namespace, "--revision", COMMIT, "--timeout", "5m")] : []),
  );
  const compare = (what, { ms, mib }) => {
    const baselines = `the source from the server's cache ${duration(cached.ms)}, by a bare consistent read ${duration(read.ms)}`;
    reportRatio(what, `${duration(ms)}, ${mib} MiB; ${baselines}`, ms, read.ms, 1.3);
  };
  compare("`show NAME`", show);
  if (!wait) return skip("`wait`", "this build lacks it");
  compare("`wait` for a revision that is live", wait);
  await afterTheProof(site);
}

/** The last deployment turns ready while `wait` waits. */
async function afterTheProof({ admin, sandbox, flags, repos: [{ metadata, deployments }] }) {
  await admin.patchStatus(deployments[0], { ready: false });
  const wait = launch(process.execPath, [EXECUTABLE, "wait", metadata.name, "-n", metadata.namespace, ...flags]);
  let provenAt;
  try {
    await untilIdle(sandbox, wait.child.pid);
    if (wait.child.exitCode !== null) throw new Error(`wait ended before the proof:\n${wait.stdout}${wait.stderr}`);
  } finally {
    provenAt = performance.now();
    await admin.patchStatus(deployments[0], { ready: true });
  }
  const { code, stdout, stderr } = await wait.exited;
  if (code !== 0) throw new Error(`wait exited ${code}:\n${stdout}${stderr}`);
  const ms = performance.now() - provenAt;
  report("`wait` returns after the proof", duration(ms), "1 s", ms <= 1000);
}
