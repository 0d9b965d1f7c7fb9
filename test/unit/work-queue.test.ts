import { expect, test } from "vitest";
import { WorkQueue } from "../../infra/embedded/work-queue.ts";
import { delay, elapse, usePausedClock } from "../support/paused-clock.ts";

usePausedClock();

function queueWith(failsAt = () => false) {
  const start = performance.now();
  const runs = [];
  const work = async (job) => {
    runs.push([job, performance.now() - start]);
    await delay(100);
    return failsAt(runs.length) ? job : undefined;
  };
  return { runs, queue: new WorkQueue({ concurrency: 2, work, merge: (earlier, later) => `${earlier}+${later}` }) };
}

test("no more jobs run at once than the concurrency", async () => {
  const { queue, runs } = queueWith();
  for (const key of ["a", "b", "c"]) queue.add(key, key);
  await elapse(1000);
  expect(runs).toEqual([
    ["a", 0],
    ["b", 0],
    ["c", 100],
  ]);
});

test("a key runs one job at a time; those that come meanwhile merge, and keep their distance from it", async () => {
  const { queue, runs } = queueWith();
  queue.add("a", "1");
  await elapse(10);
  queue.add("a", "2");
  queue.add("a", "3");
  await elapse(1000);
  expect(runs).toEqual([
    ["1", 0],
    ["2+3", 110],
  ]);
});

test("a failed job is tried again, ever more slowly, until it succeeds", async () => {
  const { queue, runs } = queueWith((run) => run < 8);
  queue.add("a", "1");
  await elapse(600_000);
  expect(runs).toHaveLength(8);
  expect(runs[7][1] - runs[6][1]).toBeGreaterThan(6000);
});

test("a new job cuts the back-off short", async () => {
  const { queue, runs } = queueWith(() => true);
  queue.add("a", "1");
  await elapse(150);
  queue.add("a", "2");
  await elapse(1);
  expect(runs).toEqual([
    ["1", 0],
    ["1+2", 150],
  ]);
});
