import { messageOf } from "../../functions/lib/errors.ts";
import { isFailure } from "../../functions/lib/kube/api-error.ts";
import type { Collector, KubeClient } from "../../functions/lib/kube/client.ts";
import { type Kind, type Query, resourceName } from "../../functions/lib/kube/kind.ts";
import { Unreachable } from "../../functions/lib/kube/transport.ts";
import type { WatchEvent } from "../../functions/lib/kube/watch-events.ts";
import { backoffMs, pause } from "../timing.ts";
import type { Telemetry } from "./telemetry.ts";

const MIN_WATCH_SECONDS = 180;
const MAX_BACKOFF_MS = 10_000;
/** A watch that ends sooner counts as a failure, so that a broken proxy cannot make us spin. */
const HEALTHY_WATCH_MS = 1000;

type State =
  | { readonly name: "list" }
  | { readonly name: "watch"; readonly version: string }
  /** The watch ended. Going on from `version` is only right if the same server is still there. */
  | { readonly name: "resume"; readonly version: string }
  | { readonly name: "absent" };

export interface WatchListener extends Collector {
  changed(event: WatchEvent): void;
  /** `settled` has changed. */
  statusChanged(): void;
  denied(error: Error): void;
}

export interface WatchOptions {
  readonly client: KubeClient;
  readonly kind: Kind;
  readonly query: Query;
  /** Not being allowed to read it counts as its absence. */
  readonly optional: boolean;
  readonly pollMs: number;
  readonly telemetry: Telemetry;
  readonly listener: WatchListener;
  readonly signal: AbortSignal;
}

/** Follows one kind for ever. Changes between two lists are not reported: whoever sees `reset` must sweep. */
export class Watch {
  readonly #options: WatchOptions;
  readonly #resource: string;
  #settled = false;
  #failures = 0;

  constructor(options: WatchOptions) {
    this.#options = options;
    this.#resource = resourceName(options.kind);
  }

  /** We follow every change from here on, or the kind is not there to follow. */
  get settled(): boolean {
    return this.#settled;
  }

  async run(): Promise<void> {
    let state: State = { name: "list" };
    while (!this.#options.signal.aborted) state = await this.#step(state).catch((error) => this.#recover(error));
  }

  async #step(state: State): Promise<State> {
    const { client, kind, query, listener, signal } = this.#options;
    switch (state.name) {
      case "list": {
        if (!(await client.serves(kind, signal))) return { name: "absent" };
        this.#setSettled(false);
        listener.reset();
        return { name: "watch", version: await client.list(kind, query, listener, signal) };
      }
      case "watch":
        return { name: "resume", version: await this.#follow(state.version) };
      case "resume": {
        // After a restore of etcd, a watch from our version is accepted and then stays silent.
        const wentBack = BigInt(await client.currentVersion(kind, query, signal)) < BigInt(state.version);
        if (wentBack) throw new Error("the server's versions went back");
        this.#options.telemetry.watchRestarts.inc({ resource: this.#resource, how: "resume" });
        return { name: "watch", version: state.version };
      }
      case "absent": {
        this.#setSettled(true);
        await pause(this.#options.pollMs, signal);
        if (!(await client.serves(kind, signal))) return state;
        // Cheap, and fails before anything is reset if we may still not read it.
        await client.currentVersion(kind, query, signal);
        return { name: "list" };
      }
    }
  }

  /** Returns the version that the stream reached. */
  async #follow(from: string): Promise<string> {
    const { client, kind, query, listener, signal } = this.#options;
    const seconds = Math.round(MIN_WATCH_SECONDS * (1 + Math.random()));
    const events = await client.watch(kind, query, { version: from, seconds }, signal);
    const startedAt = performance.now();
    this.#setSettled(true);

    let version = from;
    try {
      for await (const event of events) {
        if (event.type !== "BOOKMARK") listener.changed(event);
        version = event.resourceVersion;
      }
    } catch (error) {
      // A connection that was cut or went silent loses nothing; an error from the server may have.
      if (!(error instanceof Unreachable)) throw error;
    } finally {
      if (performance.now() - startedAt >= HEALTHY_WATCH_MS) this.#failures = 0;
    }
    if (performance.now() - startedAt < HEALTHY_WATCH_MS) await this.#backOff();
    return version;
  }

  async #recover(error: unknown): Promise<State> {
    const { optional, listener, telemetry, signal } = this.#options;
    if (signal.aborted || (optional && isFailure(error, "denied"))) return { name: "absent" };
    this.#setSettled(false);
    if (isFailure(error, "denied")) listener.denied(error);
    if (signal.aborted) return { name: "absent" };
    telemetry.watchRestarts.inc({ resource: this.#resource, how: "relist" });
    telemetry.log("warn", "watch lost; listing again", { resource: this.#resource, reason: messageOf(error) });
    await this.#backOff();
    return { name: "list" };
  }

  #backOff(): Promise<void> {
    return pause(backoffMs(++this.#failures, MAX_BACKOFF_MS), this.#options.signal);
  }

  #setSettled(settled: boolean): void {
    if (settled === this.#settled) return;
    this.#settled = settled;
    this.#options.listener.statusChanged();
  }
}
