import { describe, expect, test, vi } from "vitest";
import * as make from "../../support/objects.ts";
import { delay } from "../../support/paused-clock.ts";
import { RECORD_TYPE, recordOf } from "../../support/records.ts";
import { MODES } from "../installation.ts";
import { failure, MINUTE, namesOf, rollout, settled, typesAt } from "./scenes.ts";
import { CHAT, DEAD, FORGE, HOOK, LATE } from "./services.ts";
import { onSite } from "./site.ts";

vi.mock("node:timers/promises", () => import("../../support/paused-timers.ts"));

describe.each(MODES)("%s", (mode) => {
  test("one cause on fifty sources is one chat message, and so is their recovery, with two replicas", () =>
    onSite(mode, async (site) => {
      await settled(site, namesOf(51), [CHAT], 2);
      const startedAt = Date.now();
      for (const name of namesOf(50)) await site.record(name, failure()).then(() => delay(100));
      await site.record("s50", failure("another cause"));
      await delay(MINUTE);
      for (const name of namesOf(50)) await site.record(name, { type: "live" }).then(() => delay(100));
      await delay(MINUTE);
      const messages = site.services.at("chat");
      expect(messages.map(({ body }) => body.text)).toEqual([
        "50 sources: failed",
        "w/s50: failed",
        "50 sources: recovered",
      ]);
      expect(messages[0].at - startedAt).toBeLessThan(10_000);
    }));

  test("a thousand sources that fail at once are told within every rate limit", () =>
    onSite(mode, async (site) => {
      await settled(site, namesOf(1000), [HOOK, CHAT, FORGE]);
      for (const name of namesOf(1000)) await site.record(name, failure());
      await delay(20 * MINUTE);
      const counts = ["hook", "chat", "forge"].map((name) => site.services.at(name).length);
      expect([counts, site.services.tooSoon]).toEqual([[1000, 1, 1000], []]);
      expect(site.events).toBeLessThan(30);
    }));

  test("two replicas share one rate limit", () =>
    onSite(mode, async (site) => {
      await settled(site, namesOf(120), [CHAT, FORGE], 2);
      for (const name of namesOf(120))
        await site.record(name, failure(`app: ${name.replace(/\d/g, (digit) => "abcdefghij"[digit])}`));
      await delay(5 * MINUTE);
      expect([site.services.arrivals.length, site.services.tooSoon]).toEqual([240, []]);
    }));

  test("a destination that never answers holds up no other, and is asked about once a minute", () =>
    onSite(mode, async (site) => {
      await settled(site, namesOf(20), [DEAD, HOOK]);
      for (const name of namesOf(20)) {
        await site.record(name, failure());
        await delay(2000);
        expect(site.services.at("hook").at(-1).body.data.name).toBe(name);
      }
      await delay(5 * MINUTE);
      const { length } = site.services.requests;
      await delay(10 * MINUTE);
      expect(site.services.requests.length - length).toBeLessThanOrEqual(15);
      const line = { level: "warn", msg: "notification failed", destination: "dead", reason: "no answer in 15 s" };
      expect(site.lines).toContainEqual(expect.objectContaining(line));
    }));

  test("a repository that is refused, or lacks the commit, holds up no other", () =>
    onSite(mode, async (site) => {
      await settled(site, namesOf(3), [FORGE]);
      site.services.refuses = ({ url }) => (url.includes("/s0/") ? [403] : url.includes("/s1/") && [422]);
      for (const name of namesOf(2)) await site.record(name, failure());
      await delay(10 * MINUTE);
      await site.record("s2", failure());
      await delay(1000);
      site.services.refuses = () => undefined;
      await delay(16 * MINUTE);
      expect(site.services.arrivals.map(({ url }) => url.split("/").at(-3))).toEqual(["s2", "s0"]);
      expect(site.lines.filter(({ msg }) => msg === "notification dropped")).toMatchObject([{ name: "s1" }]);
    }));

  test("GitHub's limit of 500 an hour, should it apply, is met with waits that double from a minute", () =>
    onSite(mode, async (site) => {
      await settled(site, namesOf(3), [FORGE], 2);
      const until = Date.now() + 10 * MINUTE;
      site.services.refuses = ({ at }) => at < until && [429];
      for (const name of namesOf(3)) await site.record(name, failure());
      await delay(20 * MINUTE);
      const minutes = site.services.requests.map(({ at }, _, [first]) => Math.round((at - first.at) / MINUTE));
      expect(minutes).toEqual([0, 1, 3, 7, 15, 15, 15]);
    }));

  test("a new destination hears a rollout that begins the next moment, and nothing that another is still owed", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK]);
      site.services.refuses = ({ service }) => service === "hook" && [503];
      await site.record("shop", ...rollout(1, "started", "failed"));
      await delay(MINUTE);
      site.configure(HOOK, LATE);
      await site.record("shop", ...rollout(2, "started", "live"));
      await delay(MINUTE);
      site.services.refuses = () => undefined;
      await delay(2 * MINUTE);
      expect(typesAt(site, "late")).toEqual(["started", "live"]);
      expect(typesAt(site, "hook")).toEqual(["started", "failed", "started", "live"]);
    }));

  test("what a new record finds is no news, and what follows is, though no process ran", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK]);
      await site.stopProcess({ killed: false });
      await site.createSource("new");
      await delay(60 * MINUTE);
      site.configure(HOOK);
      await site.record("new", { type: "live", initial: true }, { type: "degraded" });
      await delay(MINUTE);
      await site.startProcess();
      await delay(MINUTE);
      expect(typesAt(site, "hook")).toEqual(["degraded"]);
    }));

  test("what a removed destination was owed is forgotten, and it comes back without a backlog", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK, LATE]);
      site.services.refuses = ({ service }) => service === "late" && [503];
      await site.record("shop", failure());
      await delay(MINUTE);
      site.configure(HOOK);
      await delay(30 * MINUTE);
      const [{ status }] = await site.admin.list(RECORD_TYPE, "w");
      expect(status.notified).toMatchObject({ sequence: 2, destinations: [{ name: "hook" }] });
      site.services.refuses = () => undefined;
      site.configure(HOOK, LATE);
      await site.record("shop", { type: "live" });
      await delay(MINUTE);
      expect(typesAt(site, "late")).toEqual(["live"]);
    }));

  test("transitions that a full record has let go are reported, and the rest are sent", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop"], [HOOK]);
      site.services.refuses = () => [503];
      await site.record("shop", ...rollout(1, "started", "failed", "live"));
      await delay(MINUTE);
      const [stored] = await site.admin.list(RECORD_TYPE, "w");
      await site.admin.patch(stored, { status: { transitions: stored.status.transitions.slice(-1) } });
      site.services.refuses = () => undefined;
      await delay(2 * MINUTE);
      expect(typesAt(site, "hook")).toEqual(["live"]);
      expect(site.lines.filter(({ msg }) => msg === "notification dropped")).toMatchObject([
        { name: "shop", transitions: 2 },
      ]);
    }));

  test("a record outlives its source, and a malformed `notified` stops nothing", () =>
    onSite(mode, async (site) => {
      await settled(site, ["shop", "api"], [HOOK]);
      await site.stopProcess({ killed: false });
      await site.record("shop", failure());
      await site.admin.delete(make.gitRepo("w", "shop"));
      await site.admin.patch(recordOf(make.gitRepo("w", "api")), { status: { notified: { destinations: "x" } } });
      await site.record("api", { type: "degraded" });
      await site.startProcess();
      await delay(MINUTE);
      expect(typesAt(site, "hook").sort()).toEqual(["degraded", "failed"]);
    }));
});

test("fifty functions that are invoked at once, with no forwarder, send one chat message", () =>
  onSite("bus", async (site) => {
    await settled(site, namesOf(50), [CHAT]);
    await site.stopProcess({ killed: false });
    for (const name of namesOf(50)) await site.record(name, failure());
    await Promise.all(namesOf(50).map(() => site.invoke()));
    expect(site.services.at("chat").map(({ body }) => body.text)).toEqual(["50 sources: failed"]);
  }));

test("a function whose secret was stored long before its first start sends no backlog", () =>
  onSite("bus", async (site) => {
    site.configure(HOOK);
    await site.createSource("shop");
    await site.record("shop", ...rollout(1, "started", "live"));
    await delay(60 * MINUTE);
    await site.record("shop", ...rollout(2, "started"));
    await site.invoke();
    expect(typesAt(site, "hook")).toEqual(["started"]);
  }));

test("a stage without destinations gets one event for each transition, and none at rest", () =>
  onSite("bus", async (site) => {
    site.invoke = async () => {};
    await site.createSource("shop");
    await site.record("shop", { type: "live" });
    await site.startProcess();
    await delay(60 * MINUTE);
    expect(site.events).toBe(1);
  }));

test("a function reports a destination only once it is late, and a dry run sends nothing", () =>
  onSite("bus", async (site) => {
    await settled(site, ["shop"], [HOOK]);
    await site.stopProcess({ killed: false });
    await site.record("shop", failure());
    const outcomes = async (dryRun) =>
      (await site.invoke(dryRun)).entries.map(({ result }) => `${result.name} ${result.outcome}`);
    expect([await outcomes(true), site.services.requests]).toEqual([["gitrepo-shop drifted"], []]);
    site.services.refuses = () => [503];
    expect(await outcomes()).toEqual(["gitrepo-shop held"]);
    await delay(16 * MINUTE);
    expect(await outcomes()).toEqual(["gitrepo-shop held", "hook failed"]);
    site.services.refuses = () => undefined;
    await delay(MINUTE);
    expect(await outcomes()).toEqual(["gitrepo-shop patched"]);
  }));
