import { hash } from "node:crypto";
import type { Delivery, Notified } from "../../events/notification.ts";
import type { Source } from "../lib/fleet/source.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import type { Destination, Notice } from "./destination.ts";
import { deliveryOf, notifiedOf, notifiedWith } from "./ledger.ts";

/** Replicas do not all see a new file at once, so a destination this new may be known to another and not yet to us. */
export const SPREAD_MS = 10 * 60_000;

/** The destinations, each with the time at which it was added. */
export type Audience = ReadonlyMap<Destination, number>;

/** The record's transitions from `first` to `last` that the destination wants. */
export function noticesFor(
  destination: Destination,
  { status }: FleetRollout,
  source: Source | undefined,
  [first, last]: readonly [number, number],
): Notice[] {
  const all = status?.transitions ?? [];
  return all
    .flatMap((transition, index) => {
      if (transition.sequence < first || transition.sequence > last) return [];
      // With the time, a record that was deleted and made again repeats no id.
      const id = hash("sha256", `${status?.uid} ${transition.sequence} ${transition.at}`).slice(0, 32);
      return { id, transition, source, earlier: all.slice(0, index), later: all.slice(index + 1) };
    })
    .filter(destination.wants);
}

export function owedFor(destination: Destination, notice: Notice | undefined): Delivery["owed"] {
  if (!notice) return undefined;
  const { sequence, at } = notice.transition;
  // Whoever recorded it may have a clock that is ahead of ours.
  const notBefore = Math.min(Date.parse(at), Date.now()) + (destination.grouping?.waitMs ?? 0);
  return { sequence, notBefore, failures: 0 };
}

/** What we did not see happen is news only if its source is newer than the destination. */
export function isNewsSince(addedAt: number, { transition, source }: Notice): boolean {
  // A creation time has whole seconds.
  return (transition.initial ? (source?.createdAt ?? 0) + 999 : Date.parse(transition.at)) >= addedAt;
}

export function isRemoved({ name, addedAt }: Pick<Delivery, "name" | "addedAt">, audience: Audience): boolean {
  return addedAt + SPREAD_MS <= Date.now() && ![...audience.keys()].some((known) => known.name === name);
}

/** Notes which destinations are owed the record's new transitions, up to `last`, and forgets those that were removed. */
export function routed(record: FleetRollout, source: Source | undefined, audience: Audience, last: number): Notified {
  const before = notifiedOf(record);
  const deliveries = new Map(
    before.destinations.filter((one) => !isRemoved(one, audience)).map((one) => [one.name, one]),
  );
  for (const [destination, addedAt] of audience) {
    const stored = deliveryOf(record, destination.name);
    const notices = noticesFor(destination, record, source, [before.routed + 1, last]);
    const news = notices.find((notice) => isNewsSince(addedAt, notice));
    const owed = stored?.owed ?? owedFor(destination, news);
    deliveries.set(destination.name, { name: destination.name, addedAt, ...stored, ...(owed && { owed }) });
  }
  return notifiedWith(Math.max(before.routed, last), [...deliveries.values()]);
}
