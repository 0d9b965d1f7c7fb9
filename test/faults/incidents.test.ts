import { describe, expect, test, vi } from "vitest";
import { notificationSchema } from "../../events/notification.ts";
import { sizeOf } from "../../functions/lib/record/abridge.ts";
import { notificationOf } from "../../functions/notify/cloud-event.ts";
import { liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { chatDestination } from "../support/notifications.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { commit, RECORD_TYPE } from "../support/records.ts";
import { MODES } from "./installation.ts";
import { commitOf, hookDestination, MINUTE, played, REPORTS } from "./played-fleet.ts";
import { scenario } from "./simulated.ts";
import { startRecording } from "./timeline.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const OSLO = { on: "oslo" };
const HOUR = 60 * MINUTE;
const ago = (ms) => new Date(Date.now() - ms).toISOString();
const lengthOf = ({ startedAt, endedAt }) => Math.round((Date.parse(endedAt) - Date.parse(startedAt)) / MINUTE);
const polling = (message) => ({
  status: { conditions: [{ type: "GitPolling", status: message ? "False" : "True", message, lastUpdateTime: ago(0) }] },
});

/** A webhook and a chat, and what each has heard since it was last asked. */
function audience(chatKeys) {
  const [hook, chat] = [hookDestination(), chatDestination(chatKeys)];
  const ears = {
    destinations: [hook, chat],
    events() {
      // Every event must be one that a receiver can parse.
      for (const { id, ...transition } of hook.heard) notificationSchema.parse(notificationOf({ id, transition }));
      return hook.heard.splice(0).map(({ type }) => type);
    },
    posts: () => chat.messages.splice(0).map(({ text }) => text),
    lastPost: () => JSON.stringify(chat.messages.at(-1)),
  };
  return ears;
}

describe.each(MODES)("%s", (mode) => {
  function story(title, script, { chat, ...site } = {}) {
    test(title, () => {
      const ears = audience(chat);
      const arrange = (installation) => Object.assign(installation, { destinations: ears.destinations });
      return played(mode, { ...site, arrange }, (fleet) => {
        for (const ask of [ears.events, ears.posts]) ask();
        return script(fleet, ears);
      });
    });
  }
  const incidentsOf = async (fleet) => (await fleet.record()).incidents;

  describe("a source", () => {
    story("whose polls fail is told after five minutes, and so is their return", async (fleet, ears) => {
      fleet.editRepo(polling("authentication required"));
      await delay(4 * MINUTE);
      expect(ears.events()).toEqual([]);
      await delay(20 * MINUTE);
      expect(ears.lastPost()).toMatch(/polling fails: authentication required.*kubectl edit gitrepo\/shop/);
      fleet.editRepo(polling());
      await delay(MINUTE);
      expect(ears.lastPost()).toContain("the trouble lasted 24 minutes");
      expect([ears.events(), ears.posts()]).toEqual([
        ["troubled", "resolved"],
        ["w/shop: troubled", "w/shop: resolved"],
      ]);
    });

    story("with a poll that fails now and then is not", async (fleet, ears) => {
      for (const _ of Array(40)) {
        fleet.editRepo(polling("timeout"));
        await delay(15_000);
        fleet.editRepo(polling());
        await delay(3 * MINUTE);
      }
      expect([ears.events(), await incidentsOf(fleet)]).toEqual([[], []]);
    });

    story("keeps a five-minute outage in its history, and counts it", async (fleet) => {
      await fleet.report(OSLO, REPORTS.overdue);
      await delay(5 * MINUTE);
      await fleet.report(OSLO, REPORTS.ready);
      await delay(MINUTE);
      const incidents = await incidentsOf(fleet);
      expect(incidents).toMatchObject([{ state: "degraded", type: "not-ready", revision: commitOf("a") }]);
      expect([lengthOf(incidents[0]), await fleet.history()]).toEqual([5, ["a live"]]);
      expect(await fleet.installation.metric("recovery_seconds_count")).toBe(1);
      expect(await fleet.installation.metric("recovery_seconds_sum")).toBeCloseTo(301, -1);
    });

    story("has one incident from a failed commit to the one that mends it", async (fleet) => {
      for (const label of ["b", "c"]) await Promise.all([fleet.push(label, {}, `bad ${label}`), delay(5 * MINUTE)]);
      await fleet.rollOut("d");
      const incidents = await incidentsOf(fleet);
      expect([incidents.length, incidents[0].revision, lengthOf(incidents[0])]).toEqual([1, commitOf("b"), 10]);
      const scrape = await fleet.installation.processes[0].telemetry.scrape();
      expect(scrape).toMatch(/rollouts_total{workspace="w",outcome="failed"} 2\n/);
      expect(scrape).toMatch(/rollouts_total{workspace="w",outcome="live"} 2\n/);
    });

    for (const [badSeconds, goodSeconds, events] of [
      [55, 5, ["degraded", "recovered"]],
      [30, 30, ["degraded", "recovered"]],
      [90, 30, ["degraded", "recovered", "degraded", "recovered"]],
      [180, 600, ["degraded", "recovered", "degraded", "recovered"]],
    ])
      story(
        `in error for ${badSeconds} s and well for ${goodSeconds} s, again and again, is one incident`,
        async (fleet, ears) => {
          for (let turn = 0; turn < 20; turn++) {
            await Promise.all([fleet.report(OSLO, REPORTS.overdue), delay(badSeconds * 1000)]);
            await Promise.all([fleet.report(OSLO, REPORTS.ready), delay(goodSeconds * 1000)]);
            if (turn === 12) await fleet.restart();
          }
          const wellAt = Date.now() - goodSeconds * 1000;
          await delay(HOUR);
          const incidents = await incidentsOf(fleet);
          expect([ears.events(), incidents.length, incidents[0].recurring]).toEqual([events, 1, true]);
          expect(Math.abs(Date.parse(incidents[0].endedAt) - wellAt)).toBeLessThan(5000);
          expect((await fleet.record()).liveRevision).toBe(commitOf("a"));
        },
      );

    story(
      "that loses a Bundle is degraded, until a forced update makes that again",
      async (fleet, ears) => {
        fleet.deleteBundle("db");
        await delay(5 * MINUTE);
        expect(fleet.judged().status.reason).toContain("it has lost 1 of its 2 Bundles");
        expect([ears.events(), (await fleet.record()).liveRevision]).toEqual([["degraded"], undefined]);
        await fleet.force();
        await fleet.apply();
        await delay(MINUTE);
        expect([ears.events().at(-1), (await incidentsOf(fleet))[0].endedAt]).toEqual(["live", expect.any(String)]);
      },
      { bundles: ["app", "db"] },
    );

    story("whose record was given a time that no date can hold is mended", async (fleet) => {
      const [record] = await fleet.server.admin.list(RECORD_TYPE);
      await fleet.server.admin.patch(record, { status: { memory: { content: { changedAt: 1e300 } } } });
      await fleet.restart();
      await fleet.rollOut("b");
      expect(await fleet.history()).toEqual(["a live", "b live"]);
    });

    story("whose commit keeps crashing does not make that the last good one", async (fleet) => {
      await fleet.rollOut("b");
      const seen = new Set();
      for (let turn = 0; turn < 20; turn++) {
        await Promise.all([fleet.report(OSLO, REPORTS.overdue), delay(40_000)]);
        await Promise.all([fleet.report(OSLO, REPORTS.ready), delay(20_000)]);
        if (turn > 6) seen.add(await fleet.lastGood());
      }
      expect([...seen]).toEqual(["a"]);
    });

    story(
      "with short errors on one cluster after another is not degraded",
      async (fleet, ears) => {
        for (const on of fleet.clusters) {
          await Promise.all([fleet.report({ on }, REPORTS.overdue), delay(45_000)]);
          await fleet.report({ on }, REPORTS.ready);
        }
        expect(ears.events()).toEqual([]);
      },
      { clusters: Array.from({ length: 12 }, (_, index) => `c${index}`) },
    );

    story("that has not been live for an hour is told, though nothing has failed", async (fleet, ears) => {
      for (let turn = 0; turn < 14; turn++) {
        await fleet.push(`b${turn}`);
        await fleet.apply(undefined, REPORTS.up(1));
        await delay(5 * MINUTE);
      }
      expect(ears.lastPost()).toContain("it has not been live for an hour");
      await fleet.report(undefined, REPORTS.ready);
      await delay(MINUTE);
      expect(ears.posts().sort()).toEqual(["w/shop: live", "w/shop: resolved", "w/shop: troubled"]);
    });

    story(
      "that is deleted is told, also to a destination that selects it, and so is its return",
      async (fleet, ears) => {
        fleet.editRepo({ metadata: { labels: { team: "shop" } } });
        await delay(MINUTE);
        const restore = fleet.wipe();
        await delay(10 * MINUTE);
        await restore();
        await delay(10 * MINUTE);
        expect([ears.events(), ears.posts()]).toEqual([
          ["deleted", "resolved"],
          ["w/shop: deleted", "w/shop: restored"],
        ]);
      },
      { chat: { selector: "team=shop", problemsOnly: "true" } },
    );
  });

  describe("a silent cluster", () => {
    story(
      "is one message, whatever it holds back, and so is its return",
      async (fleet, ears) => {
        fleet.goDark("oslo", null);
        await delay(HOUR);
        expect(ears.lastPost()).toMatch(/its agent has been silent for 45 minutes.*kubectl logs -l app=fleet-agent/);
        for (const label of ["b", "c"]) await fleet.rollOut(label);
        await fleet.restart();
        await delay(2 * HOUR);
        expect(ears.posts()).toEqual(["cluster w/oslo: silent"]);
        fleet.wake("oslo");
        await fleet.apply();
        await delay(MINUTE);
        expect([ears.posts(), await incidentsOf(fleet)]).toEqual([["cluster w/oslo: resolved"], []]);
        expect(ears.events().filter((type) => type.startsWith("cluster"))).toEqual([
          "cluster-troubled",
          "cluster-resolved",
        ]);
      },
      { chat: { problemsOnly: "true" } },
    );

    story(
      "reaches a team's channel through the rollout that it holds back",
      async (fleet, ears) => {
        fleet.editRepo({ metadata: { labels: { team: "shop" } } });
        fleet.goDark("oslo", null);
        await delay(HOUR);
        await fleet.rollOut("b");
        expect(ears.posts()).toEqual(["w/shop: blocked"]);
      },
      { chat: { selector: "team=shop" } },
    );

    story("is not resolved by a new agent that has yet to check in", async (fleet, ears) => {
      fleet.goDark("oslo", null);
      await delay(HOUR);
      fleet.redeployAgent("oslo");
      await delay(2 * HOUR);
      expect(ears.events()).toEqual(["cluster-troubled"]);
    });

    story("stays quiet within its allowance, and has no record", async (fleet, ears) => {
      fleet.goDark("oslo", "14h");
      await delay(13 * HOUR);
      expect([ears.events(), (await fleet.server.admin.list(RECORD_TYPE)).length]).toEqual([[], 1]);
      await delay(HOUR + MINUTE);
      expect(ears.posts()).toEqual(["cluster w/oslo: silent"]);
    });

    story("that keeps dropping out is one incident", async (fleet, ears) => {
      for (const _ of Array(6)) {
        fleet.goDark("oslo", null);
        await delay(70 * MINUTE);
        fleet.wake("oslo");
      }
      await delay(2 * HOUR);
      expect(ears.events()).toEqual(["cluster-troubled", "cluster-resolved", "cluster-troubled", "cluster-resolved"]);
    });

    story("is told though it fell silent while the pod was down", async (fleet, ears) => {
      await fleet.installation.killProcess();
      fleet.goDark("oslo", null);
      await delay(2 * HOUR);
      await startRecording(fleet.installation);
      await delay(MINUTE);
      expect(ears.posts()).toEqual(["cluster w/oslo: silent"]);
    });
  });

  /** Clusters whose agents check in every 15 minutes, each at a time of its own, unless they are `dark`. */
  function stores(count, script) {
    return scenario(mode, async (admin, installation, server) => {
      const [ears, dark] = [audience(), new Set()];
      const names = Array.from({ length: count }, (_, index) => `store-${index}`);
      const checkIn = (name, at = ago(0)) => server.record("MODIFIED", registeredCluster("w", name, at));
      for (const name of names) checkIn(name);
      let turn = 0;
      const timer = setInterval(() => {
        for (const [index, name] of names.entries()) if (index % 45 === turn % 45 && !dark.has(name)) checkIn(name);
        turn++;
      }, 20_000);
      installation.destinations = ears.destinations;
      const record = async () => (await admin.list(RECORD_TYPE)).find(({ metadata }) => metadata.name === "workspace");
      try {
        return await script({ names, dark, checkIn, ears, installation, server, record });
      } finally {
        clearInterval(timer);
      }
    });
  }

  test("2,000 clusters that are cut off together are one message, and the one that stays dark hides no other", () =>
    stores(2002, async ({ names, dark, ears, installation, record }) => {
      await startRecording(installation);
      await delay(15 * MINUTE);
      for (const name of names.slice(0, 2000)) dark.add(name);
      await delay(47 * MINUTE);
      expect(ears.lastPost()).toMatch(/w\/store-0.*And 1,990 more/);
      expect(sizeOf(await record())).toBeLessThan(32 * 1024);
      for (const name of names.slice(1)) dark.delete(name);
      await delay(35 * MINUTE);
      expect(ears.lastPost()).toContain("1 more in its workspace");
      dark.add("store-7");
      await delay(47 * MINUTE);
      expect(ears.posts()).toEqual(["2,000 clusters: silent", "1,999 clusters: resolved", "cluster w/store-7: silent"]);
      expect(installation.writes.length).toBeLessThan(35);
    }));

  test("more silent clusters than a record can list are still one incident, which ends", () =>
    stores(4000, async ({ names, dark, checkIn, ears, installation, record }) => {
      await startRecording(installation);
      for (const name of names) [dark.add(name), checkIn(name, ago(HOUR))];
      await delay(2 * MINUTE);
      expect(sizeOf(await record())).toBeLessThan(32 * 1024);
      for (const name of names) checkIn(name);
      await delay(2 * MINUTE);
      expect(ears.posts()).toEqual(["4,000 clusters: silent", "4,000 clusters: resolved"]);
    }));

  test("after more incidents than a record can list, further silent clusters are still told", () =>
    stores(120, async ({ names, dark, checkIn, ears, installation, record }) => {
      await startRecording(installation);
      for (const some of [...names.slice(0, 80).map((name) => [name]), names.slice(80)]) {
        for (const name of some) [dark.add(name), checkIn(name, ago(HOUR))];
        await delay(30_000);
      }
      expect(ears.events()).toEqual(Array(81).fill("cluster-troubled"));
      expect(sizeOf(await record())).toBeLessThan(32 * 1024);
    }));

  test("a cluster that was silent before the first start is recorded, and is no news", () =>
    stores(2, async ({ dark, checkIn, ears, installation, record }) => {
      dark.add("store-1");
      checkIn("store-1", ago(2 * HOUR));
      await startRecording(installation);
      await delay(HOUR);
      expect([ears.events(), (await record()).status.incidents]).toMatchObject([[], [{ initial: true, count: 1 }]]);
    }));

  test("a Bundle without a source that fails is an incident of its workspace", () =>
    stores(1, async ({ ears, installation, server }) => {
      const [, ...objects] = liveRelease({ workspace: "w", repo: "agent", commit: commit(1), clusters: ["store-0"] });
      const [bundle, deployment] = objects.map((one) =>
        make.changed(one, { metadata: { labels: { "fleet.cattle.io/repo-name": null } } }),
      );
      for (const object of [bundle, deployment]) server.record("MODIFIED", object);
      await startRecording(installation);
      await delay(10 * MINUTE);
      const conditions = [{ type: "Deployed", status: "False", message: "the quota is exceeded" }];
      server.record("MODIFIED", make.changed(deployment, { status: { conditions } }));
      await delay(10 * MINUTE);
      expect(ears.lastPost()).toContain("the quota is exceeded");
      server.record("MODIFIED", deployment);
      await delay(2 * MINUTE);
      expect(ears.posts()).toEqual(["Bundle w/agent-app: troubled", "Bundle w/agent-app: resolved"]);
    }));
});
