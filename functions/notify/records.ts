import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { type Notified, notifiedSchema } from "../../events/notification.ts";
import { messageOf } from "../lib/errors.ts";
import { GIT_REPO, HELM_OP } from "../lib/fleet/kinds.ts";
import type { Source } from "../lib/fleet/source.ts";
import { isFailure } from "../lib/kube/api-error.ts";
import type { KubeClient } from "../lib/kube/client.ts";
import { type ObjectRef, refKey } from "../lib/kube/kind.ts";
import { isOlder, parseObject } from "../lib/kube/model.ts";
import type { Log } from "../lib/reconcile/result-log.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../lib/record/fleet-rollout.ts";
import { patchRecord } from "../lib/record/write.ts";
import type { Store } from "../lib/store/store.ts";
import type { Table } from "../lib/store/table.ts";
import { type Backoff, backoffMs, pause, waitAfter } from "../lib/timing.ts";
import type { Count } from "./destination.ts";
import { hasWork, notifiedOf } from "./ledger.ts";
import type { Drop } from "./routing.ts";

const MAX_CONFLICTS = 8;
/** `persistent` is for the write that marks a message as sent, since without it the message is sent again. */
const RETRIES = { usual: 1, persistent: 8 };
const MAX_CATCH_UP_MS = 1000;
const MAX_BACKOFF_MS = 4000;
const SET_ASIDE: Backoff = { firstMs: 1000, factor: 4, maxMs: 2 * 60_000 };

/** A record that could not be written. It is set aside until `retryAt`, so that it holds up no other. */
export interface Failure {
  readonly record: FleetRollout;
  readonly error: unknown;
  /** How many times in a row. */
  readonly count: number;
  readonly retryAt: number;
}

/** A new `status.notified`, and what that gives up. */
export interface Changed {
  readonly notified: Notified;
  readonly drops?: readonly Drop[];
}

/** Undefined leaves the record as it is. It may be asked again, of a newer record, or of one that it has changed. */
export type Change = (record: FleetRollout) => Changed | undefined;

export interface RecordsOptions {
  readonly client: KubeClient;
  readonly store: Store;
  readonly log: Log;
  readonly count: Count;
  readonly signal: AbortSignal;
}

/** The records in a store, and the one way in which `notify` writes them. */
export class Records {
  readonly #client: KubeClient;
  readonly #store: Store;
  readonly #table: Table<FleetRollout>;
  readonly #signal: AbortSignal;
  readonly #log: Log;
  readonly #count: Count;
  readonly #edits = new Map<string, Promise<unknown>>();
  readonly #failures = new Map<string, Failure>();
  /** The sources that the store lacked, each asked for once for each status of its record. */
  readonly #fetched = new Map<string, { readonly at: string | undefined; readonly source: Source | undefined }>();

  constructor({ client, store, log, count, signal }: RecordsOptions) {
    this.#client = client;
    this.#store = store;
    this.#table = store.table(FLEET_ROLLOUT);
    this.#log = log;
    this.#count = count;
    this.#signal = signal;
  }

  failureOf(record: FleetRollout): Failure | undefined {
    return this.#failures.get(refKey(record));
  }

  /** Until when the record is set aside; zero if it is not. */
  retryAt(record: FleetRollout): number {
    return this.failureOf(record)?.retryAt ?? 0;
  }

  /** The failures that still keep something from being sent. */
  failures(): Failure[] {
    for (const [key, { record }] of this.#failures) {
      const now = this.#table.get(record);
      if (!now || !hasWork(now)) this.#failures.delete(key);
    }
    return [...this.#failures.values()];
  }

  all(): FleetRollout[] {
    return this.#table.all();
  }

  /** Waits until the watch has brought every change before this version of a record, but not for a watch that is stuck. */
  async catchUpWith({ resourceVersion }: FleetRollout): Promise<void> {
    for (let ms = 1; ms < MAX_CATCH_UP_MS && isOlder(this.#table.version, resourceVersion); ms *= 2) {
      await pause(ms, this.#signal);
    }
  }

  /** Undefined for a workspace or a deleted source. Only the API server can prove a deletion, since a watch may lag. */
  async sourceOf(record: FleetRollout): Promise<Source | undefined> {
    const { status } = record;
    if (!status) return undefined;
    const model = status.kind === "HelmOp" ? HELM_OP : GIT_REPO;
    const stored = this.#store.table(model).get(status);
    if (stored || status.deletedAt) return stored;
    const key = refKey(record);
    if (this.#fetched.get(key)?.at !== status.updatedAt) {
      const raw = await this.#client.get(model, status, this.#signal);
      this.#fetched.set(key, { at: status.updatedAt, source: raw === undefined ? undefined : parseObject(model, raw) });
    }
    return this.#fetched.get(key)?.source;
  }

  /**
   * Changes `status.notified` under the record's lock. Returns the record as it then is, unless it is gone or cannot be
   * written. Never rejects.
   */
  async edit(
    planned: FleetRollout,
    change: Change,
    effort: keyof typeof RETRIES = "usual",
  ): Promise<FleetRollout | undefined> {
    // One at a time for each record, so that our own destinations do not conflict.
    const key = refKey(planned);
    const edit = (this.#edits.get(key) ?? Promise.resolve())
      .then(() => this.#edit(planned, change, RETRIES[effort]))
      .catch((error: unknown) => this.#setAside(planned, error));
    this.#edits.set(key, edit);
    const record = await edit;
    if (this.#edits.get(key) === edit) this.#edits.delete(key);
    return record;
  }

  async #edit(planned: FleetRollout, change: Change, retries: number): Promise<FleetRollout | undefined> {
    // Those of a write that may have been stored. Of two replicas, only the one that wins the lock reports them.
    let drops: Changed["drops"];
    for (let [conflicts, failures] = [0, 0]; ; ) {
      const tries = conflicts + failures;
      try {
        const record = tries === 0 ? this.#table.get(planned) : await this.#read(planned);
        if (!record?.journal || record.uid !== planned.uid) return undefined;
        const changed = change(record);
        if (changed?.drops?.length) drops = changed.drops;
        const stored = changed ? await this.#write(record, changed.notified) : record;
        for (const drop of drops ?? []) this.#report(record, drop);
        return stored;
      } catch (error) {
        const isConflict = isFailure(error, "conflict");
        if (isConflict) drops = undefined;
        const isSpent = isConflict ? ++conflicts > MAX_CONFLICTS : ++failures > retries;
        if (isSpent || this.#signal.aborted || isFailure(error, "denied", "refused")) throw error;
        if (tries > 1 || !isConflict) await pause(backoffMs(tries, MAX_BACKOFF_MS), this.#signal);
      }
    }
  }

  async #write(record: FleetRollout, notified: Notified): Promise<FleetRollout> {
    if (isDeepStrictEqual(notified, notifiedOf(record))) return record;
    const stored = await patchRecord(this.#client, record, { notified: z.encode(notifiedSchema, notified) });
    this.#failures.delete(refKey(record));
    return this.#keep(stored);
  }

  #report({ owners }: FleetRollout, drop: Drop): void {
    this.#log("error", "notification dropped", { ...owners[0], ...drop });
    this.#count(drop.destination, "dropped", drop.transitions);
  }

  #setAside(record: FleetRollout, error: unknown): undefined {
    const count = (this.failureOf(record)?.count ?? 0) + 1;
    this.#failures.set(refKey(record), { record, error, count, retryAt: Date.now() + waitAfter(count, SET_ASIDE) });
    const { namespace, name } = record;
    if (!this.#signal.aborted)
      this.#log("warn", "notifications wait for a record", { namespace, name, reason: messageOf(error) });
  }

  async #read(ref: ObjectRef): Promise<FleetRollout | undefined> {
    const known = this.#table.get(ref);
    const raw = await this.#client.get(FLEET_ROLLOUT, ref, this.#signal);
    if (raw) return this.#keep(parseObject(FLEET_ROLLOUT, raw));
    if (this.#table.get(ref) === known) this.#table.delete(ref);
    return undefined;
  }

  #keep(record: FleetRollout): FleetRollout {
    // A reply must not bring back a record whose deletion the watch has delivered meanwhile.
    if (this.#table.get(record)) this.#table.put(record);
    return record;
  }
}
