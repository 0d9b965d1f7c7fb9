// One commit to many GitRepos, each with one Bundle on two clusters, and the start of a daemon just after it.
import { createHash } from "node:crypto";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { objectPath } from "../../infra/sandbox/admin.ts";
import { gitJob } from "../../infra/sandbox/rollouts.ts";
import { until } from "../../infra/sandbox/until.ts";
import { audit } from "../support/control-plane.ts";
import { RECORD_TYPE, recordOf } from "../support/records.ts";
import { cpuSeconds, peakMiB, serverSeconds, untilIdle } from "../support/usage.ts";
import { duration, during, eightAtATime, number, report, reportRatio, seconds, skip, tally } from "./measure.ts";
import { MODES, startBare } from "./product.ts";
import { LACKING, observeLive, recordsOn, revisionFor } from "./records.ts";
import { reportFunctions } from "./rollout.ts";
import { COMMIT, deploymentId } from "./site.ts";

const TARGETS = { commit: 1.5, start: 1, mib: 768 };
const GIVE_UP_MS = 30 * 60_000;

/** In Fleet's order, in three waves: git Jobs and agents take seconds, so each rollout is seen to begin. */
async function commitToAll({ admin, repos }, revision) {
  const content = createHash("sha256").update(revision).digest("hex");
  const [id, metadata] = [deploymentId(content), { labels: { [COMMIT_LABEL]: revision } }];
  const generations = new Map();
  // Without its Job, a source whose Bundle is behind would be in trouble.
  const jobOf = ({ metadata }) => gitJob({ workspace: metadata.namespace, repo: metadata.name, commit: revision });
  await eightAtATime(repos, async (repo) => {
    await admin.create(jobOf(repo));
    await admin.patchStatus(repo, { commit: revision });
  });
  await eightAtATime(repos, async (repo) => {
    const { bundle, deployments } = repo;
    const spec = { resources: [{ name: "app.yaml", content: revision }] };
    generations.set(bundle, (await admin.patch(bundle, { metadata, spec })).metadata.generation);
    for (const one of deployments)
      await admin.patch(one, { metadata, spec: { deploymentID: id, stagedDeploymentID: id } });
    await admin.request("DELETE", `${objectPath(jobOf(repo))}?propagationPolicy=Background`);
  });
  await eightAtATime(repos, async ({ bundle, deployments }) => {
    for (const one of deployments) await admin.patchStatus(one, { appliedDeploymentID: id });
    await admin.patchStatus(bundle, { observedGeneration: generations.get(bundle), resourcesSha256Sum: content });
  });
}

/** The changes beside an idle watcher, two patches of each record, and one read of each source, Bundle and deployment. */
async function floorOf(site, revision) {
  const { admin, sandbox, repos } = site;
  const records = await admin.list(RECORD_TYPE);
  const cpuOf = async (work) => {
    const before = serverSeconds(sandbox);
    await work();
    await untilIdle(sandbox);
    return serverSeconds(sandbox) - before;
  };
  const patchTwice = async (record) => {
    for (const reason of ["started", "live"]) await admin.patch(record, { status: { ...record.status, reason } });
  };
  const objects = repos.flatMap((repo) => [repo, repo.bundle, ...repo.deployments]);
  const parts = await during(startBare(sandbox, "watch"), () =>
    during(observeLive(sandbox), async () => {
      await untilIdle(sandbox);
      return {
        changes: await cpuOf(() => commitToAll(site, revision)),
        patches: await cpuOf(() => eightAtATime(records, patchTwice)),
        reads: await cpuOf(() => eightAtATime(objects, (one) => admin.get(one))),
      };
    }),
  );
  const cpu = parts.changes + parts.patches + parts.reads;
  const each = Object.entries(parts).map(([name, part]) => `${seconds(part)} for the ${name}`);
  report(
    "the floor of a commit, in CPU of kube-apiserver and etcd",
    `${seconds(cpu)} (${each.join(", ")}); ${perSource(site, cpu)} for each source`,
  );
  return cpu;
}

const perSource = (site, cpu) => duration((1000 * cpu) / site.repos.length);

/** A daemon can look idle while it waits to confirm sources together, so its metrics must call them all live too. */
function untilSettled({ sandbox, repos }, product) {
  const live = async () => (await product.metrics()).match(/^fleet_status_rollout\{.*verdict="live"/gm)?.length;
  const isSettled = async () => {
    await untilIdle(sandbox, product.child.pid);
    return product.functions?.isIdle() !== false && (await live()) === repos.length;
  };
  return until("every source to be live in the metrics", isSettled, GIVE_UP_MS);
}

async function untilRecorded(site, product, revision) {
  const isRecorded = async () => {
    await untilSettled(site, product);
    const records = await site.admin.list(RECORD_TYPE);
    return records.filter(({ status }) => status.liveRevision === revision).length === site.repos.length;
  };
  await until("every record", isRecorded, GIVE_UP_MS);
}

/** Returns a function that gives the cost from now on. `product` is left out where it has yet to start. */
function meter({ sandbox }, product) {
  const [requests, startedAt] = [audit(sandbox), performance.now()];
  const before = {
    cpu: serverSeconds(sandbox),
    own: product ? cpuSeconds(product.child.pid) : 0,
    functions: product?.functions?.cpuSeconds(),
    events: product?.functions?.aws.accepted.length,
  };
  return ({ child, functions }) => ({
    cpu: serverSeconds(sandbox) - before.cpu,
    ms: performance.now() - startedAt,
    own: cpuSeconds(child.pid) - before.own,
    mib: peakMiB(child.pid),
    requests: requests(),
    functions: functions && {
      ...functions,
      cpu: functions.cpuSeconds() - before.functions,
      mib: Math.max(0, ...functions.instances().map(({ pid }) => peakMiB(pid))),
      events: functions.aws.accepted.slice(before.events),
    },
  });
}

function measureCommit(site, mode, previous, revision) {
  return during(MODES[mode](site.sandbox), async (product) => {
    await untilRecorded(site, product, previous);
    return during(observeLive(site.sandbox), async (seen) => {
      const [cost, startedAt] = [meter(site, product), performance.now()];
      await commitToAll(site, revision);
      const endedAt = performance.now();
      const wanted = site.repos.map((repo) => [recordOf(repo), revision]);
      const liveAt = await seen.reached(wanted, GIVE_UP_MS);
      await untilSettled(site, product);
      return { ...cost(product), playMs: endedAt - startedAt, lagMs: Math.max(0, liveAt - endedAt) };
    });
  });
}

function measureStart(site) {
  const cost = meter(site);
  return during(MODES.run(site.sandbox), async (product) => {
    await untilSettled(site, product);
    return cost(product);
  });
}

function reportCost(site, what, { cpu, ms, own, mib, requests, functions, playMs, lagMs }, floor, limit) {
  const figures = `${seconds(cpu)} in ${duration(ms)}; floor ${seconds(floor)}`;
  reportRatio(`${what}, in CPU of kube-apiserver and etcd`, figures, cpu, floor, limit);
  const theirs = functions ? `, the functions ${perSource(site, functions.cpu)}` : "";
  report("  CPU for each source", `the servers ${perSource(site, cpu)}, the daemon ${perSource(site, own)}${theirs}`);
  const named = requests.map(({ verb, objectRef }) => ({ verb, resource: objectRef?.resource ?? "discovery" }));
  for (const verb of new Set(named.map((one) => one.verb).sort()))
    report(`  ${verb}`, tally(named.filter((one) => one.verb === verb).map(({ resource }) => resource)));
  if (functions) {
    reportFunctions(functions, functions.events, functions.cpu);
    report("  peak memory of a function", `${functions.mib} MiB`);
  }
  if (lagMs !== undefined)
    report("  the last record says live", `${duration(lagMs)} after Fleet's writes, which took ${duration(playMs)}`);
  report("  peak memory", `${mib} MiB`, `${TARGETS.mib} MiB`, mib <= TARGETS.mib);
}

export async function commitToManySources(site, modes) {
  if (LACKING) return skip("many sources", LACKING);
  // The site ends with this part, so the CRD need not be removed.
  await recordsOn(site);
  const revisions = [COMMIT];
  const nextRevision = () => revisions[revisions.push(revisionFor(revisions.length)) - 1];
  let floor;
  for (const mode of modes) {
    const commit = await measureCommit(site, mode, revisions.at(-1), nextRevision());
    const start = mode === "run" && (await measureStart(site));
    // Only now are there real records to patch.
    floor ??= await floorOf(site, nextRevision());
    const what = `\`${mode}\`: a commit to ${number(site.repos.length)} GitRepos`;
    reportCost(site, what, commit, floor, mode === "run" ? TARGETS.commit : undefined);
    if (start) reportCost(site, "`run`: a start just after it", start, floor, TARGETS.start);
  }
}
