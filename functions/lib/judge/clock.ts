/** An ordinary rollout passes through states that are troubles only if they last. */
export const SETTLE_MS = 10_000;
/** How long an error that may clear by itself is tolerated. */
export const DEFAULT_GRACE_MS = 60_000;
/** A step that takes this long, with no error to explain it, is stuck. */
export const STALL_MS = 15 * 60_000;

/** The time at which the rules judge. It remembers when one of its answers would next change. */
export class Clock {
  readonly now: number;
  /** `now` is only the latest time in saved objects, which were saved at some time after it. */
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

  /** What has no known start may have lasted for long. */
  hasLasted(since: number | undefined): boolean {
    return since === undefined || this.guessed || this.isPast(since + SETTLE_MS);
  }

  hasStalled(since: number | undefined): boolean {
    return since !== undefined && this.isPast(since + STALL_MS);
  }
}
