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

/** A function that is at work takes up what falls due by itself, and is given this long to show it. */
const TURN_MS = 1000;
/** We cannot tell a forged claim or pause from a true one, so none puts the next event off for longer than this. */
const TRUSTED_MS = 2 * 60_000;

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
      .map((record) => `${refKey(record)} ${record.uid} ${lastSequence(record.status)}`);
    const due = [...unrouted];
    let nextAt = Number.POSITIVE_INFINITY;
    for (const [name, { debts, heldUntil }] of unverifiedQueues(records)) {
      for (const { record, dueAt } of debts) {
        const at = Math.max(dueAt, Math.min(heldUntil, this.#announced.at + TRUSTED_MS)) + TURN_MS;
        if (at <= now) due.push(`${refKey(record)} ${name} ${dueAt}`);
        else nextAt = Math.min(nextAt, at);
      }
    }

    // A stage without destinations has no function to answer, and we cannot tell that from here.
    const once = !isInUse(records);
    // What the last function left may be in records that cannot be written. To await those writes would delay others.
    const isNew = (work: string): boolean => !this.#announced.due.has(work);
    const writes = once || !due.some(isNew) ? 0 : Math.max(unrouted.filter(isNew).length, 1);
    const dueInMs = due.length > 0 ? 0 : Number.POSITIVE_INFINITY;
    const drift = { task, dueInMs, once, writes, digest: hash("sha1", due.sort().join()) };
    const isDue = engine.isDue(drift);
    if (Number.isFinite(nextAt)) engine.scheduler.requeue(task, nextAt - now);
    if (!isDue) return undefined;
    this.#announced = { at: now, due: new Set(due) };
    return { scope: task.scope, drifts: [drift] };
  }
}
