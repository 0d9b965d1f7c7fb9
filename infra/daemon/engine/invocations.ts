import type { Room, Task } from "./task.ts";

const MAX_RUNNING = 32;
/** A function has ended by this time, which is its timeout. */
const FUNCTION_TIMEOUT_MS = 300_000;
/** One that has nothing to write gives no sign of its end, and is counted for this long. */
const UNSEEN_MS = 30_000;
/** The last few places are given out this far apart, so that one is free again each time. */
const LAST_PLACE_GAP_MS = 60_000;
const LAST_PLACES = FUNCTION_TIMEOUT_MS / LAST_PLACE_GAP_MS;

export interface Invocation {
  /** Resolves once it has made its writes. */
  readonly written: Promise<void>;
  /** Its event has been delivered. */
  started(): void;
}

interface Running {
  /** How many writes each scope still awaits. */
  readonly owed: Map<Task, number>;
  onWritten(): void;
  wrote?: boolean;
  startedAt?: number;
  timer?: NodeJS.Timeout;
}

/** Counts the functions of one slice that may be running. All that we see of a function is its writes. */
export class Invocations {
  readonly #running = new Set<Running>();
  readonly #onRoom: () => void;
  #lastPlaceTaken = false;
  /** The longest that a function has lately taken to write, and until when that counts. */
  #slowest = { ms: 0, until: 0 };

  constructor(onRoom: () => void) {
    this.#onRoom = onRoom;
  }

  get room(): Room {
    if (this.#running.size < MAX_RUNNING - LAST_PLACES) return "plenty";
    return this.#lastPlaceTaken || this.#running.size >= MAX_RUNNING ? "none" : "one";
  }

  /** How many of them have yet to write to the scope. */
  owing(scope: Task): number {
    return [...this.#running].filter(({ owed }) => owed.has(scope)).length;
  }

  add(owed: Map<Task, number>): Invocation {
    if (this.room !== "plenty") {
      this.#lastPlaceTaken = true;
      setTimeout(() => {
        this.#lastPlaceTaken = false;
        this.#onRoom();
      }, LAST_PLACE_GAP_MS).unref();
    }
    const running: Running = { owed, onWritten() {} };
    this.#running.add(running);
    return {
      written: new Promise((resolve) => {
        running.onWritten = resolve;
      }),
      started: () => {
        running.startedAt = performance.now();
        this.#expire(running);
      },
    };
  }

  written(scope: Task): void {
    for (const running of this.#running) {
      const left = running.owed.get(scope);
      if (left === undefined) continue;
      this.#noteDuration(running);
      if (left > 1) running.owed.set(scope, left - 1);
      else running.owed.delete(scope);
      if (running.owed.size > 0) continue;
      running.wrote = true;
      running.onWritten();
      this.#expire(running);
    }
  }

  /** The scope is right, so no write to it will come. */
  settled(scope: Task): void {
    for (const running of this.#running) if (running.owed.delete(scope)) this.#expire(running);
  }

  #noteDuration({ startedAt }: Running): void {
    const now = performance.now();
    const ms = now - (startedAt ?? now);
    if (ms >= this.#slowestMs) this.#slowest = { ms, until: now + 2 * ms };
  }

  get #slowestMs(): number {
    return performance.now() < this.#slowest.until ? this.#slowest.ms : 0;
  }

  #expire(running: Running): void {
    const { startedAt, owed, wrote } = running;
    if (startedAt === undefined) return;
    // The write may have been Fleet's or another function's, so while functions are slow a quick one proves nothing.
    const lastsMs = owed.size > 0 ? FUNCTION_TIMEOUT_MS : Math.max(wrote ? 0 : UNSEEN_MS, this.#slowestMs);
    const end = (): void => {
      this.#running.delete(running);
      this.#onRoom();
    };
    clearTimeout(running.timer);
    running.timer = setTimeout(end, Math.max(startedAt + lastsMs - performance.now(), 0)).unref();
  }
}
