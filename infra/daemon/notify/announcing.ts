import { refKey } from "../../../functions/lib/kube/kind.ts";
import { isUnrouted, lastSequence, queuesOf } from "../../../functions/lib/notify/ledger.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { pause } from "../../../functions/lib/timing.ts";

/** A function that is at work takes up what falls due by itself, and is given this long to show it. */
const TURN_MS = 1000;
/** While a function works through what we announced, more waits, unless it has made no progress for this long. */
const PATIENCE_MS = 3000;
const MIN_GAP_MS = 250;
const FIRST_REPEAT_MS = 30_000;
const MAX_REPEAT_MS = 15 * 60_000;

/**
 * What `forward` does for `notify`: one event whenever the records show work that no function is doing. The event names
 * no record, so a thousand failures start one function, which can group them and keep to a rate limit.
 */
export class Announcing {
  readonly #store: Store;
  readonly #announce: (reason: "owed" | "still-drifted") => Promise<void>;
  /** When each piece of work is ours to announce. Its key changes once a function has touched it. */
  #work = new Map<string, number>();
  #announced = new Set<string>();
  #announcedAt = 0;
  #progressAt = 0;
  #repeatMs = FIRST_REPEAT_MS;
  #woken = new AbortController();

  constructor(store: Store, announce: (reason: "owed" | "still-drifted") => Promise<void>) {
    this.#store = store;
    this.#announce = announce;
  }

  /** For when what was announced may have been discarded. */
  forgetAll(): void {
    this.#announced.clear();
    this.#woken.abort();
  }

  async run(signal: AbortSignal): Promise<void> {
    const wake = (): void => this.#woken.abort();
    signal.addEventListener("abort", wake);
    this.#store.subscribe({ changed: ({ model }) => model === FLEET_ROLLOUT && wake(), stateChanged: wake });
    while (!signal.aborted) {
      this.#woken = new AbortController();
      const now = Date.now();
      this.#look(now);
      const fresh = Math.min(...[...this.#work].flatMap(([key, at]) => (this.#announced.has(key) ? [] : at)));
      const outstanding = this.#announced.size > 0;
      const freshAt = Math.max(fresh, outstanding ? this.#progressAt + PATIENCE_MS : this.#announcedAt + MIN_GAP_MS);
      const repeatAt = outstanding ? this.#progressAt + this.#repeatMs : now + MAX_REPEAT_MS;
      if (Math.min(freshAt, repeatAt) > now) {
        await pause(Math.min(freshAt, repeatAt) - now, this.#woken.signal);
        continue;
      }
      const isRepeat = freshAt > now;
      this.#repeatMs = isRepeat ? Math.min(2 * this.#repeatMs, MAX_REPEAT_MS) : FIRST_REPEAT_MS;
      this.#announced = new Set([...this.#work].flatMap(([key, at]) => (at <= now ? key : [])));
      await this.#announce(isRepeat ? "still-drifted" : "owed");
      this.#announcedAt = this.#progressAt = Date.now();
    }
  }

  #look(now: number): void {
    const records = this.#store.table(FLEET_ROLLOUT).all();
    const work = new Map<string, number>();
    for (const record of records.filter(isUnrouted)) {
      work.set(`${refKey(record)} ${record.sourceUid} ${lastSequence(record)}`, now);
    }
    for (const [name, { dueAt, debts }] of queuesOf(records)) {
      const key = `${name} ${dueAt}`;
      if (debts.length > 0) work.set(key, this.#work.get(key) ?? Math.max(dueAt, now) + TURN_MS);
    }
    this.#work = work;
    for (const key of this.#announced) if (!work.has(key) && this.#announced.delete(key)) this.#progressAt = now;
  }
}
