import { isDeepStrictEqual } from "node:util";
import { latestOf } from "../../events/record.ts";
import { rolloutRecord } from "../../functions/rollout-record/slice.ts";
import { gitJob, liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { commit, playRepo, statusOf } from "../support/records.ts";
import { Faults } from "./faults.ts";
import { BrokenPromise } from "./history.ts";
import { Installation } from "./installation.ts";
import { simulation } from "./simulated.ts";

const STEPS = 40;
const MINUTE = 60_000;
const RELEASE = { workspace: "w", repo: "shop", clusters: ["a", "b"] };
const COMMITS = [1, 2, 3, 4, 5].map(commit);

/** Fleet's steps for one GitRepo. A push can come between any two. */
function fleetFor(admin, random) {
  const shop = playRepo(admin, { ...RELEASE, commit: COMMITS[0] });
  let [wanted, steps, job] = [COMMITS[0], [], undefined];
  const endJob = async () => {
    if (job) await admin.delete(job);
    job = undefined;
  };
  async function push() {
    const revision = random.pick(COMMITS.filter((one) => one !== wanted));
    wanted = revision;
    await endJob();
    job = gitJob({ ...RELEASE, commit: revision });
    await admin.create(job);
    await shop.want(revision);
    // The Job may end last, as when it has yet to write another Bundle.
    steps = [() => shop.stage(revision), () => shop.apply(revision, {}, 1), () => shop.apply(revision)];
    steps.splice(1 + random.below(3), 0, endJob);
  }
  return {
    repo: shop.repo,
    async arrange() {
      await admin.create(make.namespace("w"), ...RELEASE.clusters.map((name) => registeredCluster("w", name)));
      await shop.create();
    },
    async step() {
      if (random.chance(steps.length > 0 ? 0.15 : 0.6)) return push();
      if (steps.length > 0) return steps.shift()();
      if (random.chance(0.8)) return shop.apply(wanted, { ready: random.chance(0.5) }, 1);
      await admin.delete(shop.repo);
      if (random.chance(0.5)) await delay(random.below(MINUTE));
      await admin.create(make.changed(shop.repo, { status: { commit: wanted } }));
    },
    async finish() {
      while (steps.length > 0) await steps.shift()();
      await shop.apply(wanted);
      return wanted;
    },
  };
}

/** Written from docs/rollouts.md for this one story, and not with the judge. */
function isLive(objects, revision) {
  const ofKind = (kind) => objects.filter((one) => one.kind === kind);
  const { spec } = liveRelease({ ...RELEASE, commit: revision })[2];
  return (
    ofKind("GitRepo")[0]?.status?.commit === revision &&
    ofKind("Job").length === 0 &&
    ofKind("BundleDeployment").every(({ status }) => status.ready && status.appliedDeploymentID === spec.deploymentID)
  );
}

function isSubsequence(part, whole) {
  let found = 0;
  for (const item of whole) if (item === part[found]) found++;
  return found >= part.length;
}

const revisionsIn = ({ history }) => history.map(({ revision }) => revision).reverse();

/** Checks every version that the record ever had against all that the server has seen. */
function brokenPromiseIn(server) {
  const changes = server.history();
  const sources = changes.flatMap(({ after }) => (after?.kind === "GitRepo" ? after : []));
  const uids = [...new Set(sources.map(({ metadata }) => metadata.uid))];
  for (const { version, before, after } of changes.filter(({ after }) => after?.kind === "FleetRollout")) {
    const { status } = after;
    const earlier = before?.status ?? { history: [], transitions: [] };
    const [had, has] = [revisionsIn(earlier), revisionsIn(status)];
    if (before && uids.indexOf(status.uid) < uids.indexOf(before.status.uid))
      return ["an earlier source came back", status];
    // One that never got its content joins the entry before, if the next commit turns out to change nothing.
    for (const { revision, recordedAt, outcome } of earlier.history.filter(({ content }) => content)) {
      const kept = status.history.find((one) => one.revision === revision && one.recordedAt === recordedAt);
      if (!kept) return ["an entry was lost", { had, has }];
      if (outcome === "live" && kept.outcome !== "live") return ["an entry was lost, that went live", status.history];
    }

    const wanted = sources.flatMap((one) => one.status?.commit ?? []);
    const runs = wanted.filter((revision, index) => revision !== wanted[index - 1]);
    if (!isSubsequence(has, runs)) return ["an entry was repeated or reordered", { has, runs }];

    const [first] = status.transitions;
    const kept = earlier.transitions.filter(({ sequence }) => sequence >= first.sequence);
    const gapless = status.transitions.every(({ sequence }, index) => sequence === first.sequence + index);
    if (!gapless || !isDeepStrictEqual(kept, status.transitions.slice(0, kept.length))) {
      return ["a transition was lost or rewritten", status.transitions];
    }

    if (status.liveRevision === undefined || status.liveRevision === earlier.liveRevision) continue;
    let at = Number(before?.metadata.resourceVersion ?? 0);
    while (at < version && !isLive(server.objectsAt(at), status.liveRevision)) at++;
    if (at === version) return ["it was called live without proof", status];
  }
  return undefined;
}

const entriesMade = (server) =>
  server.history().filter(({ before, after }) => after?.status?.history?.length > before?.status?.history?.length)
    .length;

/** Drives random rollouts of one source through faults, kills and a second replica, and checks its record. */
export function recordHistory(seed, mode, armed) {
  return simulation(seed, async (server, random) => {
    const faults = new Faults(random, 30_000, armed);
    // Requests take time, so that a write loop fails the history instead of hanging it.
    const transport = { send: (request) => delay(2).then(() => server.send(request)) };
    const installation = new Installation(transport, faults, mode);
    const fleet = fleetFor(server.admin, random);
    const start = () => void installation.startProcess({ slices: [rolloutRecord] });
    const fail = (what, detail) => {
      throw new BrokenPromise(
        `seed ${seed}, ${mode} (${[...faults.struck].join(", ")}): ${what}: ${JSON.stringify(detail)}`,
      );
    };

    await fleet.arrange();
    start();
    if (random.chance(0.5)) start();
    try {
      for (let step = 0; step < STEPS; step++) {
        await fleet.step();
        if (random.chance(0.005)) server.restart();
        if (installation.processes.length < 2 && faults.strikes("second forwarder")) start();
        if (installation.processes.length > 0 && faults.strikes("killed forwarder")) void installation.killProcess();
        else if (installation.processes.length === 0 && random.chance(0.3)) start();
        await delay(faults.someMs() / 4);
      }
      const wanted = await fleet.finish();
      // The last change must meet faults too, since no later one would make up for it.
      await delay(MINUTE);
      faults.stop();
      if (installation.processes.length === 0) start();
      await delay(15 * MINUTE);

      const broken = brokenPromiseIn(server);
      if (broken) fail(...broken);
      const status = await statusOf(server.admin, fleet.repo);
      const { uid } = (await server.admin.get(fleet.repo)).metadata;
      const right = { uid, liveRevision: wanted, last: wanted, newest: wanted };
      const stored = {
        uid: status?.uid,
        liveRevision: status?.liveRevision,
        last: status?.lastLive?.revision,
        newest: status && latestOf(status.history[0]),
      };
      if (!isDeepStrictEqual(stored, right)) fail("the record stays behind", { stored, right });

      const activity = () => installation.events.length + installation.writes.length;
      const settled = activity();
      await delay(10 * MINUTE);
      if (activity() !== settled) fail("it does not come to rest", installation.writes.at(-1));
      const trespass = installation.writes.find(({ path }) => !path.includes("/fleetrollouts"));
      if (trespass) fail("a write left its slice", trespass);
      return { struck: faults.struck, entries: entriesMade(server) };
    } finally {
      await installation.stop();
    }
  });
}
