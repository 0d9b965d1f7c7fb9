import { messageOf } from "../../functions/lib/errors.ts";
import { isFailure } from "../../functions/lib/kube/api-error.ts";
import type { KubeClient } from "../../functions/lib/kube/client.ts";
import { type Query, resourceName } from "../../functions/lib/kube/kind.ts";
import type { Model } from "../../functions/lib/kube/model.ts";
import { mergeReads, type Read } from "../../functions/lib/store/listing.ts";
import type { Store } from "../../functions/lib/store/store.ts";
import { Watch } from "../../functions/lib/store/watch.ts";
import type { Telemetry } from "./telemetry.ts";

export interface WatchesOptions {
  readonly client: KubeClient;
  readonly store: Store;
  /** All that may come to be watched, so that one watch of a kind can serve everyone. */
  readonly reads: readonly Read[];
  readonly telemetry: Telemetry;
  readonly signal: AbortSignal;
  readonly pollMs?: number | undefined;
  /** We may not read a kind that is needed. Returns whether that ends the process. */
  onDenied(error: Error): boolean;
}

/** The watches of a long-running process: one for each kind, started when someone first needs it. */
export class Watches {
  readonly #options: WatchesOptions;
  readonly #reads: readonly Read[];
  readonly #watches = new Map<Model, Watch>();

  constructor(options: WatchesOptions) {
    this.#options = options;
    this.#reads = mergeReads(options.reads);
  }

  get synced(): boolean {
    return [...this.#watches.keys()].every((model) => this.#options.store.table(model).state.name !== "syncing");
  }

  start(models: readonly Model[]): void {
    const { client, store, telemetry, signal, pollMs, onDenied } = this.#options;
    for (const { model, query, optional } of this.#reads) {
      if (!models.includes(model) || this.#watches.has(model)) continue;
      const resource = resourceName(model);
      telemetry.droppedChanges.inc({ resource }, 0);
      for (const how of ["resume", "relist"]) telemetry.watchRestarts.inc({ resource, how }, 0);
      telemetry.polling.set({ resource }, 0);
      const watch = new Watch({
        client,
        table: store.table(model),
        query,
        fallback: query.namespace === undefined ? this.#namespacedQuery(model) : undefined,
        optional,
        signal,
        pollMs,
        onRestart: (how) => telemetry.watchRestarts.inc({ resource, how }),
        onFallback: ({ message: reason }) =>
          telemetry.log("warn", "a kind is read in one workspace only", { resource, reason }),
        onPolling(polling) {
          telemetry.polling.set({ resource }, Number(polling));
          if (polling) telemetry.log("warn", "watches bring nothing; listing instead", { resource });
          else telemetry.log("info", "watches work again", { resource });
        },
        onFailure(error) {
          if (isFailure(error, "denied") && onDenied(error)) return;
          const relists = isFailure(error, "expired", "gone");
          const message = relists ? "watch lost; listing again" : "watch lost; trying again";
          telemetry.log("warn", message, { resource, reason: messageOf(error) });
        },
      });
      this.#watches.set(model, watch);
      void watch.run();
    }
  }

  /** A version that the server's cache is sure to reach, if we know one. */
  cacheVersion(model: Model): string | undefined {
    return this.#watches.get(model)?.eventVersion;
  }

  relist(): void {
    for (const watch of this.#watches.values()) watch.relist();
  }

  /** The query in one namespace that will do, where only optional readers want the kind from all of them. */
  #namespacedQuery(model: Model): Query | undefined {
    const [read] = mergeReads(
      this.#options.reads.filter((one) => one.model === model && !(one.optional && one.query.namespace === undefined)),
    );
    return read?.query.namespace === undefined ? undefined : read.query;
  }
}
