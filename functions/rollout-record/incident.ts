import { isOpen, published, type StoredIncident, type ToldIncident } from "../../events/incident.ts";
import { abridgedStep, cut, firstThatFit, sizeOf } from "../lib/record/abridge.ts";
import { msOf, timeOf } from "../lib/record/time.ts";

// How any incident opens and ends. One that ends for the first time does so at once. One that keeps coming back is held
// open until its trouble has stayed away for a while, so that it is told twice at most.

/** A trouble that is back within this time belongs to the incident before. */
const RELAPSE_MS = 30 * 60_000;
const MIN_HOLD_MS = 5 * 60_000;
/** The trouble must stay away for this many times as long as it last did. */
const HOLD_FACTOR = 3;
const MAX_REASON_CHARS = 300;
const OLD_REASON_CHARS = 120;
const MAX_INCIDENTS = 50;

/** A record's incidents, newest first, while a write is worked out. */
export class Incidents {
  all: readonly StoredIncident[];
  /** When time alone will next change them. */
  dueAt = Number.POSITIVE_INFINITY;
  readonly #now: number;

  constructor(stored: readonly StoredIncident[], now: number) {
    this.all = stored;
    this.#now = now;
  }

  get open(): StoredIncident[] {
    return this.all.filter(isOpen);
  }

  /** Opens one, or else reopens the last that `isSame`. */
  begin(fresh: StoredIncident, isSame: (earlier: StoredIncident) => boolean, next?: string): ToldIncident {
    const earlier = this.all.find((one) => msOf(one.endedAt) + RELAPSE_MS > msOf(fresh.startedAt) && isSame(one));
    const awayMs = earlier ? this.#now - msOf(earlier.endedAt) : 0;
    const recurring = earlier !== undefined || fresh.recurring || undefined;
    const incident = {
      ...fresh,
      ...(earlier && { startedAt: earlier.startedAt, initial: undefined }),
      reason: cut(fresh.reason, MAX_REASON_CHARS),
      recurring,
      holdMs: recurring && Math.min(Math.max(HOLD_FACTOR * awayMs, MIN_HOLD_MS), RELAPSE_MS),
    };
    this.all = [incident, ...this.all.filter((one) => one !== earlier)];
    return { ...published(incident), next: abridgedStep(next) };
  }

  /** Whether its trouble has been away for long enough. */
  isOver({ holdMs = 0 }: StoredIncident, wellSince: number | undefined): wellSince is number {
    return wellSince !== undefined && this.hasReached(wellSince + holdMs);
  }

  hasReached(time: number): boolean {
    if (time > this.#now) this.dueAt = Math.min(this.dueAt, time);
    return time <= this.#now;
  }

  end(incident: StoredIncident, at: number): ToldIncident {
    const ended = { ...published(incident), endedAt: timeOf(Math.max(at, msOf(incident.startedAt))) };
    this.replace(incident, ended);
    return ended;
  }

  replace(incident: StoredIncident, ...others: readonly StoredIncident[]): void {
    this.all = this.all.flatMap((one) => (one === incident ? others : one));
  }
}

/** All that are open, and as many of the others as fit. */
export function fittedIncidents(all: readonly StoredIncident[], maxBytes: number): StoredIncident[] {
  const shortened = all.map((one) => (isOpen(one) ? one : { ...one, reason: cut(one.reason, OLD_REASON_CHARS) }));
  const candidates = sizeOf(all) <= maxBytes ? all : shortened;
  const ended = candidates.filter((one) => !isOpen(one)).slice(0, MAX_INCIDENTS);
  const kept = new Set(firstThatFit(ended, maxBytes - sizeOf(all.filter(isOpen))));
  return candidates.filter((one) => isOpen(one) || kept.has(one));
}
