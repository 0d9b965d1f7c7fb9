import { expect, test, vi } from "vitest";
import { changeEvent } from "../../events/change-event.ts";
import { Outbox } from "../../infra/daemon/engine/outbox.ts";
import { delay, elapse, simulate, usePausedClock } from "../support/paused-clock.ts";
import { recordingTelemetry } from "../support/telemetry.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));
usePausedClock();

const event = (namespace) => changeEvent("slice", { namespace }, { reason: "changed" });

/** `refuses` gets each event's namespace and the number of the call. */
function outboxWith(refuses = () => false) {
  const calls = [];
  const start = performance.now();
  const publish = async (events) => {
    const names = events.map(({ detail }) => detail.scope.namespace);
    calls.push({ names, events, at: performance.now() - start });
    await delay(10);
    return names.map((name) => (refuses(name, calls.length) ? "refused" : undefined));
  };
  return { calls, outbox: new Outbox({ batchSize: 10, publish }, recordingTelemetry(), ["slice"]) };
}

test("a lone event does not wait, and those that come meanwhile fill batches", async () => {
  const { outbox, calls } = outboxWith();
  void outbox.send(event("first"));
  await elapse(1);
  for (let index = 0; index < 25; index++) void outbox.send(event(`n${index}`));
  await elapse(100);
  expect(calls.map(({ names, at }) => [names.length, at])).toEqual([
    [1, 0],
    [10, 10],
    [10, 20],
    [5, 30],
  ]);
});

test("only the failed entries are sent again", async () => {
  const { outbox, calls } = outboxWith((name, call) => name === "b" && call === 1);
  for (const name of ["a", "b", "c"]) void outbox.send(event(name));
  await elapse(1000);
  expect(calls.map(({ names }) => names)).toEqual([["a", "b", "c"], ["b"]]);
});

test("sending ends when the event has been accepted, and no sooner", async () => {
  const { outbox, calls } = outboxWith((_, call) => call < 3);
  await simulate(outbox.send(event("a")));
  expect(calls).toHaveLength(3);
});

test("the back-off grows while nothing is accepted, and any progress resets it", async () => {
  const { outbox, calls } = outboxWith((name, call) => name === "stuck" || call < 9);
  void outbox.send(event("stuck"));
  void outbox.send(event("a"));
  await elapse(60_000);
  const waitAfter = (call) => calls[call].at - calls[call - 1].at;
  expect(waitAfter(8)).toBeGreaterThan(5000);
  expect(waitAfter(9)).toBe(10);
  expect(waitAfter(10)).toBeLessThan(250);
});

test("entries that always fail hold up no other", async () => {
  const { outbox } = outboxWith((name) => name.startsWith("stuck"));
  for (let index = 0; index < 10; index++) void outbox.send(event(`stuck${index}`));
  void outbox.send(event("last"));
  await elapse(1000);
  expect([...outbox.waitingSince()]).toHaveLength(10);
});

test("an event that has become needless is not sent again", async () => {
  const { outbox, calls } = outboxWith(() => true);
  await simulate(outbox.send(event("a"), delay(5)));
  await elapse(60_000);
  expect([calls.length, outbox.stalled]).toEqual([1, false]);
});

test("closing cuts a back-off short, and gives up after the grace period", async () => {
  let down = true;
  const { outbox } = outboxWith((name) => down || name === "stuck");
  void outbox.send(event("a"));
  void outbox.send(event("stuck"));
  await elapse(60_000);
  down = false;
  expect(await simulate(outbox.close(100))).toBe(1);
});
