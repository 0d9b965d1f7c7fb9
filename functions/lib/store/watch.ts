import { messageOf } from "../errors.ts";
import { isFailure } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Query } from "../kube/kind.ts";
import { isOlder, parseObject } from "../kube/model.ts";
import { Unreachable } from "../kube/transport.ts";
import { backoffMs, pause } from "../timing.ts";
import { SiteTooLarge } from "./capacity.ts";
import { list } from "./listing.ts";
import { watchesGetThrough } from "./probe.ts";
import type { Table } from "./table.ts";

/** A swallowed watch is noticed when it ends, so watches are short. */
const WATCH_SECONDS = { min: 60, max: 100 };
/** A watch that ends with no event or bookmark in this time is followed by a probe. */
const SILENCE_MS = 30_000;
/** The least time between the lists that stand in for watches. A probe of an empty table can fail on a sound path. */
const READ_GAP_MS = { filled: 5000, empty: 30_000 };
/** Those lists take no more than this share of the time. */
const READING_SHARE = 0.1;
/** A table that cannot be listed this often is not ready. */
const MAX_READ_GAP_MS = 150_000;
const MAX_BACKOFF_MS = 10_000;
/** A watch that ends sooner counts as a failure, so that a broken proxy cannot make us spin. */
const HEALTHY_WATCH_MS = 1000;
const VERSION_CHECK_GAP_MS = 60_000;
export const POLL_MS = 20_000;

type State = "list" | "probe" | "watch" | "resume" | "unavailable";

export interface WatchOptions {
  readonly client: KubeClient;
  readonly table: Table;
  readonly query: Query;
  /** What to watch instead if `query` is denied to us. */
  readonly fallback?: Query | undefined;
  /** Not being allowed to read it makes the table unavailable, and is no failure. */
  readonly optional?: boolean | undefined;
  readonly signal: AbortSignal;
  /** Lists from the server's cache, for a reader that confirms by other means whatever it acts on. */
  readonly notOlderThan?: string | undefined;
  /** How often to look for a kind that is unavailable. */
  readonly pollMs?: number | undefined;
  /** The table is syncing, and the watch will try again. */
  onFailure?(error: unknown): void;
  onFallback?(error: Error): void;
  onRestart?(how: "resume" | "relist"): void;
  /** Watches have stopped getting through, so that the table is kept by listing, or they work again. */
  onPolling?(polling: boolean): void;
}

/**
 * Keeps a table filled. It lists only when it must: a lost connection or a proxy's error resumes the watch.
 * While watches are accepted and bring nothing, it lists at intervals instead.
 */
export class Watch {
  /** Of the last event since the last list. The server's cache has reached it, but may never reach a list's version. */
  eventVersion: string | undefined;
  readonly #options: WatchOptions;
  #query: Query;
  #failures = 0;
  #versionCheckedAt = Number.NEGATIVE_INFINITY;
  #stream: AbortController | undefined;
  #mustList = false;
  /** A watch has ended early since the last version check, so the server may have been restored meanwhile. */
  #doubtsVersion = false;
  /** When a watch or a probe last brought something. */
  #heardAt = Number.NEGATIVE_INFINITY;
  /** The last probe brought nothing, and no watch has since. */
  #silent = false;
  #polling = false;
  #listMs = 0;

  constructor(options: WatchOptions) {
    this.#options = options;
    this.#query = options.query;
    options.signal.addEventListener("abort", () => this.#stream?.abort());
  }

  /** Resolves when the signal aborts. Rejects only if the site is too large, which should end the process. */
  async run(): Promise<void> {
    let state: State = "list";
    while (!this.#options.signal.aborted) {
      if (this.#mustList && state !== "unavailable") state = "list";
      const from: State = state;
      state = await this.#step(from).catch((error: unknown) => this.#recover(from, error));
    }
  }

  /** Reads everything again, in case the watch has missed something. The table stays ready meanwhile. */
  relist(): void {
    this.#mustList = true;
    this.#stream?.abort();
  }

  async #step(state: State): Promise<State> {
    const { client, table, signal, pollMs = POLL_MS, onRestart } = this.#options;
    switch (state) {
      case "list": {
        if (!(await client.serves(table.model, signal))) {
          table.markUnavailable(table.model.whenAbsent);
          return "unavailable";
        }
        if (table.state.name === "syncing" && table.listed && !this.#silent) onRestart?.("relist");
        this.eventVersion = undefined;
        // The right to the wider query may have been granted since.
        if (this.#mustList) this.#query = this.#options.query;
        const startedAt = performance.now();
        await list(client, table, this.#query, { signal, notOlderThan: this.#options.notOlderThan });
        this.#listMs = performance.now() - startedAt;
        this.#mustList = false;
        return this.#silent ? "watch" : "probe";
      }
      case "probe":
        await this.#probe();
        return "watch";
      case "watch":
        await (this.#silent ? this.#followUntilNextList() : this.#follow());
        return "resume";
      case "resume":
        await this.#probe();
        if (this.#silent) return "list";
        await this.#checkVersion();
        onRestart?.("resume");
        return "watch";
      case "unavailable":
        await pause(pollMs, signal);
        if (!(await client.serves(table.model, signal))) return state;
        // Cheap, and fails before a whole list is read if we may still not watch.
        await this.#open(await client.currentVersion(table.model, this.#query, signal), 1).finally(() => this.#close());
        this.#mustList = true;
        return "list";
    }
  }

  async #probe(): Promise<void> {
    const { client, table, signal, onPolling } = this.#options;
    if (performance.now() - this.#heardAt < SILENCE_MS) return;
    if (await watchesGetThrough(client, table, this.#query, signal)) return this.#heard();
    this.#silent = true;
    if (this.#polling || table.size === 0) return;
    this.#polling = true;
    onPolling?.(true);
  }

  #heard(): void {
    this.#heardAt = performance.now();
    this.#silent = false;
    if (!this.#polling) return;
    this.#polling = false;
    this.#options.onPolling?.(false);
  }

  /** A watch stays open between two lists, and goes on as usual if it brings anything. */
  async #followUntilNextList(): Promise<void> {
    const { table, signal } = this.#options;
    const gapMs = Math.max(table.size > 0 ? READ_GAP_MS.filled : READ_GAP_MS.empty, this.#listMs / READING_SHARE);
    const listAt = performance.now() + gapMs;
    // Those who wait for a first listing have it, even if the next is too far off.
    if (!table.listed) table.markSynced(true);
    table.markSynced(gapMs <= MAX_READ_GAP_MS);
    let cut = false;
    const timer = setTimeout(() => {
      cut = this.#silent;
      if (cut) this.#close();
    }, gapMs);
    try {
      await this.#follow();
    } catch (error) {
      if (!cut) throw error;
    } finally {
      clearTimeout(timer);
    }
    if (this.#silent) await pause(Math.max(listAt - performance.now(), 0), signal);
  }

  async #follow(): Promise<void> {
    const { table } = this.#options;
    const startedAt = performance.now();
    const seconds = Math.round(WATCH_SECONDS.min + Math.random() * (WATCH_SECONDS.max - WATCH_SECONDS.min));
    const doubted = this.#doubtsVersion;
    this.#doubtsVersion = true;
    try {
      const events = await this.#open(table.version, seconds);
      if (!this.#silent) table.markSynced(true);
      try {
        for await (const { type, object, resourceVersion } of events) {
          if (this.#silent) table.markSynced(true);
          this.#heard();
          const parsed = type === "BOOKMARK" ? undefined : parseObject(table.model, object);
          table.version = resourceVersion;
          this.eventVersion = resourceVersion;
          if (parsed && type === "DELETED") table.delete(parsed);
          else if (parsed) table.put(parsed);
        }
        // Only a watch that the server ends on time shows that the same server has been there throughout.
        if (performance.now() - startedAt >= seconds * 1000) this.#doubtsVersion = doubted;
      } catch (error) {
        // A connection that was cut or went silent loses nothing.
        if (!(error instanceof Unreachable)) throw error;
      }
    } finally {
      this.#close();
    }
    if (performance.now() - startedAt >= HEALTHY_WATCH_MS) this.#failures = 0;
    else if (!this.#silent) await this.#backOff();
  }

  #open(version: string, seconds: number): ReturnType<KubeClient["watch"]> {
    const { client, table, signal } = this.#options;
    signal.throwIfAborted();
    this.#stream = new AbortController();
    return client.watch(table.model, this.#query, { version, seconds }, this.#stream.signal);
  }

  #close(): void {
    this.#stream?.abort();
    this.#stream = undefined;
  }

  /** After a restore of etcd, a watch from our version is accepted and then stays silent. */
  async #checkVersion(): Promise<void> {
    const { client, table, signal } = this.#options;
    if (!this.#doubtsVersion || performance.now() - this.#versionCheckedAt < VERSION_CHECK_GAP_MS) return;
    const current = await client.currentVersion(table.model, this.#query, signal);
    this.#versionCheckedAt = performance.now();
    this.#doubtsVersion = false;
    if (!isOlder(current, table.version)) return;
    this.#mustList = true;
    throw new Error("the server's versions went back");
  }

  async #recover(state: State, error: unknown): Promise<State> {
    const { table, fallback, optional, signal, onFailure, onFallback } = this.#options;
    if (error instanceof SiteTooLarge) throw error;
    if (signal.aborted || (this.#mustList && state === "watch")) return "list";
    if (fallback && this.#query !== fallback && isFailure(error, "denied")) {
      this.#query = fallback;
      this.#mustList = false;
      onFallback?.(error);
      return "list";
    }
    if (optional && isFailure(error, "denied")) {
      table.markUnavailable(messageOf(error), true);
      return "unavailable";
    }
    // A kind that has appeared and is denied to us is no longer merely absent.
    if (state === "unavailable" && !isFailure(error, "denied")) return state;
    table.markSynced(false);
    onFailure?.(error);
    // A server that was away may have come back from a backup.
    if (error instanceof Unreachable) this.#versionCheckedAt = Number.NEGATIVE_INFINITY;
    await this.#backOff();
    return state === "list" || state === "unavailable" || isFailure(error, "expired", "gone") ? "list" : "resume";
  }

  #backOff(): Promise<void> {
    return pause(backoffMs(++this.#failures, MAX_BACKOFF_MS), this.#options.signal);
  }
}
