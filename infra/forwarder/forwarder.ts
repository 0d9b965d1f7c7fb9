import type { Scope } from "../../events/scope.ts";
import { messageOf } from "../../functions/lib/errors.ts";
import { isFailure } from "../../functions/lib/kube/api-error.ts";
import { resourceName } from "../../functions/lib/kube/kind.ts";
import type { Cluster } from "../../functions/lib/pass/cluster.ts";
import { availabilityOf } from "../../functions/lib/pass/reader.ts";
import { type Slice, viewsOf } from "../../functions/lib/slice/slice.ts";
import type { View } from "../../functions/lib/slice/view.ts";
import { backoffMs, pause, sharedAbortController } from "../timing.ts";
import { Announcer, type SweepReason } from "./announcer.ts";
import { type Feed, feedsFor } from "./feed.ts";
import type { Publisher } from "./publisher.ts";
import type { Telemetry } from "./telemetry.ts";
import { Watch } from "./watch.ts";

const DEFAULT_POLL_MS = 20_000;

export interface ForwarderOptions {
  readonly cluster: Cluster;
  readonly slices: readonly Slice[];
  /** One namespace, or all. */
  readonly scope: Scope;
  readonly publisher: Publisher;
  readonly telemetry: Telemetry;
  /** How often to look for a CRD that is not installed. */
  readonly pollMs?: number;
}

/** Watches what the slices declare and announces their scopes. It keeps no checkpoint: after any gap, it sweeps. */
export class Forwarder {
  readonly #options: ForwarderOptions;
  readonly #feeds: Map<View, Feed>;
  readonly #announcer: Announcer;
  readonly #watches = new Map<Feed, Watch>();
  readonly #states = new Map<Slice, "skipped" | "active">();
  readonly #sweepsOwed = new Map<Slice, SweepReason>();
  readonly #stopped = sharedAbortController();
  #starting: { resolve(): void; reject(error: Error): void } | undefined;

  constructor(options: ForwarderOptions) {
    this.#options = options;
    this.#feeds = feedsFor(options.slices, options.scope);
    this.#announcer = new Announcer(this.#feeds, options.scope, options.publisher, options.telemetry);
  }

  /** Resolves once every watch has synced. Rejects if a right is missing; later on, that is logged and retried. */
  start(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#starting = { resolve, reject };
      for (const slice of this.#options.slices) void this.#activateWhenAvailable(slice);
    });
  }

  /** Why changes are not getting through at the moment, if they are not. */
  get trouble(): string | undefined {
    if (!this.#synced) return "watches are not synced";
    return this.#announcer.stalled ? "events are not being accepted" : undefined;
  }

  sweep(reason: SweepReason): void {
    for (const [slice, state] of this.#states) if (state === "active") this.#announcer.sweep(slice, reason);
  }

  async stop(graceMs: number): Promise<void> {
    this.#stopped.abort();
    const scopes = await this.#announcer.close(graceMs);
    if (scopes > 0)
      this.#options.telemetry.log("warn", "stopped with scopes pending; the next start sweeps", { scopes });
  }

  get #synced(): boolean {
    return this.#options.slices.every((slice) => this.#states.get(slice) === "skipped" || this.#follows(slice));
  }

  get #pollMs(): number {
    return this.#options.pollMs ?? DEFAULT_POLL_MS;
  }

  #feedsOf(slice: Slice): Feed[] {
    return viewsOf(slice).flatMap((view) => this.#feeds.get(view) ?? []);
  }

  #follows(slice: Slice): boolean {
    return (
      this.#states.get(slice) === "active" && this.#feedsOf(slice).every((feed) => this.#watches.get(feed)?.settled)
    );
  }

  async #activateWhenAvailable(slice: Slice): Promise<void> {
    const { cluster, telemetry } = this.#options;
    const { signal } = this.#stopped;
    for (let failures = 0; !signal.aborted; ) {
      try {
        const availability = await availabilityOf(slice, cluster.reader({ signal }));
        if (availability.type === "available") return this.#activate(slice);
        if (!this.#states.has(slice))
          telemetry.log("info", "skipped", { slice: slice.name, reason: availability.reason });
        this.#states.set(slice, "skipped");
        this.#statusChanged();
        await pause(this.#pollMs, signal);
      } catch (error) {
        if (isFailure(error, "denied")) this.#denied(error);
        if (!signal.aborted)
          telemetry.log("warn", "slice cannot start yet", { slice: slice.name, reason: messageOf(error) });
        await pause(backoffMs(++failures, this.#pollMs), signal);
      }
    }
  }

  #activate(slice: Slice): void {
    this.#states.set(slice, "active");
    this.#sweepsOwed.set(slice, "start");
    for (const feed of this.#feedsOf(slice)) if (!this.#watches.has(feed)) this.#watch(feed);
    this.#statusChanged();
  }

  #watch(feed: Feed): void {
    const { cluster, telemetry } = this.#options;
    const watch = new Watch({
      client: cluster.client,
      kind: feed.kind,
      query: feed.query,
      optional: feed.routes.every(({ slice, view }) => view === slice.guard?.view),
      pollMs: this.#pollMs,
      telemetry,
      signal: this.#stopped.signal,
      listener: {
        add: (object) => feed.add(object),
        // Comparing the two lists would not do: an object may have changed, been read by a pass, and changed back.
        reset: () => {
          feed.reset();
          for (const { slice } of feed.routes) if (!this.#sweepsOwed.has(slice)) this.#sweepsOwed.set(slice, "relist");
        },
        changed: (event) => {
          const changes = feed.apply(event).filter(({ slice }) => this.#states.get(slice) === "active");
          if (changes.length === 0) telemetry.droppedChanges.inc({ resource: resourceName(feed.kind) });
          for (const change of changes) this.#announcer.change(change);
        },
        statusChanged: () => this.#statusChanged(),
        denied: (error) => this.#denied(error),
      },
    });
    this.#watches.set(feed, watch);
    void watch.run();
  }

  /** A sweep covers a gap only if it starts after the slice's watches are following again. */
  #statusChanged(): void {
    for (const [slice, reason] of this.#sweepsOwed) {
      if (!this.#follows(slice)) continue;
      this.#sweepsOwed.delete(slice);
      this.#announcer.sweep(slice, reason);
    }
    if (!this.#synced) return;
    this.#starting?.resolve();
    this.#starting = undefined;
  }

  #denied(error: Error): void {
    if (!this.#starting) return;
    this.#stopped.abort();
    this.#starting.reject(error);
  }
}
