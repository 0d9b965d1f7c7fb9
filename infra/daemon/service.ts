import type { Cause } from "../../events/change-event.ts";
import type { Scope } from "../../events/scope.ts";
import { messageOf } from "../../functions/lib/errors.ts";
import { isFailure } from "../../functions/lib/kube/api-error.ts";
import type { KubeClient } from "../../functions/lib/kube/client.ts";
import { probe } from "../../functions/lib/reconcile/availability.ts";
import { confirmNamespace } from "../../functions/lib/reconcile/namespace.ts";
import { readsOf } from "../../functions/lib/reconcile/read.ts";
import type { Settings } from "../../functions/lib/reconcile/settings.ts";
import { modelsOf, type Slice, schemaFieldsOf } from "../../functions/lib/reconcile/slice.ts";
import type { Read } from "../../functions/lib/store/listing.ts";
import type { Store } from "../../functions/lib/store/store.ts";
import { POLL_MS } from "../../functions/lib/store/watch.ts";
import { backoffMs, pause, sharedAbortController } from "../../functions/lib/timing.ts";
import type { Action } from "./action.ts";
import type { Recording } from "./records/controller.ts";
import { Controller } from "./repairs/controller.ts";
import type { Telemetry } from "./telemetry.ts";
import { Watches } from "./watches.ts";

export interface ServiceOptions {
  readonly client: KubeClient;
  readonly store: Store;
  readonly slices: readonly Slice[];
  /** One namespace, or all. */
  readonly scope: Scope;
  readonly settings: Settings;
  readonly telemetry: Telemetry;
  readonly records?: Recording | undefined;
  /** To be watched for others than the slices. */
  readonly otherReads?: readonly Read[] | undefined;
  /** Why health cannot be judged at the moment, if the process reports it and cannot. */
  readonly blindness?: (() => string | undefined) | undefined;
  /** How often to look for a CRD, or a field of one, that is not installed. */
  readonly pollMs?: number | undefined;
}

/** Starts each slice when its kinds are there and listed. It keeps no checkpoint: the cluster is the state. */
export class Service {
  readonly controller: Controller;
  readonly watches: Watches;
  readonly #options: ServiceOptions;
  readonly #action: Action;
  readonly #stopped = sharedAbortController();
  /** For each slice that has been probed: undefined while it is skipped, else what it was last swept with. */
  readonly #sweptWith = new Map<Slice, string | undefined>();
  #starting: { resolve(): void; reject(error: Error): void } | undefined;

  constructor(options: ServiceOptions, action: Action) {
    const { store, slices, scope, telemetry, otherReads = [] } = options;
    this.#options = options;
    this.#action = action;
    this.watches = new Watches({
      ...options,
      reads: [...slices.flatMap((slice) => readsOf(slice, scope)), ...otherReads],
      signal: this.#stopped.signal,
      onDenied: (error) => this.#failStart(error),
    });
    this.controller = new Controller({ ...options, watches: this.watches, action });
    store.subscribe({ stateChanged: () => this.#sweepWhatChanged() });
    telemetry.beforeScrape(() => telemetry.synced.set(Number(this.#synced && options.blindness?.() === undefined)));
  }

  /** Resolves once every watch has synced. Rejects if a right is missing; later on, that is logged and retried. */
  async start(): Promise<void> {
    const { client, slices, scope, otherReads = [] } = this.#options;
    await new Promise<void>((resolve, reject) => {
      this.#starting = { resolve, reject };
      this.watches.start(otherReads.map(({ model }) => model));
      for (const slice of slices) void this.#keepProbing(slice);
    });
    if (!this.controller.hasTargets) await confirmNamespace(client, scope, this.#stopped.signal);
  }

  /** Why the process is not doing all of its work at the moment, if it is not. */
  get trouble(): string | undefined {
    if (!this.#synced) return "watches are not synced";
    const blindness = this.#options.blindness?.();
    if (blindness !== undefined) return `health cannot be judged: ${blindness}`;
    return this.controller.scheduler.failing ? "repairs keep failing" : this.#action.trouble;
  }

  /** Compares everything in the store again. */
  sweep(cause: Cause): void {
    for (const [slice, sweptWith] of this.#sweptWith) if (sweptWith) this.controller.sweep(slice, cause);
  }

  stopWatching(): void {
    this.#stopped.abort();
  }

  get #synced(): boolean {
    return this.#sweptWith.size === this.#options.slices.length && this.watches.synced;
  }

  async #keepProbing(slice: Slice): Promise<void> {
    const { client, store, telemetry, pollMs = POLL_MS } = this.#options;
    const { signal } = this.#stopped;
    for (let failures = 0; !signal.aborted; ) {
      try {
        const reason = await probe(client, store, slice, {}, signal);
        if (reason === undefined) {
          this.#sweptWith.set(slice, this.#sweptWith.get(slice) ?? "");
          this.watches.start(modelsOf(slice));
        } else if (!this.#sweptWith.has(slice)) {
          this.#sweptWith.set(slice, undefined);
          telemetry.log("info", "skipped", { slice: slice.name, reason });
        }
        this.#sweepWhatChanged();
        failures = 0;
        await pause(pollMs, signal);
      } catch (error) {
        if (signal.aborted || (isFailure(error, "denied") && this.#failStart(error))) return;
        if (!this.#sweptWith.get(slice)) {
          telemetry.log("warn", "slice cannot start yet", { slice: slice.name, reason: messageOf(error) });
        }
        await pause(backoffMs(++failures, POLL_MS), signal);
      }
    }
  }

  /** A kind or field that comes or goes changes verdicts without changing any object. */
  #sweepWhatChanged(): void {
    const { store } = this.#options;
    for (const [slice, sweptWith] of this.#sweptWith) {
      const tables = modelsOf(slice).map((model) => store.table(model));
      if (sweptWith === undefined || !tables.every(({ listed }) => listed)) continue;
      const now = [
        ...tables.map(({ state }) => state.name === "unavailable" && `${state.denied}`),
        ...schemaFieldsOf(slice).map((field) => store.has(field)),
      ].join();
      if (now === sweptWith) continue;
      this.#sweptWith.set(slice, now);
      this.controller.sweep(slice, { reason: "start" });
    }
    if (!this.#synced) return;
    this.#starting?.resolve();
    this.#starting = undefined;
  }

  #failStart(error: Error): boolean {
    if (!this.#starting) return false;
    this.stopWatching();
    this.#starting.reject(error);
    return true;
  }
}
