import type { Timer } from "../../../events/memory.ts";

export interface TimerOptions {
  readonly now: number;
  /** From the previous evaluation. */
  readonly before: readonly Timer[];
  /** No change was missed since then, so a state without a timer has just begun. */
  readonly watched: boolean;
  /** No timeout starts earlier than this. */
  readonly notBefore: number;
}

/**
 * Times states across evaluations, and drops a timer that an evaluation does not ask for. Unlike `Clock`, it starts
 * a state of unknown age now: these timers fail or pass a rollout, so they must not run out early.
 */
export class Timers {
  /** When the next of them runs out. */
  nextChange = Number.POSITIVE_INFINITY;
  readonly #options: TimerOptions;
  readonly #before: ReadonlyMap<string, number | undefined>;
  readonly #after = new Map<string, number>();

  constructor(options: TimerOptions) {
    this.#options = options;
    this.#before = new Map(options.before.map(({ key, startedAt }) => [key, startedAt]));
  }

  /** Oldest first. */
  all(): Timer[] {
    return [...this.#after].map(([key, startedAt]) => ({ key, startedAt })).sort((a, b) => a.startedAt - b.startedAt);
  }

  /** When a state began. `from` is its start according to the objects' timestamps. */
  since(key: string, from: number | undefined, notBefore = 0): number {
    const { now, watched } = this.#options;
    const startedAt = Math.min(Math.max(this.#before.get(key) ?? (watched ? now : (from ?? now)), notBefore), now);
    this.#after.set(key, startedAt);
    return startedAt;
  }

  hasRunOut(key: string, from: number | undefined, limitMs: number): boolean {
    const { now, notBefore } = this.#options;
    const endsAt = this.since(key, from, notBefore) + limitMs;
    if (endsAt > now) this.nextChange = Math.min(this.nextChange, endsAt);
    return endsAt <= now;
  }
}
