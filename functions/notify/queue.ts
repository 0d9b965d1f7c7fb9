import type { Delivery } from "../../events/notification.ts";
import { addTo, type NonEmpty } from "../lib/collections.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import type { Destination } from "./destination.ts";
import { deliveryOf, notifiedOf } from "./ledger.ts";
import { MAX_PAUSE_MS, MAX_RETRY_MS } from "./retry.ts";

// What all the records say of one destination. A record can be edited, or written by a clock that is ahead, so a time
// that we could not have written counts for nothing.

export const MAX_CLAIM_MS = 10 * 60_000;
const SKEW_MS = 10_000;

export type Claim = NonNullable<Delivery["claim"]>;
export type Pause = NonNullable<Delivery["pause"]>;
export type Owed = NonNullable<Delivery["owed"]>;

const NO_PAUSE: Pause = { until: 0, forMs: 0, failures: 0 };

interface Entry {
  readonly record: FleetRollout;
  readonly delivery: Delivery;
}

/** A record that owes a destination something. */
export interface Debt extends Entry {
  readonly owed: Owed;
  /** When it may be sent, as far as its own record says. */
  readonly dueAt: number;
}

export interface Queue {
  readonly debts: Debt[];
  /** When the destination was added, by the earliest time in any record. */
  readonly addedAt: number;
  /** The claims of senders that are at work. Each keeps other senders from the whole destination. */
  readonly claims: Claim[];
  readonly pause: Pause;
  /** The record of the last message, which is the one that holds the pause. */
  readonly lastSent: FleetRollout | undefined;
  /** Nothing may be sent before this. */
  readonly heldUntil: number;
}

export function sealed<T extends Claim | Pause>(destination: Destination, hold: T): T {
  const fields = "by" in hold ? [hold.by] : [hold.forMs, hold.failures];
  return { ...hold, seal: destination.seal([hold.until, ...fields].join()) };
}

/** The delivery's claim, while that lasts. */
export function claimOn({ claim }: Delivery, now: number): Claim | undefined {
  return claim && claim.until > now && claim.until <= now + MAX_CLAIM_MS + SKEW_MS ? claim : undefined;
}

/** The delivery's pause, unless that has yet to begin, which shows that a clock was ahead. */
export function pauseOn({ pause }: Delivery, now: number): Pause | undefined {
  return pause && pause.until - Math.min(pause.forMs, MAX_PAUSE_MS) <= now + SKEW_MS ? pause : undefined;
}

export function queueOf(records: readonly FleetRollout[], destination: Destination): Queue {
  const entries = records.flatMap((record) => {
    const delivery = deliveryOf(record, destination.name);
    return delivery ? { record, delivery } : [];
  });
  return queueFrom(entries, (hold) => hold.seal === sealed(destination, hold).seal);
}

/** By name, for a reader that lacks the secrets, and so cannot tell a forged claim or pause from ours. */
export function unverifiedQueues(records: readonly FleetRollout[]): Map<string, Queue> {
  const entries = new Map<string, NonEmpty<Entry>>();
  for (const record of records) {
    for (const delivery of notifiedOf(record).destinations) addTo(entries, delivery.name, { record, delivery });
  }
  return new Map([...entries].map(([name, all]) => [name, queueFrom(all, () => true)]));
}

function queueFrom(entries: readonly Entry[], isOurs: (hold: Claim | Pause) => boolean): Queue {
  const now = Date.now();
  const debts = entries.flatMap(({ record, delivery }) => {
    const { owed } = delivery;
    if (!owed) return [];
    const notBefore = owed.notBefore <= now + MAX_RETRY_MS + SKEW_MS ? owed.notBefore : 0;
    return { record, delivery, owed, dueAt: Math.max(notBefore, claimOn(delivery, now)?.until ?? 0) };
  });
  const claims = debts.flatMap(({ delivery }) => claimOn(delivery, now) ?? []);
  // The records of one message share their claim.
  const distinct = [...new Map(claims.map((claim) => [JSON.stringify(claim), claim])).values()].filter(isOurs);
  const last = entries
    .flatMap(({ record, delivery }) => {
      const pause = pauseOn(delivery, now);
      return pause ? { record, pause } : [];
    })
    .sort((a, b) => b.pause.until - a.pause.until)
    .find(({ pause }) => isOurs(pause));
  const pause = last?.pause ?? NO_PAUSE;
  return {
    debts,
    addedAt: entries.reduce((at, { delivery }) => Math.min(at, delivery.addedAt), Number.POSITIVE_INFINITY),
    claims: distinct,
    pause,
    lastSent: last?.record,
    heldUntil: distinct.reduce((at, { until }) => Math.max(at, until), pause.until),
  };
}
