import { describe, expect, test, vi } from "vitest";
import { sizeOf } from "../../functions/lib/record/abridge.ts";
import { delay } from "../support/paused-clock.ts";
import { MODES } from "./installation.ts";
import { commitOf, MINUTE, played, REPORTS } from "./played-fleet.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const [BERLIN, OSLO] = [{ on: "berlin" }, { on: "oslo" }];
const [README, REVERT] = [{}, { app: "a" }];
const FAILED_HOOK = "post-upgrade hooks failed: resource Job/w/smoke not ready. status: Failed";
const short = (label) => commitOf(label).slice(0, 12);
const alarms = ({ events }) => events.filter((event) => /^(?:failed|blocked|degraded)/.test(event));

describe.each(MODES)("%s", (mode) => {
  const story = (title, script, site = {}) => test(title, () => played(mode, site, script));

  describe("the last good commit", () => {
    story("moves on beside a dark store, and stays behind a bad release", async (fleet) => {
      fleet.goDark("oslo");
      await delay(20 * MINUTE);
      for (const label of ["b", "c", "d"]) await fleet.rollOut(label);
      await fleet.rollOut("readme", README);
      await fleet.push("e");
      await fleet.refuse(BERLIN, FAILED_HOOK);
      await delay(2 * MINUTE);
      const lastLive = { revision: commitOf("readme"), liveClusters: 1, targetedClusters: 2 };
      expect([await fleet.record(), fleet.judged().status]).toMatchObject([{ lastLive }, { lastLive }]);
      expect(await fleet.history()).toEqual([
        "a live",
        "b suspended",
        "c suspended",
        "d..readme suspended",
        "e failed",
      ]);
      expect(JSON.stringify((await fleet.told()).chat.at(-1))).toContain(
        `last good: ${short("readme")} (on 1 of 2 clusters)`,
      );
    });

    story("passes over a commit that crashes soon after, until it recovers", async (fleet) => {
      await fleet.rollOut("b");
      await fleet.rollOut("readme", README);
      await fleet.report(OSLO, REPORTS.down);
      await delay(2 * MINUTE);
      expect([await fleet.lastGood(), fleet.labelOf(fleet.judged().status.lastLive.revision)]).toEqual(["a", "a"]);
      expect(JSON.stringify((await fleet.told()).chat.at(-1))).toContain(
        `began with the earlier revision ${short("b")}`,
      );
      await fleet.report(OSLO, REPORTS.ready);
      await delay(2 * MINUTE);
      expect(await fleet.lastGood()).toBe("readme");
    });

    story("stays passed over through the commits that follow", async (fleet) => {
      await fleet.rollOut("b");
      await fleet.report(OSLO, REPORTS.down);
      await delay(2 * MINUTE);
      await fleet.push("c", README, "bad yaml");
      await fleet.push("d");
      await fleet.restart();
      await fleet.apply(BERLIN);
      await delay(2 * MINUTE);
      expect(await fleet.lastGood()).toBe("a");
    });

    for (const [what, script] of Object.entries({
      "after a commit to another Bundle": async (fleet, crash) => {
        await fleet.rollOut("c", { db: "c" });
        await crash(120);
      },
      "after the next commit's Job has failed": async (fleet, crash) => {
        await fleet.push("c", README, "bad yaml");
        await crash(120);
      },
      "just before a fix that does not work": async (fleet, crash) => {
        await crash(40);
        await fleet.push("c", { app: "c" });
      },
      "just before a forced update": async (fleet, crash) => {
        await crash(40);
        await fleet.force();
      },
    }))
      story(
        `passes over a commit that crashes ${what}`,
        async (fleet) => {
          await fleet.rollOut("b", { app: "b" });
          await script(fleet, (seconds) =>
            fleet.report({ ...OSLO, of: "app" }, REPORTS.down).then(() => delay(seconds * 1000)),
          );
          await delay(3 * MINUTE);
          expect(await fleet.lastGood()).toBe("a");
        },
        { bundles: ["app", "db"] },
      );

    story("outlasts its row in the history", async (fleet) => {
      for (let index = 0; index < 49; index++) await fleet.push(`f${index}`);
      await fleet.rollOut("b");
      await fleet.report(OSLO, REPORTS.down);
      await delay(2 * MINUTE);
      expect([(await fleet.history())[0], await fleet.lastGood()]).toEqual(["f0 superseded", "a"]);
    });

    for (const [what, minutes, report] of [
      ["a crash after more than 30 minutes", 31, REPORTS.down],
      ["a hand edit", 1, REPORTS.edited],
    ])
      story(`is not passed over for ${what}`, async (fleet) => {
        await fleet.rollOut("b");
        await delay(minutes * MINUTE);
        await fleet.report(OSLO, report);
        await delay(2 * MINUTE);
        expect([await fleet.history(), await fleet.lastGood()]).toEqual([["a live", "b live degraded"], "b"]);
      });
  });

  describe("a revert", () => {
    for (const error of [FAILED_HOOK, 'cannot patch "web" with kind ConfigMap: it is invalid', "words of a later Helm"])
      story(`needs a forced update after: ${error}`, async (fleet) => {
        await fleet.push("b");
        await fleet.apply(BERLIN);
        await fleet.refuse(OSLO, error);
        await delay(2 * MINUTE);
        await fleet.push("c", REVERT);
        await fleet.apply();
        await fleet.restart();
        await fleet.rollOut("readme", README);
        await delay(30 * MINUTE);
        const { status, rollout } = fleet.judged();
        expect(status).toMatchObject({ verdict: "failed", reason: expect.stringMatching(/oslo.*forced update/) });
        expect(rollout.clusters.map(({ runs }) => fleet.labelOf(runs))).toEqual(["readme", undefined]);
        expect((await fleet.told()).events.filter((event) => event.startsWith("live"))).toEqual([]);

        await fleet.force();
        await fleet.apply();
        await delay(5000);
        expect(await fleet.history()).toEqual(["a live", "b failed", "c..readme failed", "readme live"]);
      });

    for (const error of [
      "web/templates/config.yaml:7:55\n  executing at <.Values.database.port>: nil pointer",
      "execution error at (web/templates/a.yaml:1:3): a value is required",
      "pre-upgrade hooks failed: resource Job/w/migrate not ready. status: Failed",
      "release web failed, and has been rolled back due to rollback-on-failure being set: post-upgrade hooks failed",
    ])
      story(`passes as soon as the agent has cleared: ${error}`, async (fleet) => {
        await fleet.push("b");
        await fleet.refuse({}, error);
        await delay(2 * MINUTE);
        await fleet.push("c", REVERT);
        expect(fleet.judged().status.verdict).toBe("progressing");
        await fleet.apply();
        expect(fleet.judged().status.verdict).toBe("live");
        await delay(2000);
        expect((await fleet.told()).events).toEqual(["started b", "failed b", "started c", "live c"]);
      });

    story(
      "waits for Helm's timeout and the grace where the agent reports nothing",
      async (fleet) => {
        await fleet.push("b");
        await fleet.apply(BERLIN);
        await fleet.push("c", REVERT);
        await fleet.apply(BERLIN);
        await delay(5.8 * MINUTE);
        expect([(await fleet.record()).liveRevision, fleet.judged().status.verdict]).toEqual([
          undefined,
          "progressing",
        ]);
        await delay(0.3 * MINUTE);
        expect((await fleet.told()).events.at(-1)).toBe("live c");
      },
      { helm: { timeoutSeconds: 300 } },
    );

    story("is not live after an error that came and went between two looks", async (fleet) => {
      await fleet.push("b");
      await fleet.push("c", REVERT);
      await Promise.all([fleet.refuse(OSLO, FAILED_HOOK), fleet.apply(OSLO)]);
      await delay(10 * MINUTE);
      expect((await fleet.told()).events.slice(-2)).toEqual(["started c", "failed c"]);
    });

    story("of a commit that did not render goes green beside a store that has gone dark since", async (fleet) => {
      await fleet.push("b");
      await fleet.refuse({}, "execution error at (web/templates/a.yaml:1:3): a value is required");
      await delay(2 * MINUTE);
      fleet.goDark("oslo");
      await fleet.rollOut("c", REVERT);
      await delay(30 * MINUTE);
      expect((await fleet.told()).events.slice(2)).toEqual(["started c", "suspended c"]);
      expect((await fleet.told()).colours.c).toBe("success");
    });

    story("passes at once where the cluster was paused, and so never had the other content", async (fleet) => {
      fleet.pause("oslo");
      await fleet.rollOut("b");
      await fleet.push("c", REVERT);
      await fleet.apply();
      await delay(2000);
      expect((await fleet.told()).events.at(-1)).toBe("live c");
    });

    for (const ownValues of [false, true]) {
      const site = { clusters: Array.from({ length: 300 }, (_, index) => `store-${index}`), ownValues };
      const everywhere = async (fleet) => {
        await fleet.push("b");
        await fleet.refuse({}, FAILED_HOOK);
        await delay(2 * MINUTE);
        await fleet.restart();
      };
      story(
        `is not live where 300 stores failed, and a fix is (values of their own: ${ownValues})`,
        async (fleet) => {
          await everywhere(fleet);
          await fleet.push("c", REVERT);
          await fleet.apply();
          await delay(10 * MINUTE);
          expect(await fleet.record()).toMatchObject({ verdict: "failed", liveClusters: 0 });
          await fleet.restart();
          await fleet.push("d");
          await fleet.apply();
          await delay(5000);
          expect((await fleet.told()).events.slice(-3)).toEqual(["failed c", "started d", "live d"]);
          const records = fleet.server.history().filter(({ after }) => after?.kind === "FleetRollout");
          expect(Math.max(...records.map(({ after }) => sizeOf(after)))).toBeLessThan(30 * 1024);
        },
        site,
      );
    }
  });

  story("the readiness of the content before is not taken for the new content's", async (fleet) => {
    await fleet.push("b");
    await fleet.apply({}, REPORTS.down);
    await fleet.push("c");
    await fleet.report({}, REPORTS.ready);
    await fleet.apply();
    await delay(10_000);
    await fleet.report(OSLO, REPORTS.down);
    await delay(MINUTE);
    expect((await fleet.told()).events).toEqual(["started b", "superseded b", "started c"]);
    await fleet.report(OSLO, REPORTS.ready);
    await delay(2000);
    expect((await fleet.told()).events.at(-1)).toBe("live c");
  });

  describe("a failure", () => {
    const stops = { "is paused": (fleet) => fleet.pause("oslo"), "goes dark": (fleet) => fleet.goDark("oslo") };
    for (const [what, stop] of Object.entries(stops)) {
      for (const [how, fail] of Object.entries({
        "refuses it": (fleet) => fleet.refuse(OSLO, FAILED_HOOK),
        "crashes with it": (fleet) => fleet.apply(OSLO, REPORTS.down),
      }))
        story(`stays red when the cluster that ${how} ${what}, and a fix goes green beside it`, async (fleet) => {
          await fleet.push("b");
          await fleet.apply(BERLIN);
          await fail(fleet);
          await delay(11 * MINUTE);
          stop(fleet);
          await delay(60 * MINUTE);
          await fleet.restart();
          await fleet.rollOut("readme", README);
          expect(fleet.judged({ skipSuspended: true }).status.verdict).not.toBe("live");
          expect((await fleet.told()).colours).toMatchObject({ readme: "failure" });
          expect((await fleet.told()).statuses.filter(({ state }) => state === "success")).toHaveLength(1);
          await fleet.rollOut("c");
          expect([(await fleet.told()).colours.c, await fleet.lastGood()]).toEqual(["success", "c"]);
        });
    }

    story(
      "is told beside an older hand edit",
      async (fleet) => {
        await fleet.report({ ...OSLO, of: "db" }, REPORTS.edited);
        await delay(2 * MINUTE);
        await fleet.push("b", { app: "b" });
        await fleet.refuse({ of: "app" }, FAILED_HOOK);
        await delay(2 * MINUTE);
        expect(await fleet.told()).toMatchObject({
          events: ["degraded a", "started b", "failed b"],
          colours: { b: "failure" },
        });
      },
      { bundles: ["app", "db"] },
    );

    story("is not blamed on an old one of the same cause, beside a dark store", async (fleet) => {
      fleet.goDark("oslo");
      await delay(20 * MINUTE);
      for (const [bad, good] of [["b", "c"], ["d"]]) {
        await fleet.push(bad);
        await fleet.refuse(BERLIN, FAILED_HOOK);
        await delay(2 * MINUTE);
        if (good) await fleet.rollOut(good);
      }
      expect([(await fleet.record()).verdict, (await fleet.record()).troubleBeganWith]).toEqual(["failed", undefined]);
    });

    story("of a Job is told once, though a failed poll hides its cause for a while", async (fleet) => {
      await fleet.push("b", README, "bad yaml");
      const stalled = (message) => ({ type: "Stalled", status: "True", message });
      for (const conditions of [
        [stalled("no route"), { type: "GitPolling", status: "False", message: "no route" }],
        [stalled("bad yaml")],
      ]) {
        fleet.editRepo({ status: { conditions } });
        await delay(2 * MINUTE);
      }
      expect([await fleet.history(), (await fleet.told()).events]).toEqual([
        ["a live", "b failed"],
        ["started b", "failed b"],
      ]);
    });

    story("turns a green commit red when a store wakes and refuses it", async (fleet) => {
      fleet.goDark("oslo");
      await delay(20 * MINUTE);
      await fleet.rollOut("b");
      fleet.wake("oslo");
      await fleet.refuse(OSLO, FAILED_HOOK);
      await delay(2 * MINUTE);
      expect(await fleet.told()).toMatchObject({
        events: ["started b", "suspended b", "failed b"],
        colours: { b: "failure" },
      });
    });
  });

  describe("no alarm", () => {
    for (const [what, script, site] of [
      [
        "a cluster that is being provisioned",
        async (fleet) => {
          fleet.join("porto", true);
          await delay(20 * MINUTE);
          await fleet.rollOut("b");
          await delay(20 * MINUTE);
          fleet.wake("porto");
          await fleet.apply({ on: "porto" }, REPORTS.down);
          await delay(5 * MINUTE);
        },
      ],
      [
        "an edited cluster label, whose pods are slow",
        async (fleet) => {
          fleet.relabel("oslo", "large");
          await fleet.apply(OSLO, REPORTS.down);
          await delay(9 * MINUTE);
        },
      ],
      [
        "a store that wakes, and is slow to start",
        async (fleet) => {
          fleet.goDark("oslo");
          await fleet.rollOut("b");
          await delay(600 * MINUTE);
          fleet.wake("oslo");
          await delay(3 * MINUTE);
          await fleet.apply(OSLO, REPORTS.down);
          await delay(9 * MINUTE);
        },
      ],
      [
        "a store with an old hand edit that has just gone dark",
        async (fleet) => {
          await fleet.report(OSLO, REPORTS.edited);
          fleet.goDark("oslo");
          await fleet.rollOut("b");
          await delay(60 * MINUTE);
          fleet.wake("oslo");
        },
      ],
      [
        "a store that switches off while its pods start",
        async (fleet) => {
          await fleet.push("b");
          await fleet.apply(OSLO, REPORTS.up(3));
          fleet.goDark("oslo");
          await fleet.apply();
          await delay(60 * MINUTE);
          fleet.wake("oslo");
        },
      ],
      [
        "a store that switches off in a scale-up, and a commit to another Bundle",
        async (fleet) => {
          await fleet.report({ ...OSLO, of: "app" }, REPORTS.up(3));
          fleet.goDark("oslo");
          await delay(60 * MINUTE);
          await fleet.rollOut("b", { db: "b" });
          expect(await fleet.lastGood()).toBe("b");
          fleet.wake("oslo");
        },
        { bundles: ["app", "db"] },
      ],
      [
        "replicas that start one by one for half an hour",
        async (fleet) => {
          await fleet.push("b");
          await fleet.apply({}, REPORTS.down);
          for (let count = 1; count < 30; count++) await delay(MINUTE).then(() => fleet.report({}, REPORTS.up(count)));
        },
      ],
      [
        "a hook of 29 minutes, within Helm's timeout",
        async (fleet) => {
          await fleet.push("b");
          await delay(29 * MINUTE);
        },
        { helm: { timeoutSeconds: 1800 } },
      ],
      [
        "the error of a commit that ends only after its fix was pushed",
        async (fleet) => {
          await fleet.push("b");
          await fleet.push("c");
          await fleet.refuse({}, FAILED_HOOK);
          await delay(4 * MINUTE);
        },
      ],
      [
        "a chain of dependencies that advances for half an hour",
        async (fleet) => {
          await fleet.push("b");
          for (const [index, name] of fleet.bundles.slice(1).entries())
            await fleet.refuse({ of: name }, `dependent bundle(s) are not ready: [${fleet.bundles[index]}]`);
          for (const of of fleet.bundles) {
            await fleet.apply({ of }, REPORTS.down);
            await delay(8 * MINUTE);
            await fleet.report({ of }, REPORTS.ready);
          }
        },
        { bundles: ["db", "queue", "api", "web"] },
      ],
    ])
      story(
        `for ${what}`,
        async (fleet) => {
          await script(fleet);
          await fleet.apply();
          await fleet.report({}, REPORTS.ready);
          await delay(2 * MINUTE);
          expect([alarms(await fleet.told()), (await fleet.record()).verdict]).toEqual([[], "live"]);
        },
        site,
      );

    story("and no red for the commits after a store has overstayed", async (fleet) => {
      fleet.goDark("oslo", "1h");
      await delay(20 * MINUTE);
      await fleet.rollOut("b");
      await delay(60 * MINUTE);
      await fleet.rollOut("c");
      const { colours, statuses } = await fleet.told();
      expect(colours).toEqual({ a: "success", b: "success", c: "pending" });
      expect(statuses.at(-1).description).toContain("live on 1 of 2");

      // What then goes wrong elsewhere is still told.
      await fleet.push("d");
      await fleet.apply(BERLIN, REPORTS.down);
      await delay(11 * MINUTE);
      expect((await fleet.told()).colours.d).toBe("failure");
    });

    story(
      "and no red for a commit that follows a hand edit in another Bundle",
      async (fleet) => {
        await fleet.report({ ...OSLO, of: "db" }, REPORTS.edited);
        await delay(2 * MINUTE);
        await fleet.rollOut("b", { app: "b" });
        expect((await fleet.told()).colours.b).toBe("pending");
        await fleet.report({}, REPORTS.ready);
        await delay(2000);
        expect((await fleet.told()).colours.b).toBe("success");
      },
      { bundles: ["app", "db"] },
    );
  });

  describe("in a monorepo", () => {
    story("commits that change nothing take no blame, no row and no time", async (fleet) => {
      await fleet.push("b");
      await fleet.apply({}, REPORTS.down);
      for (let index = 1; index <= 16; index++) await delay(40_000).then(() => fleet.push(`r${index}`, README));
      await delay(MINUTE);
      const { chat, statuses } = await fleet.told();
      expect(await fleet.history()).toEqual(["a live", "b..r16 blocked"]);
      expect(chat.map(({ text }) => text)).toEqual(["w/shop: blocked"]);
      expect(JSON.stringify(chat)).toContain(`/commit/${commitOf("b")}`);
      expect(statuses.at(-1)).toMatchObject({
        label: "r16",
        state: "failure",
        description: expect.stringContaining(short("b")),
      });
    });

    story("chat hears of a release that goes live under the next commit", async (fleet) => {
      await fleet.push("b");
      await delay(MINUTE);
      await fleet.rollOut("readme", README);
      await fleet.rollOut("another", README);
      expect([await fleet.history(), (await fleet.told()).chat.map(({ text }) => text)]).toEqual([
        ["a live", "b..another live"],
        ["w/shop: live"],
      ]);
    });

    story("an error fails after the grace, however many commits come", async (fleet) => {
      await fleet.push("b");
      await fleet.refuse({}, FAILED_HOOK);
      for (let index = 1; index <= 3; index++) await delay(22_000).then(() => fleet.push(`r${index}`, README));
      await delay(2000);
      expect((await fleet.told()).events.at(-1)).toBe("failed r3");
    });

    story(
      "a commit to another Bundle takes no blame either",
      async (fleet) => {
        await fleet.push("b", { app: "b" });
        await delay(MINUTE);
        await fleet.push("c", { db: "c" });
        await fleet.apply({ of: "db" });
        await fleet.refuse({ of: "app" }, FAILED_HOOK);
        await delay(2 * MINUTE);
        expect(await fleet.record()).toMatchObject({ verdict: "failed", troubleBeganWith: commitOf("b") });
      },
      { bundles: ["app", "db"] },
    );

    story("both commits are named where the very next poll found another", async (fleet) => {
      await fleet.push("b");
      await fleet.refuse({}, FAILED_HOOK);
      await delay(10_000);
      await fleet.push("c", README);
      await delay(2 * MINUTE);
      expect((await fleet.record()).history[0]).toMatchObject({ revision: commitOf("b"), orRevision: commitOf("c") });
      expect((await fleet.told()).statuses.at(-1).description).toContain(`${short("b")} or ${short("c")}`);
    });

    story("commits whose Jobs fail of one cause are one rollout, with that reason", async (fleet) => {
      for (const label of ["b", "c", "d"]) await fleet.push(label, README, "bad yaml").then(() => delay(MINUTE));
      await fleet.rollOut("e", README);
      expect(await fleet.history()).toEqual(["a live", "b..d failed", "e live"]);
      expect((await fleet.record()).history[1].reason).toBe("the git Job failed: bad yaml");
      expect((await fleet.told()).chat.map(({ text }) => text)).toEqual(["w/shop: failed", "w/shop: recovered"]);
    });
  });

  story(
    "a cluster that is dark or paused runs what it last applied",
    async (fleet) => {
      fleet.goDark("oslo");
      await fleet.rollOut("b");
      fleet.pause("berlin");
      await fleet.restart();
      await fleet.rollOut("c");
      expect(fleet.judged().rollout.clusters.map(({ runs }) => fleet.labelOf(runs))).toEqual(["b", "a", "c"]);
    },
    { clusters: ["berlin", "oslo", "porto"] },
  );

  describe("within 20 minutes", () => {
    story("commits that Fleet never starts on are blocked, however many come", async (fleet) => {
      for (const label of ["b", "c", "d", "e"]) await fleet.poll(label).then(() => delay(4 * MINUTE));
      expect(alarms(await fleet.told())).toEqual(["blocked e"]);
      expect(fleet.judged().status.warnings[0]).toMatchObject({ type: "stalled" });
    });

    for (const minutes of [0, 7, 14.5])
      story(`one that a live agent never applies is blocked, ${minutes} minutes after a check-in`, async (fleet) => {
        await delay(minutes * MINUTE);
        await fleet.push("b");
        await fleet.apply(BERLIN);
        await delay(18 * MINUTE);
        expect(await fleet.history()).toEqual(["a live", "b blocked"]);
        await fleet.rollOut("c");
        expect((await fleet.record()).history[1]).toMatchObject({
          outcome: "blocked",
          reason: expect.stringContaining("not being applied"),
        });
      });
  });

  story("a source that is being deleted loses liveRevision, and tells only that", async (fleet) => {
    fleet.editRepo({ metadata: { deletionTimestamp: new Date().toISOString(), finalizers: ["fleet.cattle.io/x"] } });
    await delay(2000);
    expect((await fleet.record()).liveRevision).toBeUndefined();
    await delay(10 * MINUTE);
    expect((await fleet.told()).events).toEqual(["deleted a"]);
  });
});
