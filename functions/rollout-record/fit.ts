import { deliveredSchema, lastSequence, MAX_OWED_MS, type RecordStatus } from "../../events/record.ts";
import { type Json, valueAt } from "../lib/json.ts";
import { abridgedFollowed, abridgedTimers, cut, firstThatFit, sizeOf } from "../lib/record/abridge.ts";
import { msOf } from "../lib/record/time.ts";
import { lastGoodIn } from "./last-good.ts";

/** Of a record's 32 KiB, the rest is for its metadata, and for destinations that it has yet to meet. */
const MAX_STATUS_BYTES = 28 * 1024;
/** What version 1 could owe, until that has been sent. */
const MIGRATED_BYTES = 128 * 1024;
const MAX_HISTORY = 20;
const MAX_HISTORY_BYTES = 12 * 1024;
const MAX_REVISIONS_BYTES = 1500;
const OLD_REASON_CHARS = 100;
/** This many transitions are kept though nobody is owed them, if there is room. */
const KEPT_TRANSITIONS = 8;

/** `notify` grows each destination's entry to at most this, and does not make room for that. */
const DESTINATION_BYTES = 400;

function roomFor(notified: Json): number {
  const destinations = valueAt(notified, ["destinations"]);
  return Array.isArray(destinations) ? destinations.length * DESTINATION_BYTES : 0;
}

/** The status as it is stored, within its size. The transitions after `sequence` are new, and always kept. */
export function fitted(status: RecordStatus, notified: Json, sequence: number): RecordStatus {
  const { timers, revisions, migratedAt = 0 } = status.memory;
  const delivered = deliveredSchema.safeParse(notified).data?.sequence ?? lastSequence(status);
  const owesMigrated = status.transitions.some((one) => one.sequence > delivered && one.sequence <= migratedAt);
  const memory = {
    ...status.memory,
    ...abridgedFollowed(status.memory),
    timers: abridgedTimers(timers),
    revisions: firstThatFit(revisions.toReversed(), MAX_REVISIONS_BYTES).reverse(),
    migratedAt: owesMigrated ? migratedAt : undefined,
  };
  const rest = { ...status, memory, history: [], transitions: [] };
  const room = MAX_STATUS_BYTES + (owesMigrated ? MIGRATED_BYTES : 0) - sizeOf(rest) - roomFor(notified);

  const lastExpired = status.transitions.findLast(({ at }) => msOf(at) < msOf(status.updatedAt) - MAX_OWED_MS);
  const owedAfter = Math.max(delivered, lastExpired?.sequence ?? 0);
  const wanted = status.transitions
    .toReversed()
    .filter((one, age) => age < KEPT_TRANSITIONS || one.sequence > owedAfter);
  const newest = wanted.filter((one, age) => age === 0 || one.sequence > sequence);
  const all = status.history.slice(0, MAX_HISTORY);
  const historyBytes = Math.min(room - sizeOf(newest), MAX_HISTORY_BYTES);
  const shortened =
    sizeOf(all) <= historyBytes
      ? all
      : all.map((entry, age) =>
          age > 0 && entry.reason ? { ...entry, reason: cut(entry.reason, OLD_REASON_CHARS) } : entry,
        );
  const history = shortened.slice(0, Math.max(firstThatFit(shortened, historyBytes).length, 1));
  const count = Math.max(firstThatFit(wanted, room - sizeOf(history)).length, newest.length);
  memory.fallback = lastGoodIn(status.history.slice(history.length)) ?? memory.fallback;
  return { ...rest, history, transitions: wanted.slice(0, count).reverse() };
}
