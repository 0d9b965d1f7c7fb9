import { expect, test, vi } from "vitest";
import { Pacer } from "../../infra/forwarder/pacer.ts";
import { usePausedClock } from "../support/paused-clock.ts";

usePausedClock();

function paced(defaults = {}) {
  const start = performance.now();
  const seen = { at: [], items: [], contested: [] };
  const pacer = new Pacer({
    announce(item) {
      seen.at.push(performance.now() - start);
      seen.items.push(item);
    },
    merged() {},
    contested: (_, contested) => seen.contested.push(contested),
  });
  let changes = 0;
  /** `swings` names a target whose owned fields go to and fro. */
  const note = (change) => {
    const { swings, ...rest } = { ...defaults, ...change };
    pacer.note({
      key: "scope",
      item: "change",
      inputs: 1,
      owned: swings && { target: swings, value: changes++ % 2 },
      ...rest,
    });
  };
  const keepChanging = (ms, change) => {
    for (let elapsed = 0; elapsed < ms; elapsed += 10) {
      note(change);
      vi.advanceTimersByTime(10);
    }
  };
  /** After each announcement comes our write, and the rival's. */
  const fight = (ms) => {
    for (let elapsed = 0, answered = -1; elapsed < ms; elapsed += 10) {
      if (answered < seen.at.length) {
        answered = seen.at.length;
        note({ swings: "target" });
        note({ swings: "target" });
      }
      vi.advanceTimersByTime(10);
    }
  };
  const gaps = () => seen.at.slice(1).map((at, index) => at - seen.at[index]);
  return { pacer, seen, note, keepChanging, fight, gaps };
}

test("the first change goes out at once", () => {
  const { note, seen } = paced();
  note();
  expect(seen.at).toEqual([0]);
});

test("while changes keep coming, the gap doubles up to its ceiling", () => {
  const { keepChanging, gaps } = paced();
  keepChanging(10_000);
  expect(gaps()).toEqual([50, 100, 200, 400, 800, 1600, 3000, 3000]);
});

test.each([
  [30, [300, 600, 1200, 2400, 3000]],
  [500, [3000, 3000]],
  [5000, [15_000, 15_000]],
  [50_000, [60_000, 60_000]],
])("the gaps follow the size of the scope: %i inputs", (inputs, expected) => {
  const { keepChanging, gaps } = paced({ inputs });
  keepChanging(130_000);
  expect(gaps().slice(0, expected.length)).toEqual(expected);
});

test("a write restarts the gap, so that a slow pass and a quick one still write a gap apart", () => {
  const { note, seen } = paced({ inputs: 500 });
  note();
  note();
  vi.advanceTimersByTime(800);
  note({ owned: { target: "target", value: 1 } });
  vi.runAllTimers();
  expect(seen.at).toEqual([0, 3800]);
});

test("we keep out of the way of a Fleet that writes without pause, for a minute at most", () => {
  const { note, seen } = paced({ inputs: 500 });
  for (let value = 0; value < 70; value++) {
    note({ owned: { target: "target", value } });
    vi.advanceTimersByTime(1000);
  }
  expect(seen.at).toEqual([0, 61_000]);
});

test("a whole gap without a change resets it", () => {
  const { keepChanging, note, gaps } = paced();
  keepChanging(10_000);
  vi.advanceTimersByTime(6000);
  note();
  note();
  vi.advanceTimersByTime(1000);
  expect(gaps().at(-1)).toBe(50);
});

test("the last change is announced, and stands for those before it", () => {
  const { note, seen } = paced();
  for (const item of [1, 2, 3]) note({ item });
  vi.runAllTimers();
  expect(seen.items).toEqual([1, 3]);
});

test("scopes do not delay each other", () => {
  const { note, seen } = paced();
  note({ key: "a" });
  note({ key: "b" });
  expect(seen.at).toEqual([0, 0]);
});

test("a scope that waits for quiet is announced a second after its last change", () => {
  const { keepChanging, seen } = paced({ quietMs: 1000 });
  keepChanging(5000);
  vi.runAllTimers();
  expect(seen.at).toEqual([5990]);
});

test("the wait for quiet has a ceiling", () => {
  const { keepChanging, seen } = paced({ quietMs: 1000 });
  keepChanging(70_000);
  expect(seen.at).toEqual([60_000]);
});

test("the third time that a target's owned fields go back contests the scope", () => {
  const { note, seen } = paced({ swings: "target" });
  for (let count = 0; count < 4; count++) note();
  expect(seen.contested).toEqual([]);
  note();
  expect(seen.contested).toEqual([true]);
});

test("so it is with a rival whose value differs each time", () => {
  const { note, seen } = paced();
  for (const value of [0, 1, 0, 2, 0, 3, 0]) note({ owned: { target: "target", value } });
  expect(seen.contested).toEqual([true]);
});

test("a run of stale values from a Fleet that is catching up does not", () => {
  const { note, seen } = paced();
  for (const value of [1, 2, 0, 3, 0, 4, 5, 6, 7, 0]) note({ owned: { target: "target", value } });
  expect(seen.contested).toEqual([]);
});

test("changes to different targets, or with an input change between, do not", () => {
  const { note, seen } = paced();
  for (let count = 0; count < 20; count++) note({ swings: `target-${count}` });
  for (let count = 0; count < 20; count++) note({ swings: count % 4 === 0 ? undefined : "target" });
  expect(seen.contested).toEqual([]);
});

test("a contested scope's gap doubles up to ten minutes", () => {
  const { fight, gaps } = paced();
  fight(40 * 60_000);
  const seconds = gaps().map((gap) => Math.round(gap / 1000));
  expect(seconds.filter(Boolean)).toEqual([1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600]);
});

test("an input change releases the brake, and what waited goes out", () => {
  const { fight, note, seen } = paced();
  fight(100_000);
  note();
  expect(seen.contested).toEqual([true, false]);
  expect(seen.at.at(-1)).toBe(100_000);
});

test("twenty quiet minutes release the brake, and nothing of the scope is kept", () => {
  const { keepChanging, seen } = paced();
  keepChanging(500, { swings: "target" });
  vi.advanceTimersByTime(19 * 60_000);
  expect(seen.contested).toEqual([true]);
  vi.advanceTimersByTime(2 * 60_000);
  expect(seen.contested).toEqual([true, false]);
  expect(vi.getTimerCount()).toBe(0);
});

test("a flush announces what waits", () => {
  const { pacer, note, seen } = paced({ quietMs: 1000 });
  note();
  pacer.flush();
  expect(seen.at).toEqual([0]);
});
