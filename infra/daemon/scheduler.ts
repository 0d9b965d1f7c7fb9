import { allow } from "../../functions/lib/timing.ts";

/** A key of more objects than this is large: its write is costly, and Fleet is given time to make it. */
const MAX_SMALL_SIZE = 40;
const SMALL = {
  quietMs: 500,
  firstGapMs: (size: number): number => Math.max(10 * size, 50),
  maxGapMs: 3000,
  workers: 8,
};
const LARGE: typeof SMALL = { quietMs: 3000, firstGapMs: () => 5000, maxGapMs: 30_000, workers: 4 };
const MAX_WAIT_MS = 60_000;
/** The part of one core of the API server that a lane may spend on keys that are still changing. */
const BUDGET_SHARE = 0.025;
/** An idle lane saves up this long's budget. */
const BURST_MS = 20_000;
const MAX_RETRY_MS = 5 * 60_000;
/** While a lane has nothing but failures, its retries go one at a time, this far apart. */
const FAILING_LANE_GAP_MS = 5000;
const FAILURES_TO_REPORT = 3;

export interface Key {
  readonly group: string;
  /** How many objects it has. */
  readonly size: number;
  /** Milliseconds of the API server's CPU for one job. */
  readonly costMs: number;
  /** Nothing is done for it before this time. */
  readonly notBefore: number;
}

export interface Note {
  /** Someone wrote the result, rather than changed what it is computed from. */
  readonly written?: boolean | undefined;
  /** Someone else is likely to do the work. Wait until neither the key nor they have moved for this long. */
  readonly yieldMs?: number | undefined;
}

/** Resolves to the keys that should be tried again. Must not reject. */
export type Job<K> = Promise<readonly K[]>;

export interface Planner<K> {
  /** Called when a key is due, to start its job. Returns nothing where there is nothing to do, which costs no budget. */
  plan(key: K, quietMs: number): Job<K> | undefined;
}

/** The small keys of a group, or its large ones. Lanes share neither workers nor budget. */
interface Lane<K> {
  readonly rules: typeof SMALL;
  readonly due: Set<K>;
  jobs: number;
  changedAt: number;
  writtenByOthersAt: number;
  /** When the work that it has done will be paid for. */
  paidAt: number;
  /** When it would be done, had it started on each key as that began to wait. */
  backlogUntil: number;
  failures: number;
  retryAt: number;
}

interface Entry<K> {
  lane: Lane<K>;
  /** Of the first change that no job has covered. */
  since?: number | undefined;
  /** When it is due even though it is still changing. */
  deadline: number;
  requeueAt?: number | undefined;
  changedAt: number;
  yieldMs: number;
  ranAt: number;
  gapMs: number;
  failures: number;
  running: boolean;
  timer?: { readonly handle: NodeJS.Timeout; readonly at: number } | undefined;
}

const NEVER = Number.NEGATIVE_INFINITY;
const NOT_WAITING = { since: undefined, deadline: Infinity, requeueAt: undefined, yieldMs: 0, timer: undefined };

export function isLarge({ size }: Key): boolean {
  return size > MAX_SMALL_SIZE;
}

/** Decides when each key is worked on. It delays and merges changes, and never drops one. Waiting holds no worker. */
export class Scheduler<K extends Key> {
  readonly #planner: Planner<K>;
  readonly #lanes = new Map<string, Lane<K>>();
  readonly #entries = new WeakMap<K, Entry<K>>();
  readonly #waiting = new Set<K>();
  readonly #jobs = new Set<Promise<void>>();
  /** The keys of the job that is being planned. */
  #claimed: K[] = [];
  #mode: "open" | "draining" | "closed" = "open";

  constructor(planner: Planner<K>) {
    this.#planner = planner;
  }

  /** Some key keeps failing, and is still being retried. */
  get failing(): boolean {
    return [...this.#waiting]
      .map((key) => this.#entry(key))
      .some(({ failures, lane }) => failures > 0 && Math.max(failures, lane.failures) >= FAILURES_TO_REPORT);
  }

  /** Returns whether the key was already waiting for an earlier change. */
  note(key: K, { written, yieldMs = 0 }: Note = {}): boolean {
    const [entry, now] = [this.#entry(key), performance.now()];
    const merged = entry.since !== undefined;
    if (entry.running) entry.since ??= now;
    else if (!merged) this.#beginWait(key);
    entry.changedAt = now;
    // A write during our own job is most likely ours, and no sign that someone else is at work.
    if (!(written && entry.running)) {
      entry.yieldMs = Math.max(entry.yieldMs, yieldMs);
      entry.lane[written ? "writtenByOthersAt" : "changedAt"] = now;
    }
    this.#arm(key);
    return merged;
  }

  /** Makes the key due after a time, unless it changes first. */
  requeue(key: K, afterMs: number): void {
    this.#entry(key).requeueAt = performance.now() + afterMs;
    this.#arm(key);
  }

  /** For a key whose work someone else has done. */
  forget(key: K): void {
    this.#clear(key).failures = 0;
  }

  /** The other keys of its lane that are due. */
  dueBeside(key: K): ReadonlySet<K> {
    return this.#entry(key).lane.due;
  }

  /** While planning: the job covers these keys too. */
  claim(keys: readonly K[]): void {
    for (const key of keys) this.#clear(key);
    this.#claimed.push(...keys);
  }

  /** For each key that waits for its time (`pacing`), or for a worker or a retry (`queue`), since when. */
  *waitingSince(stage: "pacing" | "queue"): Iterable<number> {
    for (const key of this.#waiting) {
      const { since, changedAt, failures, lane, running } = this.#entry(key);
      const queued = failures > 0 || lane.due.has(key);
      if (!running && (since !== undefined || failures > 0) && queued === (stage === "queue")) yield since ?? changedAt;
    }
  }

  /** Starts at once every key that has changed. */
  drain(): void {
    this.#mode = "draining";
    for (const key of this.#waiting) if (this.#entry(key).since !== undefined) this.#entry(key).lane.due.add(key);
    for (const lane of this.#lanes.values()) this.#startWhatCan(lane);
  }

  /** Drops what waits, and gives running jobs `graceMs` to end. */
  async close(graceMs: number): Promise<void> {
    this.#mode = "closed";
    for (const key of this.#waiting) this.#clear(key);
    await allow(graceMs, Promise.all(this.#jobs));
  }

  /**
   * Keys that begin to wait together cannot all go at the last moment, so each goes ahead of those before it.
   * Keys that have run lately are spread out already, and a head start would only make them run more often.
   */
  #beginWait(key: K): void {
    const [entry, now] = [this.#entry(key), performance.now()];
    Object.assign(entry, { since: now, deadline: now + MAX_WAIT_MS });
    if (now < entry.ranAt + MAX_WAIT_MS) return;
    const headStartMs = Math.min(Math.max(entry.lane.backlogUntil - now, 0), MAX_WAIT_MS / 2);
    entry.lane.backlogUntil = now + headStartMs + key.costMs;
    entry.deadline -= headStartMs;
  }

  #dueAt(key: K): number {
    const { lane, since, deadline, requeueAt = NEVER, failures } = this.#entry(key);
    if (since !== undefined) return Math.max(Math.min(this.#pacedAt(key), deadline), key.notBefore);
    return Math.max(requeueAt, failures > 0 ? lane.retryAt : NEVER, key.notBefore);
  }

  /** When a key that has changed would be due if it had no deadline. */
  #pacedAt(key: K): number {
    const { lane, changedAt, yieldMs, ranAt, gapMs } = this.#entry(key);
    const quietMs = Math.max(yieldMs, lane.rules.quietMs);
    const affordableAt = lane.paidAt - BURST_MS;
    // One write a minute is free. Another needs budget, or the end of all changes in the lane.
    const allowedAt = Math.min(ranAt + MAX_WAIT_MS, affordableAt, lane.changedAt + quietMs);
    const quietAt = Math.max(changedAt + quietMs, allowedAt);
    if (yieldMs > 0) return Math.max(quietAt, lane.writtenByOthersAt + yieldMs);
    if (lane.rules === SMALL) return Math.min(quietAt, Math.max(affordableAt, ranAt + gapMs));
    return Math.max(quietAt, ranAt + lane.rules.firstGapMs(key.size), Math.min(affordableAt, ranAt + gapMs));
  }

  /** A timer is only ever moved earlier. One that fires too early sets the next. */
  #arm(key: K): void {
    const entry = this.#entry(key);
    if (this.#mode !== "open" || (entry.since === undefined && entry.requeueAt === undefined)) return;
    this.#waiting.add(key);
    const at = this.#dueAt(key);
    if (entry.running || entry.lane.due.has(key) || (entry.timer && entry.timer.at <= at)) return;
    clearTimeout(entry.timer?.handle);
    entry.timer = undefined;

    const waitMs = at - performance.now();
    if (waitMs > 0) {
      const wake = (): void => {
        entry.timer = undefined;
        this.#arm(key);
      };
      entry.timer = { at, handle: setTimeout(wake, Math.ceil(waitMs)) };
    } else {
      const { lane } = entry;
      // Later, so that the change that led here has reached the whole store.
      if (lane.due.add(key).size === 1) queueMicrotask(() => this.#startWhatCan(lane));
    }
  }

  #startWhatCan(lane: Lane<K>): void {
    for (let key = this.#nextIn(lane); key; key = this.#nextIn(lane)) {
      const now = performance.now();
      if (this.#mode === "open" && lane.jobs >= lane.rules.workers) return;
      if (this.#mode === "open" && this.#dueAt(key) > now) {
        lane.due.delete(key);
        this.#arm(key);
        continue;
      }
      const entry = this.#entry(key);
      const { since = now, deadline, changedAt } = entry;
      this.#claimed = [];
      this.claim([key]);
      const job = this.#planner.plan(key, now - changedAt);
      if (!job) continue;

      // The gap grows while each run is followed by a change within it. A run that its deadline forced
      // was bound to be followed by one, so it starts the count again.
      if (now >= deadline) entry.gapMs = 0;
      else if (since < entry.ranAt + entry.gapMs) entry.gapMs = Math.min(4 * entry.gapMs, lane.rules.maxGapMs);
      else entry.gapMs = lane.rules.firstGapMs(key.size);
      lane.paidAt = Math.min(Math.max(lane.paidAt, now), now + BURST_MS) + key.costMs / BUDGET_SHARE;
      if (entry.failures > 0 && lane.failures > 0) lane.retryAt = now + FAILING_LANE_GAP_MS;
      const running = this.#run(lane, this.#claimed, job).finally(() => this.#jobs.delete(running));
      this.#jobs.add(running);
    }
  }

  /** A queue of large keys takes long enough for its order to matter. Small keys are too many to sort. */
  #nextIn({ rules, due }: Lane<K>): K | undefined {
    const [next] = rules === SMALL ? due : [...due].sort((a, b) => this.#entry(a).deadline - this.#entry(b).deadline);
    return next;
  }

  async #run(lane: Lane<K>, keys: readonly K[], job: Job<K>): Promise<void> {
    // A job for many keys takes many workers, so that no other like it starts beside it.
    lane.jobs += keys.length;
    for (const key of keys) Object.assign(this.#entry(key), { running: true, ranAt: performance.now() });
    const failed = new Set(await job);
    lane.jobs -= keys.length;
    lane.failures = failed.size === keys.length ? lane.failures + 1 : 0;
    if (lane.failures === 0) lane.retryAt = NEVER;

    for (const key of keys) {
      const entry = this.#entry(key);
      entry.running = false;
      // The result has just moved, so the wait for what changed meanwhile counts from now.
      if (entry.since !== undefined) this.#beginWait(key);
      entry.failures = failed.has(key) ? entry.failures + 1 : 0;
      if (failed.has(key)) this.requeue(key, Math.min(250 * 4 ** entry.failures, MAX_RETRY_MS));
      else this.#arm(key);
    }
    this.#startWhatCan(lane);
  }

  #clear(key: K): Entry<K> {
    const entry = this.#entry(key);
    clearTimeout(entry.timer?.handle);
    entry.lane.due.delete(key);
    this.#waiting.delete(key);
    return Object.assign(entry, NOT_WAITING);
  }

  /** A key changes its lane only while it is idle. */
  #entry(key: K): Entry<K> {
    const known = this.#entries.get(key);
    if (known && (known.running || this.#waiting.has(key))) return known;
    const name = `${key.group} ${isLarge(key)}`;
    const lane = this.#lanes.get(name) ?? {
      rules: isLarge(key) ? LARGE : SMALL,
      due: new Set<K>(),
      jobs: 0,
      changedAt: NEVER,
      writtenByOthersAt: NEVER,
      paidAt: NEVER,
      backlogUntil: NEVER,
      failures: 0,
      retryAt: NEVER,
    };
    this.#lanes.set(name, lane);
    const entry = known ?? {
      lane,
      changedAt: NEVER,
      ranAt: NEVER,
      gapMs: 0,
      failures: 0,
      running: false,
      ...NOT_WAITING,
    };
    entry.lane = lane;
    this.#entries.set(key, entry);
    return entry;
  }
}
