const CHANGES_TO_CONTEST = 4;
const FIRST_GAP_MS = 1000;
const MAX_GAP_MS = 10 * 60_000;

/**
 * Notices a write loop in one scope: the owned fields of the same target keep changing while no input does,
 * so another writer disagrees with us.
 */
export class Brake {
  readonly #changesByTarget = new Map<string, number>();
  #gapMs = 0;

  /** The least time between two announcements: zero unless the scope is contested. */
  get gapMs(): number {
    return this.#gapMs;
  }

  get contested(): boolean {
    return this.#gapMs > 0;
  }

  ownedChanged(target: string): void {
    const changes = (this.#changesByTarget.get(target) ?? 0) + 1;
    this.#changesByTarget.set(target, changes);
    if (changes >= CHANGES_TO_CONTEST && !this.contested) this.#gapMs = FIRST_GAP_MS;
  }

  /** The gap never shrinks by itself, so a slow rival is braked as surely as a quick one. */
  announced(): void {
    this.#gapMs = Math.min(this.#gapMs * 2, MAX_GAP_MS);
  }

  release(): void {
    this.#changesByTarget.clear();
    this.#gapMs = 0;
  }
}
