const RETURNS_TO_CONTEST = 3;
const FIRST_GAP_MS = 1000;
const MAX_GAP_MS = 10 * 60_000;

export interface OwnedChange {
  readonly target: string;
  /** A digest of the owned fields after the change. */
  readonly value: number;
}

interface Swings {
  readonly earlier?: number | undefined;
  readonly last: number;
  readonly returns: number;
}

/**
 * Notices a write loop in one scope: a target's owned fields keep going back to their value before last while no
 * input changes, so another writer disagrees with us. Mere changes prove nothing: a busy Fleet writes a run of stale
 * values as it catches up.
 */
export class Brake {
  readonly #swingsByTarget = new Map<string, Swings>();
  #gapMs = 0;

  /** The least time between two announcements: zero unless the scope is contested. */
  get gapMs(): number {
    return this.#gapMs;
  }

  get contested(): boolean {
    return this.#gapMs > 0;
  }

  ownedChanged({ target, value }: OwnedChange): void {
    const swings = this.#swingsByTarget.get(target);
    const returns = (swings?.returns ?? 0) + Number(swings?.earlier === value);
    this.#swingsByTarget.set(target, { earlier: swings?.last, last: value, returns });
    if (returns >= RETURNS_TO_CONTEST && !this.contested) this.#gapMs = FIRST_GAP_MS;
  }

  /** The gap never shrinks by itself, so a slow rival is braked as surely as a quick one. */
  announced(): void {
    this.#gapMs = Math.min(this.#gapMs * 2, MAX_GAP_MS);
  }

  release(): void {
    this.#swingsByTarget.clear();
    this.#gapMs = 0;
  }
}
