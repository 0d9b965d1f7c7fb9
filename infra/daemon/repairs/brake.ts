import { type Backoff, waitAfter } from "../../../functions/lib/timing.ts";

const FLIPS_TO_CONTEST = 3;
const GAPS: Backoff = { firstMs: 1000, maxMs: 10 * 60_000 };
const FORGET_AFTER_MS = 20 * 60_000;

interface RecentValues {
  readonly earlier?: string | undefined;
  readonly last: string;
  readonly flips: number;
}

/**
 * Detects a write loop in one scope: a target's owned fields flip between two values while no input changes, so
 * another writer disagrees with us. Only flips count, since a busy Fleet writes many stale values as it catches up.
 */
export class Brake {
  #recentByTarget: Map<string, RecentValues> | undefined;
  readonly #onContested: (contested: boolean) => void;
  /** Zero, or one more than our repairs since the scope became contested. */
  #level = 0;
  #actedAt = Number.NEGATIVE_INFINITY;
  #forgetting: NodeJS.Timeout | undefined;

  constructor(onContested: (contested: boolean) => void) {
    this.#onContested = onContested;
  }

  /** The earliest time for our next repair. It is in the past unless the scope is contested. */
  get notBefore(): number {
    return this.#actedAt + (this.contested ? waitAfter(this.#level, GAPS) : 0);
  }

  get contested(): boolean {
    return this.#level > 0;
  }

  /** `value` is a digest of the target's owned fields after the change. */
  ownedChanged(target: string, value: string): void {
    this.#recentByTarget ??= new Map();
    const recent = this.#recentByTarget.get(target);
    const flips = (recent?.flips ?? 0) + Number(recent?.earlier === value);
    this.#recentByTarget.set(target, { earlier: recent?.last, last: value, flips });
    clearTimeout(this.#forgetting);
    this.#forgetting = setTimeout(() => this.release(), FORGET_AFTER_MS).unref();
    if (flips < FLIPS_TO_CONTEST || this.contested) return;
    this.#level = 1;
    this.#onContested(true);
  }

  /** Notes a repair. The gap only grows until `release`, so we back off from a slow writer as from a fast one. */
  acted(): void {
    this.#actedAt = performance.now();
    if (this.contested) this.#level++;
  }

  release(): void {
    const { contested } = this;
    clearTimeout(this.#forgetting);
    this.#recentByTarget = undefined;
    this.#forgetting = undefined;
    this.#level = 0;
    if (contested) this.#onContested(false);
  }
}
