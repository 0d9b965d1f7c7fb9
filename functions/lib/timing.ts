import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

/** Waits that grow from `firstMs` to `maxMs`, by default by doubling. */
export interface Backoff {
  readonly firstMs: number;
  readonly factor?: number;
  readonly maxMs: number;
}

/** The wait after this many tries in a row, counting from 1. */
export function waitAfter(tries: number, { firstMs, factor = 2, maxMs }: Backoff): number {
  return Math.min(firstMs * factor ** (tries - 1), maxMs);
}

/** For a request that has failed. Jittered, so that replicas and scopes do not retry in step. */
export function backoffMs(failures: number, maxMs: number): number {
  return waitAfter(failures, { firstMs: 200, maxMs }) * (0.5 + Math.random() / 2);
}

/** Sleeps, and wakes early without an error when the signal aborts. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => {});
}

/** Waits for the work, `ms` at most. Returns its result, or undefined if the time ran out. */
export async function allow<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  const done = new AbortController();
  try {
    return await Promise.race([work, pause(ms, done.signal).then(() => undefined)]);
  } finally {
    done.abort();
  }
}

/** For a signal that many requests and timers listen to at once. */
export function sharedAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Fails with a TimeoutError after `ms`, and aborts the work's signal, even if the work takes no notice of that. */
export async function withDeadline<T>(
  ms: number,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const attempt = new AbortController();
  const cutOff = pause(ms, attempt.signal).then(() => {
    throw new DOMException(`no answer in ${ms / 1000} s`, "TimeoutError");
  });
  const abort = (): void => attempt.abort();
  signal.addEventListener("abort", abort);
  try {
    return await Promise.race([work(attempt.signal), cutOff]);
  } finally {
    signal.removeEventListener("abort", abort);
    abort();
  }
}
