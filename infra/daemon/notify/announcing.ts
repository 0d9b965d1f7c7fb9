import { changeEvent } from "../../../events/change-event.ts";
import { lastSequence } from "../../../events/record.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import type { Model } from "../../../functions/lib/kube/model.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../../../functions/lib/record/fleet-rollout.ts";
import { pause } from "../../../functions/lib/timing.ts";
import { isInUse, isUnrouted, queuesOf } from "../../../functions/notify/ledger.ts";
import { NOTIFY } from "../../../functions/slices.ts";
import type { Outbox } from "../engine/outbox.ts";
import type { ServiceOptions } from "../service.ts";
import { measureWhatIsOwed } from "./metrics.ts";

/** A function that is at work takes up what falls due by itself, and is given this long to show it. */
const TURN_MS = 1000;
/** While a function works through what we announced, more waits, unless it has made no progress for this long. */
const PATIENCE_MS = 3000;
const MIN_GAP_MS = 250;
const FIRST_REPEAT_MS = 30_000;
const MAX_REPEAT_MS = 15 * 60_000;

export interface AnnouncingOptions extends Pick<ServiceOptions, "store" | "scope" | "telemetry"> {
  readonly outbox: Pick<Outbox, "send">;
}

/**
 * What `forward` does for `notify`: one event whenever the records show work that no function is doing. The event names
 * no record, so a thousand failures start one function, which can group them and keep to a rate limit.
 */
export class Announcing {
  readonly #options: AnnouncingOptions;
  readonly #stopped = new AbortController();
  /** When each piece of work is ours to announce. Its key changes once a function has touched it. */
  #work = new Map<string, number>();
  #announced = new Set<string>();
  #announcedAt = 0;
  #progressAt = 0;
  #repeatMs = FIRST_REPEAT_MS;
  #woken = new AbortController();

  constructor(options: AnnouncingOptions) {
    const { store, telemetry } = options;
    this.#options = options;
    measureWhatIsOwed(telemetry, store, isInUse);
    const wake = ({ model }: { model: Model }): void => void (model === FLEET_ROLLOUT && this.#woken.abort());
    store.subscribe({ changed: wake, stateChanged: wake });
    void this.#run();
  }

  /** For when what was announced may have been discarded. */
  forgetAll(): void {
    this.#announced.clear();
    this.#woken.abort();
  }

  stop(): void {
    this.#stopped.abort();
    this.#woken.abort();
  }

  async #run(): Promise<void> {
    const { store, scope, outbox } = this.#options;
    while (!this.#stopped.signal.aborted) {
      this.#woken = new AbortController();
      const now = Date.now();
      const records = store.table(FLEET_ROLLOUT).all();
      this.#look(records, now);
      const fresh = Math.min(...[...this.#work].flatMap(([key, at]) => (this.#announced.has(key) ? [] : at)));
      const outstanding = this.#announced.size > 0;
      const freshAt = Math.max(fresh, outstanding ? this.#progressAt + PATIENCE_MS : this.#announcedAt + MIN_GAP_MS);
      // A stage without destinations has no function to answer, and we cannot tell that from here.
      const repeatAt = outstanding && isInUse(records) ? this.#progressAt + this.#repeatMs : now + MAX_REPEAT_MS;
      if (Math.min(freshAt, repeatAt) > now) {
        await pause(Math.min(freshAt, repeatAt) - now, this.#woken.signal);
        continue;
      }
      const isRepeat = freshAt > now;
      this.#repeatMs = isRepeat ? Math.min(2 * this.#repeatMs, MAX_REPEAT_MS) : FIRST_REPEAT_MS;
      this.#announced = new Set([...this.#work].flatMap(([key, at]) => (at <= now ? key : [])));
      await outbox.send(changeEvent(NOTIFY.name, scope, { reason: isRepeat ? "still-drifted" : "owed" }));
      this.#announcedAt = this.#progressAt = Date.now();
    }
  }

  #look(records: readonly FleetRollout[], now: number): void {
    const work = new Map<string, number>();
    for (const record of records.filter(isUnrouted)) {
      work.set(`${refKey(record)} ${record.sourceUid} ${lastSequence(record.status)}`, now);
    }
    for (const [name, { dueAt, debts }] of queuesOf(records)) {
      const key = `${name} ${dueAt}`;
      if (debts.length > 0) work.set(key, this.#work.get(key) ?? Math.max(dueAt, now) + TURN_MS);
    }
    this.#work = work;
    for (const key of this.#announced) if (!work.has(key) && this.#announced.delete(key)) this.#progressAt = now;
  }
}
