import type { Backlog } from "../forwarder/telemetry.ts";
import { backoffMs } from "../timing.ts";

const MAX_BACKOFF_MS = 5 * 60_000;

export interface WorkQueueOptions<Job> {
  readonly concurrency: number;
  /** Returns what is left of the job to be tried again, if anything. Must not reject. */
  work(job: Job): Promise<Job | undefined>;
  /** One job that does the work of two with the same key. */
  merge(earlier: Job, later: Job): Job;
}

interface Waiting<Job> {
  readonly job: Job;
  readonly since: number;
  readonly failures: number;
  /** Set while the job sits out a delay. */
  timer?: NodeJS.Timeout | undefined;
}

/** Runs jobs in order of arrival, one at a time for a key, and retries them for as long as they ask. */
export class WorkQueue<Job> implements Backlog {
  readonly #options: WorkQueueOptions<Job>;
  readonly #waiting = new Map<string, Waiting<Job>>();
  readonly #running = new Map<string, Promise<void>>();
  #closed = false;

  constructor(options: WorkQueueOptions<Job>) {
    this.#options = options;
  }

  /** A new job cuts a delay short: what it announces may be the cure. */
  add(key: string, job: Job): void {
    const earlier = this.#waiting.get(key);
    clearTimeout(earlier?.timer);
    this.#waiting.set(
      key,
      earlier
        ? { ...earlier, job: this.#options.merge(earlier.job, job), timer: undefined }
        : { job, since: performance.now(), failures: 0 },
    );
    queueMicrotask(() => this.#startWhatCan());
  }

  /** Drops what waits; resolves when what runs has ended. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const { timer } of this.#waiting.values()) clearTimeout(timer);
    await Promise.all(this.#running.values());
  }

  *waitingSince(): Iterable<number> {
    for (const { since } of this.#waiting.values()) yield since;
  }

  #startWhatCan(): void {
    for (const [key, waiting] of this.#waiting) {
      if (this.#closed || this.#running.size >= this.#options.concurrency) return;
      if (waiting.timer || this.#running.has(key)) continue;
      this.#waiting.delete(key);
      this.#running.set(key, this.#run(key, waiting));
    }
  }

  async #run(key: string, { job, since, failures }: Waiting<Job>): Promise<void> {
    const left = await this.#options.work(job);
    this.#running.delete(key);
    if (this.#closed) return;

    const later = this.#waiting.get(key);
    if (left !== undefined) {
      const retry = { job: later ? this.#options.merge(left, later.job) : left, since, failures: failures + 1 };
      this.#delay(key, retry, backoffMs(retry.failures, MAX_BACKOFF_MS));
    } else if (later && failures === 0) {
      // Jobs come paced. One that caught up with the one before must not end on its heels.
      this.#delay(key, later, later.since - since);
    }
    this.#startWhatCan();
  }

  #delay(key: string, waiting: Waiting<Job>, ms: number): void {
    waiting.timer = setTimeout(() => {
      waiting.timer = undefined;
      this.#startWhatCan();
    }, ms);
    this.#waiting.set(key, waiting);
  }
}
