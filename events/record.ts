import * as z from "zod";
import { storedIncidentSchema, toldIncidentSchema } from "./incident.ts";
import { followedSchema, memorySchema, milliseconds } from "./memory.ts";
import { namespaceName, objectName } from "./scope.ts";
import { lastLiveSchema, rolloutStatusSchema, SETBACKS, warningSchema } from "./status.ts";

export const RECORD_VERSION = 2;

/** What becomes of a revision. */
export const ROLLOUT_EVENTS = [
  "started",
  "live",
  "failed",
  "blocked",
  "suspended",
  "superseded",
  "degraded",
  "recovered",
] as const;

/** An incident that is not about a revision opens or ends: a source's, a cluster's, or that of a Bundle without a source. */
export const INCIDENT_EVENTS = [
  "troubled",
  "resolved",
  "deleted",
  "cluster-troubled",
  "cluster-resolved",
  "bundle-troubled",
  "bundle-resolved",
] as const;

export const TRANSITION_TYPES = [...ROLLOUT_EVENTS, ...INCIDENT_EVENTS] as const;

/** The `kind` in the record that keeps the incidents of a workspace's clusters, and of its Bundles without a source. */
export const WORKSPACE = "Workspace";

/** A rollout's state. Unlike the verdict, it ignores the brief holds and errors of an ordinary rollout. */
export const STATES = ["progressing", "blocked", "suspended", "failed", "live", "degraded"] as const;

const time = z.iso.datetime();
/** A merge patch cannot store null, even inside a list, so an absent field is read as null. */
const orNull = <T extends z.ZodType>(schema: T): z.ZodDefault<z.ZodNullable<T>> => schema.nullable().default(null);

export const storedLastLiveSchema = orNull(lastLiveSchema.extend({ at: orNull(time) }));

const storedStatusSchema = rolloutStatusSchema.extend({
  revision: orNull(z.string()),
  since: orNull(time),
  liveClusters: orNull(z.int()),
  lastLive: storedLastLiveSchema,
  warnings: z.array(warningSchema.extend({ since: orNull(time) })),
});

/** One change of a source's state. A FleetRollout keeps the latest in `status.transitions`, oldest first. */
export const transitionSchema = z.object({
  /** Counts from 1 within one record, without gaps. It starts again when the record does. */
  sequence: z.int().positive(),
  /** Later releases add types, so any is read. No destination of this release wants those. */
  type: z.string() as z.ZodType<TransitionType>,
  /** When we recorded it. */
  at: time,
  /** We found it so when the record was made, and did not see it happen. Nobody is told of it. */
  initial: z.boolean().optional(),
  /** The source has returned to a revision that it first wanted before the one that this replaces. */
  rollback: z.boolean().optional(),
  /** The revision has the same content and the same outcome as the last one that had an outcome. */
  unchanged: z.boolean().optional(),
  /** For `failed`, `blocked` and `degraded`. */
  setback: z.enum(SETBACKS).optional(),
  /** The incident that it opens or ends. */
  incident: toldIncidentSchema.optional(),
  /** The status then, with its lists and messages cut short. For `superseded`, the last of the replaced revision. */
  status: storedStatusSchema,
});

/** One rollout: a change of what Fleet hands to the deployments. A time is absent where we did not see it happen. */
export const historyEntrySchema = z.object({
  /** The commit or chart version that brought it. */
  revision: z.string(),
  /** The commit that the next poll found. The Job of `revision` may have cloned that one. */
  orRevision: z.string().optional(),
  /** The last of the later commits that changed nothing, and how many of those there were. */
  latest: z.string().optional(),
  laterCommits: z.int().optional(),
  /** A digest of its content, or of why its Job failed. Absent until one of the two is known. */
  content: z.string().optional(),
  /** When the entry was made. The revision was wanted by then. */
  recordedAt: time,
  wantedAt: time.optional(),
  /** When it went live, failed or was superseded. */
  endedAt: time.optional(),
  /** Only the newest entry can still be progressing. */
  outcome: z.enum([...STATES, "superseded"]).exclude(["degraded"]),
  /** With the outcome `suspended`: it went live on this many clusters, and all the others were suspended. */
  liveClusters: lastLiveSchema.shape.liveClusters,
  targetedClusters: lastLiveSchema.shape.targetedClusters,
  /** What kept it from going live, or what broke afterwards. */
  reason: z.string().optional(),
  /** It went live, then broke, and has not recovered. */
  degraded: z.boolean().optional(),
  /** Its workloads broke so soon after it went live that it is not the last good one. */
  passedOver: z.boolean().optional(),
  /** When the entry last changed. */
  updatedAt: time,
  initial: transitionSchema.shape.initial,
  rollback: transitionSchema.shape.rollback,
  /** Only in entries from version 1, which had one for each commit: it changed nothing. */
  unchanged: z.boolean().optional(),
});

/**
 * The `status` of a FleetRollout: its source's status, cut short, and what we remember. Records outlive releases, so a
 * change that an earlier release could not read needs a new `version`. `status.notified` is the `notify` slice's.
 */
export const recordStatusSchema = storedStatusSchema.extend({
  version: z.literal(RECORD_VERSION),
  /** Of the source, as it was judged. */
  uid: z.string(),
  resourceVersion: z.string(),
  /** Present only while the wanted revision is proven live. */
  liveRevision: z.string().optional(),
  /** Live of targeted, such as `3/4`, for `kubectl get`. */
  clusters: z.string(),
  state: z.enum(STATES),
  /** When the state or the revision last changed, if we saw it. */
  stateSince: time.optional(),
  updatedAt: time,
  /** When we found the source gone. The record outlives it by 30 days. */
  deletedAt: time.optional(),
  /** Newest first. */
  history: z.array(historyEntrySchema),
  incidents: z.array(storedIncidentSchema).default([]),
  transitions: z.array(transitionSchema),
  /** Our own state between writes. It is not a public interface. */
  memory: followedSchema.extend({
    timers: memorySchema.shape.timers,
    /** Short forms of the wanted revisions, in order of first appearance. They tell a rollback from a new commit. */
    revisions: z.array(z.string()),
    /** Where a transition has called the wanted revision live: on `all` clusters, or on all but the suspended ones. */
    toldLive: z.enum(["all", "others"]).optional(),
    /** The record was made when the rollout was already in place, and only the proof was lacking. */
    foundInPlace: z.boolean().optional(),
    /** When the record was made, if its source was already there. A trouble from before that is no news. */
    foundAt: time.optional(),
    /** The source's, if they fit, so that the news of its deletion reaches the destinations that select it. */
    labels: z.array(z.tuple([z.string(), z.string()])).optional(),
    /** A digest of the source and its Bundles as they were judged. Whoever can read those can tell if this is current. */
    basis: z.string().optional(),
    /** The last good revision of those that are not in the history. */
    fallback: storedLastLiveSchema.optional(),
    /** The sequence of the last transition from version 1. Until that is sent, the record may exceed its size limit. */
    migratedAt: z.int().optional(),
    /** The rate limit of writes, as a time in milliseconds. Each write moves it on by a minute. */
    paidAt: z.number(),
  }),
});

export const workspaceSchema = z.object({ kind: z.literal(WORKSPACE), namespace: z.string(), name: z.string() });

const workspaceTransitionSchema = transitionSchema
  .pick({ sequence: true, type: true, at: true, initial: true })
  .extend({ incident: toldIncidentSchema, status: workspaceSchema });

/** The `status` of a workspace's FleetRollout. */
export const workspaceRecordSchema = workspaceSchema.extend({
  ...recordStatusSchema.pick({ version: true, updatedAt: true, incidents: true }).shape,
  /** Of its newest open incident, for `kubectl get`. */
  reason: z.string(),
  transitions: z.array(workspaceTransitionSchema),
});

/** What a watching process has seen of a source. A writer takes times and memory from it, but never the verdict. */
export const observationSchema = z.object({
  /** The source's. */
  uid: z.string(),
  /** Absent in the events of 0.3.0. */
  source: z.object({ kind: z.string(), namespace: namespaceName, name: objectName }).optional(),
  at: milliseconds,
  ...rolloutStatusSchema.pick({ revision: true, verdict: true, health: true }).shape,
  liveElsewhere: z.boolean().optional(),
  /** When it saw the revision come to be wanted. */
  wantedAt: milliseconds.optional(),
  /** Since when it has seen that revision, verdict and health. */
  since: milliseconds,
  /** It saw them change at `since`. Otherwise that is only when it first looked. */
  sawChange: z.boolean(),
  timers: memorySchema.shape.timers,
  /** Both are absent in the events of 0.3.0. */
  followed: followedSchema.optional(),
  setback: z.enum(SETBACKS).nullish(),
});

/** What a watching process has seen of a workspace. A writer finds the troubles itself, but cannot time them. */
export const workspaceObservationSchema = z.object({
  /** It saw one of the troubles begin. */
  sawBegin: z.boolean(),
  /** The joined digests of the Bundles whose trouble has lasted. */
  lasted: z.string(),
});

/** A transition that could not be told within this time is given up. */
export const MAX_OWED_MS = 24 * 60 * 60_000;

/** All that `rollout-record` reads of `status.notified`: transitions after this one are still owed, and are kept. */
export const deliveredSchema = z.object({ sequence: z.int().nonnegative() });

/** The latest transition that says how a rollout went. */
export function lastOutcome(transitions: readonly Transition[]): Transition | undefined {
  return transitions.findLast(isOutcome);
}

export function isOutcome({ type }: AnyTransition): boolean {
  return type === "recovered" || STATES.some((state) => state === type);
}

/** Whether it is a source's event about a revision, and not an incident's. */
export function isRolloutEvent(transition: AnyTransition): transition is Transition {
  return transition.status.kind !== WORKSPACE && ROLLOUT_EVENTS.some((type) => type === transition.type);
}

export function isSetback(transition: AnyTransition | undefined): boolean {
  return ["failed", "blocked", "degraded"].includes(transition?.type ?? "");
}

export function lastSequence(status: Pick<Journal, "transitions"> | undefined): number {
  return status?.transitions.at(-1)?.sequence ?? 0;
}

/** The commit to return to for this rollout. */
export function latestOf({ revision, latest = revision }: HistoryEntry): string {
  return latest;
}

/** On every cluster that was not suspended. */
export function wentLive({ outcome, liveClusters }: HistoryEntry): boolean {
  return outcome === "live" || liveClusters !== undefined;
}

export type TransitionType = (typeof TRANSITION_TYPES)[number];
export type Transition = z.infer<typeof transitionSchema>;
export type WorkspaceTransition = z.infer<typeof workspaceTransitionSchema>;
export type AnyTransition = Transition | WorkspaceTransition;
export type WorkspaceRecord = z.infer<typeof workspaceRecordSchema>;
export type WorkspaceObservation = z.infer<typeof workspaceObservationSchema>;
/** What the records of sources and of workspaces have in common. */
export type Journal = Pick<RecordStatus, "updatedAt" | "incidents"> & {
  readonly transitions: readonly AnyTransition[];
};
export type State = (typeof STATES)[number];
export type HistoryEntry = z.infer<typeof historyEntrySchema>;
export type RecordStatus = z.infer<typeof recordStatusSchema>;
export type Observation = z.infer<typeof observationSchema>;
