import type { Cause } from "../../../events/change-event.ts";
import { waitAfter } from "../../../functions/lib/timing.ts";
import type { Telemetry } from "../telemetry.ts";
import { DONE, type Job, type JobResult, Scheduler } from "./scheduler.ts";
import type { Controller, Drift, Mender, Room, Task, Work } from "./task.ts";

/** A timer takes no more than 24 days, so a task that is due later is compared again after this. */
const MAX_SLEEP_MS = 60 * 60_000;

/** The last job for a task whose drift has a digest. */
interface Attempt {
  readonly digest: string;
  readonly at: number;
  /** How many jobs in a row have had this digest. */
  readonly tries: number;
  /** The scheduler is retrying it. */
  failed: boolean;
}

/** Runs every slice: controllers find drift, the scheduler says when it is due, and the mender does the work. */
export class Engine {
  readonly scheduler = new Scheduler<Task>({
    plan: (task, quietMs) => this.#plan(task, quietMs),
    isFull: ({ slice }) => this.room(slice) === "none",
  });
  readonly #mender: Mender;
  readonly #telemetry: Telemetry;
  readonly #controllers = new Map<string, Controller>();
  #attempts = new WeakMap<Task, Attempt>();

  constructor(mender: Mender, telemetry: Telemetry) {
    this.#mender = mender;
    this.#telemetry = telemetry;
    telemetry.trackBacklog("pacing", () => this.scheduler.waitingSince("pacing"));
    telemetry.beforeScrape(() => this.#count());
  }

  get inProcess(): boolean {
    return this.#mender.inProcess;
  }

  /** Why some work is not getting done, if it is not. */
  get trouble(): string | undefined {
    const failing = this.scheduler.failing ?? [...this.#controllers.values()].find((one) => one.failing);
    return failing ? `repairs keep failing (${failing.slice})` : this.#mender.trouble;
  }

  add(controller: Controller): void {
    this.#controllers.set(controller.slice, controller);
    this.#telemetry.startCounting(controller.slice);
  }

  room(slice: string): Room {
    return this.#mender.room?.(slice) ?? "plenty";
  }

  /** Compares everything in the store again. */
  sweep(cause: Cause): void {
    for (const controller of this.#controllers.values()) controller.sweep(cause);
  }

  /** For when earlier work may have been discarded, so that what is still wrong need not wait for a repeat. */
  forgetAttempts(): void {
    this.#attempts = new WeakMap();
  }

  /** Someone has written the task's targets. The same drift after that is a new one. */
  written(task: Task): void {
    this.#attempts.delete(task);
    this.#mender.written?.(task);
  }

  /** Whether the drift should be mended now. If not, its task is queued for when it should be. */
  isDue(drift: Drift): boolean {
    const { task, dueInMs, once } = drift;
    if (dueInMs > 0 || once) this.#mender.settled?.(task);
    if (dueInMs > 0) this.#attempts.delete(task);
    const waitMs = dueInMs > 0 ? dueInMs : this.#waitMs(drift);
    if (waitMs <= 0) return true;
    this.scheduler.forget(task);
    if (Number.isFinite(waitMs)) this.scheduler.requeue(task, Math.min(waitMs, MAX_SLEEP_MS));
    return false;
  }

  /** For a controller that compares at each change: queues the task for when its drift should be mended. */
  offer(drift: Drift): void {
    const attempt = this.#attempts.get(drift.task);
    const awaitsRetry = drift.dueInMs <= 0 && attempt?.failed && attempt.digest === drift.digest;
    if (!awaitsRetry && this.isDue(drift)) this.scheduler.note(drift.task);
  }

  #waitMs({ task, digest, once }: Drift): number {
    const attempt = this.#attempts.get(task);
    if (!attempt || attempt.failed) return 0;
    const repeatMs = once ? Number.POSITIVE_INFINITY : waitAfter(attempt.tries, this.#mender.repeats);
    const gapMs = digest === attempt.digest ? repeatMs : (this.#mender.holdOffMs?.(task) ?? 0);
    return attempt.at + gapMs - performance.now();
  }

  #plan(task: Task, quietMs: number): Job<Task> | undefined {
    const work = this.#controllers.get(task.slice)?.plan(task, quietMs);
    return work && { keys: work.drifts.map((drift) => drift.task), results: this.#mend(work) };
  }

  async #mend(work: Work): Promise<JobResult[]> {
    const { drifts } = work;
    const [tries = 0] = drifts.map((drift) => this.#noteAttempt(drift));
    const reason = drifts.length > 1 ? "backlog" : tries > 1 ? "still-drifted" : undefined;
    const results = await this.#mender.mend(work, reason ? { reason } : drifts[0].task.cause);

    return drifts.map(({ task, once }, index) => {
      const [attempt, result = DONE] = [this.#attempts.get(task), results[index]];
      if (attempt) attempt.failed = result.type === "failed";
      // Without an attempt, a write or a comparison has already said what comes next.
      if (!attempt || result.type !== "done") return result;
      const repeatMs = waitAfter(attempt.tries, this.#mender.repeats);
      return once ? DONE : { type: "again", afterMs: Math.max(attempt.at + repeatMs - performance.now(), 0) };
    });
  }

  /** Returns how many jobs in a row have now had this drift. */
  #noteAttempt({ task, digest }: Drift): number {
    if (digest === undefined) return 1;
    const last = this.#attempts.get(task);
    const tries = last?.digest === digest ? last.tries + 1 : 1;
    this.#attempts.set(task, { digest, tries, at: performance.now(), failed: last?.failed ?? false });
    return tries;
  }

  #count(): void {
    for (const controller of this.#controllers.values()) {
      controller.count?.();
      const [tasks, labels] = [[...controller.tasks()], { slice: controller.slice }];
      for (const name of ["drifted", "failed"] as const) {
        const total = tasks.reduce((sum, task) => sum + task[name], 0);
        this.#telemetry[name].set(labels, total);
      }
    }
  }
}
