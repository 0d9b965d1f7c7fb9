import { messageOf } from "../../../functions/lib/errors.ts";
import type { KubeClient } from "../../../functions/lib/kube/client.ts";
import { hasWork } from "../../../functions/lib/notify/ledger.ts";
import { type Configuration, Notifier } from "../../../functions/lib/notify/notifier.ts";
import { Records } from "../../../functions/lib/notify/records.ts";
import { OUTCOMES, type RoundOptions } from "../../../functions/lib/notify/round.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { allow, pause, sharedAbortController } from "../../../functions/lib/timing.ts";

/** How soon a change to the file is noticed while nothing else happens. */
const POLL_MS = 10_000;
/** So that a destination whose records we keep losing to another process does not make us spin. */
const MIN_GAP_MS = 20;
const RETRY_MS = 5000;
/** Enough to send and mark what has been claimed, so that an upgrade repeats nothing. */
const STOP_GRACE_MS = 15_000;

export interface NotifyingOptions extends Pick<RoundOptions, "log" | "count"> {
  readonly client: KubeClient;
  readonly store: Store;
  configuration(): Promise<Configuration>;
}

/** Keeps a notifier at work in a process that watches the records. It shares no worker with the repairs. */
export class Notifying {
  readonly #options: NotifyingOptions;
  readonly #notifier: Notifier;
  readonly #stopping = sharedAbortController();
  readonly #stopped = sharedAbortController();
  readonly #sending = new Map<string, Promise<void>>();
  #startedAt = Number.POSITIVE_INFINITY;
  #woken = new AbortController();
  #trouble: string | undefined;

  constructor(options: NotifyingOptions) {
    const { signal } = this.#stopped;
    this.#options = options;
    this.#notifier = new Notifier({
      ...options,
      signal,
      stopping: this.#stopping.signal,
      records: new Records(options.client, options.store, signal),
      configuration: async () => {
        const { destinations, changedAt } = await options.configuration();
        // Series that exist at zero let a query see their first increment.
        for (const { name } of destinations) for (const outcome of OUTCOMES) options.count(name, outcome, 0);
        return { destinations, changedAt: Math.max(changedAt, this.#startedAt) };
      },
    });
  }

  /** The records must have been listed. */
  async start(): Promise<void> {
    // A source's creation time has whole seconds. From the next one, it tells new sources from old ones exactly.
    this.#startedAt = Math.ceil(Date.now() / 1000) * 1000;
    await pause(this.#startedAt - Date.now(), this.#stopping.signal);
    this.#options.store.subscribe({
      changed: ({ model, before, after }) => {
        const records = model === FLEET_ROLLOUT ? ([before, after] as (FleetRollout | undefined)[]) : [];
        if (records.some((record) => record && hasWork(record))) this.#woken.abort();
      },
    });
    void this.#run();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#woken.abort();
    await allow(STOP_GRACE_MS, Promise.all(this.#sending.values()));
    this.#stopped.abort();
  }

  async #run(): Promise<void> {
    while (!this.#stopping.signal.aborted) {
      this.#woken = new AbortController();
      await this.#notifier.route().then(
        () => (this.#trouble = undefined),
        (error: unknown) => this.#report(error),
      );
      let waitMs = POLL_MS;
      for (const [name, dueAt] of this.#notifier.dueTimes()) {
        if (this.#sending.has(name)) continue;
        if (dueAt > Date.now()) waitMs = Math.min(waitMs, dueAt - Date.now());
        else this.#sending.set(name, this.#send(name));
      }
      await pause(waitMs, this.#woken.signal);
    }
  }

  /** Each destination goes at its own pace. */
  async #send(name: string): Promise<void> {
    const restMs = await this.#notifier.send(name).then(
      () => MIN_GAP_MS,
      (error: unknown) => {
        this.#report(error);
        return RETRY_MS;
      },
    );
    await pause(restMs, this.#stopping.signal);
    this.#sending.delete(name);
    this.#woken.abort();
  }

  #report(error: unknown): void {
    const reason = messageOf(error);
    const isNew = reason !== this.#trouble && !this.#stopping.signal.aborted;
    if (isNew) this.#options.log("warn", "notifications wait for the API server", { reason });
    this.#trouble = reason;
  }
}
