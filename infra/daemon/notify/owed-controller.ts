import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { lastSequence } from "../../../events/record.ts";
import type { Scope } from "../../../events/scope.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../../functions/lib/store/table.ts";
import { isInUse, isUnrouted } from "../../../functions/notify/ledger.ts";
import { unverifiedQueues } from "../../../functions/notify/queue.ts";
import { NAME } from "../../../functions/notify/report.ts";
import type { Engine } from "../engine/engine.ts";
import { type Controller, Task, type Work } from "../engine/task.ts";
import type { Telemetry } from "../telemetry.ts";
import { measureWhatIsOwed } from "./metrics.ts";

/** A running function takes up what falls due without an event, and is given this long to claim it. */
const TURN_MS = 1000;
/** We cannot tell a forged claim or pause from a true one, so none puts the next event off for longer than this. */
const TRUSTED_MS = 2 * 60_000;
/** The same work is not announced again sooner, though other records are written meanwhile. */
const MIN_REPEAT_MS = 30_000;

export interface OwedOptions {
  readonly engine: Engine;
  readonly store: Store;
  readonly scope: Scope;
  readonly telemetry: Telemetry;
}

/**
 * `notify` for `forward`: one task, which has drifted when the records show work that no function is doing. Its event
 * names no record, so a thousand failures start one function, which can group them and keep to a rate limit.
 */
export class OwedController implements Controller {
  readonly slice = NAME;
  readonly #options: OwedOptions;
  readonly #task: Task;
  /** When the last event was sent, and the work that was due then. */
  #announced = { at: Date.now(), due: new Set<string>() };

  constructor(options: OwedOptions) {
    const { engine, store, scope, telemetry } = options;
    this.#options = options;
    this.#task = Object.assign(new Task(NAME, scope), { cause: { reason: "owed" } });
    measureWhatIsOwed(telemetry, store, isInUse);
    store.subscribe({
      changed: (change) => {
        if (change.model !== FLEET_ROLLOUT) return;
        const { before, after } = change as ObjectChange<FleetRollout>;
        if (before && after && !isDeepStrictEqual(before.notified, after.notified)) engine.written(this.#task);
        this.sweep();
      },
      stateChanged: ({ model }) => model === FLEET_ROLLOUT && this.sweep(),
    });
  }

  tasks(): Task[] {
    return [this.#task];
  }

  sweep(): void {
    this.#options.engine.scheduler.note(this.#task);
  }

  plan(task: Task): Work | undefined {
    const { engine, store } = this.#options;
    const [records, now] = [store.table(FLEET_ROLLOUT).all(), Date.now()];
    const unrouted = records
      .filter(isUnrouted)
      .map((record) => `${refKey(record)} ${record.uid} ${lastSequence(record.journal)}`);
    const debts = this.#debts(records);
    const due = [...unrouted, ...debts.filter(({ at }) => at <= now).map(({ key }) => key)];
    const nextAt = debts.reduce((next, { at }) => (at > now ? Math.min(next, at) : next), Number.POSITIVE_INFINITY);

    // A stage without destinations has no function to answer, and we cannot tell that from here.
    const once = !isInUse(records);
    // What the last function left may be in records that cannot be written. It must not use up the functions, so it
    // is not announced again at once, and no write is expected for it.
    const isNew = (key: string): boolean => !this.#announced.due.has(key);
    const isRepeat = due.length > 0 && !due.some(isNew);
    const waitMs = isRepeat ? this.#announced.at + MIN_REPEAT_MS - now : 0;
    const drift = {
      task,
      once,
      dueInMs: due.length > 0 ? 0 : Number.POSITIVE_INFINITY,
      digest: hash("sha1", due.sort().join()),
      writes: once || isRepeat ? 0 : Math.max(unrouted.filter(isNew).length, 1),
    };
    const isDue = waitMs <= 0 && engine.isDue(drift);
    if (waitMs > 0) engine.scheduler.requeue(task, waitMs);
    if (Number.isFinite(nextAt)) engine.scheduler.requeue(task, nextAt - now);
    if (!isDue) return undefined;
    this.#announced = { at: now, due: new Set(due) };
    return { scope: task.scope, drifts: [drift] };
  }

  /** When each debt needs an event. Its key changes with every try to send it. */
  #debts(records: readonly FleetRollout[]): { readonly key: string; readonly at: number }[] {
    return [...unverifiedQueues(records)].flatMap(([name, { debts, heldUntil }]) =>
      debts.map(({ record, delivery, dueAt }) => ({
        key: `${refKey(record)} ${name} ${dueAt} ${delivery.pause?.until}`,
        at: Math.max(dueAt, Math.min(heldUntil, this.#announced.at + TRUSTED_MS)) + TURN_MS,
      })),
    );
  }
}
