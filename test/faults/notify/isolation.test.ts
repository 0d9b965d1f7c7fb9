import { afterEach, describe, expect, test, vi } from "vitest";
import { Notifier } from "../../../functions/notify/notifier.ts";
import { commit } from "../../support/notifications.ts";
import * as make from "../../support/objects.ts";
import { delay } from "../../support/paused-clock.ts";
import { MODES } from "../installation.ts";
import {
  eventsAt,
  failure,
  MINUTE,
  namesOf,
  notifiedWith,
  rollout,
  settled,
  textsAt,
  timeIn,
  typesAt,
} from "./scenes.ts";
import { CHAT, FORGE, HOOK, LATE } from "./services.ts";
import { onSite } from "./site.ts";

// One source, record or message must not harm another.

vi.mock("node:timers/promises", () => import("../../support/paused-timers.ts"));
afterEach(() => vi.restoreAllMocks());

const HOUR = 60 * MINUTE;

/** How long the webhook takes to hear of a new failure. */
async function latency(site, name) {
  const [startedAt, { length }] = [Date.now(), eventsAt(site, "hook")];
  await site.record(name, failure());
  while (!eventsAt(site, "hook").slice(length).includes(`${name} failed`) && Date.now() < startedAt + HOUR)
    await delay(250);
  return Date.now() - startedAt;
}

describe.each(MODES)("%s", (mode) => {
  describe("a record that cannot be written", () => {
    test.each(["before it is routed", "while it is owed"])("holds up no other when it is frozen %s", (when) =>
      onSite(mode, async (site) => {
        await settled(site, ["a", "b"], [HOOK, CHAT]);
        if (when === "before it is routed") site.frozen.add("a");
        site.services.refuses = () => [503];
        await site.record("a", failure());
        await delay(20_000);
        site.frozen.add("a");
        site.services.refuses = () => undefined;
        await delay(5 * MINUTE);
        expect(await latency(site, "b")).toBeLessThan(3000);
        await delay(15_000);
        expect([eventsAt(site, "hook"), textsAt(site, "chat")]).toEqual([["b failed"], ["w/b: failed"]]);
        expect(site.logs("notifications wait for a record")[0]).toMatchObject({
          namespace: "w",
          name: "gitrepo-a",
          reason: expect.stringContaining('the admission rule "freeze"'),
        });
        expect(site.processes[0].service.trouble).toBeUndefined();

        site.frozen.clear();
        await delay(10 * MINUTE);
        expect([eventsAt(site, "hook"), textsAt(site, "chat")]).toEqual([
          ["b failed", "a failed"],
          ["w/b: failed", "w/a: failed"],
        ]);
      }),
    );

    test.each(["unrouted", "owed"])("a hundred that are %s slow no other down", (state) =>
      onSite(mode, async (site) => {
        await settled(site, [...namesOf(100), "busy"], [HOOK]);
        if (state === "unrouted") site.frozen = new Set(namesOf(100));
        site.services.refuses = () => [503];
        for (const name of namesOf(100)) await site.record(name, failure());
        await delay(20_000);
        site.frozen = new Set(namesOf(100));
        site.services.refuses = () => undefined;
        await delay(MINUTE);
        for (let round = 0; round < 30; round++) {
          expect(await latency(site, "busy")).toBeLessThan(5000);
          await delay(5000);
        }
      }),
    );
  });

  describe("a message that is refused", () => {
    test("is tried alone and given up, and those that shared it are told", () =>
      onSite(mode, async (site) => {
        await settled(site, ["a", "bad", "c", "d"], [CHAT]);
        site.services.refuses = ({ body }) => JSON.stringify(body).includes("w/bad") && [400];
        for (const name of ["a", "bad", "c"]) await site.record(name, failure());
        await delay(10_000);
        await site.record("d", failure());
        await delay(2 * MINUTE);
        expect(textsAt(site, "chat").sort()).toEqual(["w/a: failed", "w/c: failed", "w/d: failed"]);
        expect(site.services.requests).toHaveLength(4 + 3);
        expect(site.logs("notification dropped")).toMatchObject([{ destination: "chat", name: "bad", sources: 1 }]);
        if (mode === "embedded")
          expect(await site.metric('notifications_total{destination="chat",outcome="dropped"}')).toBe(1);
      }));

    test("delays no other source, and the next of its own by half a minute", () =>
      onSite(mode, async (site) => {
        await settled(site, ["a", "b"], [HOOK]);
        site.services.refuses = ({ body }) => body.type.endsWith("started") && [400];
        await site.record("a", ...rollout(1, "started", "live"));
        await delay(7000);
        expect(await latency(site, "b")).toBeLessThan(1000);
        await delay(22_000);
        expect(eventsAt(site, "hook")).toEqual(["b failed", "a live"]);
        expect(site.services.requests).toHaveLength(4 + 2);
      }));
  });

  test.each([301, 307, 405])("repositories that have moved, and answer %i, are no outage", (status) =>
    onSite(mode, async (site) => {
      await settled(site, namesOf(3), [FORGE]);
      site.services.refuses = ({ url }) => !url.includes("/s2/") && [status];
      for (const name of namesOf(2)) await site.record(name, failure());
      await delay(3 * MINUTE);
      await site.record("s2", failure());
      await delay(1000);
      expect(site.services.arrivals).toHaveLength(1);
      expect(site.logs("notification failed")[0].reason).toContain("the repository may have moved");
      site.services.refuses = () => undefined;
      await delay(5 * MINUTE);
      expect(site.services.arrivals).toHaveLength(3);
    }),
  );

  test("a monorepo's statuses take turns with other repositories', and its own failure goes first", () =>
    onSite(mode, async (site) => {
      const repositoryOf = (name) => (/^s\d/.test(name) ? "mono" : name);
      await settled(site, [...namesOf(100), "api", "team"], [FORGE], 2, repositoryOf);
      for (const name of namesOf(100)) await site.record(name, ...rollout(1, "started"));
      await delay(10_000);
      const { length } = site.services.arrivals;
      await site.record("api", ...rollout(1, "live"));
      await site.record("team", failure());
      await site.record("s99", { type: "failed", status: { revision: commit(1) } });
      await delay(6000);
      const next = site.services.arrivals.slice(length).map(({ body }) => body.context.split("/").at(-1));
      expect(next).toEqual(expect.arrayContaining(["api", "team", "s99"]));
      expect(next.indexOf("team")).toBeLessThan(3);
      expect(site.services.arrivals.length).toBeLessThan(40);
    }));

  test("a failure goes first though an incident has ended since", () =>
    onSite(mode, async (site) => {
      await settled(site, namesOf(3), [FORGE], 1, () => "mono");
      await site.stopProcess({ killed: false });
      for (const name of ["s0", "s1"]) await site.record(name, ...rollout(1, "started"));
      await site.record("s2", failure(), { type: "resolved" });
      await site.startProcess();
      await delay(MINUTE);
      expect(site.services.at("forge").map(({ body }) => body.state)).toEqual(["failure", "pending", "pending"]);
    }));

  describe("whoever may edit a record", () => {
    test("cannot speak for another source", () =>
      onSite(mode, async (site) => {
        await settled(site, ["mine", "theirs"], [HOOK, FORGE]);
        const theirs = { kind: "HelmOp", namespace: "other", name: "theirs" };
        await site.edit("mine", ({ transitions: [first] }) => ({
          ...theirs,
          transitions: [first, { type: "live", sequence: 2, at: timeIn(0), status: { ...first.status, ...theirs } }],
        }));
        await delay(MINUTE);
        expect(site.services.at("hook")).toMatchObject([
          { body: { source: "/namespaces/w/gitrepos/mine", data: { kind: "GitRepo", namespace: "w", name: "mine" } } },
        ]);
        expect(site.services.at("forge")).toMatchObject([
          { url: expect.stringContaining("/acme/mine/"), body: { context: "fleet-status/w/mine" } },
        ]);
      }));

    const holds = (ms) => ({
      name: "hook",
      addedAt: timeIn(0),
      owed: { sequence: 1, notBefore: timeIn(ms), failures: 0 },
      claim: { by: "me", until: timeIn(ms), seal: "guess" },
      pause: { until: timeIn(ms), forMs: ms, failures: 9, seal: "guess" },
    });

    test.each([MINUTE, 9 * MINUTE, HOUR, 72 * 365 * 24 * HOUR])("cannot hold a destination for %i ms", (ms) =>
      onSite(mode, async (site) => {
        await settled(site, ["mine", "theirs"], [HOOK]);
        await site.edit("mine", (status) => notifiedWith(status, holds(ms)));
        await delay(1000);
        expect(await latency(site, "theirs")).toBeLessThan(3000);
      }),
    );

    test("cannot put off another's retry for long, by renewing a short hold", () =>
      onSite(mode, async (site) => {
        await settled(site, ["mine", "theirs"], [HOOK]);
        site.services.refuses = () => [503];
        await site.record("theirs", failure());
        await delay(3 * MINUTE);
        for (let round = 0; round < 8; round++) {
          await site.edit("mine", (status) => notifiedWith(status, holds(MINUTE)));
          await delay(30_000);
          site.services.refuses = () => undefined;
        }
        expect(eventsAt(site, "hook")).toEqual(["theirs failed"]);
      }));

    test("cannot make a destination seem newer than it is", () =>
      onSite(mode, async (site) => {
        await settled(site, ["a", "b"], [HOOK]);
        await site.edit("a", (status) => notifiedWith(status, { name: "hook", addedAt: timeIn(HOUR) }));
        await delay(MINUTE);
        await site.stopProcess({ killed: false });
        await site.record("b", failure());
        await delay(MINUTE);
        await site.startProcess();
        await delay(MINUTE);
        expect(eventsAt(site, "hook")).toEqual(["b failed"]);
      }));

    test("cannot make our own writes invalid, and so hold a claim or make the pod unready", () =>
      onSite(mode, async (site) => {
        await settled(site, ["crowded", "counted", "theirs"], [HOOK]);
        const strangers = namesOf(100).map((name) => ({ name, addedAt: timeIn(0) }));
        await site.edit("crowded", (status) => notifiedWith(status, ...strangers));
        site.services.refuses = ({ body }) => body.data.name === "counted" && [400];
        const owed = { sequence: 1, notBefore: timeIn(0), failures: Number.MAX_SAFE_INTEGER };
        await site.edit("counted", (status) => notifiedWith(status, { name: "hook", addedAt: timeIn(0), owed }));
        await site.record("crowded", failure());
        await delay(5000);
        expect(await latency(site, "theirs")).toBeLessThan(3000);
        await delay(MINUTE);
        expect([site.logs("notifications wait for a record"), site.processes[0].service.trouble]).toEqual([
          [],
          undefined,
        ]);
      }));
  });

  test("a pod whose clock was an hour ahead holds nothing up, then or an hour later", () =>
    onSite(mode, async (site) => {
      await settled(site, [...namesOf(30), "shop"], [HOOK]);
      await site.stopProcess({ killed: false });
      vi.setSystemTime(Date.now() + HOUR);
      await site.startProcess();
      for (const name of namesOf(30)) await site.record(name, failure()).then(() => delay(5000));
      site.services.refuses = () => [503];
      await site.record("shop", { type: "degraded" });
      await delay(5000);
      await site.stopProcess({ killed: false });
      vi.setSystemTime(Date.now() - HOUR);

      site.services.refuses = () => undefined;
      await site.startProcess();
      expect(await latency(site, "shop")).toBeLessThan(3000);
      expect(eventsAt(site, "hook").slice(30)).toEqual(["shop degraded", "shop failed"]);
      await delay(HOUR - 150_000);
      expect(await latency(site, "shop")).toBeLessThan(3000);
    }));

  describe("a debt with nothing left to send is cleared, and makes nothing spin", () => {
    const owing = (sequence) => ({
      name: "hook",
      addedAt: timeIn(0),
      owed: { sequence, notBefore: timeIn(0), failures: 0 },
    });
    const shop = make.gitRepo("w", "shop");

    test.each([
      ["its source no longer matches", (site) => site.admin.patch(shop, { metadata: { labels: { quiet: "yes" } } })],
      ["its source is gone", (site) => site.admin.delete(shop)],
      ["its transition does not exist", (site) => site.edit("shop", (status) => notifiedWith(status, owing(99)))],
      [
        "it is in a second entry",
        (site) => site.edit("shop", (status) => notifiedWith(status, { name: "hook", addedAt: timeIn(0) }, owing(1))),
      ],
    ])("%s", (_, empty) =>
      onSite(mode, async (site) => {
        await settled(site, ["shop"], [{ ...HOOK, selector: "!quiet" }]);
        site.services.refuses = () => [503];
        await site.record("shop", failure());
        await delay(20_000);
        const sends = vi.spyOn(Notifier.prototype, "send");
        const [{ events }, { length: writes }] = [site, site.writes];
        await empty(site);
        site.services.refuses = () => undefined;
        await delay(30 * MINUTE);
        expect(Math.max(sends.mock.calls.length, site.events - events, site.writes.length - writes)).toBeLessThan(5);
        expect([site.services.arrivals, await site.metric("notifications_owed")]).toEqual([[], 0]);
      }),
    );
  });
});

test("a pod is not ready while it lacks the right to write records, and is again when it has it", () =>
  onSite("embedded", async (site) => {
    await settled(site, ["shop"], [HOOK, LATE]);
    const [{ transport, service }] = site.processes;
    transport.refuses = ({ method }) => method === "PATCH" && 403;
    await site.record("shop", failure());
    await delay(MINUTE);
    expect([service.trouble, await site.metric("failed_targets")]).toEqual([expect.stringContaining("notify"), 1]);
    transport.refuses = () => undefined;
    await delay(3 * MINUTE);
    expect([service.trouble, typesAt(site, "hook"), typesAt(site, "late")]).toEqual([
      undefined,
      ["failed"],
      ["failed"],
    ]);
  }));
