import { setTimeout as sleep } from "node:timers/promises";
import { Problem } from "../../functions/lib/errors.ts";

const POLL_MS = 5;
const MAX_POLL_MS = 100;

/** Polls until `probe` gives something truthy, and returns that. */
export async function until<T>(
  what: string | (() => string),
  probe: () => T | Promise<T>,
  timeoutMs = 60_000,
): Promise<NonNullable<T>> {
  const startedAt = performance.now();
  for (;;) {
    const value = await probe();
    if (value) return value;
    const waitedMs = performance.now() - startedAt;
    if (waitedMs > timeoutMs) throw new Problem(`gave up waiting for ${typeof what === "string" ? what : what()}`);
    await sleep(Math.min(POLL_MS + waitedMs / 50, MAX_POLL_MS));
  }
}
