import { expect, test, vi } from "vitest";
import { Queue } from "../../infra/daemon/engine/queue.ts";
import { DONE, Scheduler } from "../../infra/daemon/engine/scheduler.ts";
import { delay, elapse, simulate, usePausedClock } from "../support/paused-clock.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));
usePausedClock();

const MINUTE = 60_000;
const FAILED = { type: "failed" };
const key = (name, size = 3, more) => ({ name, size, costMs: 5 + size / 2, group: "slice", notBefore: -1, ...more });
const keys = (count, size) => Array.from({ length: count }, (_, index) => key(`k${index}`, size));
const gapsIn = (times) => times.slice(1).map((at, index) => at - times[index]);

/** `result` gets a key's name and how often it has run. */
function scheduled({ jobMs = 1, result = () => DONE, isClean = () => false } = {}) {
  const start = performance.now();
  const runs = [];
  const times = ({ name }) => runs.filter((run) => run.name === name).map(({ at }) => at);
  const scheduler = new Scheduler({
    plan(one) {
      if (isClean(one.name)) return undefined;
      runs.push({ name: one.name, at: performance.now() - start });
      return { keys: [one], results: delay(jobMs).then(() => [result(one.name, times(one).length)]) };
    },
  });
  const keepChanging = async (ms, everyMs, ...changing) => {
    for (let elapsed = 0; elapsed < ms; elapsed += everyMs) {
      for (const one of changing) scheduler.note(one);
      await elapse(everyMs);
    }
  };
  return { scheduler, runs, times, keepChanging };
}

test("the queue gives keys in the order of their latest times", async () => {
  const [queue, now] = [new Queue(() => {}), performance.now()];
  for (const name of ["later", "sooner", "same", "deleted"]) queue.set(name, now + 200);
  queue.set("later", now + 300);
  queue.set("sooner", now + 100);
  queue.delete("deleted");
  await elapse(250);
  expect([...queue.due]).toEqual(["sooner", "same"]);
  queue.set("sooner", now);
  await elapse(100);
  expect([...queue.due]).toEqual(["sooner", "same", "later"]);
});

test("a small key goes at once", async () => {
  const { scheduler, runs } = scheduled();
  scheduler.note(key("a"));
  await elapse(1);
  expect(runs).toEqual([{ name: "a", at: 0 }]);
});

test("a large key runs once for a burst of changes, within seconds of its end", async () => {
  const [{ times, keepChanging }, large] = [scheduled(), key("a", 500)];
  await keepChanging(20_000, 1000, large);
  expect(times(large)).toEqual([]);
  await elapse(4000);
  expect(times(large)).toHaveLength(1);
  await elapse(10 * MINUTE);
  expect(times(large)).toHaveLength(1);
});

test("25 large keys that keep changing run once for each minute begun, and none stands still for 90 s", async () => {
  const [{ times, keepChanging }, many] = [scheduled({ jobMs: 2500 }), keys(25, 2000)];
  await keepChanging(4.5 * MINUTE, 1000, ...many);
  await elapse(MINUTE);
  for (const one of many) {
    expect(times(one).length).toBeLessThanOrEqual(5);
    expect(times(one).at(-1)).toBeGreaterThanOrEqual(4.5 * MINUTE - 1000);
    expect(Math.max(...gapsIn([0, ...times(one)]))).toBeLessThan(90_000);
  }
});

test("a large key that changes again after each write takes about a twentieth of a core at most", async () => {
  const [{ times, keepChanging }, large] = [scheduled(), key("a", 2000)];
  await keepChanging(10 * MINUTE, 4000, large);
  expect(times(large).length).toBeGreaterThanOrEqual(10);
  expect((times(large).length * large.costMs) / (10 * MINUTE)).toBeLessThan(0.06);
});

test("a small key that keeps changing keeps to the budget, and delays another by a second at most", async () => {
  const [{ scheduler, times, keepChanging }, flapping, other] = [scheduled(), key("a"), key("b")];
  await keepChanging(2 * MINUTE, 50, flapping);
  expect((times(flapping).length * flapping.costMs) / (2 * MINUTE)).toBeLessThan(0.035);
  for (const runs of [1, 2, 3]) {
    scheduler.note(other);
    await keepChanging(1000, 50, flapping);
    expect(times(other)).toHaveLength(runs);
  }
});

test("keys that keep changing share one budget, and each still moves once a minute", async () => {
  const [{ runs, times, keepChanging }, many] = [scheduled(), keys(200, 10)];
  await keepChanging(130_000, 400, ...many);
  expect(runs.length).toBeLessThanOrEqual(4 * many.length);
  expect(Math.min(...many.map((one) => times(one).length))).toBeGreaterThanOrEqual(2);
});

test("when the budget is spent, a key's second run waits for the lane's changes to end", async () => {
  const [{ scheduler, times, keepChanging }, many, busy] = [scheduled(), keys(400, 10), key("busy")];
  for (const wave of [0, 1]) {
    for (const one of many) scheduler.note(one);
    await keepChanging(wave ? 2000 : 1000, 100, busy);
  }
  expect(many.filter((one) => times(one).length > 1).length).toBeLessThan(10);
  await elapse(1000);
  expect(many.filter((one) => times(one).length !== 2)).toEqual([]);
});

test("a key with nothing to do costs no budget", async () => {
  const { scheduler, runs } = scheduled({ isClean: (name) => name !== "last" });
  for (const one of [...keys(1000), key("last")]) scheduler.note(one);
  await elapse(1);
  expect(runs).toEqual([{ name: "last", at: 0 }]);
});

test("small keys never wait behind large ones, of which only a few run at a time", async () => {
  const [{ scheduler, runs, times }, small] = [scheduled({ jobMs: MINUTE }), key("small")];
  for (const one of keys(20, 2000)) scheduler.note(one);
  await elapse(10_000);
  expect(runs.length).toBeGreaterThan(0);
  expect(runs.length).toBeLessThanOrEqual(4);
  scheduler.note(small);
  await elapse(1);
  expect(times(small)).toHaveLength(1);
});

test("a key runs one job at a time, and a change meanwhile brings another", async () => {
  const [{ scheduler, times }, one] = [scheduled({ jobMs: 1000 }), key("a")];
  scheduler.note(one);
  await elapse(10);
  expect([scheduler.note(one), scheduler.note(one)]).toEqual([false, true]);
  await elapse(5000);
  expect(times(one)).toHaveLength(2);
  expect(gapsIn(times(one))[0]).toBeGreaterThanOrEqual(1000);
});

test.each([
  [10, 10_000, 15_000],
  [100, 30_000, MINUTE],
])("a key that yields waits while others write in its lane for %i s, a minute at most", async (seconds, from, to) => {
  const [{ scheduler, times }, one, other] = [scheduled(), key("a"), key("b")];
  scheduler.note(one, { yieldMs: 3000 });
  for (let second = 0; second < seconds; second++) {
    scheduler.note(other, { written: true });
    scheduler.forget(other);
    await elapse(1000);
  }
  await elapse(5000);
  expect([times(one).map((at) => at >= from && at <= to), times(other)]).toEqual([[true], []]);
});

test("nothing runs before a key's own time", async () => {
  const one = key("a", 3, { notBefore: performance.now() + 300_000 });
  const { scheduler, times } = scheduled();
  scheduler.note(one);
  scheduler.requeue(one, 0);
  await elapse(400_000);
  expect(times(one)).toEqual([300_000]);
});

test("a job that asks to run again does so on time, though its key is large and keeps changing", async () => {
  const result = (_, run) => (run < 5 ? { type: "again", afterMs: 2000 } : DONE);
  const [{ scheduler, times, keepChanging }, large] = [scheduled({ jobMs: 0, result }), key("a", 2000)];
  scheduler.requeue(large, 0);
  await keepChanging(7000, 100, large);
  expect(scheduler.failing).toBeUndefined();
  await keepChanging(20_000, 100, large);
  expect(gapsIn(times(large))).toEqual(Array(4).fill(2000));
});

test("a failed key is tried again, ever more slowly, and reported while it keeps failing", async () => {
  let down = true;
  const [{ scheduler, times }, one] = [scheduled({ result: () => (down ? FAILED : DONE) }), key("a")];
  scheduler.note(one);
  await elapse(500);
  expect(scheduler.failing).toBeUndefined();
  await elapse(60 * MINUTE);
  const gaps = gapsIn(times(one));
  expect([scheduler.failing, gaps[0] < 2000, gaps.length < 20]).toEqual([one, true, true]);
  expect(gaps).toEqual(gaps.toSorted((a, b) => a - b));
  down = false;
  await elapse(5 * MINUTE + 1000);
  expect(scheduler.failing).toBeUndefined();
});

test.each([1, 3])("keys that always fail do not delay the retries of one that fails %i times", async (failures) => {
  const result = (name, run) => (name === "other" && run > failures ? DONE : FAILED);
  const [alone, beside, other] = [scheduled({ result }), scheduled({ result }), key("other")];
  for (const one of keys(59)) beside.scheduler.note(one);
  await elapse(10 * MINUTE);
  for (const { scheduler } of [alone, beside]) scheduler.note(other);
  await elapse(MINUTE);
  expect(alone.times(other)).toHaveLength(failures + 1);
  expect(beside.times(other).at(-1)).toBeLessThan(alone.times(other).at(-1) + 1000);
  expect(beside.times(other)).toHaveLength(failures + 1);
});

test("draining starts what waits, and closing drops it", async () => {
  const [drained, closed] = [scheduled(), scheduled()];
  for (const { scheduler } of [drained, closed]) scheduler.note(key("a", 500));
  drained.scheduler.drain();
  await simulate(closed.scheduler.close(100));
  await elapse(10_000);
  expect([drained.runs, closed.runs]).toEqual([[{ name: "a", at: 0 }], []]);
});
