import { isDeepStrictEqual } from "node:util";
import { expect, test, vi } from "vitest";
import { HealthReader } from "../../functions/lib/evidence/reader.ts";
import { healthReads } from "../../functions/lib/evidence/reads.ts";
import { BUNDLE } from "../../functions/lib/fleet/kinds.ts";
import { judge } from "../../functions/lib/judge/judge.ts";
import { isSelected, select } from "../../functions/lib/judge/selection.ts";
import { subjectOf } from "../../functions/lib/judge/subject.ts";
import { KubeClient } from "../../functions/lib/kube/client.ts";
import { Store } from "../../functions/lib/store/store.ts";
import { Watch } from "../../functions/lib/store/watch.ts";
import { sharedAbortController } from "../../functions/lib/timing.ts";
import { viewOf } from "../../infra/cli/show/view.ts";
import { Tracker } from "../../infra/follow/tracker.ts";
import { delay } from "../support/paused-clock.ts";
import { RECORDINGS, replay, storeOf } from "../support/recordings.ts";
import { Faults, FaultyTransport } from "./faults.ts";
import { BrokenPromise } from "./history.ts";
import { simulation } from "./simulated.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const COUNT = Math.ceil(Number(process.env.FAULT_HISTORIES ?? 200) / 4);
const EVERYTHING = { namespaces: [] };
const MINUTE = 60_000;
const recordings = RECORDINGS.map((name) => [...replay(name)].filter(({ object }) => object));
const keyOf = ({ kind, name, revision }) => `${kind}/${name} at ${revision}`;

/** The revisions that these objects prove to be live. */
function provenIn(objects, now) {
  const store = storeOf(objects);
  // A Bundle is judged alone while a lagging watch has yet to show its source.
  const bundles = store
    .table(BUNDLE)
    .all()
    .map((bundle) => subjectOf(BUNDLE.kind, bundle));
  const statuses = [...select(store, EVERYTHING), ...bundles].flatMap(
    (subject) => judge(undefined, store, subject, now, { once: true })?.status ?? [],
  );
  return statuses.filter(({ verdict }) => verdict === "live").map(keyOf);
}

const proofs = recordings.map((events) => events.map(({ objects, now }) => provenIn(objects, now)));

function startTracker(server, faults, confirms, judged) {
  const stopped = sharedAbortController();
  const [client, store] = [new KubeClient(new FaultyTransport(server, faults, [])), new Store()];
  for (const { model, query } of healthReads(undefined))
    void new Watch({ client, table: store.table(model), query, signal: stopped.signal, pollMs: 60 * MINUTE }).run();
  const reader = confirms ? new HealthReader(client, stopped.signal) : undefined;
  const tracker = new Tracker({ store, reader, selects: (subject) => isSelected(store, EVERYTHING, subject) });
  tracker.subscribe({ judged });
  void tracker.start(stopped.signal);
  return { tracker, stop: () => stopped.abort() };
}

/** What a status says of the present. The rest needs a memory, or holds an age. */
function presentOf({ lastLive, troubleBeganWith, troubleMayHaveBegunWith, reason, warnings, ...status }) {
  return {
    ...status,
    warnings: warnings.map(({ type, health, cause, clusters }) => ({ type, health, cause, clusters })),
  };
}

/** Plays part of what a real Fleet did to a tracker with faulty watches, which is killed now and then. */
function history(seed, { confirms = true, which = seed % recordings.length, armed } = {}) {
  return simulation(seed, async (server, random) => {
    const events = recordings[which].slice(0, 1 + random.below(2 * recordings[which].length));
    const faults = new Faults(random, 30_000, armed);
    const [proven, early] = [new Set(), []];
    const judged = ({ status }) =>
      status?.verdict === "live" && !proven.has(keyOf(status)) && early.push(keyOf(status));
    const fail = (what, detail) => {
      throw new BrokenPromise(`seed ${seed}, ${RECORDINGS[which]}`, what, detail);
    };

    vi.setSystemTime(events[0].now);
    let running = startTracker(server, faults, confirms, judged);
    try {
      for (const [index, { type, object, now }] of events.entries()) {
        await delay(Math.max(now - Date.now(), 0));
        server.record(type, object);
        for (const key of proofs[which][index]) proven.add(key);
        if (random.chance(0.003)) server.restart();
        if (!random.chance(0.01)) continue;
        running.stop();
        running = startTracker(server, faults, confirms, judged);
      }
      faults.stop();
      // Where the story is cut off before Fleet counts a Bundle again, the doubt about that lapses after the grace.
      await delay(MINUTE / 2);
      for (const key of provenIn(events.at(-1).objects, Date.now() + 20 * MINUTE)) proven.add(key);
      // Past the time in which an error may be taken for the previous content's.
      await delay(20 * MINUTE);
      if (early.length > 0) fail("a revision was live before the objects proved it", early[0]);

      const store = await new HealthReader(new KubeClient(server), sharedAbortController().signal).fleet([]);
      const { statuses } = viewOf(
        select(store, EVERYTHING),
        { store, now: Date.now(), criteria: {}, notes: [] },
        false,
        // No object tells since when a commit has waited for its Job.
        (subject) => ({
          timers: running.tracker.latest(subject)?.memory.timers.filter(({ key }) => key.startsWith("job after")),
        }),
      );
      const [shown, tracked] = [statuses, running.tracker.statuses()].map((some) => new Set(some.map(presentOf)));
      if (!isDeepStrictEqual(shown, tracked))
        fail("the tracker differs from a fresh show", { shown: [...shown], tracked: [...tracked] });
      return proven.size;
    } finally {
      running.stop();
    }
  });
}

/** Only a commit that changes no content is done before its Job is, so only there does a lagging watch of Jobs show. */
const UNSEEN_JOB = {
  which: RECORDINGS.findIndex((name) => name.includes("no-change")),
  armed: ["lagging watch", "silent watch"],
};

test(`in ${COUNT} histories of a real Fleet under faults, the tracker is never early, and ends equal to show`, async () => {
  let proven = 0;
  for (let seed = 0; seed < COUNT; seed++) proven += await history(seed);
  for (let seed = 0; seed < COUNT; seed++) await history(seed, UNSEEN_JOB);
  expect(proven).toBeGreaterThan(COUNT);
});

test.each([
  ["the ordered read", () => ({ ...UNSEEN_JOB, confirms: false }), "a revision was live before the objects proved it"],
  [
    "looking again when something falls due",
    () => {
      const { refresh } = Tracker.prototype;
      const startedAt = new WeakMap();
      vi.spyOn(Tracker.prototype, "refresh").mockImplementation(function () {
        startedAt.set(this, startedAt.get(this) ?? Date.now());
        return Date.now() - startedAt.get(this) < 10 * MINUTE ? refresh.call(this) : delay(MINUTE);
      });
    },
    "the tracker differs from a fresh show",
  ],
])("the histories fail without %s", async (_, mutate, what) => {
  const options = mutate();
  const histories = async () => {
    for (let seed = 0; seed < 1000; seed++) await history(seed, options);
  };
  await expect(histories().finally(() => vi.restoreAllMocks())).rejects.toMatchObject({ what });
});
