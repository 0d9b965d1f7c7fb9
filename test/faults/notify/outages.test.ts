import { describe, expect, test, vi } from "vitest";
import { commit } from "../../support/notifications.ts";
import * as make from "../../support/objects.ts";
import { delay } from "../../support/paused-clock.ts";
import { MODES } from "../installation.ts";
import { eventsAt, failure, MINUTE, namesOf, rollout, settled, textsAt, typesAt } from "./scenes.ts";
import { CHAT, FORGE, HOOK, LATE } from "./services.ts";
import { onSite } from "./site.ts";

// What an outage or an upgrade drops, and what is told after it.

vi.mock("node:timers/promises", () => import("../../support/paused-timers.ts"));

const HOUR = 60 * MINUTE;

/** Plays a record that is full. */
const keepLast = (site, name, count) =>
  site.edit(name, ({ transitions }) => ({ transitions: transitions.slice(-count) }));

describe.each(MODES)("%s", (mode) => {
  /** By the log, with which a pod's counter must agree. */
  async function dropped(site, destination) {
    const lines = site.logs("notification dropped").filter((line) => line.destination === destination);
    const total = lines.reduce((sum, { transitions }) => sum + transitions, 0);
    if (mode === "embedded")
      expect(await site.metric(`notifications_total{destination="${destination}",outcome="dropped"}`)).toBe(total);
    return total;
  }

  test("what is owed for a day is given up and counted then, once, with two replicas", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK], 2);
      site.services.refuses = () => [503];
      await site.record("shop", ...rollout(1, "started", "live"));
      await delay(2 * HOUR);
      await site.record("shop", ...rollout(2, "started"));
      expect(site.services.requests.length).toBeLessThan(60);
      // The hours between would only repeat the last one.
      vi.setSystemTime(Date.now() + 21 * HOUR);
      await delay(HOUR - MINUTE);
      expect(await dropped(site, "hook")).toBe(0);
      await delay(7 * MINUTE);
      expect(await dropped(site, "hook")).toBe(2);
      expect(site.logs("notification dropped")).toMatchObject([{ name: "shop", reason: "it was owed for a day" }]);
      site.services.refuses = () => undefined;
      await delay(6 * MINUTE);
      expect(site.services.at("hook")).toMatchObject([{ body: { subject: commit(2) } }]);
    }));

  test("what a full record lets go is counted during the outage, once, with two replicas", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK], 2);
      site.services.refuses = () => [503];
      for (let commits = 1; commits <= 6; commits++) {
        await site.record("shop", ...rollout(commits, "started", "live"));
        await delay(1000);
        await keepLast(site, "shop", 4);
        await delay(2 * MINUTE);
        expect(await dropped(site, "hook")).toBe(Math.max(2 * commits - 4, 0));
      }
      site.services.refuses = () => undefined;
      await delay(6 * MINUTE);
      expect([site.services.arrivals.length, await dropped(site, "hook")]).toEqual([4, 8]);
    }));

  test("what a full record lets go while a message is on its way is counted too", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK]);
      site.services.answerMs = 10_000;
      await site.record("shop", ...rollout(1, "started", "failed", "live"), ...rollout(2, "started"));
      await delay(5000);
      await keepLast(site, "shop", 1);
      await delay(MINUTE);
      expect([typesAt(site, "hook"), await dropped(site, "hook")]).toEqual([["started", "started"], 2]);
    }));

  test("after notifications were off for two days, only the last day is told, and the rest is counted", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK]);
      await site.stopProcess({ killed: false });
      await site.record("shop", ...rollout(1, "started", "live"), ...rollout(2, "started", "live"));
      await delay(48 * HOUR);
      await site.record("shop", { type: "degraded" });
      await keepLast(site, "shop", 3);
      await site.startProcess();
      await delay(MINUTE);
      expect([typesAt(site, "hook"), await dropped(site, "*"), await dropped(site, "hook")]).toEqual([
        ["degraded"],
        2,
        2,
      ]);
    }));

  test("a status that is owed when its source is deleted is dropped, and a webhook is still told", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK, FORGE]);
      site.services.refuses = () => [503];
      await site.record("shop", failure());
      await delay(MINUTE);
      await site.admin.delete(make.gitRepo("w", "shop"));
      site.services.refuses = () => undefined;
      await delay(5 * MINUTE);
      expect([site.services.at("forge"), await dropped(site, "forge")]).toEqual([[], 1]);
      expect(typesAt(site, "hook")).toEqual(["failed"]);
    }));

  test.each([
    ["is on its way", 0],
    ["is given up", 25 * HOUR],
  ])("a trouble that the record found is not told when the message before it %s", (_, outageMs) =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK]);
      if (outageMs) site.services.refuses = () => [503];
      await site.record("shop", { type: "started" }, { type: "troubled", initial: true });
      await delay(MINUTE);
      vi.setSystemTime(Date.now() + outageMs);
      await delay(10 * MINUTE);
      expect([typesAt(site, "hook"), await dropped(site, "hook")]).toEqual(outageMs ? [[], 1] : [["started"], 0]);
    }),
  );

  test("after an outage, chat and statuses get the present state with its time, and a webhook gets all", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK, CHAT, FORGE]);
      site.services.refuses = () => [503];
      for (let commits = 1; commits <= 5; commits++) {
        for (const step of rollout(commits, "started", "failed", "live"))
          await site.record("shop", step).then(() => delay(MINUTE));
      }
      const time = `at ${(await site.statusOf("shop")).transitions.at(-1).at.slice(0, 16).replace("T", " ")} UTC`;
      await delay(10 * MINUTE);
      site.services.refuses = () => undefined;
      await delay(6 * MINUTE);
      expect(textsAt(site, "chat")).toEqual(["w/shop: recovered"]);
      expect(JSON.stringify(site.services.at("chat")[0].body)).toContain(time);
      const statuses = site.services.at("forge").map(({ url, body }) => [url.split("/").at(-1), body.state]);
      expect(statuses).toEqual([1, 2, 3, 4, 5].map((one) => [commit(one), "success"]));
      expect(site.services.at("forge").at(-1).body.description).toBe(`live on 3 of 3; ${time}`);
      expect([typesAt(site, "hook").length, site.logs("notification dropped")]).toEqual([15, []]);
    }));

  test("a 200 that takes 12 s, and whose body never ends, is sent once", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK, CHAT, FORGE], 2);
      Object.assign(site.services, { answerMs: 12_000, stallsBody: () => true });
      await site.record("shop", failure());
      await delay(10 * MINUTE);
      expect(site.services.requests.map(({ service }) => service).sort()).toEqual(["chat", "forge", "hook"]);
      expect(site.logs("notification failed")).toEqual([]);
    }));
});

// A function reads the secret each time, so only pods can have different files.
test.each([0, 1, 2])("a destination that is added in a rolling upgrade gets all 20 events, with seed %i", (seed) =>
  onSite(
    "embedded",
    async (site) => {
      await settled(site, namesOf(2), [HOOK]);
      site.pinFile();
      site.configure(HOOK, LATE);
      await site.startProcess();
      // The old pod is the first to route each transition.
      site.processes[1].transport.beforeWrite = () => delay(300 * Math.random());
      for (let commits = 1; commits <= 5; commits++) {
        for (const step of rollout(commits, "started", "live")) {
          for (const name of namesOf(2)) await site.record(name, step);
          await delay(3000 * Math.random());
        }
      }
      await site.stopProcess({ killed: false });
      await delay(MINUTE);
      const bySource = (name) =>
        namesOf(2).flatMap((one) => eventsAt(site, name).filter((text) => text.startsWith(one)));
      expect([bySource("late").length, bySource("late")]).toEqual([20, bySource("hook")]);
    },
    { seed },
  ),
);

test("a new destination also gets what only the old pod was there to route", () =>
  onSite("embedded", async (site) => {
    await settled(site, namesOf(2), [HOOK]);
    site.pinFile();
    site.configure(HOOK, LATE);
    await site.startProcess();
    await delay(1000);
    await site.processes.pop().stop();
    for (const name of namesOf(2)) await site.record(name, ...rollout(1, "started", "live"));
    await delay(MINUTE);
    expect(eventsAt(site, "late")).toEqual([]);
    await site.startProcess();
    await delay(MINUTE);
    expect(eventsAt(site, "late").sort()).toEqual(["s0 live", "s0 started", "s1 live", "s1 started"]);
  }));
