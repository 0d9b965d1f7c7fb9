import type { Delivery } from "../../events/notification.ts";
import type { Destination, Undelivered } from "./destination.ts";

type Pause = NonNullable<Delivery["pause"]>;
type Owed = NonNullable<Delivery["owed"]>;

const FIRST_MS = 1000;
/** A pause grows to this many times the first. */
const MAX_PAUSE_GROWTH = 30;
const MAX_RETRY_AFTER_MS = 3_600_000;
/** Longer than the destination's pause, so that one message which always fails leaves turns for the others. */
const MAX_RETRY_MS = { unavailable: 60_000, refused: 900_000 };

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
  const growth = Math.min(2 ** before.failures, MAX_PAUSE_GROWTH);
  const waits = general.map(({ obstacle, retryAfterMs }) =>
    Math.min(retryAfterMs ?? growth * (obstacle === "throttled" ? throttledMs : FIRST_MS), MAX_RETRY_AFTER_MS),
  );
  // Always later than the one before, since the latest is the one that holds.
  return { until: Math.ceil(Math.max(before.until + 1, paced, ...waits.map((ms) => now + ms))), failures };
}

/** When a message that failed is tried again. A rate limit is no fault of the message, which keeps its place. */
export function retryOf(owed: Owed, { obstacle }: Undelivered, now: number): Owed {
  if (obstacle !== "unavailable" && obstacle !== "refused") return owed;
  const waitMs = Math.min(FIRST_MS * 2 ** owed.failures, MAX_RETRY_MS[obstacle]);
  return { sequence: owed.sequence, notBefore: now + waitMs, failures: owed.failures + 1 };
}
