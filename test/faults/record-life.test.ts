import { describe, expect, test, vi } from "vitest";
import { sizeOf } from "../../functions/lib/record/abridge.ts";
import { delay } from "../support/paused-clock.ts";
import { RECORD_TYPE } from "../support/records.ts";
import { MODES } from "./installation.ts";
import { hookDestination, MINUTE, played, REPORTS } from "./played-fleet.ts";
import { startRecording } from "./timeline.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const DAY = 24 * 60 * MINUTE;

describe.each(MODES)("%s", (mode) => {
  /** The script also gets what the destination has heard since it last asked. */
  function notifying(script) {
    const hook = hookDestination();
    const arrange = (installation) => Object.assign(installation, { destinations: [hook] });
    return played(mode, { arrange }, (fleet) => {
      const news = () => hook.heard.splice(0).map(({ type, status }) => `${type} ${fleet.labelOf(status.revision)}`);
      expect(news()).toEqual(["started a", "live a"]);
      return script(fleet, news, hook);
    });
  }
  const recordsOf = async ({ server }) =>
    (await server.admin.list(RECORD_TYPE)).filter(({ status }) => status.kind === "GitRepo");

  /** How the source stands when it is lost, and its history then. */
  const STANDINGS = {
    live: [(fleet) => fleet.rollOut("b"), ["a live", "b live"]],
    "rolled back": [(fleet) => fleet.rollOut("b").then(() => fleet.rollOut("a")), ["a live", "b live", "a live"]],
    failed: [(fleet) => fleet.push("b", {}, "bad yaml"), ["a live", "b failed"]],
    degraded: [(fleet) => fleet.report({ on: "oslo" }, REPORTS.down), ["a live degraded"]],
  };

  describe.each(Object.entries(STANDINGS))("a source that is %s", (_, [arrive, history]) => {
    const standing = (script) =>
      notifying(async (fleet, news) => {
        await arrive(fleet);
        await delay(15 * MINUTE);
        expect([await fleet.history(), news().length > 0]).toEqual([history, true]);
        await script(fleet, fleet.server.admin, news);
        await delay(30 * MINUTE);
        expect(news()).toEqual([]);
        const after = await fleet.history();
        await fleet.rollOut("z");
        expect(news().slice(-2)).toEqual(["started z", "live z"]);
        return after;
      });

    test("is no news when its record is lost, as when the CRD is made again", async () => {
      const after = await standing(async (fleet, admin) => admin.delete((await recordsOf(fleet))[0]));
      expect(after).toHaveLength(1);
    });

    test("is no news when it is restored without its record", async () => {
      const after = await standing(async (fleet, admin, news) => {
        const restore = fleet.wipe();
        await delay(MINUTE);
        expect(news()).toEqual([expect.stringMatching(/^deleted/)]);
        await admin.delete((await recordsOf(fleet))[0]);
        await restore();
      });
      expect(after).toHaveLength(1);
    });

    test("keeps its history, and is no news, when it is restored with its record", async () => {
      const after = await standing(async (fleet, admin) => {
        await fleet.installation.killProcess();
        const [{ metadata, ...record }] = await recordsOf(fleet);
        await admin.delete({ ...record, metadata });
        const restore = fleet.wipe();
        const creationTimestamp = new Date().toISOString();
        await admin.create({
          ...record,
          metadata: { namespace: metadata.namespace, name: metadata.name, creationTimestamp },
        });
        await startRecording(fleet.installation);
        await delay(MINUTE);
        await restore();
      });
      expect(after).toEqual(history);
    });
  });

  test("a record says that its source is gone, and is deleted after 30 days", () =>
    notifying(async (fleet) => {
      fleet.wipe();
      clearInterval(fleet.timer);
      await delay(MINUTE);
      const [{ status }] = await recordsOf(fleet);
      expect(status).toMatchObject({ reason: "its source was deleted", history: [{ outcome: "live" }] });
      expect(status.liveRevision).toBeUndefined();

      for (const [days, count] of [
        [29, 1],
        [1, 0],
      ]) {
        vi.setSystemTime(Date.now() + days * DAY);
        await delay(61 * MINUTE);
        expect(await recordsOf(fleet)).toHaveLength(count);
      }
    }));

  test("what was owed when its source was deleted is still sent", () =>
    notifying(async (fleet, news, hook) => {
      hook.isDown = true;
      await fleet.rollOut("b");
      fleet.wipe();
      await delay(MINUTE);
      hook.isDown = false;
      await delay(15 * MINUTE);
      expect(news()).toEqual(["started b", "live b", "deleted b"]);
    }));

  test.each([
    ["behind a dead destination", (_, hook) => Object.assign(hook, { isDown: true })],
    ["with notifications turned off again", (fleet) => Object.assign(fleet.installation, { destinations: undefined })],
  ])("%s, a record stays within 32 KiB, and a commit within twice its cost", (_, cutOff) =>
    notifying(async (fleet, _news, hook) => {
      let commits = 0;
      /** The size of each version of the record that these commits make etcd store. */
      const stored = async (count) => {
        const from = fleet.server.history().length;
        for (const _ of Array(count)) await Promise.all([fleet.rollOut(`r${commits++}`), delay(5 * MINUTE)]);
        const versions = fleet.server.history().slice(from);
        return versions.flatMap(({ after }) => (after?.kind === RECORD_TYPE.kind ? sizeOf(after) : []));
      };
      const sum = (sizes) => sizes.reduce((a, b) => a + b);
      await stored(20);
      const usual = await stored(10);

      cutOff(fleet, hook);
      await fleet.restart();
      const filling = await stored(60);
      const full = await stored(10);
      expect(Math.max(...filling, ...full)).toBeLessThanOrEqual(32 * 1024);
      expect(sum(full)).toBeLessThanOrEqual(2 * sum(usual));
    }),
  );
});
