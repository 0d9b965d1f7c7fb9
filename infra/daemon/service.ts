import type { Scope } from "../../events/scope.ts";
import { messageOf } from "../../functions/lib/errors.ts";
import { HealthReader } from "../../functions/lib/evidence/reader.ts";
import { isFailure } from "../../functions/lib/kube/api-error.ts";
import type { KubeClient } from "../../functions/lib/kube/client.ts";
import { type Query, resourceName } from "../../functions/lib/kube/kind.ts";
import type { Model } from "../../functions/lib/kube/model.ts";
import { probe } from "../../functions/lib/reconcile/availability.ts";
import { confirmNamespace } from "../../functions/lib/reconcile/namespace.ts";
import {
  isRepairSlice,
  modelsOf,
  type RepairSlice,
  schemaFieldsOf,
} from "../../functions/lib/reconcile/repair-slice.ts";
import type { Settings } from "../../functions/lib/reconcile/settings.ts";
import type { Slice } from "../../functions/lib/reconcile/slice.ts";
import { FLEET_ROLLOUT } from "../../functions/lib/record/fleet-rollout.ts";
import { mergeReads, type Read } from "../../functions/lib/store/listing.ts";
import { Store } from "../../functions/lib/store/store.ts";
import type { ObjectChange, Table } from "../../functions/lib/store/table.ts";
import { POLL_MS } from "../../functions/lib/store/watch.ts";
import { backoffMs, pause, sharedAbortController } from "../../functions/lib/timing.ts";
import type { Tracker } from "../follow/tracker.ts";
import { Watches } from "../follow/watches.ts";
import type { Engine } from "./engine/engine.ts";
import { readsForHealth, trackHealth } from "./health/tracking.ts";
import { RepairController } from "./repairs/controller.ts";
import type { Telemetry } from "./telemetry.ts";
import { watchReports } from "./watch-reports.ts";

export interface ServiceOptions {
  readonly client: KubeClient;
  readonly slices: readonly Slice[];
  /** One namespace, or all. */
  readonly scope: Scope;
  readonly settings: Settings;
  readonly telemetry: Telemetry;
  readonly dryRun?: boolean | undefined;
  /** Health is judged even where no slice needs that. */
  readonly reportsHealth?: boolean | undefined;
  /** How often to look for a CRD, or a field of one, that is not installed. */
  readonly pollMs?: number | undefined;
}

export interface Running {
  readonly service: Service;
  stop(): Promise<void>;
}

/** Fills the store, follows health, and starts each repair when its kinds are there. It keeps no checkpoint. */
export class Service {
  readonly store = new Store();
  readonly watches: Watches;
  readonly tracker: Tracker | undefined;
  readonly #options: ServiceOptions;
  readonly #engine: Engine;
  readonly #repairs: readonly RepairSlice[];
  readonly #healthReads: readonly Read[];
  /** All that may come to be watched, so that one watch of a kind can serve everyone. */
  readonly #reads: readonly Read[];
  readonly #controllers = new Map<RepairSlice, RepairController>();
  readonly #stopped = sharedAbortController();
  /** For each repair that has been probed: undefined while it is skipped, else what it was last swept with. */
  readonly #sweptWith = new Map<RepairSlice, string | undefined>();
  #starting: { resolve(): void; reject(error: Error): void } | undefined;

  constructor(options: ServiceOptions, engine: Engine) {
    const { client, slices, scope, telemetry, reportsHealth, pollMs } = options;
    const [{ store }, { signal }] = [this, this.#stopped];
    this.#options = options;
    this.#engine = engine;
    this.#repairs = slices.filter(isRepairSlice);
    const judges = reportsHealth || this.#repairs.length < slices.length;
    this.tracker = judges
      ? trackHealth(store, scope.namespace, telemetry, new HealthReader(client, signal))
      : undefined;
    this.#healthReads = judges ? readsForHealth(scope.namespace) : [];
    this.#reads = [...this.#repairs.flatMap((slice) => slice.reads(scope)), ...this.#healthReads];
    this.watches = new Watches(store, { client, signal, pollMs });
    store.subscribe({
      changed: (change) => this.#changed(change),
      stateChanged: (table) => {
        this.#logMissingRecords(table);
        this.#sweepWhatChanged();
      },
    });
    telemetry.beforeScrape(() => telemetry.synced.set(Number(this.#synced && !this.tracker?.blindness)));
  }

  /** Resolves once every watch has synced. Rejects if a right is missing; later on, that is logged and retried. */
  async start(): Promise<void> {
    const { client, scope } = this.#options;
    const [models, { signal }] = [this.#healthReads.map(({ model }) => model), this.#stopped];
    const synced = new Promise<void>((resolve, reject) => {
      this.#starting = { resolve, reject };
      this.#watch(models);
      for (const slice of this.#repairs) void this.#keepProbing(slice);
    });
    // Health does not wait for the kinds that only a repair reads.
    await Promise.all([synced, this.store.listed(models).then(() => this.tracker?.start(signal))]);
    const hasTargets = [...this.#controllers.values()].some((controller) => controller.tasks().length > 0);
    if (!hasTargets) await confirmNamespace(client, scope, signal);
  }

  /** Why the process is not doing all of its work at the moment, if it is not. */
  get trouble(): string | undefined {
    if (!this.#synced) return "watches are not synced";
    const blindness = this.tracker?.blindness;
    return blindness === undefined ? this.#engine.trouble : `health cannot be judged: ${blindness}`;
  }

  stopWatching(): void {
    this.#stopped.abort();
  }

  get #synced(): boolean {
    return this.#sweptWith.size === this.#repairs.length && this.watches.synced;
  }

  #watch(models: readonly Model[]): void {
    for (const read of mergeReads(this.#reads)) {
      const { model, query } = read;
      if (!models.includes(model) || this.watches.has(model)) continue;
      const fallback = query.namespace === undefined ? this.#namespacedQuery(model) : undefined;
      const reports = watchReports(model, this.#options.telemetry, (denial) => this.#failStart(denial));
      this.watches.start(read, { fallback, ...reports });
    }
  }

  /** The query in one namespace that will do, where only optional readers want the kind from all of them. */
  #namespacedQuery(model: Model): Query | undefined {
    const [read] = mergeReads(
      this.#reads.filter((one) => one.model === model && !(one.optional && one.query.namespace === undefined)),
    );
    return read?.query.namespace === undefined ? undefined : read.query;
  }

  #changed(change: ObjectChange): void {
    let isUsed = false;
    for (const controller of this.#controllers.values()) isUsed = controller.changed(change) || isUsed;
    if (!isUsed) this.#options.telemetry.droppedChanges.inc({ resource: resourceName(change.model) });
  }

  #logMissingRecords({ model, state }: Table): void {
    const { slices, telemetry } = this.#options;
    if (model !== FLEET_ROLLOUT || state.name !== "unavailable") return;
    for (const { name: slice } of slices.filter((one) => !isRepairSlice(one)))
      telemetry.log("info", "skipped", { slice, reason: state.reason });
  }

  async #keepProbing(slice: RepairSlice): Promise<void> {
    const { client, telemetry, pollMs = POLL_MS } = this.#options;
    const { signal } = this.#stopped;
    for (let failures = 0; !signal.aborted; ) {
      try {
        const reason = await probe(client, this.store, slice, {}, signal);
        if (reason === undefined) {
          this.#sweptWith.set(slice, this.#sweptWith.get(slice) ?? "");
          this.#watch(modelsOf(slice));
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
    const { store } = this;
    for (const [slice, sweptWith] of this.#sweptWith) {
      const tables = modelsOf(slice).map((model) => store.table(model));
      if (sweptWith === undefined || !tables.every(({ listed }) => listed)) continue;
      const now = [
        ...tables.map(({ state }) => state.name === "unavailable" && `${state.denied}`),
        ...schemaFieldsOf(slice).map((field) => store.has(field)),
      ].join();
      if (now === sweptWith) continue;
      this.#sweptWith.set(slice, now);
      this.#controllerOf(slice).sweep({ reason: "start" });
    }
    if (!this.#synced) return;
    this.#starting?.resolve();
    this.#starting = undefined;
  }

  #controllerOf(slice: RepairSlice): RepairController {
    const [{ store, watches }, engine] = [this, this.#engine];
    const controller =
      this.#controllers.get(slice) ?? new RepairController(slice, { ...this.#options, engine, store, watches });
    this.#controllers.set(slice, controller);
    engine.add(controller);
    return controller;
  }

  #failStart(error: Error): boolean {
    if (!this.#starting) return false;
    this.stopWatching();
    this.#starting.reject(error);
    return true;
  }
}
