/** How long a transient state, such as pods that are starting, may last before it is reported as a trouble. */
export const SETTLE_MS = 10_000;
/** How long an error that Fleet retries may last before the rollout has failed. */
export const DEFAULT_GRACE_MS = 60_000;
/** How long short outages of one deployment may add up to before they count as one long one. */
export const RECURRING_MS = 2 * DEFAULT_GRACE_MS;
/** A step that takes this long, with no error to explain it, is stuck. */
export const STALL_MS = 15 * 60_000;

/** The current time, for the rules. `nextChange` is when one of its answers would change, and so when to requeue. */
export class Clock {
  readonly now: number;
  /** `now` is the latest timestamp in saved objects, so the real time may be much later. */
  readonly guessed: boolean;
  nextChange = Number.POSITIVE_INFINITY;

  constructor(now: number, guessed = false) {
    this.now = now;
    this.guessed = guessed;
  }

  isPast(time: number): boolean {
    if (time >= this.now) this.nextChange = Math.min(this.nextChange, time + 1);
    return time < this.now;
  }

  hasReached(time: number): boolean {
    return this.isPast(time - 1);
  }

  /** Whether a transient state is past the settle time. With an unknown start it may be old, so it counts. */
  hasLasted(since: number | undefined): boolean {
    return since === undefined || this.guessed || this.isPast(since + SETTLE_MS);
  }

  hasStalled(since: number | undefined): boolean {
    return since !== undefined && this.isPast(since + STALL_MS);
  }
}
