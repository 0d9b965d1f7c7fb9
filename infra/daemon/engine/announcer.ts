import { type Cause, changeEvent } from "../../../events/change-event.ts";
import { allow, type Backoff, waitAfter } from "../../../functions/lib/timing.ts";
import { Invocations } from "./invocations.ts";
import type { Outbox } from "./outbox.ts";
import { DONE, type JobResult } from "./scheduler.ts";
import type { Mender, Room, Task, Work } from "./task.ts";

/** A function is given this long, and more for a large scope, before its worker goes on to the next event. */
const FUNCTION_MS = 2000;
const REPEATS: Backoff = { firstMs: 60_000, maxMs: 60 * 60_000 };
/** By how many functions have yet to write to the scope. */
const HOLD_OFF: Backoff = { firstMs: FUNCTION_MS, factor: 4, maxMs: REPEATS.firstMs };

/** How `forward` mends drift: it sends one event, and counts the function that this starts. */
export class Announcer implements Mender {
  readonly inProcess = false;
  readonly repeats = REPEATS;
  readonly #outbox: Outbox;
  readonly #onRoom: () => void;
  readonly #invocations = new Map<string, Invocations>();

  constructor(outbox: Outbox, onRoom: () => void) {
    this.#outbox = outbox;
    this.#onRoom = onRoom;
  }

  get trouble(): string | undefined {
    return this.#outbox.stalled ? "events are not being accepted" : undefined;
  }

  /** Holds its worker until the function has written, or for some seconds, which bounds the rate of events. */
  async mend({ scope, drifts, seen, extraMs = 0 }: Work, cause: Cause): Promise<JobResult[]> {
    const { slice } = drifts[0].task;
    const owed = drifts.filter(({ writes }) => writes > 0).map(({ task, writes }) => [task, writes] as const);
    const invocation = this.#invocationsOf(slice).add(new Map(owed));
    // A bus can deliver an event and fail to tell us so.
    await this.#outbox.send(changeEvent(slice, scope, cause, seen), invocation.written);
    invocation.started();
    const costMs = drifts.reduce((sum, { task }) => sum + task.costMs, 0);
    await allow(FUNCTION_MS + extraMs + 10 * costMs, invocation.written);
    return drifts.map(() => DONE);
  }

  room(slice: string): Room {
    return this.#invocationsOf(slice).room;
  }

  /** A scope that keeps changing, and that its functions do not write, must not take every place. */
  holdOffMs(task: Task): number {
    const owing = this.#invocationsOf(task.slice).owing(task);
    return owing > 0 ? waitAfter(owing, HOLD_OFF) : 0;
  }

  written(task: Task): void {
    this.#invocationsOf(task.slice).written(task);
  }

  settled(task: Task): void {
    this.#invocationsOf(task.slice).settled(task);
  }

  #invocationsOf(slice: string): Invocations {
    const invocations = this.#invocations.get(slice) ?? new Invocations(this.#onRoom);
    this.#invocations.set(slice, invocations);
    return invocations;
  }
}
