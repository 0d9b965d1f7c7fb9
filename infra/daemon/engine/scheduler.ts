import { allow, waitAfter } from "../../../functions/lib/timing.ts";
import { dueAt, isLarge, type Key, type KeyState, type LaneState, paidAtAfter, RETRIES, workersOf } from "./pacing.ts";
import { Queue } from "./queue.ts";

export const FAILURES_TO_REPORT = 3;
const NEVER = Number.NEGATIVE_INFINITY;
const NOT_WAITING = { since: undefined, yieldMs: 0, againAt: Number.POSITIVE_INFINITY };

export interface Note {
  /** Someone wrote the result, rather than changed what it is computed from. */
  readonly written?: boolean | undefined;
  /** Someone else is likely to do the work. Wait until neither the key nor they have moved for this long. */
  readonly yieldMs?: number | undefined;
}

export type JobResult =
  | { readonly type: "done" }
  /** Nothing went wrong, but the key needs another look by then, as after a conflict or when a grace runs out. */
  | { readonly type: "again"; readonly afterMs: number }
  | { readonly type: "failed" };

export const DONE: JobResult = { type: "done" };

export interface Job<K> {
  /** The key that was due, and any others that the job covers. */
  readonly keys: readonly K[];
  /** One for each key. Must not reject. */
  readonly results: Promise<readonly JobResult[]>;
}

export interface Planner<K> {
  /** Starts the job of a key that is due. Returns nothing where there is nothing to do, which costs no budget. */
  plan(key: K, quietMs: number): Job<K> | undefined;
  /** While this holds, the group's keys stay queued. Call `resume` when it may have ended. */
  isFull?(key: K): boolean;
}

interface Lane<K> extends LaneState {
  readonly queue: Queue<K>;
  busy: number;
}

interface Entry<K> extends KeyState {
  lane: Lane<K>;
  failures: number;
  running: boolean;
}

/** Keeps each key's state, queues it for the time that the pacing gives, and runs its job. It never drops a change. */
export class Scheduler<K extends Key> {
  readonly #planner: Planner<K>;
  readonly #lanes = new Map<string, Lane<K>>();
  readonly #entries = new WeakMap<K, Entry<K>>();
  /** The keys that are queued or running. */
  readonly #active = new Map<K, Entry<K>>();
  readonly #jobs = new Set<Promise<void>>();
  #mode: "open" | "draining" | "closed" = "open";

  constructor(planner: Planner<K>) {
    this.#planner = planner;
  }

  /** A key that keeps failing, and is still being retried. */
  get failing(): K | undefined {
    return [...this.#active].find(([, { failures }]) => failures >= FAILURES_TO_REPORT)?.[0];
  }

  /** Returns whether the key was already waiting for an earlier change. */
  note(key: K, { written, yieldMs = 0 }: Note = {}): boolean {
    const [entry, now] = [this.#entry(key), performance.now()];
    const merged = entry.since !== undefined;
    entry.since ??= now;
    entry.changedAt = now;
    // A write during our own job is most likely ours, and no sign that someone else is at work.
    if (!(written && entry.running)) {
      entry.yieldMs = Math.max(entry.yieldMs, yieldMs);
      entry.lane[written ? "writtenByOthersAt" : "changedAt"] = now;
    }
    this.#enqueue(key, entry);
    return merged;
  }

  /** Makes the key due after this time at the latest, however it changes meanwhile and whatever the budget. */
  requeue(key: K, afterMs: number): void {
    const entry = this.#entry(key);
    entry.againAt = Math.min(entry.againAt, performance.now() + afterMs);
    this.#enqueue(key, entry);
  }

  /** For a key whose work someone else has done. */
  forget(key: K): void {
    this.#clear(key).failures = 0;
  }

  /** The keys of a group's small or large lane that are due. */
  dueIn(group: string, large: boolean): ReadonlySet<K> {
    return this.#lane(group, large).queue.due;
  }

  /** Whether the key has a change that no job has begun on, and none is running for it. */
  isWaiting(key: K): boolean {
    const entry = this.#active.get(key);
    return entry !== undefined && !entry.running && (entry.since !== undefined || entry.againAt <= performance.now());
  }

  /** The keys whose change waits for a worker, or for their own job to end. */
  *heldUp(): Iterable<K> {
    for (const [key, { since, running, lane }] of this.#active) {
      if (since !== undefined && (running || lane.queue.due.has(key))) yield key;
    }
  }

  /** For each key that waits for its time (`pacing`), or for a worker or a retry (`queue`), since when. */
  *waitingSince(stage: "pacing" | "queue"): Iterable<number> {
    for (const [key, { since, changedAt, failures, lane, running }] of this.#active) {
      const queued = failures > 0 || lane.queue.due.has(key);
      if (!running && (since !== undefined || failures > 0) && queued === (stage === "queue")) yield since ?? changedAt;
    }
  }

  resume(): void {
    for (const lane of this.#lanes.values()) this.#startJobs(lane);
  }

  /** Starts at once every key that has changed. */
  drain(): void {
    this.#mode = "draining";
    for (const [key, { since, lane }] of this.#active) if (since !== undefined) lane.queue.set(key, NEVER);
    this.resume();
  }

  /** Drops what waits, and gives running jobs `graceMs` to end. */
  async close(graceMs: number): Promise<void> {
    this.#mode = "closed";
    for (const key of this.#active.keys()) this.#clear(key);
    await allow(graceMs, Promise.all(this.#jobs));
  }

  #enqueue(key: K, entry: Entry<K>): void {
    if (entry.running || this.#mode !== "open") return;
    const at = dueAt(key, entry, entry.lane);
    if (at === Number.POSITIVE_INFINITY) return void this.#active.delete(key);
    this.#active.set(key, entry);
    entry.lane.queue.set(key, at);
  }

  #startJobs(lane: Lane<K>): void {
    for (const key of lane.queue.due) {
      const [entry, now, paced] = [this.#entry(key), performance.now(), this.#mode === "open"];
      if ((paced && lane.busy >= workersOf(lane)) || this.#planner.isFull?.(key)) return;
      // The lane may have changed, or spent its budget, since the key was queued.
      const at = dueAt(key, entry, lane);
      if (paced && at > now) {
        lane.queue.set(key, at);
        continue;
      }
      this.#clear(key);
      const job = this.#planner.plan(key, now - entry.changedAt);
      if (!job) continue;
      lane.paidAt = paidAtAfter(key, lane, now);
      const running = this.#run(lane, job).finally(() => this.#jobs.delete(running));
      this.#jobs.add(running);
    }
  }

  async #run(lane: Lane<K>, { keys, results }: Job<K>): Promise<void> {
    // A job for many keys takes many workers, so that no other like it starts beside it.
    lane.busy += keys.length;
    for (const [index, key] of keys.entries()) {
      // The first was cleared before it was planned, and keeps what its planner has asked for since.
      const entry = index === 0 ? this.#entry(key) : this.#clear(key);
      entry.lane.queue.delete(key);
      this.#active.set(key, Object.assign(entry, { running: true, ranAt: performance.now() }));
    }
    const ended = await results;
    lane.busy -= keys.length;

    for (const [index, key] of keys.entries()) {
      const [entry, result = DONE] = [this.#entry(key), ended[index]];
      entry.running = false;
      entry.failures = result.type === "failed" ? entry.failures + 1 : 0;
      if (result.type === "done") this.#enqueue(key, entry);
      else this.requeue(key, result.type === "again" ? result.afterMs : waitAfter(entry.failures, RETRIES));
    }
    this.#startJobs(lane);
  }

  #clear(key: K): Entry<K> {
    const entry = this.#entry(key);
    entry.lane.queue.delete(key);
    if (!entry.running) this.#active.delete(key);
    return Object.assign(entry, NOT_WAITING);
  }

  /** A key changes its lane only while it is idle. */
  #entry(key: K): Entry<K> {
    const active = this.#active.get(key);
    if (active) return active;
    const lane = this.#lane(key.group, isLarge(key));
    const entry = this.#entries.get(key) ?? {
      lane,
      changedAt: NEVER,
      ranAt: NEVER,
      failures: 0,
      running: false,
      ...NOT_WAITING,
    };
    entry.lane = lane;
    this.#entries.set(key, entry);
    return entry;
  }

  #lane(group: string, large: boolean): Lane<K> {
    const name = `${group} ${large}`;
    const lane: Lane<K> = this.#lanes.get(name) ?? {
      large,
      queue: new Queue(() => this.#startJobs(lane)),
      busy: 0,
      changedAt: NEVER,
      writtenByOthersAt: NEVER,
      paidAt: NEVER,
    };
    this.#lanes.set(name, lane);
    return lane;
  }
}
