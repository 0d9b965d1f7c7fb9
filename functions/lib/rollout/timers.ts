import type { Timer } from "../../../events/status.ts";
import type { Timed } from "./finding.ts";

export interface TimerOptions {
  readonly now: number;
  readonly graceMs: number;
  /** From the look before. */
  readonly before: readonly Timer[];
  /** That look was at the same revision. */
  readonly sameRevision: boolean;
  /** Nothing has gone unseen since that look, so whatever it did not see is new. */
  readonly watched: boolean;
  /** There will be no second look. */
  readonly once: boolean;
  /** Nothing is timed from before this. */
  readonly notBefore: number;
}

/** Times errors and doubts across looks. What is not met again in a look is forgotten. */
export class Timers {
  /** When the next of them runs out. */
  nextChange = Number.POSITIVE_INFINITY;
  readonly #options: TimerOptions;
  readonly #before: ReadonlyMap<string, Timer>;
  readonly #after = new Map<string, Timer>();

  constructor(options: TimerOptions) {
    this.#options = options;
    this.#before = new Map(options.before.map((timer) => [timer.key, timer]));
  }

  /** Oldest first. */
  all(): Timer[] {
    const start = ({ startedAt }: Timer): number => startedAt ?? Number.MAX_SAFE_INTEGER;
    return [...this.#after.values()].sort((a, b) => start(a) - start(b));
  }

  /** Remembers an apply error without timing it. One that is still there unchanged under new content is left over. */
  note({ key, apply }: Timed): Timer {
    const known = this.#before.get(key);
    const unchanged = apply && known?.error === apply.error;
    const leftOver = unchanged
      ? known.leftOver || known.content !== apply.content
      : !this.#options.watched && apply?.leftOver;
    const timer = apply ? { key, error: apply.error, content: apply.content, leftOver: leftOver === true } : { key };
    this.#after.set(key, timer);
    return timer;
  }

  hasRunOut(timed: Timed): boolean {
    const { now, graceMs, sameRevision, watched, once, notBefore } = this.#options;
    const [known, timer] = [this.#before.get(timed.key), this.note(timed)];
    const goesOn = sameRevision && known?.content === timer.content && known?.leftOver === timer.leftOver;
    const from = (goesOn ? known?.startedAt : undefined) ?? (watched ? now : (timed.from ?? now));
    timer.startedAt = Math.min(Math.max(from, notBefore), now);
    const mayBeOld = timer.leftOver || (once && timed.undated);
    const endsAt = timer.startedAt + (timed.limitMs?.(graceMs, mayBeOld === true) ?? graceMs);
    if (endsAt > now) this.nextChange = Math.min(this.nextChange, endsAt);
    return endsAt <= now;
  }

  isLeftOver({ key }: Timed): boolean {
    return this.#after.get(key)?.leftOver === true;
  }
}
