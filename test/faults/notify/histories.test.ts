import { afterEach, expect, test, vi } from "vitest";
import * as queue from "../../../functions/notify/queue.ts";
import { Records } from "../../../functions/notify/records.ts";
import * as retry from "../../../functions/notify/retry.ts";
import { Round } from "../../../functions/notify/round.ts";
import * as routing from "../../../functions/notify/routing.ts";
import * as make from "../../support/objects.ts";
import { delay } from "../../support/paused-clock.ts";
import { recordOf } from "../../support/records.ts";
import { BrokenPromise } from "../history.ts";
import { MODES } from "../installation.ts";
import { notifyHistory, POSSIBLE_FAULTS } from "./history.ts";
import { FORGE, HOOK } from "./services.ts";
import { onSite } from "./site.ts";

vi.mock("node:timers/promises", () => import("../../support/paused-timers.ts"));
afterEach(() => vi.restoreAllMocks());

const FIRST = Number(process.env.FAULT_SEED ?? 0);
const COUNT = Math.ceil(Number(process.env.FAULT_HISTORIES ?? 200) / 8);

test.for(MODES)(
  `%s: notifications keep their promises over ${COUNT} histories from seed ${FIRST}`,
  { timeout: 60_000 + COUNT * 5000 },
  async (mode) => {
    const histories = [];
    for (let seed = FIRST; seed < FIRST + COUNT; seed++) histories.push(await notifyHistory(seed, mode));
    expect(Math.min(...histories.map(({ arrivals }) => arrivals))).toBeGreaterThan(20);
    if (COUNT < 25) return;
    const possible = POSSIBLE_FAULTS.filter((fault) => !(mode === "bus" ? /upgrade/ : /event|function/).test(fault));
    expect([...new Set(histories.flatMap(({ struck }) => [...struck]))].sort()).toEqual(possible.sort());
    expect(histories.filter(({ isHarmless }) => isHarmless).length).toBeGreaterThan(COUNT / 5);
  },
);

function wrap(object, name, wrapper) {
  const original = object[name];
  vi.spyOn(object, name).mockImplementation(function (...args) {
    return wrapper((...given) => original.apply(this, given), ...args);
  });
}

test.each([
  [
    "respect for another's claim",
    "bus",
    () => {
      vi.spyOn(Round.prototype, "isAlone").mockResolvedValue(true);
      vi.spyOn(queue, "claimOn").mockReturnValue(undefined);
      wrap(queue, "queueOf", (original, ...args) => {
        const { debts, ...rest } = original(...args);
        const unclaimed = debts.map((debt) => ({ ...debt, dueAt: debt.owed.notBefore }));
        return { ...rest, debts: unclaimed, heldUntil: rest.pause.until };
      });
    },
    /repeated without a fault|out of order/,
  ],
  [
    "the expiry of a claim",
    "embedded",
    () =>
      wrap(queue, "queueOf", (original, ...args) => {
        const all = original(...args);
        return all.debts.some(({ delivery }) => delivery.claim) ? { ...all, heldUntil: Date.now() + 1000 } : all;
      }),
    /lost|wrong status/,
  ],
  [
    "a retry",
    "embedded",
    () =>
      wrap(Round.prototype, "mark", (original, item, claim, _, ...rest) => original(item, claim, undefined, ...rest)),
    /lost|wrong status/,
  ],
  [
    "the time at which a destination was added",
    "embedded",
    () =>
      wrap(routing, "routed", (original, record, { audience, ...rest }) =>
        original(record, { ...rest, audience: new Map([...audience.keys()].map((one) => [one, 0])) }),
      ),
    /backlog/,
  ],
  [
    "that time in the records",
    "embedded",
    () => vi.spyOn(queue, "unverifiedQueues").mockReturnValue(new Map()),
    /lost/,
  ],
  [
    "a pause",
    "bus",
    () => vi.spyOn(retry, "pauseAfter").mockImplementation((...args) => ({ until: args[3], forMs: 0, failures: 0 })),
    /rate limit/,
  ],
  [
    "an id that lasts",
    "embedded",
    () =>
      wrap(routing, "noticesFor", (original, ...args) =>
        original(...args).map((one) => ({ ...one, id: `${Math.random()}` })),
      ),
    /ids/,
  ],
  [
    "a seal",
    "embedded",
    () =>
      wrap(
        queue,
        "queueOf",
        (original, records, { name }) => queue.unverifiedQueues(records).get(name) ?? original([], {}),
      ),
    /lost|wrong status/,
  ],
  [
    "setting aside a record that cannot be written",
    "bus",
    () => vi.spyOn(Records.prototype, "failureOf").mockReturnValue(undefined),
    /lost|wrong status/,
  ],
  [
    "giving up what is refused",
    "embedded",
    () =>
      wrap(
        retry,
        "retryOf",
        (original, owed, ...rest) => original(owed, ...rest) ?? { ...owed, notBefore: Date.now() + 60_000 },
      ),
    /lost|rest/,
  ],
  [
    "respect for a destination that only another replica knows",
    "embedded",
    () =>
      wrap(routing, "routed", (original, record, options) => {
        const { notified, drops } = original(record, options);
        const names = [...options.audience.keys()].map(({ name }) => name);
        const destinations = notified.destinations.filter(({ name }) => names.includes(name));
        return { notified: { ...notified, destinations }, drops };
      }),
    /lost|repeated|order/,
  ],
])("the histories fail without %s", async (_, mode, mutate, how) => {
  mutate();
  const histories = async () => {
    for (let seed = 0; seed < 200; seed++) await notifyHistory(seed, mode);
  };
  const error = await histories().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(BrokenPromise);
  expect(error.what).toMatch(how);
});

/** A process freezes as it has claimed a transition. Its claim expires, and another sends that one and the next. */
function frozenSender() {
  return onSite("embedded", async (site) => {
    await site.createSource("shop");
    site.configure(HOOK);
    await Promise.all([site.startProcess(), site.startProcess()]);
    const freezes = [60_000];
    wrap(Round.prototype, "isAlone", async (original, ...args) => {
      const won = await original(...args);
      await delay((won && freezes.pop()) || 0);
      return won;
    });
    await site.record("shop", { type: "started" }, { type: "live" });
    await delay(120_000);
    return site.services.arrivals.map(({ body }) => body.type.split(".").at(-1));
  });
}

test("a sender that wakes after its claim has expired sends nothing", async () => {
  expect(await frozenSender()).toEqual(["started", "live"]);
});

test("without a look at the clock, that sender undoes the order", async () => {
  vi.spyOn(Round.prototype, "mayStillSend").mockReturnValue(true);
  expect(await frozenSender()).toEqual(["started", "live", "started"]);
});

/** A process claims one record. Just then an older one is routed, which another process takes to be the first. */
function rivalSenders() {
  return onSite("bus", async (site) => {
    for (const name of ["a", "b"]) await site.createSource(name);
    site.configure(FORGE);
    await delay(1000);
    site.services.refuses = () => [429, { "retry-after": "60" }];
    const delays = [1000];
    wrap(Round.prototype, "claim", (original, ...args) => delay(delays.pop() ?? 0).then(() => original(...args)));
    await site.record("b", { type: "live" });
    const slow = site.invoke();
    await delay(100);
    await site.record("a", { type: "live" });
    const record = await site.admin.get(recordOf(make.gitRepo("w", "a")));
    const at = new Date(Date.now() - 200).toISOString();
    await site.admin.patch(record, { status: { transitions: [{ ...record.status.transitions[0], at }] } });
    await Promise.all([slow, site.invoke()]);
    return site.services.requests.length;
  });
}

test("two senders that begin with different records still obey one Retry-After, but not without a look for rivals", async () => {
  expect(await rivalSenders()).toBe(1);
  vi.restoreAllMocks();
  vi.spyOn(Round.prototype, "isAlone").mockResolvedValue(true);
  expect(await rivalSenders()).toBe(2);
});
