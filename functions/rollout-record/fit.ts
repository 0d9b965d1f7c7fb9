import {
  type AnyTransition,
  deliveredSchema,
  type Journal,
  lastSequence,
  MAX_OWED_MS,
  type RecordStatus,
  type Transition,
  type WorkspaceRecord,
  type WorkspaceTransition,
} from "../../events/record.ts";
import { type Json, valueAt } from "../lib/json.ts";
import { abridgedFollowed, abridgedTimers, cut, firstThatFit, sizeOf } from "../lib/record/abridge.ts";
import { msOf } from "../lib/record/time.ts";
import { fittedIncidents } from "./incident.ts";
import { lastGoodIn } from "./last-good.ts";

/** Of a record's 32 KiB, the rest is for its metadata, and for destinations that it has yet to meet. */
const MAX_STATUS_BYTES = 28 * 1024;
/** What version 1 could owe, until that has been sent. */
const MIGRATED_BYTES = 128 * 1024;
const MAX_HISTORY = 50;
const MAX_HISTORY_BYTES = 14 * 1024;
const MAX_INCIDENT_BYTES = { source: 4 * 1024, workspace: 20 * 1024 };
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

function deliveredOf(status: Journal, notified: Json): number {
  return deliveredSchema.safeParse(notified).data?.sequence ?? lastSequence(status);
}

/** The transitions after `sequence`, which are new, and at least the last one. They are always kept. */
function newestOf<T extends AnyTransition>(transitions: readonly T[], sequence: number): T[] {
  return transitions.filter((one) => one.sequence > sequence || one === transitions.at(-1));
}

/** Those that are owed and the last few, as far as they fit. */
function fittedTransitions<T extends AnyTransition>(
  status: Journal & { readonly transitions: readonly T[] },
  notified: Json,
  sequence: number,
  maxBytes: number,
): T[] {
  const transitions: readonly T[] = status.transitions;
  const lastExpired = transitions.findLast(({ at }) => msOf(at) < msOf(status.updatedAt) - MAX_OWED_MS);
  const owedAfter = Math.max(deliveredOf(status, notified), lastExpired?.sequence ?? 0);
  const wanted = transitions.toReversed().filter((one, age) => age < KEPT_TRANSITIONS || one.sequence > owedAfter);
  return wanted
    .slice(0, Math.max(firstThatFit(wanted, maxBytes).length, newestOf(transitions, sequence).length))
    .reverse();
}

/** The status as it is stored, within its size. `sequence` is that of the last stored transition. */
export function fitted(status: RecordStatus, notified: Json, sequence: number): RecordStatus {
  const { timers, revisions, migratedAt = 0 } = status.memory;
  const delivered = deliveredOf(status, notified);
  const owesMigrated = status.transitions.some((one) => one.sequence > delivered && one.sequence <= migratedAt);
  const memory = {
    ...status.memory,
    ...abridgedFollowed(status.memory),
    timers: abridgedTimers(timers),
    revisions: firstThatFit(revisions.toReversed(), MAX_REVISIONS_BYTES).reverse(),
    migratedAt: owesMigrated ? migratedAt : undefined,
  };
  const rest = { ...status, memory, history: [], incidents: [], transitions: [] };
  const room = MAX_STATUS_BYTES + (owesMigrated ? MIGRATED_BYTES : 0) - sizeOf(rest) - roomFor(notified);
  const spare = room - sizeOf(newestOf(status.transitions, sequence));
  const incidents = fittedIncidents(status.incidents, Math.min(spare / 2, MAX_INCIDENT_BYTES.source));

  const all = status.history.slice(0, MAX_HISTORY);
  const historyBytes = Math.min(spare - sizeOf(incidents), MAX_HISTORY_BYTES);
  const shortened =
    sizeOf(all) <= historyBytes
      ? all
      : all.map((entry, age) =>
          age > 0 && entry.reason ? { ...entry, reason: cut(entry.reason, OLD_REASON_CHARS) } : entry,
        );
  const history = shortened.slice(0, Math.max(firstThatFit(shortened, historyBytes).length, 1));
  memory.fallback = lastGoodIn(status.history.slice(history.length)) ?? memory.fallback;
  const transitions = fittedTransitions<Transition>(status, notified, sequence, room - sizeOf([history, incidents]));
  return { ...rest, history, incidents, transitions };
}

export function fittedWorkspace(status: WorkspaceRecord, notified: Json, sequence: number): WorkspaceRecord {
  const room = MAX_STATUS_BYTES - roomFor(notified);
  const spare = room - sizeOf(newestOf(status.transitions, Math.min(sequence, deliveredOf(status, notified))));
  const incidents = fittedIncidents(
    status.incidents,
    Math.min(Math.max(spare, room / 2), MAX_INCIDENT_BYTES.workspace),
  );
  return {
    ...status,
    incidents,
    transitions: fittedTransitions<WorkspaceTransition>(status, notified, sequence, room - sizeOf(incidents)),
  };
}
