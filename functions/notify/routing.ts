import { hash } from "node:crypto";
import { type Delivery, MAX_DESTINATIONS, type Notified } from "../../events/notification.ts";
import { type AnyTransition, MAX_OWED_MS } from "../../events/record.ts";
import type { Source } from "../lib/fleet/source.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import type { Destination, Notice } from "./destination.ts";
import { deliveryOf, notifiedOf, notifiedWith } from "./ledger.ts";
import { claimOn, type Owed, pauseOn } from "./queue.ts";

/** Replicas do not all see a new file at once, so a destination this new may be known to one and not to another. */
const SPREAD_MS = 10 * 60_000;
/** Stands for the destinations of transitions that were never routed. No destination can have this name. */
export const ANY_DESTINATION = "*";

/** The destinations, each with the time at which it was added. */
export type Audience = ReadonlyMap<Destination, number>;

/** Transitions that a destination will never be told. */
export interface Drop {
  readonly destination: string;
  readonly transitions: number;
  readonly reason: string;
}

/** The record's transitions from `first` to `last` that the destination wants. */
export function noticesFor(
  destination: Destination,
  record: FleetRollout,
  source: Source | undefined,
  [first, last]: readonly [number, number],
): Notice[] {
  const all = record.journal?.transitions ?? [];
  const recorded = record.status?.memory.labels;
  const labels = source?.labels ?? (recorded && Object.fromEntries(recorded));
  return all
    .flatMap((transition, index) => {
      if (transition.sequence < first || transition.sequence > last) return [];
      const [earlier, later] = [all.slice(0, index), all.slice(index + 1)];
      return { id: idOf(record, transition), transition, source, labels, earlier, later };
    })
    .filter(destination.wants);
}

/** The time keeps ids unique when a record is made again. A transition from version 1 keeps the id that it had. */
function idOf({ status }: FleetRollout, { sequence, at, status: { kind, namespace, name } }: AnyTransition): string {
  const source = sequence <= (status?.memory.migratedAt ?? 0) ? status?.uid : `${kind} ${namespace} ${name}`;
  return hash("sha256", `${source} ${sequence} ${at}`).slice(0, 32);
}

export function owedFor(destination: Destination, notice: Notice | undefined): Owed | undefined {
  if (!notice) return undefined;
  const { sequence, at } = notice.transition;
  // Whoever recorded it may have a clock that is ahead of ours.
  const notBefore = Math.min(Date.parse(at), Date.now()) + (destination.grouping?.waitMs ?? 0);
  return { sequence, notBefore, failures: 0 };
}

/** What a new record finds is never news. An incident that it found can be recorded after transitions that are. */
export function isNews({ transition }: Notice): boolean {
  return !transition.initial;
}

export function isNewsSince(addedAt: number, notice: Notice): boolean {
  return isNews(notice) && Date.parse(notice.transition.at) >= addedAt;
}

/** Whether some replica may not know of the destination yet. */
export function isNew(addedAt: number): boolean {
  return Math.abs(Date.now() - addedAt) < SPREAD_MS;
}

/** A record is bounded, so a long outage of a busy source pushes its oldest transitions out. */
export function overflowOf({ journal }: FleetRollout, destination: string, sequence: number): Drop[] {
  const transitions = (journal?.transitions[0]?.sequence ?? 0) - sequence;
  return transitions > 0 ? [{ destination, transitions, reason: "the record no longer holds them" }] : [];
}

export interface Routing {
  readonly source: Source | undefined;
  readonly audience: Audience;
  /** The last transition to route. */
  readonly last: number;
  /** Those of the audience that get an entry even if they are owed nothing. */
  readonly noted: readonly Destination[];
}

/** Notes which destinations are owed the record's new transitions, gives up what is too old, and forgets removed ones. */
export function routed(record: FleetRollout, routing: Routing): { notified: Notified; drops: Drop[] } {
  const { audience, last, noted } = routing;
  const before = notifiedOf(record);
  const names = new Set([...audience.keys()].map(({ name }) => name));
  // Another replica may have a newer file with these destinations, so they keep their entries and their place.
  const deliveries: Delivery[] = before.destinations
    .filter(({ name, addedAt }) => !names.has(name) && isNew(addedAt))
    .slice(0, MAX_DESTINATIONS)
    .map((one) => ({ routed: before.routed, ...one }));
  const drops = before.routed > 0 && last > before.routed ? overflowOf(record, ANY_DESTINATION, before.routed + 1) : [];

  for (const [destination, addedAt] of audience) {
    const stored = deliveryOf(record, destination.name);
    if (stored?.owed && claimOn(stored, Date.now())) {
      deliveries.push(stored);
      continue;
    }
    const owed = owedNow(record, destination, addedAt, routing, drops);
    const pause = stored && pauseOn(stored, Date.now());
    if (owed || stored || noted.includes(destination))
      deliveries.push({ name: destination.name, addedAt, ...(owed && { owed }), ...(pause && { pause }) });
  }
  return { notified: notifiedWith(Math.max(before.routed, last), deliveries), drops };
}

/** The first transition that the destination is still owed. What is given up is added to `drops`. */
function owedNow(
  record: FleetRollout,
  destination: Destination,
  addedAt: number,
  routing: Routing,
  drops: Drop[],
): Owed | undefined {
  const { name } = destination;
  const [stored, { routed: routedTo }] = [deliveryOf(record, name), notifiedOf(record)];
  // A replica that did not know a new destination has routed past it, and left no entry.
  const after = stored?.routed ?? (stored || !isNew(addedAt) ? routedTo : 0);
  const range = [stored?.owed?.sequence ?? after + 1, Math.max(routedTo, routing.last)] as const;
  const wanted = noticesFor(destination, record, routing.source, range).filter((notice) =>
    stored?.owed ? isNews(notice) : isNewsSince(addedAt, notice),
  );
  const [next, ...others] = wanted.filter(({ transition }) => Date.parse(transition.at) > Date.now() - MAX_OWED_MS);

  const expired = wanted.length - others.length - Number(next !== undefined);
  if (expired > 0) drops.push({ destination: name, transitions: expired, reason: "it was owed for a day" });
  if (!stored?.owed) return owedFor(destination, next);
  drops.push(...overflowOf(record, name, stored.owed.sequence));
  if (!next && record.status && !routing.source && expired === 0)
    drops.push({ destination: name, transitions: 1, reason: "its source is gone" });
  if (!next || next.transition.sequence === stored.owed.sequence) return next && stored.owed;
  // The message that takes its place keeps its turn, and has not been refused.
  const { notBefore, failures } = stored.owed;
  return { sequence: next.transition.sequence, notBefore, failures };
}
