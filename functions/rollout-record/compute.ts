import {
  type HistoryEntry,
  isRolloutEvent,
  lastOutcome,
  lastSequence,
  latestOf,
  type Observation,
  RECORD_VERSION,
  type RecordStatus,
  wentLive,
} from "../../events/record.ts";
import { type RolloutStatus, rolloutStatusSchema } from "../../events/status.ts";
import { shortCommit } from "../lib/judge/finding.ts";
import { abridgedStatus, revisionsIn, sizeOf } from "../lib/record/abridge.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { msOf, timeOf } from "../lib/record/time.ts";
import { withDeletion } from "./deletion.ts";
import { FAILED_JOB, inState, withContent, withNew } from "./history.ts";
import { lastGoodIn, withCrashes } from "./last-good.ts";
import type { Look } from "./look.ts";
import { paidAt, writeAt } from "./pace.ts";
import { SourceIncidents } from "./source-incidents.ts";
import { nextState, type Past } from "./state.ts";
import { type Times, timesOf } from "./times.ts";
import { hasEnded, numbered, outcomeOf, repeats, type Step, wasFound } from "./transitions.ts";

const NEW_SOURCE_MS = 5 * 60_000;
const MAX_LABEL_BYTES = 1000;

export interface Plan<Status = RecordStatus> {
  /** Before it is cut to its size. */
  readonly next: Status;
  /** Nothing of the stored record goes on, so its sequence starts again. */
  readonly afresh: boolean;
  /** When `next` is to be written; infinite if it says nothing new. */
  readonly writeAt: number;
  /** When time alone will make another plan. */
  readonly recheckAt: number;
}

/** What is stored, or can still be read of a malformed record. `transitions` has only those about revisions. */
interface Before extends Pick<RecordStatus, "history" | "lastLive" | "transitions"> {
  readonly stored: RecordStatus | undefined;
  readonly revisions: string[];
  /** There is nothing to go on from, and nobody saw the present rollout begin. */
  readonly found: boolean;
  readonly foundAt: string | undefined;
}

/** Which rollout a look is about. */
interface Place {
  /** Its newest entry is that rollout's. */
  readonly history: HistoryEntry[];
  /** What is new since the stored record, if anything is. */
  readonly begins: "revision" | "content" | undefined;
  readonly wantedAt: string | undefined;
  readonly rollback: boolean | undefined;
}

/** The record that should follow the stored one. Pure. */
export function compute(
  record: FleetRollout | undefined,
  look: Look,
  observed: Observation | undefined,
  now: number,
): Plan {
  const { status: stored, past: { history = [], incidents: earlier = [], lastLive = null, transitions = [] } = {} } =
    record ?? {};
  const times = timesOf(look, stored, observed, now);
  const found =
    transitions.length === 0 && (isRestored(look, now) || (record ? !stored : !isFirstRollout(look, times, now)));
  const before: Before = {
    ...{ stored, history, lastLive, found },
    transitions: transitions.filter(isRolloutEvent),
    revisions: stored?.memory.revisions ?? revisionsIn(history),
    foundAt: found ? timeOf(now) : stored?.memory.foundAt,
  };
  const incidents = new SourceIncidents(earlier, look, before.foundAt, now);

  let next: RecordStatus;
  // All that goes with a source that is being deleted is part of that one piece of news.
  if (stored && look.source.deleting) next = withDeletion(withStatus(stored, look, now), false, now);
  else {
    const { steps, ...remembered } = nextRecord(before, look, times, incidents, now);
    const added = numbered(steps, lastSequence(record?.past), now);
    next = withStatus(
      { ...remembered, incidents: [...incidents.all], transitions: [...transitions, ...added] },
      look,
      now,
    );
  }
  return {
    next: { ...next, memory: { ...next.memory, paidAt: paidAt(stored, next, now) } },
    afresh: !stored && transitions.length === 0,
    writeAt: writeAt(stored, next, now),
    recheckAt: incidents.dueAt,
  };
}

function isNew({ source }: Look, now: number): boolean {
  return (source.createdAt ?? now) > now - NEW_SOURCE_MS;
}

/** Its Bundles and deployments may be restored after it, which only looks like a rollout. */
function isRestored(look: Look, now: number): boolean {
  return look.source.isRestored && isNew(look, now);
}

/** We are watching a new source begin. One that is live at once has been moved here. */
function isFirstRollout(look: Look, { wantedAt }: Times, now: number): boolean {
  return wantedAt !== undefined && look.status.verdict !== "live" && isNew(look, now);
}

/** Every deployment has the wanted content and is well, while Fleet has yet to vouch for that. */
function isInPlace({ held, memory, status }: Look): boolean {
  const { revision, health, targetedClusters } = status;
  return held?.revision === revision && !memory.parts?.length && targetedClusters > 0 && health === "progressing";
}

function nextRecord(
  before: Before,
  look: Look,
  times: Times,
  incidents: SourceIncidents,
  now: number,
): Omit<Remembered, "incidents" | "transitions"> & { readonly steps: Step[] } {
  const { stored, transitions, revisions } = before;
  const [judged, at] = [abridgedStatus(look.status), timeOf(now)];
  const { keepsBreaking } = incidents;
  const place = placeOf(before, look, judged.revision, times, at);
  const [current, ...older] = withCrashes(place.history, look, keepsBreaking);

  const past: Past = { ...(place.begins ? BEGUN : pastOf(before)), rolloutLive: liveOn(current) };
  const { setback } = times;
  const state = nextState(past, judged, setback, keepsBreaking);
  const changedAt = state === "progressing" ? place.wantedAt : timeOf(times.changedAt);
  const entry = current && updated(current, inState(current, { state, status: judged, setback, changedAt }), at);
  const history = entry ? [entry, ...older] : [];
  // The objects can show that a revision was live which the history lacks, as beside a Job that failed before it began.
  const isKnown = history.some((one) => latestOf(one) === look.held?.revision);
  const shown =
    look.held?.isLive && !isKnown && !older.some(wentLive) ? { revision: look.held.revision, at: null } : undefined;
  const fallback = shown ?? (stored ? stored.memory.fallback : before.lastLive);
  const lastLive = lastGoodIn(history) ?? fallback ?? null;

  const status = { ...judged, lastLive };
  const outcome = outcomeOf(past, state, status, setback, lastOutcome(transitions));
  const incident = incidents.ofRevision({ state, setback, entry, changedAt: times.changedAt });
  const steps = [
    ...stepsOf(before, place, outcome && { type: outcome, setback, incident }, status),
    // Their incidents say what is wrong, and a record has no room for the lists of each.
    ...incidents
      .openAndEndOthers()
      .map((step) => ({ ...step, status: { ...status, warnings: [], behind: [], notes: [] } })),
  ];
  const { revision: _, wantedAt: __, lastLive: ___, ...followed } = look.memory;
  return {
    lastLive,
    state,
    stateSince: place.begins || state !== past.state ? changedAt : stored?.stateSince,
    history,
    steps,
    memory: {
      ...followed,
      revisions: judged.revision === null ? revisions : [...new Set([...revisions, shortCommit(judged.revision)])],
      toldLive: judged.verdict === "live" ? "all" : (past.toldLive ?? (judged.liveElsewhere ? "others" : undefined)),
      foundInPlace:
        (before.found ? isInPlace(look) || isRestored(look, now) : !place.begins && stored?.memory.foundInPlace) ||
        undefined,
      foundAt: before.foundAt,
      fallback,
      migratedAt: stored?.memory.migratedAt,
      paidAt: 0,
    },
  };
}

type Remembered = Pick<
  RecordStatus,
  "lastLive" | "state" | "stateSince" | "history" | "incidents" | "transitions" | "memory"
>;

/** What we remember, with the source's present status. */
function withStatus(remembered: Remembered, { source, status, basis }: Look, now: number): RecordStatus {
  const [judged, labels] = [abridgedStatus(status), Object.entries(source.labels)];
  const { verdict, revision, liveClusters, targetedClusters } = judged;
  return {
    ...remembered,
    ...judged,
    lastLive: remembered.lastLive,
    memory: { ...remembered.memory, basis, labels: sizeOf(labels) <= MAX_LABEL_BYTES ? labels : undefined },
    version: RECORD_VERSION,
    uid: source.uid,
    resourceVersion: source.resourceVersion,
    liveRevision: verdict === "live" ? (revision ?? undefined) : undefined,
    clusters: `${liveClusters ?? "?"}/${targetedClusters}`,
    updatedAt: timeOf(now),
    deletedAt: undefined,
  };
}

function placeOf(before: Before, look: Look, revision: string | null, times: Times, at: string): Place {
  const { transitions, revisions, found } = before;
  const { held, jobFailure } = look;
  const [newest] = before.history;
  const begins = whatBegins(newest, revision, look);
  const wantedAt = timeOf(begins === "revision" ? times.wantedAt : times.contentAt);
  const rollback =
    begins === "revision" ? isOlder(revision ?? "", newest, revisions) : (transitions.at(-1) ?? newest)?.rollback;

  let history = before.history;
  if (begins && revision) {
    // A forced update can complete a rollback. One long afterwards is none, though its revision is still the older.
    const isRollback = rollback && (begins === "revision" || !liveOn(newest));
    const flags = { rollback: isRollback || undefined, initial: found || undefined };
    history = withNew(history, { revision, wantedAt, recordedAt: at, ...flags });
  }
  if (held) history = withContent(history, held.revision, held.content);
  if (jobFailure && revision) history = withContent(history, revision, FAILED_JOB + jobFailure);
  return { history, begins, wantedAt, rollback };
}

function whatBegins(newest: HistoryEntry | undefined, revision: string | null, look: Look): Place["begins"] {
  // A source that names no revision for a while has not left its last one.
  if (revision === null) return undefined;
  if (!newest || latestOf(newest) !== revision) return "revision";
  return isNewContent(newest, look) ? "content" : undefined;
}

/** Whether the wanted revision now stands for other content than in its entry, as after a forced update. */
function isNewContent(entry: HistoryEntry, { held, jobFailure, memory }: Look): boolean {
  const { content, updatedAt } = entry;
  // The cause of a failure can be reworded, or lost to that of a poll.
  if (jobFailure) return content === undefined ? wentLive(entry) : !content.startsWith(FAILED_JOB);
  if (held?.revision !== latestOf(entry)) return false;
  // An entry from version 1 has no digest, so only a change that was seen can tell.
  return content === undefined
    ? wentLive(entry) && (memory.content?.changedAt ?? 0) > msOf(updatedAt)
    : content !== held.content;
}

/** What there is to tell: of the revision that is replaced, that this one has begun, and how it went. */
function stepsOf(
  before: Before,
  { begins, history: [entry], rollback }: Place,
  outcome: Pick<Step, "type" | "setback" | "incident"> | undefined,
  status: RolloutStatus,
): Step[] {
  const { stored, history, transitions, found } = before;
  const [newest, last] = [transitions.at(-1), lastOutcome(transitions)];
  const steps: Step[] = [];
  if (begins === "revision" && stored && history[0] && !hasEnded(pastOf(before), last)) {
    const left = { ...rolloutStatusSchema.parse(stored), revision: latestOf(history[0]) };
    steps.push({ type: "superseded", status: left, rollback: newest?.rollback });
  }
  const initial = found || (!begins && wasFound(newest, status, stored?.memory.foundInPlace)) || undefined;
  // What is found with its outcome is one transition.
  if (begins && !(found && outcome)) steps.push({ type: "started", status, initial, rollback });
  if (outcome) {
    const hadOutcome = entry?.latest !== undefined && msOf(last?.at) >= msOf(entry.recordedAt);
    const unchanged = (hadOutcome && repeats(last, { ...outcome, status })) || undefined;
    steps.push({ ...outcome, status, initial, rollback, unchanged });
  }
  return steps;
}

const BEGUN = { state: "progressing", toldLive: undefined } as const;

function liveOn(entry: HistoryEntry | undefined): Past["rolloutLive"] {
  return entry && wentLive(entry) ? (entry.outcome === "live" ? "all" : "others") : undefined;
}

/** Of a malformed record, only the history may be left to tell. */
function pastOf({ stored, found, history: [newest] }: Before): Past {
  const rolloutLive = liveOn(newest);
  if (stored) return { state: stored.state, toldLive: stored.memory.toldLive, rolloutLive };
  if (found || !newest || newest.outcome === "superseded") return { ...BEGUN, rolloutLive };
  return { state: newest.degraded ? "degraded" : newest.outcome, toldLive: rolloutLive, rolloutLive };
}

/** Whether the revision was wanted before the one that it replaces ever was. */
function isOlder(revision: string, replaced: HistoryEntry | undefined, revisions: readonly string[]): true | undefined {
  const index = revisions.indexOf(shortCommit(revision));
  return (replaced && index >= 0 && index < revisions.indexOf(shortCommit(latestOf(replaced)))) || undefined;
}

function updated(before: HistoryEntry, after: HistoryEntry, at: string): HistoryEntry {
  return before.outcome === after.outcome && before.degraded === after.degraded ? after : { ...after, updatedAt: at };
}
