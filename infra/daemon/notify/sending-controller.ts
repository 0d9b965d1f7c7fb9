import { isFailure } from "../../../functions/lib/kube/api-error.ts";
import type { KubeClient } from "../../../functions/lib/kube/client.ts";
import { type SliceReport, unreadable } from "../../../functions/lib/reconcile/report.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../../functions/lib/store/table.ts";
import { OUTCOMES } from "../../../functions/notify/destination.ts";
import { hasWork, isUnrouted } from "../../../functions/notify/ledger.ts";
import { type Configuration, Notifier, type NotifierOptions } from "../../../functions/notify/notifier.ts";
import { Records } from "../../../functions/notify/records.ts";
import { NAME } from "../../../functions/notify/report.ts";
import type { Engine } from "../engine/engine.ts";
import { FAILURES_TO_REPORT } from "../engine/scheduler.ts";
import { type Controller, Task, type Work } from "../engine/task.ts";
import type { Telemetry } from "../telemetry.ts";
import type { DestinationsFile } from "./destinations-file.ts";
import { measureSending, measureWhatIsOwed } from "./metrics.ts";

/** How soon a change to the file is noticed while nothing else happens. */
const POLL_MS = 10_000;
/** Routing looks at every record, so the many changes that bring no new transition share one look. */
const BATCH_MS = 2000;
/** So that a destination whose records we keep losing to another process does not make us spin. */
const RETRY_MS = 200;

export interface SendingOptions extends Pick<NotifierOptions, "signal" | "stopping"> {
  readonly engine: Engine;
  readonly client: KubeClient;
  readonly store: Store;
  readonly telemetry: Telemetry;
  readonly destinations: Pick<DestinationsFile, "read" | "trouble">;
}

/** `notify` for `run`: one task routes new transitions, and each destination has one that sends them. */
export class SendingController implements Controller {
  readonly slice = NAME;
  readonly #engine: Engine;
  readonly #records: Records;
  readonly #notifier: Notifier;
  readonly #routing = new Task(NAME, {});
  readonly #sending = new Map<string, Task>();

  constructor({ engine, client, store, telemetry, destinations, signal, stopping }: SendingOptions) {
    const { log } = telemetry;
    measureWhatIsOwed(telemetry, store, () => true);
    const count = measureSending(telemetry, () => destinations.trouble === undefined);
    const configuration = async (): Promise<Configuration> => {
      const current = await destinations.read();
      // Series that exist at zero let a query see their first increment.
      for (const { name } of current.destinations) for (const outcome of OUTCOMES) count(name, outcome, 0);
      return current;
    };
    this.#engine = engine;
    this.#records = new Records({ client, store, log, count, signal });
    this.#notifier = new Notifier({ records: this.#records, log, count, configuration, signal, stopping });
    store.subscribe({
      changed: (change) => {
        const { model, before, after } = change as ObjectChange<FleetRollout>;
        if (model !== FLEET_ROLLOUT || ![before, after].some((record) => record && hasWork(record))) return;
        engine.scheduler.requeue(this.#routing, after && isUnrouted(after) ? 0 : BATCH_MS);
      },
      stateChanged: ({ model }) => model === FLEET_ROLLOUT && this.sweep(),
    });
  }

  get failing(): boolean {
    return this.#records
      .failures()
      .some(({ count, error }) => count >= FAILURES_TO_REPORT && !isFailure(error, "refused"));
  }

  tasks(): Task[] {
    return [this.#routing];
  }

  count(): void {
    this.#routing.failed = this.#records.failures().length;
  }

  sweep(): void {
    this.#engine.scheduler.requeue(this.#routing, 0);
  }

  plan(task: Task): Work {
    const mend = async (): Promise<SliceReport> => {
      try {
        await (task === this.#routing ? this.#notifier.route() : this.#notifier.send(task.scope.name ?? ""));
        this.#schedule(task);
        return { slice: NAME, checked: 0, entries: [] };
      } catch (error) {
        this.#schedule(task, true);
        return unreadable(NAME, [FLEET_ROLLOUT], {}, error);
      }
    };
    return { scope: {}, drifts: [{ task, dueInMs: 0, writes: 0 }], mend };
  }

  /** Queues each task for when it next has work. One that has failed is left to the scheduler's retries. */
  #schedule(ended: Task, failed = false): void {
    const { scheduler } = this.#engine;
    if (ended === this.#routing) scheduler.requeue(ended, POLL_MS);
    for (const destination of this.#notifier.destinations) {
      const task = this.#taskOf(destination.name);
      if (ended !== this.#routing && (task !== ended || failed)) continue;
      const inMs = Math.max(this.#notifier.dueAt(destination) - Date.now(), task === ended ? RETRY_MS : 0);
      if (Number.isFinite(inMs)) scheduler.requeue(task, inMs);
    }
  }

  /** With a lane of its own, so that a destination which does not answer holds up no other. */
  #taskOf(name: string): Task {
    const task = this.#sending.get(name) ?? Object.assign(new Task(NAME, { name }), { group: `${NAME} ${name}` });
    this.#sending.set(name, task);
    return task;
  }
}
