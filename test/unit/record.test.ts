import { describe, expect, test } from "vitest";
import { lastOutcome, recordStatusSchema } from "../../events/record.ts";
import { objectName } from "../../events/scope.ts";
import { parseObject } from "../../functions/lib/kube/model.ts";
import { sizeOf } from "../../functions/lib/record/abridge.ts";
import { FLEET_ROLLOUT, recordName } from "../../functions/lib/record/fleet-rollout.ts";
import { rolloutsIn } from "../../functions/lib/record/history.ts";
import { compute } from "../../functions/rollout-record/compute.ts";
import { fitted } from "../../functions/rollout-record/fit.ts";
import fc from "../support/fast-check.ts";

const START = Date.parse("2026-05-01T12:00:00Z");
const iso = (seconds) => new Date(START + seconds * 1000).toISOString();
const cluster = (index) => ({ namespace: "w", name: `c-${index}`, displayName: `c-${index}` });
const warning = (type, health = "troubled", since = null) => ({
  type,
  health,
  message: type,
  detail: type,
  cause: type,
  since,
  predatesRevision: false,
  clusters: [cluster(0)],
});
const notLive = (verdict, health, ...warnings) => ({
  verdict,
  health,
  warnings,
  reason: warnings[0]?.type ?? "on its way",
  since: warnings[0]?.since ?? null,
  liveClusters: 1,
});
const LIVE = { verdict: "live", health: "healthy", warnings: [], reason: "", liveClusters: 3 };
const MOVING = notLive("progressing", "progressing");
const FAILED = { ...notLive("failed", "troubled", warning("job-failed")), setback: "rollout" };
const STARTING = notLive("progressing", "troubled", warning("not-ready"));
const HELD = notLive("blocked", "troubled", warning("rollout-held"));
const SILENT = notLive("blocked", "troubled", warning("agent-silent"));
const PAUSED = notLive("blocked", "suspended", warning("paused", "suspended"));

/** As the server stores it. */
const withoutNulls = (_, value) => value ?? undefined;
const parsed = (status) =>
  parseObject(
    FLEET_ROLLOUT,
    JSON.parse(JSON.stringify({ metadata: { namespace: "w", name: "gitrepo-shop" }, status }, withoutNulls)),
  );

/** One source, looked at once a second by a watcher that writes whenever the plan says so. */
class Story {
  now = START;
  uid = "one";
  watching = true;
  writes = [];
  told = [];
  record;
  #observed;

  get status() {
    return this.record.status;
  }

  get types() {
    return this.told.map(({ type }) => type);
  }

  /** The source stands so for some seconds. */
  is(revision, standing, seconds = 1) {
    const { content = revision, setback, crash, ...rest } = standing;
    const status = {
      ...{
        kind: "GitRepo",
        namespace: "w",
        name: "shop",
        since: null,
        unproven: false,
        liveElsewhere: false,
        fleetReady: true,
      },
      ...{ suspendedClusters: 0, targetedClusters: 3, behind: [], lastLive: null, notes: [], revision, ...rest },
    };
    for (let second = 0; second < seconds; second++, this.now += 1000) {
      const [source, held] = [
        { uid: this.uid, resourceVersion: "1", labels: {} },
        revision ? { revision, content } : undefined,
      ];
      const look = { source, status, setback, crash, held, lasting: [], memory: { timers: [], ...this.memory } };
      const plan = compute(this.record, look, this.#observe(status), this.now);
      if (plan.writeAt > this.now) continue;
      const last = plan.afresh ? 0 : (this.record.past.transitions.at(-1)?.sequence ?? 0);
      this.told.push(...plan.next.transitions.filter(({ sequence }) => sequence > last));
      this.writes.push(this.now);
      const notified = plan.afresh ? undefined : this.record.notified;
      this.record = parsed({ ...fitted(plan.next, notified, last), notified });
      expect(this.record.problem).toBeUndefined();
    }
    return this;
  }

  restart() {
    this.#observed = undefined;
    return this;
  }

  #observe({ revision, verdict, health }) {
    const [before, at] = [this.#observed, this.now];
    const same = before?.revision === revision && before.verdict === verdict && before.health === health;
    const wantedAt = before && (before.revision === revision ? before.wantedAt : at);
    const changed = { revision, verdict, health, wantedAt, since: at, sawChange: before !== undefined, timers: [] };
    this.#observed = { ...(same ? before : changed), at };
    return this.watching ? this.#observed : undefined;
  }
}

/** A source that was found live at `a`, ten minutes ago. */
function settled() {
  const story = new Story().is("a", LIVE, 600);
  return Object.assign(story, { writes: [], told: [] });
}

describe("history", () => {
  test("what is found at the first start has no time, and is one initial transition", () => {
    const { status, told } = new Story().is("a", LIVE, 600);
    expect(status).toMatchObject({ liveRevision: "a", lastLive: { revision: "a", at: null } });
    expect(status.stateSince).toBeUndefined();
    expect(status.history).toEqual([
      { revision: "a", content: "a", outcome: "live", initial: true, recordedAt: iso(0), updatedAt: iso(0) },
    ]);
    expect(told).toMatchObject([{ sequence: 1, type: "live", initial: true }]);
  });

  test("a rollout that is seen has its times, and liveRevision goes with its start", () => {
    const story = settled().is("b", MOVING, 5);
    expect(story.status.liveRevision).toBeUndefined();
    expect(story.status.lastLive.revision).toBe("a");
    story.is("b", LIVE, 600);
    expect(story.status).toMatchObject({
      liveRevision: "b",
      lastLive: { revision: "b", at: iso(605) },
      stateSince: iso(605),
    });
    expect(story.status.history[0]).toMatchObject({ outcome: "live", wantedAt: iso(600), endedAt: iso(605) });
    expect(story.types).toEqual(["started", "live"]);
    expect(story.writes).toHaveLength(2);
  });

  test.each([
    ["while nobody watched", (story) => story.restart()],
    ["for a backfill", (story) => Object.assign(story, { watching: false })],
  ])("a rollout that happened %s is told, with no time", (_, interrupt) => {
    const { status, told } = interrupt(settled()).is("b", LIVE);
    expect(status.history[0]).toEqual({
      revision: "b",
      content: "b",
      outcome: "live",
      recordedAt: iso(600),
      updatedAt: iso(600),
    });
    expect(told.map(({ type, initial }) => [type, initial])).toEqual([
      ["started", undefined],
      ["live", undefined],
    ]);
  });

  test("a replaced revision is superseded with its last status, unless it failed", () => {
    const story = settled().is("b", STARTING, 5).is("c", FAILED).is("d", MOVING);
    expect(story.told.map(({ type, status }) => `${type} ${status.revision}`)).toEqual([
      ...["started b", "superseded b", "started c", "failed c", "started d"],
    ]);
    expect(story.status.history.slice(1, 3)).toMatchObject([
      { revision: "c", outcome: "failed", reason: "job-failed" },
      { revision: "b", outcome: "superseded", reason: "not-ready", endedAt: iso(605) },
    ]);
  });

  test("a rollback is a new entry", () => {
    const { status, told } = settled().is("b", FAILED).is("a", MOVING).is("a", LIVE);
    expect(status.history.map(({ revision, rollback }) => [revision, rollback])).toEqual([
      ["a", true],
      ["b", undefined],
      ["a", undefined],
    ]);
    expect(told.at(-1)).toMatchObject({ type: "live", rollback: true });
    // It mends a failure, so it is news.
    expect(told.at(-1).unchanged).toBeUndefined();
    expect(status.lastLive).toEqual({ revision: "a", at: iso(602) });
  });

  test("a commit with the content of the live one before is unchanged", () => {
    expect(
      settled()
        .is("b", { ...LIVE, content: "a" })
        .told.at(-1),
    ).toMatchObject({ type: "live", unchanged: true });
  });

  test("a revision that breaks is degraded, and stays one that went live", () => {
    const story = settled().is("a", STARTING, 59);
    expect([story.status.liveRevision, story.types]).toEqual([undefined, []]);
    story.is("a", { ...STARTING, setback: "breakage" }, 2);
    expect(story.status.history).toMatchObject([{ outcome: "live", degraded: true, reason: "not-ready" }]);
    story.is("a", LIVE);
    expect(story.types).toEqual(["degraded", "recovered"]);
    expect(story.status).toMatchObject({ liveRevision: "a", lastLive: { revision: "a", at: null } });
    expect(story.status.history[0].degraded).toBeUndefined();
  });

  test("a moment without a revision is no rollout", () => {
    const { status, types } = settled().is(null, MOVING, 3).is("a", LIVE);
    expect([status.history.length, status.liveRevision, types]).toEqual([1, "a", []]);
  });

  test("a source that is made again goes on with its record, and is no news while it runs the same", () => {
    const story = Object.assign(settled().is("b", LIVE, 600), { uid: "two", told: [] }).is("b", LIVE, 600);
    expect([story.status.uid, story.types]).toEqual(["two", []]);
    expect(story.is("c", MOVING).status).toMatchObject({
      lastLive: { revision: "b" },
      history: [{ revision: "c" }, { revision: "b" }, { revision: "a" }],
    });
    expect(story.told).toMatchObject([{ type: "started", sequence: 4 }]);
  });

  test("a record with a later release's type of warning is read, and goes on", () => {
    const story = settled().is("b", { ...FAILED, warnings: [warning("disk-full")] }, 60);
    expect(story.status.transitions.at(-1).status.warnings).toMatchObject([{ type: "disk-full" }]);
    expect(story.is("c", LIVE, 60).types).toEqual(["started", "failed", "started", "live"]);
  });

  test("a later release's type of transition is kept, and is no outcome", () => {
    const story = settled();
    const [live] = story.status.transitions;
    story.record = parsed({ ...story.status, transitions: [live, { ...live, sequence: 2, type: "audited" }] });
    expect(lastOutcome(story.status.transitions)).toEqual(live);
    expect(story.is("b", MOVING).status.transitions.map(({ type }) => type)).toEqual(["live", "audited", "started"]);
  });

  test("a malformed record keeps the entries that can be read", () => {
    const story = settled().is("b", LIVE);
    const history = [...story.status.history, { revision: 7 }];
    story.record = parsed({ ...story.status, verdict: 3, history });
    expect(story.record.problem).toContain("verdict");
    story.is("b", LIVE);
    expect(story.status.history.map(({ revision }) => revision)).toEqual(["b", "a"]);
    // Some of them may be owed, and none is told again.
    expect([story.status.transitions.map(({ sequence }) => sequence), story.types]).toEqual([
      [1, 2, 3],
      ["started", "live"],
    ]);
  });

  test("`--since` takes what began, ended or broke in that time, and not what was only found", () => {
    const story = settled().is("b", LIVE, 600);
    const since = (seconds) => rolloutsIn([story.record], START + seconds * 1000).map(({ revision }) => revision);
    expect([since(0), since(700)]).toEqual([["b"], []]);
    story.is("b", { ...FAILED, setback: "breakage" });
    expect(since(700)).toEqual(["b"]);
  });
});

describe("no false alarm", () => {
  test("stores that wake one by one are suspended once, and a retry fails once", () => {
    const [waking, retrying] = [settled(), settled()];
    for (let turn = 0; turn < 5; turn++) {
      waking.is("b", PAUSED, 100).is("b", MOVING, 100);
      retrying.is("b", FAILED, 100).is("b", { ...STARTING, setback: "rollout" }, 700);
    }
    expect([waking.types, retrying.types]).toEqual([
      ["started", "suspended"],
      ["started", "failed"],
    ]);
  });

  test("a trouble from before the first start is initial, even if it fails only later", () => {
    const failing = { ...STARTING, since: iso(-5), warnings: [warning("deploy-error", "troubled", iso(-5))] };
    const { told } = new Story()
      .is("a", failing, 55)
      .is("a", { ...failing, verdict: "failed", setback: "rollout" })
      .is("a", LIVE);
    expect(told.map(({ type, initial }) => [type, initial])).toEqual([
      ["started", true],
      ["failed", true],
      ["live", undefined],
    ]);
  });
});

describe("bounds", () => {
  const standings = fc.constantFrom(MOVING, FAILED, STARTING, HELD, SILENT, PAUSED, { ...MOVING, liveClusters: 2 });
  const steps = (standing) => fc.array(fc.tuple(standing, fc.integer({ min: 1, max: 40 })), { maxLength: 25 });

  test("a rollout takes at most four writes and one more a minute, and none at rest", () => {
    fc.assert(
      fc.property(steps(standings), (all) => {
        const story = settled();
        const startedAt = story.now;
        for (const [standing, seconds] of all) story.is("b", standing, seconds);
        const minutes = Math.floor((story.now - startedAt) / 60_000);
        expect(story.is("b", LIVE, 300).writes.length).toBeLessThanOrEqual(4 + minutes);
      }),
      { numRuns: 60 },
    );
  });

  test("a workload that flaps is written about once a minute, and is never live in the record while it is not", () => {
    const story = settled();
    for (let turn = 0; turn < 120; turn++) {
      expect(story.is("a", STARTING, 3).status.liveRevision).toBeUndefined();
      story.is("a", LIVE, 2);
    }
    expect(story.writes.length).toBeLessThanOrEqual(5 + 10);
    expect(story.is("a", LIVE, 120).status.liveRevision).toBe("a");
  });

  test("a message that only counts the hours is not written", () => {
    const silent = (hours) => ({
      ...LIVE,
      health: "troubled",
      warnings: [{ ...warning("agent-silent"), message: `${hours} h` }],
    });
    expect(settled().is("a", silent(1), 100).is("a", silent(2), 100).writes).toHaveLength(1);
  });

  function afterRollouts(count, standing, notified, memory) {
    const story = Object.assign(settled(), { memory });
    story.record = { ...story.record, notified };
    for (let index = 0; index < count; index++) story.is(`r${index}`, standing);
    return story.status;
  }

  test("the history has 50 rollouts, and transitions are kept while they are owed", () => {
    const sequences = (status) => [status.transitions[0].sequence, status.transitions.length];
    const unread = afterRollouts(60, LIVE);
    expect([unread.history.length, ...sequences(unread)]).toEqual([50, 114, 8]);
    expect(sequences(afterRollouts(20, LIVE, { sequence: 3 }))).toEqual([4, 38]);
  });

  test.each(["€", "<"])("the size is bounded whatever the site, and the outage, with messages of %s", (char) => {
    const long = (index, length) => String(index).padStart(length, "n");
    const clusters = Array.from({ length: 2000 }, (_, index) => ({
      namespace: long(0, 63),
      name: long(index, 253),
      displayName: long(index, 253),
    }));
    const text = char.repeat(20_000);
    const huge = { ...warning("deploy-error"), message: text, detail: text, cause: text, clusters };
    const standing = {
      ...FAILED,
      reason: text,
      behind: clusters,
      warnings: Array(50).fill(huge),
      notes: Array(50).fill(text),
    };
    const each = (make) => clusters.map((_, index) => make(index));
    const part = { given: "g", helmRelease: 1, moving: true, mostReady: 0, touched: true };
    const memory = {
      timers: each((index) => ({ key: long(index, 200), startedAt: index })),
      parts: each((index) => ({
        ...part,
        bundle: long(index, 63),
        namespace: long(index, 63),
        applied: long(index, 8),
      })),
      runs: each((index) => ({ revision: long(index, 64), applied: [long(index, 8)] })),
      origins: each((index) => ({ bundle: long(index, 63), digest: "d", revision: long(index, 64) })),
    };
    const status = afterRollouts(30, standing, { sequence: 0 }, memory);
    expect(sizeOf(status)).toBeLessThan(29 * 1024);
    expect(recordStatusSchema.parse(status).transitions.at(-1).sequence).toBe(61);
    expect(status.memory.unlisted).toEqual([{ touched: true }]);
  });
});

test("a long source name gets a valid record name of its own", () => {
  const names = [244, 245, 246, 253].flatMap((length) =>
    ["a", "b"].map((end) => `${"x".repeat(227)}.${end.padStart(length - 228, "y")}`),
  );
  const records = names.map((name) => recordName({ kind: "GitRepo", name }));
  // Also a source that is named after another's record.
  records.push(recordName({ kind: "GitRepo", name: records.at(-1).slice("gitrepo-".length) }));
  expect(records.filter((name) => !objectName.safeParse(name).success)).toEqual([]);
  expect(new Set(records).size).toBe(records.length);
  expect(recordName({ kind: "HelmOp", name: "redis" })).toBe("helmop-redis");
});
