import ms from "ms";
import { describe, expect, test } from "vitest";
import { Clock } from "../../functions/lib/rollout/clock.ts";
import { Gate } from "../../functions/lib/rollout/gate.ts";
import { itemsIn } from "../../functions/lib/rollout/items.ts";
import { rolloutOf } from "../../functions/lib/rollout/rules/rollout.ts";
import { RECORDINGS, replay, storeOf, subjectOf } from "../support/recordings.ts";

const graceMs = 60_000;
const clockAt = ({ now, checkInInterval = "15m" }) => new Clock(now, ms(checkInInterval));

function lookOnce(store, event, { source, revision }) {
  const rollout = rolloutOf(store, subjectOf(source), clockAt(event));
  return rollout && new Gate({ revision: revision ?? undefined, graceMs, once: true }).look(rollout, 0);
}

/** Follows each push as a pipeline would, and returns how each of those waits went. */
function waitsIn(name) {
  const waits = [];
  const events = [...replay(name)];
  for (const [index, event] of events.entries()) {
    const open = waits.filter(({ source, revision }) => source === event.source && revision === event.revision);
    if (event.type === "PUSH") {
      for (const wait of waits)
        wait.overtaken ||= !wait.isLive && wait.source === event.source && wait.revision !== event.revision;
      const gate = new Gate({ revision: event.tag ?? event.revision, graceMs, once: false });
      waits.push({ source: event.source, revision: event.revision, gate, early: [], failed: [] });
    }
    if (event.type === "LIVE") for (const wait of open) wait.isLive = true;
    // The truth's verdict directly follows the change that brought it about.
    if (["PUSH", "LIVE"].includes(events[index + 1]?.type)) continue;

    const stores = [storeOf(event.objects), storeOf(event.objects, { jobs: false })];
    for (const wait of waits) {
      const verdicts = wait.isLive ? [] : stores.map((store) => lookOnce(store, event, wait)?.verdict);
      if (verdicts.includes("live")) wait.early.push(index);
      if (verdicts.includes("failed")) wait.failed.push(index);
      const rollout = wait.ended ? undefined : rolloutOf(stores[0], subjectOf(wait.source), clockAt(event));
      const outcome = rollout && wait.gate.look(rollout, event.now);
      if (outcome?.final) wait.ended = { verdict: outcome.verdict, early: outcome.verdict === "live" && !wait.isLive };
    }
  }
  return waits;
}

describe.each(RECORDINGS)("%s", (name) => {
  test("no prefix passes before the truth says live, and none fails a revision that goes live", () => {
    const waits = waitsIn(name);
    expect(waits.length > 0).toBe(!name.includes("bare-bundle"));
    // Its Job cloned a later commit than it was labelled with, which no object shows.
    const early = waits.filter((wait) => wait.early.length > 0 || wait.ended?.early);
    expect(early.map(({ revision, early }) => ({ revision, early }))).toHaveLength(name.includes("clone-race") ? 1 : 0);
    for (const { failed, ended, overtaken } of waits.filter(({ isLive }) => isLive)) {
      expect(failed).toEqual([]);
      expect(overtaken ? ["live", "superseded"] : ["live"]).toContain(ended?.verdict);
    }
  });

  test("no prefix counts a cluster as live that never comes to run the revision", () => {
    const events = [...replay(name)];
    for (const [index, { type, sources }] of events.entries()) {
      const pushedAt = events.findLastIndex((event, at) => at < index && ["PUSH", "SETTLED"].includes(event.type));
      if (type !== "SETTLED" || events[pushedAt]?.type !== "PUSH") continue;
      for (const truth of sources.filter(({ live, revision }) => !live && revision === events[pushedAt].revision)) {
        for (const event of events.slice(pushedAt, index)) {
          const clusters = lookOnce(storeOf(event.objects), event, truth)?.rollout.clusters ?? [];
          expect(clusters.filter((one) => one.live && !truth.clusters[`${one.namespace}/${one.name}`])).toEqual([]);
        }
      }
    }
  });

  test("each settled point has the right verdict, clusters and health", () => {
    const points = [...replay(name)].filter(({ type }) => type === "SETTLED");
    expect(points).not.toEqual([]);
    for (const point of points) {
      for (const jobs of [true, false]) {
        const store = storeOf(point.objects, { jobs });
        const items = itemsIn(store, undefined, clockAt(point));
        for (const truth of point.sources) {
          const { verdict, rollout } = lookOnce(store, point, truth);
          const { kind, name } = subjectOf(truth.source);
          expect({
            point: point.name,
            live: verdict === "live",
            health: items.find((item) => item.kind === kind && item.name === name).health,
            clusters: Object.fromEntries(rollout.clusters.map((one) => [`${one.namespace}/${one.name}`, one.live])),
          }).toEqual({
            point: point.name,
            live: truth.live,
            health: truth.troubled ? "troubled" : "healthy",
            clusters: truth.clusters,
          });
        }
      }
    }
  });
});
