import { type Backoff, waitAfter } from "../lib/timing.ts";
import type { Destination, Undelivered } from "./destination.ts";
import type { Owed, Pause } from "./queue.ts";

// The whole policy for what a destination does not take. A provider only says which obstacle it has met.

const FIRST_MS = 1000;
/** A pause grows to this many times the first. */
const MAX_PAUSE_GROWTH = 30;
export const MAX_PAUSE_MS = 60 * 60_000;
export const MAX_RETRY_MS = 15 * 60_000;
/** The source's later messages wait behind one that is refused, so it is given up within half a minute. */
const MAX_REFUSALS = 4;
const REFUSED: Backoff = { firstMs: FIRST_MS, factor: 4, maxMs: MAX_RETRY_MS };
const FORBIDDEN: Backoff = { firstMs: FIRST_MS, maxMs: MAX_RETRY_MS };

/**
 * Longer than the destination's pause, so that a message which always fails leaves turns for the others. Each try
 * writes its record twice, so over hours the gaps grow from one minute to five.
 */
function outageBackoff(failures: number): Backoff {
  return { firstMs: FIRST_MS, maxMs: Math.min(Math.max(failures * 5000, 60_000), 5 * 60_000) };
}

/** When the destination may be asked again, after a round of requests of which these failed. */
export function pauseAfter(
  destination: Destination,
  before: Pause,
  failed: readonly Undelivered[],
  now: number,
): Pause {
  const { pace, throttledMs = FIRST_MS } = destination;
  // A token bucket in one number: time that was not used counts as credit, up to the burst.
  const paced = pace ? Math.max(before.until, now - pace.burst * pace.gapMs) + pace.gapMs : now;
  const general = failed.filter(({ obstacle }) => obstacle === "unavailable" || obstacle === "throttled");
  const failures = general.length > 0 ? before.failures + 1 : 0;
  const waits = general.map(({ obstacle, retryAfterMs }) => {
    const firstMs = obstacle === "throttled" ? throttledMs : FIRST_MS;
    return Math.min(retryAfterMs ?? waitAfter(failures, { firstMs, maxMs: MAX_PAUSE_GROWTH * firstMs }), MAX_PAUSE_MS);
  });
  // Always later than the one before, since the latest is the one that holds.
  const until = Math.ceil(Math.max(before.until + 1, paced, ...waits.map((ms) => now + ms)));
  return { until, forMs: Math.max(until - now, 0), failures };
}

/** What is owed after a failure. Undefined where the message is given up. */
export function retryOf(owed: Owed, { obstacle }: Undelivered, now: number): Owed | undefined {
  // A rate limit is no fault of the message, which keeps its place.
  if (obstacle === "throttled") return owed;
  // An edited record can hold any count, and the next must still be valid.
  const failures = Math.min(owed.failures + 1, Number.MAX_SAFE_INTEGER);
  if (obstacle !== "refused")
    return {
      ...owed,
      failures,
      notBefore: now + waitAfter(failures, obstacle === "forbidden" ? FORBIDDEN : outageBackoff(failures)),
    };
  const refusals = (owed.refusals ?? 0) + 1;
  return refusals < MAX_REFUSALS
    ? { ...owed, failures, refusals, notBefore: now + waitAfter(refusals, REFUSED) }
    : undefined;
}
