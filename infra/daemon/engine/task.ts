import type { Cause, Seen } from "../../../events/change-event.ts";
import type { Scope } from "../../../events/scope.ts";
import type { NonEmpty } from "../../../functions/lib/collections.ts";
import type { SliceReport } from "../../../functions/lib/reconcile/report.ts";
import type { Job } from "../../../functions/lib/reconcile/slice.ts";
import type { Backoff } from "../../../functions/lib/timing.ts";
import type { Key } from "./pacing.ts";
import type { JobResult } from "./scheduler.ts";

// What the engine, its controllers and its menders know of each other.

/** One scope of one slice. A controller adds what it keeps of that scope. */
export class Task implements Key {
  readonly slice: string;
  readonly scope: Scope;
  group: string;
  size = 0;
  costMs = 0;
  /** The latest change. */
  cause: Cause = { reason: "start" };
  /** How many of its targets are wrong, and how many cannot be computed or written. */
  drifted = 0;
  failed = 0;

  constructor(slice: string, scope: Scope) {
    this.slice = slice;
    this.scope = scope;
    this.group = slice;
  }

  get notBefore(): number {
    return Number.NEGATIVE_INFINITY;
  }
}

/** What a comparison of one task with the store has found. */
export interface Drift {
  readonly task: Task;
  /** Zero if there is work now, and infinite if none is foreseen. */
  readonly dueInMs: number;
  /** Tells one piece of work from the next. While it stays the same, the work is repeated only at growing gaps. */
  readonly digest?: string | undefined;
  /** Nothing need be wrong, so the same work is never repeated. */
  readonly once?: boolean | undefined;
  /** How many writes will show that a function has done the work. */
  readonly writes: number;
}

/** One job: a task, or several that are cheaper to read together. */
export interface Work {
  /** Covers the scopes of all its tasks. */
  readonly scope: Scope;
  readonly drifts: NonEmpty<Drift>;
  /** For a function: what its event should carry, and how much longer than usual it will take. */
  readonly seen?: Seen;
  readonly extraMs?: number | undefined;
  /** Does it in this process, with the help of the store. Without this, only a function can do it. */
  mend?(job: Job): Promise<SliceReport>;
}

/** Finds the drift of one slice in the store, and tells the engine of it. */
export interface Controller {
  readonly slice: string;
  tasks(): Iterable<Task>;
  /** The job for a task that is due. Nothing if there is no work after all, or the task has been put off. */
  plan(task: Task, quietMs: number): Work | undefined;
  /** Compares every task again. */
  sweep(cause: Cause): void;
  /** Brings the tasks' counts up to date, before a scrape. */
  count?(): void;
  /** Some of its work keeps failing, though its jobs go on. */
  readonly failing?: boolean;
}

/** For more jobs of a slice. `one` is the last for a while, so that job should cover every task that waits. */
export type Room = "plenty" | "one" | "none";

/** Who does the work: this process for `run`, and a function for `forward`. */
export interface Mender {
  readonly inProcess: boolean;
  /** The gaps at which a drift that stays is mended again. */
  readonly repeats: Backoff;
  /** Why it is not getting through at the moment, if it is not. */
  readonly trouble?: string | undefined;
  /** Resolves to a result for each drift. Must not reject. */
  mend(work: Work, cause: Cause): Promise<JobResult[]>;

  // The rest is for a mender whose work can outlast its jobs.
  room?(slice: string): Room;
  /** How long after its last job a task must wait, though it has a new drift. */
  holdOffMs?(task: Task): number;
  written?(task: Task): void;
  /** No write to it will come. */
  settled?(task: Task): void;
}
