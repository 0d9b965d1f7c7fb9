import { afterEach, expect, test, vi } from "vitest";
import { Scheduler } from "../../infra/daemon/engine/scheduler.ts";
import * as freshness from "../../infra/daemon/repairs/freshness.ts";
import * as triggers from "../../infra/daemon/repairs/triggers.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { BrokenPromise } from "./history.ts";
import { scenario, simulatedHistory } from "./simulated.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));
afterEach(() => vi.restoreAllMocks());

function skipCalls(method, isSkipped) {
  const original = Scheduler.prototype[method];
  vi.spyOn(Scheduler.prototype, method).mockImplementation(function (...args) {
    return isSkipped(...args) ? undefined : original.apply(this, args);
  });
}

function dropTriggers(isDropped) {
  const original = triggers.triggersOf;
  vi.spyOn(triggers, "triggersOf").mockImplementation((slice, store, change) =>
    original(slice, store, change).filter((trigger) => !isDropped(trigger, change)),
  );
}

const dropOwnedChanges = () => dropTriggers(({ reason }) => reason === "owned");
const dropRepeats = () => skipCalls("requeue", (_, afterMs) => afterMs > 1000);
const OVERWRITTEN = "a lagging input overwrote a right value";
const STALE = "a target differs from a fresh computation";

test.each([
  [
    "the version check on inputs",
    "embedded",
    () => vi.spyOn(freshness, "hasCaughtUp").mockReturnValue(true),
    OVERWRITTEN,
  ],
  ["the second announcement of a drift", "bus", dropRepeats, STALE],
  ["the changes of owned fields", "bus", dropOwnedChanges, OVERWRITTEN],
  ["an object's old scope", "embedded", () => dropTriggers(({ reason }) => reason === "left"), STALE],
  ["the sweep at the start", "embedded", () => skipCalls("note", ({ cause }) => cause.reason === "start"), STALE],
  ["what a relist finds changed", "embedded", () => dropTriggers((_, { relisted }) => relisted), STALE],
])("the histories fail without %s", async (_, mode, mutate, how) => {
  mutate();
  const broken = [];
  for (let seed = 0; seed < 300 && !broken.includes(how); seed++) {
    await simulatedHistory(seed, mode).catch((error) => {
      if (!(error instanceof BrokenPromise)) throw error;
      broken.push(error.what);
    });
  }
  expect(broken).toContain(how);
});

/** A reads; the input changes back; the forwarder finds the stored value right; A's stale write passes the lock. */
function changeAndChangeBack() {
  return scenario("bus", async (admin, installation) => {
    const cluster = make.fleetObject("Cluster", "w", "c", { labels: { env: "prod" } });
    const group = make.fleetObject("ClusterGroup", "w", "g", { spec: { selector: { matchLabels: { env: "prod" } } } });
    const count = async () => (await admin.get(group)).status.clusterCount;
    await admin.create(cluster, group);
    await installation.startProcess();
    await delay(10_000);

    installation.functionsTransport.beforeWrite = () => delay(5000);
    await admin.label(cluster, { env: null });
    await delay(1000);
    await admin.label(cluster, { env: "prod" });
    await delay(4500);
    const afterStaleWrite = await count();
    await delay(60_000);
    return { afterStaleWrite, inTheEnd: await count() };
  });
}

test("a stale write that passes the lock is put right", async () => {
  expect(await changeAndChangeBack()).toEqual({ afterStaleWrite: 0, inTheEnd: 1 });
});

test("without the changes of owned fields or a second announcement, that stale write stays", async () => {
  dropOwnedChanges();
  dropRepeats();
  expect(await changeAndChangeBack()).toEqual({ afterStaleWrite: 0, inTheEnd: 0 });
});
