import type { Timer } from "../../../events/memory.ts";

export interface TimerOptions {
  readonly now: number;
  /** From the look before. */
  readonly before: readonly Timer[];
  /** Nothing has gone unseen since that look, so whatever it did not see is new. */
  readonly watched: boolean;
  /** No limit runs from before this. */
  readonly notBefore: number;
}

/** Times states across looks. What is not met again in a look is forgotten. */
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

  /** Since when a state has lasted. `from` is its start as far as the objects show. */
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
