import {
  type HistoryEntry,
  lastOutcome,
  type Observation,
  RECORD_VERSION,
  type RecordStatus,
  type State,
} from "../../events/record.ts";
import { type LastLive, type RolloutStatus, rolloutStatusSchema } from "../../events/status.ts";
import { abridgedStatus, abridgedTimers } from "../lib/record/abridge.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { timeOf } from "../lib/record/time.ts";
import type { Look } from "../lib/slice/record-slice.ts";
import { paidAt, writeAt } from "./pace.ts";
import { nextState, stuckAt, wentLive } from "./state.ts";
import { timesOf } from "./times.ts";
import { outcomeOf, repeats, type Step, wasFound, withSteps } from "./transitions.ts";

const MAX_HISTORY = 20;

export interface Plan {
  readonly next: RecordStatus;
  /** Nothing of the stored record goes on, so its sequence starts again. */
  readonly afresh: boolean;
  /** When `next` is to be written; infinite if it says nothing new. */
  readonly writeAt: number;
  /** When `next` would change though the status does not. */
  readonly recheckAt: number;
}

/** The record that should follow the stored one. Pure. */
export function compute(
  record: FleetRollout | undefined,
  look: Look,
  observed: Observation | undefined,
  now: number,
): Plan {
  const own = record?.sourceUid === look.source.uid ? record : undefined;
  const stored = own?.status;
  const { revision, verdict, liveClusters, targetedClusters, ...rest } = abridgedStatus(look.status);
  const times = timesOf(look.status, stored, observed, now);
  const at = timeOf(now);

  const past = own?.past.history ?? [];
  // A source that names no revision for a while has not left its last one.
  const begins = revision !== null && revision !== past[0]?.revision;
  const [current, earlier] = begins ? [undefined, past] : [past[0], past.slice(1)];
  // Those of a malformed record go on too, if they can be read, since some may be owed.
  const told = own?.past.transitions ?? [];
  const afresh = !stored && told.length === 0;
  const found = afresh && (own !== undefined || times.wantedAt === undefined);

  const before = begins ? "progressing" : (stored?.state ?? stateIn(current));
  const { proven } = stored?.memory ?? {};
  const stuckFrom = stuckAt(look.status, {
    stoodSince: found ? Number.NEGATIVE_INFINITY : times.stoodSince,
    moving: !wentLive(before) || proven?.content !== look.content || proven.clusters < targetedClusters,
  });
  const state = nextState(before, look.status, stuckFrom <= now);
  const live = verdict === "live";
  const goesLive = live && !wentLive(before);
  const changedAt = timeOf(state === "progressing" ? times.wantedAt : times.changedAt);

  const lastLive = goesLive && revision ? { revision, at: changedAt ?? null } : lastLiveOf(own, look.status);
  const status: RolloutStatus = { ...rest, revision, verdict, liveClusters, targetedClusters, lastLive };

  let entry = begins ? newEntry(revision, past, at, timeOf(times.wantedAt), found) : current;
  if (entry && state !== before) entry = { ...inState(entry, state, changedAt), updatedAt: at };
  if (entry) entry = { ...entry, reason: reasonFor(state, status, entry) };

  const last = lastOutcome(told);
  const outcome = outcomeOf(found ? "progressing" : before, state, status, last);
  const isSameContent = stored?.memory.outcomeContent === look.content;
  const unchanged = (outcome && isSameContent && repeats(last, { type: outcome, status })) || undefined;
  if (entry && unchanged) entry = { ...entry, unchanged };

  const replaced = begins && earlier[0] && isOpen(earlier[0]) ? earlier[0] : undefined;
  const history = [
    ...(entry ? [entry] : []),
    ...(replaced ? [{ ...replaced, outcome: "superseded", endedAt: entry?.wantedAt, updatedAt: at } as const] : []),
    ...earlier.slice(replaced ? 1 : 0),
  ].slice(0, MAX_HISTORY);

  const steps: Step[] = [];
  const step = (type: Step["type"]): Step => ({
    type,
    status,
    initial: found || (!live && !begins && wasFound(told.at(-1), status)) || undefined,
    rollback: entry?.rollback,
  });
  if (replaced && stored) {
    const left = { ...rolloutStatusSchema.parse(stored), revision: replaced.revision };
    steps.push({ type: "superseded", status: left, rollback: replaced.rollback });
  }
  if (found ? state === "progressing" && entry : begins) steps.push(step("started"));
  if (outcome) steps.push({ ...step(outcome), unchanged });

  const next: RecordStatus = {
    ...status,
    version: RECORD_VERSION,
    uid: look.source.uid,
    resourceVersion: look.source.resourceVersion,
    liveRevision: live ? (revision ?? undefined) : undefined,
    clusters: `${liveClusters ?? "?"}/${targetedClusters}`,
    state,
    stateSince: begins || state !== before ? changedAt : stored?.stateSince,
    updatedAt: at,
    history,
    transitions: withSteps(told, afresh ? undefined : own?.notified, steps, at),
    memory: {
      timers: abridgedTimers(look.memory),
      trouble: look.memory.trouble,
      proven: live ? { content: look.content, clusters: targetedClusters } : proven,
      outcomeContent: outcome ? look.content : stored?.memory.outcomeContent,
      paidAt: 0,
    },
  };
  return {
    next: { ...next, memory: { ...next.memory, paidAt: paidAt(stored, next, now) } },
    afresh,
    writeAt: writeAt(stored, next, now),
    recheckAt: stuckFrom > now ? stuckFrom : Number.POSITIVE_INFINITY,
  };
}

function stateIn(entry: HistoryEntry | undefined): State {
  if (entry?.degraded) return "degraded";
  return entry === undefined || entry.outcome === "superseded" ? "progressing" : entry.outcome;
}

function isOpen({ outcome }: HistoryEntry): boolean {
  return outcome === "progressing" || outcome === "blocked" || outcome === "suspended";
}

function newEntry(
  revision: string,
  past: readonly HistoryEntry[],
  at: string,
  wantedAt: string | undefined,
  found: boolean,
): HistoryEntry {
  const ageOf = (one: string | undefined): number => past.findLastIndex((entry) => entry.revision === one);
  const rollback = ageOf(revision) > ageOf(past[0]?.revision) || undefined;
  return {
    revision,
    outcome: "progressing",
    wantedAt,
    recordedAt: at,
    updatedAt: at,
    rollback,
    initial: found || undefined,
  };
}

function inState(entry: HistoryEntry, state: State, changedAt: string | undefined): HistoryEntry {
  if (state === "degraded" || entry.outcome === "live")
    return { ...entry, degraded: state === "degraded" || undefined };
  return { ...entry, outcome: state, endedAt: state === "live" || state === "failed" ? changedAt : undefined };
}

/** The words of a failure outlast the retry that follows it. */
function reasonFor(state: State, { verdict, health, reason }: RolloutStatus, entry: HistoryEntry): string | undefined {
  if (state === "live") return undefined;
  if (state === "failed" && verdict !== "failed") return entry.reason;
  return health === "troubled" || health === "suspended" || verdict === "failed" ? reason : entry.reason;
}

/** The judge can prove from the objects that an earlier revision went live, but not when. */
function lastLiveOf(record: FleetRollout | undefined, { lastLive }: RolloutStatus): LastLive | null {
  const known = record?.past.lastLive ?? null;
  return lastLive && lastLive.revision !== known?.revision ? { revision: lastLive.revision, at: null } : known;
}
