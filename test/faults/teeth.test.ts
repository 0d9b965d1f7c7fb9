import { afterEach, expect, test, vi } from "vitest";
import { Announcer } from "../../infra/forwarder/announcer.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { BrokenPromise } from "./history.ts";
import { scenario, simulatedHistory } from "./simulated.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));
afterEach(() => vi.restoreAllMocks());

function takeOut(method, isTakenOut) {
  const original = Announcer.prototype[method];
  vi.spyOn(Announcer.prototype, method).mockImplementation(function (...args) {
    if (!isTakenOut(...args)) original.apply(this, args);
  });
}

const MUTANTS = {
  "the announcement of owned-field changes": () => takeOut("change", ({ cause }) => cause.reason === "owned"),
  "the announcement of an object's old scope": () => takeOut("change", ({ cause }) => cause.reason === "left"),
  "the start-up sweep": () => takeOut("sweep", (_slice, reason) => reason === "start"),
  "the sweep after a relist": () => takeOut("sweep", (_slice, reason) => reason === "relist"),
};

test.each(Object.keys(MUTANTS))("the histories fail without %s", async (name) => {
  MUTANTS[name]();
  const histories = async () => {
    for (let seed = 0; seed < 300; seed++) await simulatedHistory(seed);
  };
  await expect(histories()).rejects.toThrow(BrokenPromise);
});

/** A reads; the input changes back; B finds the stored value right and writes nothing; A's stale write passes the lock. */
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

test("without the announcement of owned-field changes, that stale write stays", async () => {
  MUTANTS["the announcement of owned-field changes"]();
  expect(await changeAndChangeBack()).toEqual({ afterStaleWrite: 0, inTheEnd: 0 });
});
