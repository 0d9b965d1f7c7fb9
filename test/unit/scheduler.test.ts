import { expect, test, vi } from "vitest";
import { Scheduler } from "../../infra/daemon/scheduler.ts";
import { delay, elapse, simulate, usePausedClock } from "../support/paused-clock.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));
usePausedClock();

const key = (name, size = 3, more) => ({ name, size, costMs: 5 + size / 2, group: "slice", notBefore: -1, ...more });
const keys = (count, size) => Array.from({ length: count }, (_, index) => key(`k${index}`, size));

/** `fails` gets a key's name and how often it has run. */
function scheduled({ jobMs = 1, fails = () => false, isClean = () => false } = {}) {
  const start = performance.now();
  const runs = [];
  const times = ({ name }) => runs.filter((run) => run.name === name).map(({ at }) => at);
  const scheduler = new Scheduler({
    plan(one) {
      if (isClean(one.name)) return undefined;
      runs.push({ name: one.name, at: performance.now() - start });
      return delay(jobMs).then(() => (fails(one.name, times(one).length) ? [one] : []));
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

test("a small key goes at once", async () => {
  const { scheduler, runs } = scheduled();
  scheduler.note(key("a"));
  await elapse(1);
  expect(runs).toEqual([{ name: "a", at: 0 }]);
});

test("a large key waits until it has been quiet for 3 s", async () => {
  const [{ times, keepChanging }, large] = [scheduled(), key("a", 500)];
  await keepChanging(20_000, 1000, large);
  await elapse(60_000);
  expect(times(large)).toEqual([22_000]);
});

test("a large key that keeps changing moves a minute after each run, and once more when it is quiet", async () => {
  const [{ times, keepChanging }, large] = [scheduled({ jobMs: 1500 }), key("a", 2000)];
  await keepChanging(150_000, 1000, large);
  await elapse(60_000);
  expect(times(large)).toEqual([60_000, 121_500, 152_000]);
});

test("large keys that keep changing together take turns, so that none stands still for much over a minute", async () => {
  const [{ times, keepChanging }, many] = [scheduled({ jobMs: 2500 }), keys(25, 2000)];
  await keepChanging(150_000, 1000, ...many);
  await elapse(60_000);
  const waits = many.flatMap((one) => times(one).map((at, run, all) => at - (all[run - 1] ?? 0)));
  expect(Math.max(...waits)).toBeLessThan(65_000);
  expect(many.filter((one) => times(one).length !== 3)).toEqual([]);
});

test("however many large keys keep changing, none runs more often than once a minute", async () => {
  const [{ times, keepChanging }, many] = [scheduled({ jobMs: 100 }), keys(200, 2000)];
  await keepChanging(200_000, 2000, ...many);
  const gaps = many.flatMap((one) =>
    times(one)
      .slice(1)
      .map((at, run) => at - times(one)[run]),
  );
  expect(gaps.length).toBeGreaterThanOrEqual(400);
  expect(Math.min(...gaps)).toBeGreaterThanOrEqual(60_000);
});

test("of the large keys that wait for a worker, the one that has waited longest goes first", async () => {
  const [{ scheduler, runs }, early, late] = [scheduled({ jobMs: 20_000 }), key("early", 50), key("late", 50)];
  for (const one of [...keys(4, 50), early]) scheduler.note(one);
  for (const one of [late, early]) {
    await elapse(1000);
    scheduler.note(one);
  }
  await elapse(60_000);
  expect(runs.slice(4).map(({ name }) => name)).toEqual(["early", "late"]);
});

test("a large key that changes again after each write slows down", async () => {
  const [{ times, keepChanging }, large] = [scheduled(), key("a", 2000)];
  await keepChanging(240_000, 4000, large);
  expect(times(large).filter((at) => at > 120_000).length).toBeLessThanOrEqual(4);
});

test("one pause in a long run of changes does not delay the last write", async () => {
  const [{ times, keepChanging }, large] = [scheduled(), key("a", 2000)];
  await keepChanging(100_000, 1000, large);
  await elapse(3000);
  await keepChanging(3000, 1000, large);
  await elapse(60_000);
  expect(times(large)).toEqual([60_000, 102_000, 108_000]);
});

test("a large key is not slowed while its lane has budget", async () => {
  const [{ times, keepChanging }, large] = [scheduled(), key("a", 50)];
  await keepChanging(16_000, 4000, large);
  await elapse(60_000);
  expect(times(large)).toEqual([3000, 8000, 15_000]);
});

test("a small key that keeps changing slows down to one run in 3 s, and delays no other", async () => {
  const [{ scheduler, times, keepChanging }, flapping, other] = [scheduled(), key("a"), key("b")];
  await keepChanging(10_000, 10, flapping);
  expect(times(flapping)).toEqual([0, 50, 250, 1050, 4050, 7050]);
  scheduler.note(other);
  await elapse(1);
  expect(times(other)).toEqual([10_000]);
});

test("keys that keep changing share one budget, and each still moves once a minute", async () => {
  const [{ runs, times, keepChanging }, many] = [scheduled(), keys(200, 10)];
  await keepChanging(130_000, 400, ...many);
  // The savings, then 25 ms a second at 10 ms each, beside the one run a minute.
  expect(runs.length).toBeLessThanOrEqual(50 + 130 * 2.5 + 2 * 200);
  expect(Math.min(...many.map((one) => times(one).length))).toBeGreaterThanOrEqual(2);
});

test("when the budget is spent, a key's second run waits for the lane's changes to end", async () => {
  const [{ scheduler, times, keepChanging }, many, busy] = [scheduled(), keys(400, 10), key("busy")];
  for (const wave of [0, 1]) {
    for (const one of many) scheduler.note(one);
    await keepChanging(wave ? 2000 : 1000, 100, busy);
  }
  expect(many.filter((one) => times(one).length > 1).length).toBeLessThan(10);
  await elapse(600);
  expect(many.filter((one) => times(one).length !== 2)).toEqual([]);
});

test("a key with nothing to do costs no budget", async () => {
  const { scheduler, runs } = scheduled({ isClean: (name) => name !== "last" });
  for (const one of [...keys(1000), key("last")]) scheduler.note(one);
  await elapse(1);
  expect(runs).toEqual([{ name: "last", at: 0 }]);
});

test("small keys never wait behind large ones, of which four run at a time", async () => {
  const [{ scheduler, runs }, small] = [scheduled({ jobMs: 10_000 }), key("small")];
  for (const one of keys(5, 2000)) scheduler.note(one);
  await elapse(4000);
  scheduler.note(small);
  await elapse(20_000);
  expect(runs.map(({ at }) => at)).toEqual([3000, 3000, 3000, 3000, 4000, 13_000]);
});

test("a key runs one job at a time, and a change meanwhile brings another", async () => {
  const [{ scheduler, times }, one] = [scheduled({ jobMs: 1000 }), key("a")];
  scheduler.note(one);
  await elapse(10);
  expect([scheduler.note(one), scheduler.note(one)]).toEqual([false, true]);
  await elapse(5000);
  expect(times(one)).toEqual([0, 1000]);
});

test.each([
  [10, 12_000],
  [100, 60_000],
])("a key that yields waits while others write in its lane for %i s, a minute at most", async (seconds, at) => {
  const [{ scheduler, times }, one, other] = [scheduled(), key("a"), key("b")];
  scheduler.note(one, { yieldMs: 3000 });
  for (let second = 0; second < seconds; second++) {
    scheduler.note(other, { written: true });
    scheduler.forget(other);
    await elapse(1000);
  }
  await elapse(5000);
  expect([times(one), times(other)]).toEqual([[at], []]);
});

test("nothing runs before a key's own time", async () => {
  const one = key("a", 3, { notBefore: performance.now() + 300_000 });
  const { scheduler, times } = scheduled();
  scheduler.note(one);
  await elapse(400_000);
  expect(times(one)).toEqual([300_000]);
});

test("a failed key is tried again, ever more slowly, and reported while it keeps failing", async () => {
  const [{ scheduler, times }, one] = [scheduled({ jobMs: 0, fails: (_, run) => run < 5 }), key("a")];
  scheduler.note(one);
  await elapse(30_000);
  expect(scheduler.failing).toBe(true);
  await elapse(600_000);
  expect([times(one), scheduler.failing]).toEqual([[0, 1000, 6000, 22_000, 86_000], false]);
});

test("while all of a lane fails its retries go one by one, and the first success lets them all go", async () => {
  let down = true;
  const [{ scheduler, runs }, many] = [scheduled({ fails: () => down }), keys(300)];
  for (const one of many) scheduler.note(one);
  await elapse(120_000);
  expect(runs.length).toBeLessThanOrEqual(300 + 25);
  down = false;
  await elapse(20_000);
  expect([...scheduler.waitingSince("queue")]).toEqual([]);
});

test("draining starts what waits, and closing drops it", async () => {
  const [drained, closed] = [scheduled(), scheduled()];
  for (const { scheduler } of [drained, closed]) scheduler.note(key("a", 500));
  drained.scheduler.drain();
  await simulate(closed.scheduler.close(100));
  await elapse(10_000);
  expect([drained.runs, closed.runs]).toEqual([[{ name: "a", at: 0 }], []]);
});
