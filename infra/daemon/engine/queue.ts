interface Waiting {
  at: number;
  readonly timerAt: number;
  readonly timer: NodeJS.Timeout;
}

/** Holds each key until its time, and then in the order in which the keys fell due. Times are `performance.now()`. */
export class Queue<K> {
  readonly #due = new Set<K>();
  readonly #waiting = new Map<K, Waiting>();
  readonly #onDue: () => void;

  /** `onDue` is called when the first key falls due, and never from within `set`. */
  constructor(onDue: () => void) {
    this.#onDue = onDue;
  }

  get due(): ReadonlySet<K> {
    return this.#due;
  }

  /** Adds the key, or moves it. One that is due and stays so keeps its place. */
  set(key: K, at: number): void {
    const waitMs = at - performance.now();
    if (waitMs <= 0 && this.#due.has(key)) return;
    const waiting = this.#waiting.get(key);
    // A busy key is put off thousands of times, so its timer is left to fire early.
    if (waiting && waitMs > 0 && waiting.timerAt <= at) {
      waiting.at = at;
      return;
    }
    this.delete(key);
    if (waitMs > 0) {
      const wake = (): void => {
        this.#waiting.delete(key);
        this.set(key, next.at);
      };
      const next: Waiting = { at, timerAt: at, timer: setTimeout(wake, Math.ceil(waitMs)) };
      this.#waiting.set(key, next);
    } else if (this.#due.add(key).size === 1) {
      queueMicrotask(this.#onDue);
    }
  }

  delete(key: K): void {
    clearTimeout(this.#waiting.get(key)?.timer);
    this.#waiting.delete(key);
    this.#due.delete(key);
  }
}
