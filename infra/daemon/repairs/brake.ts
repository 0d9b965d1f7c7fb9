import { type Backoff, waitAfter } from "../../../functions/lib/timing.ts";

const RETURNS_TO_CONTEST = 3;
const GAPS: Backoff = { firstMs: 1000, maxMs: 10 * 60_000 };
const FORGET_AFTER_MS = 20 * 60_000;

interface Swings {
  readonly earlier?: string | undefined;
  readonly last: string;
  readonly returns: number;
}

/**
 * Notices a write loop in one scope: a target's owned fields keep going back to their value before last while no
 * input changes, so another writer disagrees with us. Mere changes prove nothing: a busy Fleet writes a run of stale
 * values as it catches up.
 */
export class Brake {
  #swingsByTarget: Map<string, Swings> | undefined;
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
    this.#swingsByTarget ??= new Map();
    const swings = this.#swingsByTarget.get(target);
    const returns = (swings?.returns ?? 0) + Number(swings?.earlier === value);
    this.#swingsByTarget.set(target, { earlier: swings?.last, last: value, returns });
    clearTimeout(this.#forgetting);
    this.#forgetting = setTimeout(() => this.release(), FORGET_AFTER_MS).unref();
    if (returns < RETURNS_TO_CONTEST || this.contested) return;
    this.#level = 1;
    this.#onContested(true);
  }

  /** The gap never shrinks by itself, so a slow rival is braked as surely as a quick one. */
  acted(): void {
    this.#actedAt = performance.now();
    if (this.contested) this.#level++;
  }

  release(): void {
    const { contested } = this;
    clearTimeout(this.#forgetting);
    this.#swingsByTarget = undefined;
    this.#forgetting = undefined;
    this.#level = 0;
    if (contested) this.#onContested(false);
  }
}
