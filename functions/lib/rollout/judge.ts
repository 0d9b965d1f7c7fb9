import { hash } from "node:crypto";
import type { ClusterStatus, Health, LastLive, Memory, RolloutStatus, Warning } from "../../../events/status.ts";
import { type Cluster, displayName } from "../fleet/cluster.ts";
import { DEFAULT_CHECK_IN_MS, fleetSettings } from "../fleet/fleet-config.ts";
import { memoryIn, statusOf } from "../record/fleet-rollout.ts";
import { earliest, findingOf, namesOf, type Sighting, timeText, warningsOf } from "./causes.ts";
import { Clock } from "./clock.ts";
import { type Finding, isTrouble, type Obstacle, worst } from "./finding.ts";
import { revisionOf } from "./rules/bundle.ts";
import { clusterFindings } from "./rules/cluster.ts";
import type { Context } from "./rules/context.ts";
import { applyErrorOf } from "./rules/deployment.ts";
import { commitDoubt, doubtsAbout, notesOn, type OldFleet } from "./rules/doubts.ts";
import { isSuspended } from "./rules/placements.ts";
import { type Rollout, rolloutOf } from "./rules/rollout.ts";
import { type ClusterChoice, chosenClusters } from "./selection.ts";
import { type Subject, sourceOf, type Tables } from "./subject.ts";
import { Timers } from "./timers.ts";
import { decisive, type Located, liveClusters, type Threshold, verdictOf } from "./verdict.ts";

export const DEFAULT_GRACE_MS = 60_000;
const MAX_BEHIND = 10;
/** Conditions tell their time to the second, by another clock. */
const SKEW_MS = 2000;
/** Troubles that stay in place when a new revision comes. */
const INHERITED: readonly Finding["type"][] = ["modified", "not-ready", "deploy-error", "bundle-error"];

/** What is asked, and how. By default: is it live on every cluster? */
export interface Criteria extends Threshold {
  readonly clusters?: ClusterChoice | undefined;
  /** The question is about a pinned tag, whichever commit it names. */
  readonly byTag?: boolean | undefined;
  readonly graceMs?: number | undefined;
  /** In place of Fleet's own setting. */
  readonly checkInMs?: number | undefined;
  /** The time at which check-ins and polls are judged, if that is not `now`. */
  readonly asOf?: number | undefined;
  /** The time is only a guess from saved objects. */
  readonly guessed?: boolean | undefined;
  readonly oldFleet?: OldFleet | undefined;
  /** There will be no second look, so what would have to stand for a while passes with a note. */
  readonly once?: boolean | undefined;
  /** The caller has seen every change since the look that `before` is from. */
  readonly watched?: boolean | undefined;
  /** No error or doubt is timed from before this. */
  readonly notBefore?: number | undefined;
}

export interface Judgement {
  readonly status: RolloutStatus;
  /** For the next look. */
  readonly memory: Memory;
  /** When the status would change though no object does. */
  readonly recheckAt: number;
  /** The evidence, cluster by cluster. */
  readonly rollout: Rollout;
  /** What is in the way: the worst on each cluster, and all that is about no one cluster. */
  readonly obstacles: readonly Located[];
}

export function contextOf(store: Tables, now: number, { asOf, guessed, checkInMs }: Criteria): Context {
  const settings = fleetSettings(store);
  return {
    store,
    clock: new Clock(asOf ?? now, guessed),
    settings: {
      checkInMs: checkInMs ?? settings?.checkInMs ?? DEFAULT_CHECK_IN_MS,
      agentlessWorkspace: settings?.agentlessWorkspace,
    },
  };
}

/** When the rules that were applied in this context would answer otherwise. */
export function recheckOf({ clock }: Context, { asOf }: Criteria): number {
  return asOf === undefined ? clock.nextChange : Number.POSITIVE_INFINITY;
}

/** What a source's record remembers, if the store has one. */
export function recorded(store: Tables, subject: Subject): Memory | undefined {
  const source = sourceOf(store, subject);
  const status = source && statusOf(store, source);
  return status && memoryIn(status);
}

/**
 * Is the revision that a source or Bundle wants live? Every answer that we give comes from here. Pure.
 * Undefined when there is no such object.
 */
export function judge(
  before: Memory | undefined,
  store: Tables,
  subject: Subject,
  now: number,
  criteria: Criteria = {},
): Judgement | undefined {
  const { graceMs = DEFAULT_GRACE_MS, notBefore = 0, watched = false, once = false, oldFleet } = criteria;
  const context = contextOf(store, now, criteria);
  const rollout = rolloutOf(subject, context, criteria.clusters && chosenClusters(store, criteria.clusters));
  if (!rollout) return undefined;
  const { source, clusters, blind } = rollout;
  // While Fleet is finding out which revision is wanted, that is no new one.
  const revision = rollout.revision || (before?.revision ?? "");
  const sameRevision = before?.revision === revision;
  const wantedAt = sameRevision ? before.wantedAt : watched ? now : undefined;

  const timers = new Timers({ now, graceMs, before: before?.timers ?? [], sameRevision, watched, once, notBefore });
  const obstacles = timedObstacles(rollout, timers);
  const against = decisive(rollout, obstacles, criteria);
  const againstElsewhere = decisive(rollout, obstacles, { ...criteria, skipSuspended: true });
  const doubtsElsewhere =
    againstElsewhere.length > 0
      ? []
      : [
          ...(once ? [] : doubtsAbout(rollout, graceMs, oldFleet).flatMap((doubt) => afterTiming(doubt, timers))),
          ...(criteria.byTag ? [] : commitDoubt(rollout)),
        ];
  const doubts = against.length > 0 ? [] : doubtsElsewhere;
  const warnings = warningsOf(sightingsIn(rollout, obstacles, timers, wantedAt));
  const { verdict, reason } = verdictOf([...against, ...doubts]);

  const isProven = verdict === "live" && obstacles.length === 0 && !criteria.clusters;
  const lastLive = lastLiveOf(
    before?.lastLive,
    isProven ? rollout.revision : runByAll(rollout),
    isProven && watched ? now : undefined,
  );
  const cause = blameOf(warnings, rollout);
  const isSameTrouble = cause ? cause === before?.trouble?.cause : verdict !== "live";
  const trouble = isSameTrouble ? before?.trouble : cause === undefined ? undefined : { revision, cause };
  const status: RolloutStatus = {
    kind: source?.kind ?? "Bundle",
    namespace: subject.namespace,
    name: subject.name,
    ...healthOf(
      warnings,
      obstacles.filter((obstacle) => obstacle !== blind),
    ),
    revision: rollout.revision || null,
    verdict,
    reason,
    unproven:
      doubts.length > 0 ||
      (against.length > 0 && against.every((one) => one === blind || one.finding.type === "incomplete")),
    liveElsewhere: against.length > 0 && againstElsewhere.length + doubtsElsewhere.length === 0,
    fleetReady: source?.fleetReady ?? false,
    liveClusters: blind ? null : liveClusters(rollout),
    suspendedClusters: clusters.filter(isSuspended).length,
    targetedClusters: rollout.targeted.atLeast,
    behind: namesOf(clusters.filter(({ live }) => !live)).slice(0, MAX_BEHIND),
    lastLive: lastLive ?? null,
    troubleBeganWith: (cause && trouble?.revision !== revision && trouble?.revision) || null,
    notes: verdict === "live" ? notesOn(rollout, oldFleet) : [],
    warnings,
  };
  const recheckAt = Math.min(timers.nextChange, recheckOf(context, criteria));
  return {
    status,
    memory: { revision, wantedAt, lastLive, trouble, timers: timers.all() },
    recheckAt,
    rollout,
    obstacles,
  };
}

export function judgeCluster(cluster: Cluster, context: Context): ClusterStatus {
  const warnings = warningsOf(clusterFindings(cluster, context).map((finding) => ({ finding })));
  const { namespace = "", name } = cluster;
  return { kind: "Cluster", namespace, name, displayName: displayName(cluster), ...healthOf(warnings, []), warnings };
}

/** An error that has run out has failed, and a doubt that has run out is gone. */
function afterTiming(obstacle: Obstacle, timers: Timers): Obstacle[] {
  if (!("timed" in obstacle) || !timers.hasRunOut(obstacle.timed)) return [obstacle];
  return obstacle.verdict === "failing" ? [{ verdict: "failed", finding: obstacle.finding }] : [];
}

function timedObstacles({ obstacles, clusters }: Rollout, timers: Timers): Located[] {
  const located: Located[] = obstacles.flatMap((obstacle) => afterTiming(obstacle, timers));
  for (const cluster of clusters) {
    for (const deployment of cluster.deployments) {
      const error = applyErrorOf(deployment);
      if (error) timers.note(error);
    }
    const first = worst(cluster.obstacles.flatMap((obstacle) => afterTiming(obstacle, timers)));
    if (first) located.push({ ...first, cluster });
  }
  return located;
}

/** Every finding, marked if it is older than the rollout. */
function sightingsIn(
  rollout: Rollout,
  obstacles: readonly Located[],
  timers: Timers,
  wantedAt: number | undefined,
): Sighting[] {
  const { revision, bundles, findings, clusters } = rollout;
  const labelledAt = bundles
    .filter((bundle) => revisionOf(bundle) === revision)
    .map(({ editedAt }) => ({ since: editedAt }));
  const beganAt = earliest([{ since: wantedAt }, ...labelledAt]) ?? 0;
  const leftOver = new Set(
    obstacles.flatMap((one) => ("timed" in one && timers.isLeftOver(one.timed) ? one.finding : [])),
  );
  const dated = (finding: Finding): Finding => {
    const isOlder = leftOver.has(finding) || (finding.since ?? beganAt) + SKEW_MS < beganAt;
    return isOlder && INHERITED.includes(finding.type) ? Object.assign(finding, { predates: true }) : finding;
  };
  return [
    ...findings.map((finding) => ({ finding: dated(finding) })),
    ...clusters.flatMap((cluster) => cluster.findings.map((finding) => ({ finding: dated(finding), cluster }))),
  ];
}

/** Where the deployments cannot be seen, clean Bundles are enough for health, though not for `live`. */
function healthOf(
  warnings: readonly Warning[],
  obstacles: readonly Obstacle[],
): { health: Health; since: string | null } {
  const troubles = warnings.filter(isTrouble);
  if (troubles.length > 0) return { health: "troubled", since: timeText(earliest(troubles.map(findingOf))) };
  if (obstacles.some(({ finding }) => finding.health !== "suspended")) return { health: "progressing", since: null };
  return { health: warnings.some(({ health }) => health === "suspended") ? "suspended" : "healthy", since: null };
}

/** A digest of the worst trouble that a revision can bring. A failed Job has none until the GitRepo tells its cause. */
function blameOf(warnings: readonly Warning[], { source }: Rollout): string | undefined {
  const blamed = warnings.find(
    (one) => isTrouble(one) && (one.type === "job-failed" ? source?.jobFailed : INHERITED.includes(one.type)),
  );
  return blamed && hash("sha1", blamed.cause, "base64");
}

/** After a failed Job, every cluster can still be shown to run the commit before. */
function runByAll({ clusters, targeted, revision }: Rollout): string | undefined {
  const runs = clusters[0]?.runs;
  return runs !== revision && clusters.length === targeted.atMost && clusters.every((one) => one.runs === runs)
    ? runs
    : undefined;
}

function lastLiveOf(
  known: LastLive | undefined,
  revision: string | undefined,
  at: number | undefined,
): LastLive | undefined {
  return !revision || revision === known?.revision ? known : { revision, at: timeText(at) };
}
