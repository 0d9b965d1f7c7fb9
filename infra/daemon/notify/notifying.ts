import { messageOf } from "../../../functions/lib/errors.ts";
import type { Log } from "../../../functions/lib/reconcile/result-log.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../../../functions/lib/record/fleet-rollout.ts";
import { allow, pause, sharedAbortController } from "../../../functions/lib/timing.ts";
import { hasWork } from "../../../functions/notify/ledger.ts";
import { type Configuration, Notifier } from "../../../functions/notify/notifier.ts";
import { Records } from "../../../functions/notify/records.ts";
import { OUTCOMES } from "../../../functions/notify/round.ts";
import { NOTIFY } from "../../../functions/slices.ts";
import type { ServiceOptions } from "../service.ts";
import type { DestinationsFile } from "./destinations-file.ts";
import { measureSending, measureWhatIsOwed } from "./metrics.ts";

/** How soon a change to the file is noticed while nothing else happens. */
const POLL_MS = 10_000;
/** So that a destination whose records we keep losing to another process does not make us spin. */
const MIN_GAP_MS = 20;
const RETRY_MS = 5000;
/** Enough to send and mark what has been claimed, so that an upgrade repeats nothing. */
const STOP_GRACE_MS = 15_000;

export interface NotifyingOptions extends Pick<ServiceOptions, "client" | "store" | "telemetry"> {
  readonly destinations: Pick<DestinationsFile, "read" | "trouble">;
}

/** Keeps a notifier at work in a process that watches the records. It shares no worker with the repairs. */
export class Notifying {
  readonly #log: Log;
  readonly #notifier: Notifier;
  readonly #stopping = sharedAbortController();
  readonly #stopped = sharedAbortController();
  readonly #sending = new Map<string, Promise<void>>();
  #woken = new AbortController();
  #trouble: string | undefined;

  /** Starts once the store's records have been listed. */
  constructor({ client, store, telemetry, destinations }: NotifyingOptions) {
    const [{ log }, { signal }] = [telemetry, this.#stopped];
    measureWhatIsOwed(telemetry, store, () => true);
    const count = measureSending(telemetry, () => destinations.trouble === undefined);
    const configuration = async (): Promise<Configuration> => {
      const current = await destinations.read();
      // Series that exist at zero let a query see their first increment.
      for (const { name } of current.destinations) for (const outcome of OUTCOMES) count(name, outcome, 0);
      return current;
    };
    const records = new Records(client, store, signal);
    this.#log = log;
    this.#notifier = new Notifier({ records, log, count, configuration, signal, stopping: this.#stopping.signal });
    store.subscribe({
      changed: ({ model, before, after }) => {
        const changed = model === FLEET_ROLLOUT ? ([before, after] as (FleetRollout | undefined)[]) : [];
        if (changed.some((record) => record && hasWork(record))) this.#woken.abort();
      },
      stateChanged: ({ model, state }) => {
        if (model !== FLEET_ROLLOUT || state.name !== "unavailable") return;
        log("warn", "skipped", { slice: NOTIFY.name, reason: state.reason });
      },
    });
    void store.listed([FLEET_ROLLOUT]).then(() => this.#run());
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
    if (isNew) this.#log("warn", "notifications wait for the API server", { reason });
    this.#trouble = reason;
  }
}
