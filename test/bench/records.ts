// The slice rollout-record. Each part installs its CRD, so that the other parts are measured without records.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { installCrds, RECORD_CRD } from "../../infra/sandbox/crds.ts";
import { until } from "../../infra/sandbox/until.ts";
import { EXECUTABLE, succeed } from "../support/cli.ts";
import { audit, isWrite, startSandbox } from "../support/control-plane.ts";
import { bundleAt, registerCluster, startFleet, untilNobodyWrites, withoutFleet } from "../support/fleet.ts";
import * as make from "../support/objects.ts";
import { RECORD_TYPE, recordOf, statusOf } from "../support/records.ts";
import { serverSeconds, untilIdle } from "../support/usage.ts";
import {
  duration,
  during,
  eightAtATime,
  inTurns,
  msOf,
  number,
  observer,
  range,
  report,
  reportRatio,
  skip,
  spread,
  tally,
  timed,
  times,
} from "./measure.ts";
import { MODES, SLICES, startBare } from "./product.ts";
import { COMMIT } from "./site.ts";

export const LACKING = !SLICES.includes("rollout-record") && "this build has no rollout-record";
const REST_MS = 65_000;
export const revisionFor = (index) => index.toString(16).padStart(40, "b");

export async function recordsOn({ admin }) {
  await installCrds(admin, [RECORD_CRD]);
  return {
    async stop() {
      await admin.delete(RECORD_CRD);
      await until("the CRD to go", () =>
        admin.get(RECORD_CRD).then(
          () => false,
          () => true,
        ),
      );
    },
  };
}

export const observeLive = (sandbox) =>
  observer(sandbox, ["fleetrollouts"], ({ status }) => status.liveRevision, RECORD_TYPE.apiVersion);

function recordWrites(sandbox) {
  const requests = audit(sandbox, "fleet-status", "ResponseComplete");
  return () =>
    requests().filter(
      (one) => isWrite(one) && one.objectRef.resource === "fleetrollouts" && one.responseStatus.code < 300,
    );
}

/** A new commit for every deployment of one repo, in Fleet's order. Resolves to the time of the last write. */
export async function rollOut({ admin }, repo, revision) {
  const { length } = repo.deployments;
  const summary = (ready) => ({ summary: { ready, notReady: length - ready || null } });
  await admin.patchStatus(repo, { commit: revision });
  // As long as a quick git Job takes.
  await sleep(1500);
  await admin.patchStatus(repo.bundle, summary(0));
  await eightAtATime(repo.deployments, (one) => admin.patchStatus(one, { ready: false }));
  await admin.label(repo.bundle, { [COMMIT_LABEL]: revision });
  await eightAtATime(repo.deployments, (one) => admin.label(one, { [COMMIT_LABEL]: revision }));
  await eightAtATime(repo.deployments.slice(1), (one) => admin.patchStatus(one, { ready: true }));
  await admin.patchStatus(repo.bundle, summary(length));
  const lastWriteAt = performance.now();
  await admin.patchStatus(repo.deployments[0], { ready: true });
  return lastWriteAt;
}

async function rollouts(site, mode, count, limitMs) {
  const { admin, sandbox, repos } = site;
  const [repo] = repos;
  const allLive = async () =>
    (await admin.list(RECORD_TYPE)).filter(({ status }) => status.liveRevision).length === repos.length;
  await during(MODES[mode](sandbox), async () => {
    await until("every record", allLive, 600_000);
    const [delays, excess] = [[], []];
    await during(observeLive(sandbox), async (seen) => {
      // The last puts the site back as it was.
      for (const revision of [...range(count - 1).map(revisionFor), COMMIT]) {
        const [writes, startedAt] = [recordWrites(sandbox), performance.now()];
        const lastWriteAt = await rollOut(site, repo, revision);
        const liveAt = await seen.reached([[recordOf(repo), revision]], 120_000);
        await untilIdle(sandbox);
        delays.push(liveAt - lastWriteAt);
        excess.push(writes().length - Math.floor((liveAt - startedAt) / 60_000));
      }
    });
    const what = `\`${mode}\`: a record shows live after Fleet's last write, on ${number(repo.deployments.length)} clusters`;
    report(what, spread(delays), duration(limitMs), Math.max(...delays) <= limitMs);
    report("  writes for a rollout, less one a minute", excess.join(", "), "4", Math.max(...excess) <= 4);

    const writes = recordWrites(sandbox);
    await sleep(REST_MS);
    report(`  writes in ${duration(REST_MS)} at rest`, String(writes().length), "none", writes().length === 0);
  });
}

export async function recordsOnSmallSite(site) {
  if (LACKING) return skip("records", LACKING);
  await during(recordsOn(site), async () => {
    await rollouts(site, "run", 6, 1000);
    await rollouts(site, "forward", 6, 10_000);
  });
}

export async function recordsOnMainSite(site) {
  if (LACKING) return skip("records", LACKING);
  await during(recordsOn(site), async () => {
    await rollouts(site, "run", 2, 3000);
    await rollouts(site, "forward", 2, 10_000);
    await reading(site);
  });
}

async function reading({ admin, sandbox, flags, size }) {
  // As after months: every history is full.
  for (const record of await admin.list(RECORD_TYPE)) {
    const full = (list, length) => range(length).map((index) => list[index % list.length]);
    await admin.patch(record, {
      status: { history: full(record.status.history, 20), transitions: full(record.status.transitions, 8) },
    });
  }
  const sizes = (await admin.list(RECORD_TYPE)).map((record) => JSON.stringify(record).length);
  report("a record with a full history", `${(Math.max(...sizes) / 1024).toFixed(1)} KiB`);
  const get = ["get", "fleetrollouts", "-A", "--cache-dir", join(sandbox.folder, "cache"), ...flags];
  const kubectl = async () => ({ ms: await msOf(() => succeed(join(sandbox.binaries, "kubectl"), get)) });
  const [show] = await inTurns(1, () => timed([EXECUTABLE, "show", ...flags]));
  const [listing, history] = await inTurns(3, kubectl, () => timed([EXECUTABLE, "history", ...flags]));
  for (const [what, { ms }] of [
    ["`kubectl get fleetrollouts -A`", listing],
    ["`history`", history],
  ]) {
    const figure = `${duration(ms)}; \`show\` ${duration(show.ms)}: ${times(show.ms / ms)} sooner`;
    report(what, figure, "20x at 50,000 deployments", size >= 50_000 ? show.ms >= 20 * ms : undefined);
  }
}

/** Fleet's controller rolls commits out. We play its git Job, and its agents. */
async function costBesideFleet(sandbox, fleet, { rounds, clusters }) {
  const { admin } = sandbox;
  const workspace = "recorded";
  const repo = fleet.gitRepo(workspace, "shop");
  await installCrds(admin, [RECORD_CRD]);
  // Fleet starts no Job without it.
  const knownHosts = {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { namespace: "cattle-fleet-system", name: "known-hosts" },
    data: { known_hosts: "# none" },
  };
  await admin.create(make.namespace(workspace), knownHosts);
  await eightAtATime(range(clusters), (index) => registerCluster(admin, workspace, `c${index}`));
  await admin.create(repo, bundleAt(workspace, "shop", repo.spec.revision));

  let pushes = 0;
  const push = async () => {
    const writes = audit(sandbox, "fleet");
    const revision = revisionFor(++pushes);
    await admin.patch(repo, { spec: { revision } });
    const jobs = () => admin.list({ apiVersion: "batch/v1", kind: "Job" }, workspace);
    const isOurs = ({ metadata }) => metadata.annotations.commit === revision;
    await until("Fleet's Job", async () => (await jobs()).some(isOurs));
    const bundle = bundleAt(workspace, "shop", revision);
    await admin.patch(bundle, bundle);
    const now = `${new Date().toISOString().slice(0, 19)}Z`;
    const conditions = ["SuccessCriteriaMet", "Complete"].map((type) => ({ type, status: "True" }));
    await admin.patchStatus((await jobs()).find(isOurs), {
      startTime: now,
      completionTime: now,
      succeeded: 1,
      conditions,
    });
    const fleetRests = () => untilNobodyWrites(() => writes().filter(isWrite));
    await fleetRests();
    // Fleet can miss the reports of agents as quick as ours. A change to a Cluster makes it count again.
    if ((await admin.get(bundle)).status.summary.ready < clusters) {
      await admin.label(make.fleetObject("Cluster", workspace, "c0"), { revision }).then(fleetRests);
    }
    return revision;
  };
  const untilLive = (revision) => {
    let status;
    return until(
      () => `the record to be live: ${status?.reason}`,
      async () => {
        status = await statusOf(admin, repo);
        return status?.liveRevision === revision;
      },
    );
  };
  await push();

  const cpu = { watched: 0, beside: 0 };
  const fleetWrites = { watched: 0, beside: 0 };
  const ours = [];
  for (const _ of range(rounds)) {
    for (const [name, start] of [
      ["watched", () => startBare(sandbox, "watch")],
      ["beside", () => MODES.run(sandbox)],
    ]) {
      await during(start(), async () => {
        await untilIdle(sandbox);
        const [requests, theirs] = [audit(sandbox), audit(sandbox, "fleet")];
        const before = serverSeconds(sandbox);
        const revision = await push();
        if (name === "beside") await untilLive(revision);
        cpu[name] += serverSeconds(sandbox) - before;
        fleetWrites[name] += theirs().filter(isWrite).length;
        ours.push(...requests());
      });
    }
  }
  const figures = `${number(cpu.beside)} with \`run\` and records, ${number(cpu.watched)} with an idle watcher`;
  reportRatio(
    `CPU seconds of kube-apiserver and etcd in ${rounds} rollouts to ${number(clusters)} clusters`,
    figures,
    cpu.beside,
    cpu.watched,
    1.05,
  );
  report("  our requests", tally(ours.map(({ verb, objectRef }) => `${verb} ${objectRef?.resource ?? "discovery"}`)));
  report("  Fleet's writes", `${number(fleetWrites.beside)} beside us, ${number(fleetWrites.watched)} otherwise`);
}

export async function recordsBesideFleet(options) {
  if (LACKING || withoutFleet) return skip("records beside Fleet", LACKING || withoutFleet);
  await during(startSandbox(), (sandbox) =>
    during(startFleet(sandbox), (fleet) => costBesideFleet(sandbox, fleet, options)),
  );
}
