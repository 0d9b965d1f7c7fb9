import ms from "ms";
import { describe, expect, test } from "vitest";
import { judge } from "../../functions/lib/judge/judge.ts";
import { waiter } from "../support/judging.ts";
import { RECORDINGS, replay, storeOf, subjectOf } from "../support/recordings.ts";

const criteriaAt = ({ checkInInterval = "15m" }) => ({ checkInMs: ms(checkInInterval) });

function lookOnce(store, event, { source, revision }) {
  return waiter(subjectOf(source), { ...criteriaAt(event), revision: revision ?? undefined, once: true }).look(
    store,
    event.now,
  );
}

/** Follows each push as a pipeline would, and returns how each of those waits went. */
async function waitsIn(name) {
  const waits = [];
  const events = [...replay(name)];
  for (const [index, event] of events.entries()) {
    const open = waits.filter(({ source, revision }) => source === event.source && revision === event.revision);
    if (event.type === "PUSH") {
      for (const wait of waits)
        wait.overtaken ||= !wait.isLive && wait.source === event.source && wait.revision !== event.revision;
      const gate = waiter(subjectOf(event.source), { revision: event.tag ?? event.revision });
      waits.push({ source: event.source, revision: event.revision, gate, early: [], failed: [] });
    }
    if (event.type === "LIVE") for (const wait of open) wait.isLive = true;
    // The truth's verdict directly follows the change that brought it about.
    if (["PUSH", "LIVE"].includes(events[index + 1]?.type)) continue;

    const stores = [storeOf(event.objects), storeOf(event.objects, { jobs: false })];
    for (const wait of waits) {
      const verdicts = wait.isLive
        ? []
        : await Promise.all(stores.map(async (store) => (await lookOnce(store, event, wait))?.verdict));
      if (verdicts.includes("live")) wait.early.push(index);
      if (verdicts.includes("failed")) wait.failed.push(index);
      const outcome = wait.ended ? undefined : await wait.gate.look(stores[0], event.now);
      if (outcome?.final) wait.ended = { verdict: outcome.verdict, early: outcome.verdict === "live" && !wait.isLive };
    }
  }
  return waits;
}

describe.each(RECORDINGS)("%s", (name) => {
  test("no prefix passes before the truth says live, and none fails a revision that goes live", async () => {
    const waits = await waitsIn(name);
    expect(waits.length > 0).toBe(!name.includes("bare-bundle"));
    // Its Job cloned a later commit than it was labelled with, which no object shows.
    const early = waits.filter((wait) => wait.early.length > 0 || wait.ended?.early);
    expect(early.map(({ revision, early }) => ({ revision, early }))).toHaveLength(name.includes("clone-race") ? 1 : 0);
    for (const { failed, ended, overtaken } of waits.filter(({ isLive }) => isLive)) {
      expect(failed).toEqual([]);
      expect(overtaken ? ["live", "superseded"] : ["live"]).toContain(ended?.verdict);
    }
  });

  test("no prefix counts a cluster as live that never comes to run the revision", async () => {
    const events = [...replay(name)];
    for (const [index, { type, sources }] of events.entries()) {
      const pushedAt = events.findLastIndex((event, at) => at < index && ["PUSH", "SETTLED"].includes(event.type));
      if (type !== "SETTLED" || events[pushedAt]?.type !== "PUSH") continue;
      for (const truth of sources.filter(({ live, revision }) => !live && revision === events[pushedAt].revision)) {
        for (const event of events.slice(pushedAt, index)) {
          const clusters = (await lookOnce(storeOf(event.objects), event, truth))?.clusters ?? [];
          expect(clusters.filter((one) => one.live && !truth.clusters[`${one.namespace}/${one.name}`])).toEqual([]);
        }
      }
    }
  });

  test("each settled point has the right verdict, clusters and health", async () => {
    const points = [...replay(name)].filter(({ type }) => type === "SETTLED");
    expect(points).not.toEqual([]);
    for (const point of points) {
      for (const jobs of [true, false]) {
        const store = storeOf(point.objects, { jobs });
        for (const truth of point.sources) {
          const { verdict, clusters } = await lookOnce(store, point, truth);
          const { health } = judge(undefined, store, subjectOf(truth.source), point.now, criteriaAt(point)).status;
          expect({
            point: point.name,
            live: verdict === "live",
            health,
            clusters: Object.fromEntries(clusters.map((one) => [`${one.namespace}/${one.name}`, one.live])),
          }).toEqual({
            point: point.name,
            live: truth.live,
            health: truth.troubled ? (name.includes("paused") ? "suspended" : "troubled") : "healthy",
            clusters: truth.clusters,
          });
        }
      }
    }
  });
});

test.each([
  ["0.16-depends-on", ["BundleDeployment"]],
  ["main-depends-on", ["BundleDeployment"]],
  ["main-depends-on", ["BundleDeployment", "Bundle"]],
])("%s without %j: a summary's wait for a dependency is no error", (name, missing) => {
  const events = [...replay(name)];
  const subject = subjectOf(events.find(({ type }) => type === "PUSH").source);
  const types = events.flatMap(({ objects, now }) => {
    const store = storeOf(objects.filter(({ kind }) => !missing.includes(kind)));
    return judge(undefined, store, subject, now)?.status.warnings.map(({ type }) => type) ?? [];
  });
  expect(types).toContain("dependency");
  expect(types).not.toContain("deploy-error");
});
