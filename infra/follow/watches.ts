import type { Model } from "../../functions/lib/kube/model.ts";
import type { Read } from "../../functions/lib/store/listing.ts";
import type { Store } from "../../functions/lib/store/store.ts";
import { Watch, type WatchOptions } from "../../functions/lib/store/watch.ts";

type Shared = Pick<WatchOptions, "client" | "signal" | "pollMs" | "onFailure">;

/** The watches that fill one store, one for each kind. They run until the signal aborts. */
export class Watches {
  readonly #store: Store;
  readonly #shared: Shared;
  readonly #watches = new Map<Model, Watch>();

  constructor(store: Store, shared: Shared) {
    this.#store = store;
    this.#shared = shared;
  }

  get synced(): boolean {
    return [...this.#watches.keys()].every((model) => this.#store.table(model).state.name !== "syncing");
  }

  has(model: Model): boolean {
    return this.#watches.has(model);
  }

  start({ model, query, optional }: Read, own?: Partial<WatchOptions>): void {
    const watch = new Watch({ ...this.#shared, table: this.#store.table(model), query, optional, ...own });
    this.#watches.set(model, watch);
    void watch.run();
  }

  /** A version that the server's cache is sure to reach, if we know one. */
  cacheVersion(model: Model): string | undefined {
    return this.#watches.get(model)?.eventVersion;
  }

  relist(): void {
    for (const watch of this.#watches.values()) watch.relist();
  }
}
