import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { type Notified, notifiedSchema } from "../../events/notification.ts";
import { GIT_REPO, HELM_OP } from "../lib/fleet/kinds.ts";
import type { Source } from "../lib/fleet/source.ts";
import { isFailure } from "../lib/kube/api-error.ts";
import type { KubeClient } from "../lib/kube/client.ts";
import { type ObjectRef, refKey } from "../lib/kube/kind.ts";
import { isOlder, parseObject } from "../lib/kube/model.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../lib/record/fleet-rollout.ts";
import type { Store } from "../lib/store/store.ts";
import type { Table } from "../lib/store/table.ts";
import { backoffMs, pause } from "../lib/timing.ts";
import { notifiedOf } from "./ledger.ts";

const MAX_TRIES = 8;
const MAX_CATCH_UP_MS = 1000;
const MAX_BACKOFF_MS = 4000;

/** Undefined leaves the record as it is. It may be asked again, of a newer record, or of one that it has changed. */
export type Change = (record: FleetRollout) => Notified | undefined;

/** The records in a store, and the one way in which `notify` writes them. */
export class Records {
  readonly #client: KubeClient;
  readonly #store: Store;
  readonly #table: Table<FleetRollout>;
  readonly #signal: AbortSignal;
  readonly #edits = new Map<string, Promise<unknown>>();
  /** By uid, the sources that the store lacked. */
  readonly #fetched = new Map<string, Source | undefined>();

  constructor(client: KubeClient, store: Store, signal: AbortSignal) {
    this.#client = client;
    this.#store = store;
    this.#table = store.table(FLEET_ROLLOUT);
    this.#signal = signal;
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

  /** Undefined when it has been deleted. Only the API server can say so, since a watch may lag. */
  async sourceOf({ status, sourceUid }: FleetRollout): Promise<Source | undefined> {
    if (!status) return undefined;
    const model = status.kind === "HelmOp" ? HELM_OP : GIT_REPO;
    const stored = this.#store.table(model).get(status);
    if (stored?.uid === sourceUid) return stored;
    if (!this.#fetched.has(sourceUid)) {
      const raw = await this.#client.get(model, status, this.#signal);
      const source = raw === undefined ? undefined : parseObject(model, raw);
      this.#fetched.set(sourceUid, source?.uid === sourceUid ? source : undefined);
    }
    return this.#fetched.get(sourceUid);
  }

  /** Changes `status.notified` under the record's lock. Returns the record as it then is, unless it is gone. */
  async edit(planned: FleetRollout, change: Change): Promise<FleetRollout | undefined> {
    // One at a time for each record, so that our own destinations do not conflict.
    const key = refKey(planned);
    const next = (): Promise<FleetRollout | undefined> => this.#edit(planned, change);
    const edit = (this.#edits.get(key) ?? Promise.resolve()).then(next, next);
    this.#edits.set(key, edit);
    try {
      return await edit;
    } finally {
      if (this.#edits.get(key) === edit) this.#edits.delete(key);
    }
  }

  async #edit(planned: FleetRollout, change: Change): Promise<FleetRollout | undefined> {
    for (let tries = 0; ; tries++) {
      try {
        const record = tries === 0 ? this.#table.get(planned) : await this.#read(planned);
        if (!record?.status || record.sourceUid !== planned.sourceUid) return undefined;
        const notified = change(record);
        if (!notified || isDeepStrictEqual(notified, notifiedOf(record))) return record;
        const patch = {
          metadata: { resourceVersion: record.resourceVersion },
          status: { notified: z.encode(notifiedSchema, notified) },
        };
        return this.#keep(await this.#client.patch(FLEET_ROLLOUT, record, undefined, patch, this.#signal));
      } catch (error) {
        if (tries === MAX_TRIES || this.#signal.aborted || isFailure(error, "denied", "refused")) throw error;
        if (tries > 1 || !isFailure(error, "conflict")) await pause(backoffMs(tries, MAX_BACKOFF_MS), this.#signal);
      }
    }
  }

  async #read(ref: ObjectRef): Promise<FleetRollout | undefined> {
    const known = this.#table.get(ref);
    const raw = await this.#client.get(FLEET_ROLLOUT, ref, this.#signal);
    if (raw) return this.#keep(raw);
    if (this.#table.get(ref) === known) this.#table.delete(ref);
    return undefined;
  }

  #keep(raw: unknown): FleetRollout {
    const record = parseObject(FLEET_ROLLOUT, raw);
    // A reply must not bring back a record whose deletion the watch has delivered meanwhile.
    if (this.#table.get(record)) this.#table.put(record);
    return record;
  }
}
