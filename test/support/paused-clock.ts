import { afterEach, beforeEach, vi } from "vitest";

export function pauseClock() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date", "performance"] });
}

/** The file must also mock node:timers/promises with paused-timers.ts, if its subject sleeps. */
export function usePausedClock() {
  beforeEach(pauseClock);
  afterEach(() => vi.useRealTimers());
}

/** Runs the paused clock, timer by timer, until the promise settles. */
export async function simulate(promise) {
  let settled = false;
  const done = () => {
    settled = true;
  };
  promise.then(done, done);
  for (await new Promise(setImmediate); !settled; await new Promise(setImmediate)) {
    if (vi.getTimerCount() === 0) throw new Error("the simulation waits for something that no timer will bring");
    vi.advanceTimersToNextTimer();
  }
  return promise;
}

export const delay = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const elapse = (ms) => simulate(delay(ms));
