import { describe, expect, test, vi } from "vitest";
import { sizeOf } from "../../functions/lib/record/abridge.ts";
import { delay } from "../support/paused-clock.ts";
import { earlierRelease, THIS_RELEASE } from "../support/releases.ts";
import { hookDestination, MINUTE, played, REPORTS } from "./played-fleet.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

// The code of 0.3.0 writes the records, and goes on running in whichever part is upgraded last.
const EARLIER = await earlierRelease();
const OSLO = { on: "oslo" };

const chart = (fleet) => {
  fleet.installation.pod = THIS_RELEASE;
  return fleet.restart();
};
const stack = (fleet) => fleet.installation.useStack(THIS_RELEASE);
const ORDERS = [
  ["one process", "embedded", chart, () => {}],
  ["the chart, and then the stack", "bus", chart, stack],
  ["the stack, and then the chart", "bus", stack, chart],
];

/** How the source stands at the upgrade, after `b` has gone live. */
const STANDINGS = {
  live: [() => {}, "b"],
  failed: [(fleet) => fleet.push("c", {}, "bad yaml"), "b"],
  blocked: [(fleet) => fleet.push("c").then(() => fleet.apply({}, REPORTS.down)), "b"],
  degraded: [(fleet) => delay(60 * MINUTE).then(() => fleet.report(OSLO, REPORTS.down)), "b"],
  suspended: [(fleet) => Promise.resolve(fleet.pause("oslo")).then(() => fleet.rollOut("c")), "c"],
};

function upgrading(mode, script) {
  const hook = hookDestination();
  const arrange = (installation) => {
    Object.assign(installation, { pod: EARLIER, destinations: [hook] });
    installation.useStack(EARLIER);
  };
  return played(mode, { arrange }, (fleet) => script(fleet, hook));
}

describe.skipIf(!EARLIER).each(ORDERS)("an upgrade from 0.3.0 of %s", (_, mode, first, second) => {
  test.each(Object.keys(STANDINGS))("keeps the past of a source that is %s, and tells nothing again", (state) =>
    upgrading(mode, async (fleet, hook) => {
      const [arrive, lastGood] = STANDINGS[state];
      await fleet.rollOut("b");
      await arrive(fleet);
      await delay(15 * MINUTE);
      const [before, heard] = [await fleet.record(), hook.heard.length];
      expect(before).toMatchObject({ version: 1, state });

      for (const upgrade of [first, second]) await Promise.all([upgrade(fleet), delay(15 * MINUTE)]);
      expect(hook.heard).toHaveLength(heard);
      expect(fleet.labelOf(fleet.judged().status.lastLive.revision)).toBe(lastGood);

      await fleet.push("d", {}, "no such chart");
      await delay(MINUTE);
      const after = await fleet.record();
      expect([after.version, await fleet.lastGood()]).toEqual([2, lastGood]);
      // A rollout that only suspended clusters lack has counts in place of its reason.
      const kept = before.history.map(({ reason, ...entry }) =>
        entry.outcome === "suspended" || !reason ? entry : { ...entry, reason },
      );
      expect(after.history.slice(1)).toMatchObject(kept);
      expect(Object.keys(after.memory)).not.toContain("proven");
      const news = hook.heard.slice(heard).map(({ type, status }) => `${type} ${fleet.labelOf(status.revision)}`);
      expect(news).toEqual([...(state === "blocked" ? ["superseded c"] : []), "started d", "failed d"]);
    }),
  );

  test("gives a forced update its own row, and does not return to a commit that crashed under an earlier name", () =>
    upgrading(mode, async (fleet) => {
      await fleet.rollOut("b");
      await fleet.rollOut("readme", {});
      for (const upgrade of [first, second]) await upgrade(fleet);
      await delay(MINUTE);
      await fleet.report(OSLO, REPORTS.down);
      await delay(2 * MINUTE);
      await fleet.force();
      await delay(MINUTE);
      expect(await fleet.history()).toEqual(["a live", "b live", "readme live degraded", "readme progressing"]);
      expect(await fleet.lastGood()).toBe("a");
    }));

  test("sends all that was owed, and what happens between its two steps, once", () =>
    upgrading(mode, async (fleet, hook) => {
      hook.isDown = true;
      for (let index = 0; index < 45; index++) await fleet.rollOut(`r${index}`);
      expect(sizeOf(await fleet.record())).toBeGreaterThan(48 * 1024);
      await first(fleet);
      await fleet.rollOut("between");
      await second(fleet);
      await delay(MINUTE);
      hook.isDown = false;
      await delay(90 * MINUTE);
      await fleet.rollOut("after");

      const labels = ["a", ...Array.from({ length: 45 }, (_, index) => `r${index}`), "between", "after"];
      const live = hook.heard.filter(({ type }) => type === "live").map(({ status }) => fleet.labelOf(status.revision));
      expect(live).toEqual(labels);
      expect(hook.heard.map(({ sequence }) => sequence)).toEqual(
        hook.heard.map((_, index) => hook.heard[0].sequence + index),
      );
      expect(sizeOf(await fleet.record())).toBeLessThan(28 * 1024);
    }));
});
