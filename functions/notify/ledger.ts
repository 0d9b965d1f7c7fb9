import { type Delivery, type Notified, notifiedSchema } from "../../events/notification.ts";
import { lastSequence } from "../../events/record.ts";
import { addTo, type NonEmpty } from "../lib/collections.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";

// What the records say is owed. It needs no secret, so the forwarder and the metrics read it too.

const NOTHING: Notified = { sequence: 0, routed: 0, destinations: [] };
const parsed = new WeakMap<FleetRollout, Notified>();

/** Where it is malformed, we start again: a repeat is better than a loss. */
export function notifiedOf(record: FleetRollout): Notified {
  let notified = parsed.get(record);
  if (!notified) {
    const { data } = notifiedSchema.safeParse(record.notified);
    notified = data && record.status && data.routed <= lastSequence(record.status) ? data : NOTHING;
    parsed.set(record, notified);
  }
  return notified;
}

/** Whether notifications have ever been on. */
export function isInUse(records: readonly FleetRollout[]): boolean {
  return records.some(({ notified }) => notified !== undefined);
}

/** It has a transition that has not been matched against the destinations. */
export function isUnrouted(record: FleetRollout): boolean {
  return notifiedOf(record).routed < lastSequence(record.status);
}

export function hasWork(record: FleetRollout): boolean {
  return notifiedOf(record).sequence < lastSequence(record.status);
}

export function deliveryOf(record: FleetRollout, destination: string): Delivery | undefined {
  return notifiedOf(record).destinations.find(({ name }) => name === destination);
}

export function notifiedWith(routed: number, destinations: Delivery[]): Notified {
  const sequence = Math.min(routed, ...destinations.flatMap(({ owed }) => (owed ? owed.sequence - 1 : [])));
  return { sequence, routed, destinations };
}

export function withDelivery(record: FleetRollout, delivery: Delivery): Notified {
  const { routed, destinations } = notifiedOf(record);
  return notifiedWith(
    routed,
    destinations.map((one) => (one.name === delivery.name ? delivery : one)),
  );
}

/** When the first transition from `sequence` on was recorded. */
export function recordedAt({ status }: FleetRollout, sequence: number): number {
  return Date.parse(status?.transitions.find((one) => one.sequence >= sequence)?.at ?? "");
}

/** A record that owes a destination something. */
export interface Debt extends NonNullable<Delivery["owed"]> {
  readonly record: FleetRollout;
  readonly delivery: Delivery;
}

/** All that the records say of one destination. */
export interface Queue {
  readonly debts: Debt[];
  readonly addedAt: number;
  readonly pause: NonNullable<Delivery["pause"]>;
  /** When its next message may be sent; infinite if none is owed. */
  readonly dueAt: number;
}

export function queuesOf(records: readonly FleetRollout[]): Map<string, Queue> {
  const entries = new Map<string, NonEmpty<Pick<Debt, "record" | "delivery">>>();
  for (const record of records) {
    for (const delivery of notifiedOf(record).destinations) addTo(entries, delivery.name, { record, delivery });
  }
  return new Map([...entries].map(([name, all]) => [name, queueFrom(all)]));
}

function queueFrom(entries: readonly Pick<Debt, "record" | "delivery">[]): Queue {
  const debts: Debt[] = [];
  let pause = { until: 0, failures: 0 };
  let [addedAt, earliest, claimedUntil] = [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY, 0];
  for (const { record, delivery } of entries) {
    addedAt = Math.min(addedAt, delivery.addedAt);
    if (delivery.pause && delivery.pause.until > pause.until) pause = delivery.pause;
    if (!delivery.owed) continue;
    debts.push({ record, delivery, ...delivery.owed });
    earliest = Math.min(earliest, delivery.owed.notBefore);
    claimedUntil = Math.max(claimedUntil, delivery.claim?.until ?? 0);
  }
  return { debts, addedAt, pause, dueAt: Math.max(earliest, claimedUntil, pause.until) };
}
