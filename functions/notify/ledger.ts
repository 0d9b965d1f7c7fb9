import { type Delivery, type Notified, notifiedSchema } from "../../events/notification.ts";
import { lastSequence } from "../../events/record.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";

// Reads and builds `status.notified`. That needs no secret, so the forwarder and the metrics use it too.

const NOTHING: Notified = { sequence: 0, routed: 0, destinations: [] };
const parsed = new WeakMap<FleetRollout, Notified>();

/** One that is malformed counts as empty, since a repeat is better than a loss. */
export function notifiedOf(record: FleetRollout): Notified {
  let notified = parsed.get(record);
  if (!notified) {
    const { data } = notifiedSchema.safeParse(record.notified);
    notified = data && record.journal && data.routed <= lastSequence(record.journal) ? data : NOTHING;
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
  return notifiedOf(record).routed < lastSequence(record.journal);
}

/** It has something to route or to send. */
export function hasWork(record: FleetRollout): boolean {
  const { sequence, destinations } = notifiedOf(record);
  return sequence < lastSequence(record.journal) || isUnrouted(record) || destinations.some(({ owed }) => owed);
}

export function deliveryOf(record: FleetRollout, destination: string): Delivery | undefined {
  return notifiedOf(record).destinations.find(({ name }) => name === destination);
}

export function notifiedWith(routed: number, destinations: Delivery[]): Notified {
  const told = destinations.map((one) => (one.owed ? one.owed.sequence - 1 : (one.routed ?? routed)));
  return { sequence: Math.min(routed, ...told), routed, destinations };
}

export function withDelivery(record: FleetRollout, delivery: Delivery): Notified {
  const { routed, destinations } = notifiedOf(record);
  return notifiedWith(
    routed,
    destinations.map((one) => (one.name === delivery.name ? delivery : one)),
  );
}

/** When the first transition from `sequence` on was recorded. */
export function recordedAt({ journal }: FleetRollout, sequence: number): number {
  return Date.parse(journal?.transitions.find((one) => one.sequence >= sequence)?.at ?? "");
}
