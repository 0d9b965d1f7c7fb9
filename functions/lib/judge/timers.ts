import type { Timer } from "../../../events/memory.ts";

/** While a state is away, its total drains at this rate. So it adds up only if it is there over a fifth of the time. */
const LEAK = 1 / 4;
/** How long a spell that has ended is remembered. */
const RECALL_MS = 20 * 60_000;

export interface TimerOptions {
  readonly now: number;
  /** From the previous evaluation. */
  readonly before: readonly Timer[];
  /** No change was missed since then, so a state without a timer has just begun. */
  readonly watched: boolean;
  /** No timeout starts earlier than this. */
  readonly notBefore: number;
}

/** A state that may come and go, and is there now. */
export interface Spell {
  readonly firstAt: number;
  readonly recurring: boolean;
  readonly hasLasted: boolean;
}

/**
 * Times states across evaluations, and stops a timer that an evaluation does not ask for. Unlike `Clock`, it starts
 * a state of unknown age now: these timers fail or pass a rollout, so they must not run out early.
 */
export class Timers {
  /** When the next of them runs out. */
  nextChange = Number.POSITIVE_INFINITY;
  readonly #options: TimerOptions;
  readonly #before: ReadonlyMap<string, Timer>;
  readonly #after = new Map<string, Timer & { readonly startedAt: number }>();

  constructor(options: TimerOptions) {
    this.#options = options;
    this.#before = new Map(options.before.map((timer) => [timer.key, timer]));
  }

  /** The timeouts, oldest first, then the spells, and then those that have lately ended. */
  all(): Timer[] {
    const { now, before } = this.#options;
    const running = [...this.#after.values()].sort(
      (a, b) => Number("firstAt" in a) - Number("firstAt" in b) || a.startedAt - b.startedAt,
    );
    const ended = before
      .filter(({ key, firstAt, endedAt = now }) => firstAt && !this.#after.has(key) && endedAt > now - RECALL_MS)
      .map((timer) => ({ ...timer, endedAt: timer.endedAt ?? now }))
      .sort((a, b) => b.endedAt - a.endedAt);
    return [...running, ...ended];
  }

  /** When a state began. `from` is its start according to the objects' timestamps. */
  since(key: string, from: number | undefined, notBefore = 0): number {
    const { now, watched } = this.#options;
    const known = this.#before.get(key)?.startedAt ?? (watched ? now : (from ?? now));
    const startedAt = Math.min(Math.max(known, notBefore), now);
    this.#after.set(key, { key, startedAt });
    return startedAt;
  }

  hasRunOut(key: string, from: number | undefined, limitMs: number): boolean {
    return this.hasReached(this.since(key, from, this.#options.notBefore) + limitMs);
  }

  /** Adds up the time for which a state has been there, as a leaky bucket does, so a short break does not restart it. */
  spell(key: string, limitMs: number, from = this.#options.now): Spell {
    const { now } = this.#options;
    let { startedAt = Math.min(from, now), firstAt = startedAt, endedAt } = this.#before.get(key) ?? {};
    if (endedAt !== undefined) {
      const leftMs = Math.min(endedAt - startedAt, limitMs) - (now - endedAt) * LEAK;
      [startedAt, firstAt] = leftMs > 0 ? [Math.round(now - leftMs), firstAt] : [now, now];
    }
    this.#after.set(key, { key, startedAt, firstAt });
    return { firstAt, recurring: startedAt !== firstAt, hasLasted: this.hasReached(startedAt + limitMs) };
  }

  /** By the real time, even under `--as-of`. */
  hasReached(time: number): boolean {
    const { now } = this.#options;
    if (time > now) this.nextChange = Math.min(this.nextChange, time);
    return time <= now;
  }
}
