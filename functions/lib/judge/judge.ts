import type { Memory } from "../../../events/memory.ts";
import { scopeKey } from "../../../events/scope.ts";
import type { ClusterStatus, Health, LastLive, RolloutStatus, Setback, Warning } from "../../../events/status.ts";
import type { BundleDeployment } from "../fleet/bundle-deployment.ts";
import { type Cluster, displayName } from "../fleet/cluster.ts";
import { DEFAULT_CHECK_IN_MS, fleetSettings } from "../fleet/fleet-config.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER_GROUP } from "../fleet/kinds.ts";
import { memoryIn, statusOf } from "../record/fleet-rollout.ts";
import { blameOf } from "./blame.ts";
import { byRecord } from "./by-record.ts";
import { byCause, earliest, findingOf, namesOf, onCluster, timeText, warningsOf } from "./causes.ts";
import { Clock, DEFAULT_GRACE_MS } from "./clock.ts";
import { type Finding, isTrouble, type Obstacle, progressing, shortCommit, worst } from "./finding.ts";
import { brokenSpell, type Lasting, lastingTroubles } from "./lasting.ts";
import { Parts } from "./parts.ts";
import { revisionOf } from "./rules/bundle.ts";
import type { ChildVerdict, JudgeChild } from "./rules/children.ts";
import { clusterFindings } from "./rules/cluster.ts";
import type { Context } from "./rules/context.ts";
import { commitDoubt, doubtsAbout, notesOn, type OldFleet } from "./rules/doubts.ts";
import { isWhole, type Rollout, rolloutOf } from "./rules/rollout.ts";
import { deploymentFindings } from "./rules/targets.ts";
import { noteRuns } from "./runs.ts";
import { type ClusterChoice, chosenClusters } from "./selection.ts";
import { setbackOf } from "./setback.ts";
import type { Owner } from "./steps.ts";
import { type Subject, sourceOf, type Tables } from "./subject.ts";
import { type Spell, Timers } from "./timers.ts";
import { troubleOf } from "./troubles.ts";
import { decisive, isLiveEnough, type Located, liveClusters, type Threshold, verdictOf } from "./verdict.ts";

export const MAX_BEHIND = 10;
/** The timestamps of conditions are in whole seconds, and from another machine's clock. */
const SKEW_MS = 2000;
const ALL_CLUSTERS: Criteria = {
  clusters: undefined,
  quorum: undefined,
  skipSuspended: false,
  byTag: false,
  watched: false,
};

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
  /** This is the only evaluation, so a doubt that needs a timeout becomes a note. */
  readonly once?: boolean | undefined;
  /** Where the deployments cannot be read, go by the source's record. */
  readonly byRecord?: boolean | undefined;
  /** The caller has seen every change since the evaluation that produced `before`. */
  readonly watched?: boolean | undefined;
  /** No error or doubt is timed from before this. */
  readonly notBefore?: number | undefined;
  /**
   * Called for each child source. The caller may pass its memory of the child to `judgeWith`, or return a cached
   * verdict.
   */
  readonly child?:
    | ((child: Subject, judgeWith: (memory?: Memory) => Judgement | undefined) => ChildVerdict | undefined)
    | undefined;
  /** The sources that deploy this one. */
  readonly ancestors?: readonly string[] | undefined;
}

export interface Judgement {
  readonly status: RolloutStatus;
  readonly setback: Setback | undefined;
  /** Since when workloads have been broken, and the revision that brought their content, if that was lately. */
  readonly crash: { readonly since: number; readonly revision: string | undefined } | undefined;
  /** Set while the revision has a setback, or a deployment is broken. */
  readonly broken: Spell | undefined;
  /** Other troubles that have lasted long enough to be incidents. */
  readonly lasting: readonly Lasting[];
  /** The `before` of the next evaluation. */
  readonly memory: Memory;
  /** When to judge again even if no object changes. */
  readonly recheckAt: number;
  /** The evidence, cluster by cluster. */
  readonly rollout: Rollout;
  /** The worst obstacle of each cluster, and all that belong to no cluster. */
  readonly obstacles: readonly Located[];
  /** Its child sources, at any depth, that are not in the store. */
  readonly unseen: readonly Subject[];
}

export function contextOf(store: Tables, now: number, criteria: Criteria, before?: Memory): Context {
  const {
    asOf,
    guessed,
    checkInMs,
    graceMs = DEFAULT_GRACE_MS,
    notBefore = 0,
    watched = false,
    once = false,
  } = criteria;
  const settings = fleetSettings(store);
  const groups = store.table(CLUSTER_GROUP).all();
  return {
    store,
    clock: new Clock(asOf ?? now, guessed),
    settings: {
      checkInMs: checkInMs ?? settings?.checkInMs ?? DEFAULT_CHECK_IN_MS,
      agentlessWorkspace: settings?.agentlessWorkspace,
    },
    graceMs,
    offlineGroups: groups.filter(({ offlineMs }) => offlineMs !== undefined),
    once,
    watched,
    before,
    timers: new Timers({ now, before: before?.timers ?? [], watched, notBefore }),
    parts: new Parts(store, before),
  };
}

/** When time alone would change the result of the rules that ran in this context. */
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
  const { oldFleet } = criteria;
  const context = contextOf(store, now, criteria, before);
  const { graceMs, watched, once, timers } = context;
  const children: Judgement[] = [];
  const chosen = criteria.clusters && chosenClusters(store, criteria.clusters);
  const rollout = rolloutOf(subject, context, childJudge(store, subject, now, criteria, children), chosen);
  if (!rollout) return undefined;
  const { source, clusters, deploymentsUnseen, content } = rollout;
  // The revision is empty while Fleet resolves it, which is not a change of revision.
  const revision = rollout.revision || (before?.revision ?? "");
  const wantedAt = before?.revision === revision ? before.wantedAt : watched ? now : undefined;

  const timed = timing(`${shortCommit(revision)} ${content}`, context);
  const obstacles = locatedObstacles(rollout, timed);
  const blocking = decisive(rollout, obstacles, criteria);
  const blockingElsewhere = decisive(rollout, obstacles, { ...criteria, skipSuspended: true });
  const doubtsElsewhere =
    blockingElsewhere.length > 0
      ? []
      : [
          ...(once ? [] : doubtsAbout(rollout, graceMs, oldFleet).flatMap(timed)),
          ...(criteria.byTag ? [] : commitDoubt(rollout)),
        ];
  const doubts = blocking.length > 0 ? [] : doubtsElsewhere;
  const warnings = warningsOf(findingsIn(rollout, wantedAt), rollout.owner);
  const { verdict, reason } = verdictOf([...blocking, ...doubts]);
  const liveElsewhere = blocking.length > 0 && blockingElsewhere.length + doubtsElsewhere.length === 0;
  const targetObstacles = rollout.targetObstacles.flatMap(timed);
  const isLive = isLiveEnough({ verdict, liveElsewhere });
  const setback = isLive ? undefined : setbackOf(rollout, { decisive: blocking, targetObstacles }, context);

  // A question about some of the clusters proves nothing of the others.
  const isProven = isLive && !chosen && (!criteria.quorum || obstacles.length === 0);
  const lastLive = lastLiveOf(before?.lastLive, rollout, isProven, watched ? now : undefined);
  const isAtRest =
    rollout.arrived && targetObstacles.every(({ verdict, regressed }) => verdict === "blocked" || regressed);
  const blame = blameOf(rollout, revision, warnings, isAtRest, context);
  const [down] = rollout.targetObstacles.flatMap((one) => one.down ?? []).sort((a, b) => a.since - b.since);
  const crash = down && {
    since: down.since,
    revision: blame.origins?.find(({ bundle }) => bundle === down.bundle)?.revision,
  };
  const origin = blame.blamed && blame.trouble?.revision !== revision ? blame.trouble : undefined;
  const status: RolloutStatus = {
    kind: source?.kind ?? "Bundle",
    namespace: subject.namespace,
    name: subject.name,
    ...healthOf(
      warnings,
      obstacles.filter((obstacle) => obstacle !== deploymentsUnseen),
    ),
    revision: rollout.revision || null,
    verdict,
    reason,
    unproven:
      doubts.length > 0 ||
      (blocking.length > 0 && blocking.every((one) => one === deploymentsUnseen || one.finding.type === "incomplete")),
    liveElsewhere,
    fleetReady: source?.fleetReady ?? false,
    liveClusters: deploymentsUnseen ? null : liveClusters(rollout),
    suspendedClusters: clusters.filter(({ suspended }) => suspended).length,
    targetedClusters: rollout.targeted.atLeast,
    behind: namesOf(clusters.filter(({ live }) => !live)).slice(0, MAX_BEHIND),
    lastLive: lastLive ?? null,
    troubleBeganWith: origin?.revision ?? null,
    troubleMayHaveBegunWith: origin?.or ?? null,
    notes: verdict === "live" ? notesOn(rollout, oldFleet) : [],
    warnings,
  };

  const broken = brokenSpell(setback, targetObstacles, timers);
  const lasting = lastingTroubles(status, setback, timers);
  const memory: Memory = {
    revision,
    wantedAt,
    lastLive,
    content: {
      digest: content,
      changedAt: before?.content?.digest === content ? before.content.changedAt : watched ? now : undefined,
      settled: rollout.settled || isAtRest,
    },
    ref: rollout.ref,
    made: isProven && !rollout.jobsUnseen ? rollout.made : before?.made,
    ...(deploymentsUnseen ? { parts: before?.parts, unlisted: before?.unlisted } : { parts: context.parts.all() }),
    runs: noteRuns(rollout, before?.runs),
    origins: blame.origins,
    trouble: blame.trouble,
    timers: timers.all(),
  };
  const recheckAt = Math.min(timers.nextChange, recheckOf(context, criteria), ...children.map((one) => one.recheckAt));
  const unseen = [...rollout.children.unseen.values(), ...children.flatMap((one) => one.unseen)];
  const judgement = { status, setback, crash, broken, lasting, memory, recheckAt, rollout, obstacles, unseen };
  return criteria.byRecord && deploymentsUnseen && !chosen ? byRecord(judgement, context, criteria) : judgement;
}

export function judgeCluster(cluster: Cluster, context: Context): ClusterStatus {
  const findings = clusterFindings(cluster, context);
  const warnings = warningsOf(findings);
  const { namespace = "", name, lastSeen } = cluster;
  const health = healthOf(warnings, lastSeen === undefined ? findings.map(progressing) : []);
  return { kind: "Cluster", namespace, name, displayName: displayName(cluster), ...health, warnings };
}

/** What is wrong with each of a cluster's deployments. */
export function judgeDeployments(cluster: Cluster, context: Context): Map<BundleDeployment, Finding[]> {
  const deployments = context.store.table(BUNDLE_DEPLOYMENT).inNamespace(cluster.deploymentNamespace);
  const ownerOf = ({ owners }: BundleDeployment): Owner | undefined => {
    const [source] = owners.flatMap((one) => sourceOf(context.store, one as Subject) ?? []);
    const { namespace, name = "" } = owners.find(({ kind }) => kind === BUNDLE.kind) ?? {};
    return source ?? context.store.table(BUNDLE).get({ namespace, name });
  };
  return new Map(deployments.map((one) => [one, byCause(deploymentFindings(one, cluster, context), ownerOf(one))]));
}

/** Judges a source that `parent` deploys, on all of its clusters, and adds the judgement to `judged`. */
function childJudge(store: Tables, parent: Subject, now: number, criteria: Criteria, judged: Judgement[]): JudgeChild {
  return (child) => {
    const ancestors = [...(criteria.ancestors ?? []), scopeKey(parent)];
    if (ancestors.includes(scopeKey(child))) return undefined;
    const judgeWith = (memory = recorded(store, child)): Judgement | undefined => {
      const judgement = judge(memory, store, child, now, { ...criteria, ...ALL_CLUSTERS, ancestors });
      if (judgement) judged.push(judgement);
      return judgement;
    };
    return criteria.child ? criteria.child(child, judgeWith) : judgeWith();
  };
}

/** Applies timeouts: an expired error becomes `failed`, and an expired doubt is dropped. A new `scope` restarts them. */
function timing(scope: string, { timers, graceMs }: Context): (obstacle: Obstacle) => Obstacle[] {
  return (obstacle) => {
    if (!("timed" in obstacle)) return [obstacle];
    const { key, from, limitMs = graceMs, ofContent } = obstacle.timed;
    if (!timers.hasRunOut(ofContent ? key : `${key} ${scope}`, from, limitMs)) return [obstacle];
    return obstacle.verdict === "failing"
      ? [{ verdict: "failed", finding: obstacle.finding, regressed: obstacle.regressed }]
      : [];
  };
}

function locatedObstacles({ obstacles, clusters }: Rollout, timed: (obstacle: Obstacle) => Obstacle[]): Located[] {
  const located: Located[] = obstacles.flatMap(timed);
  for (const cluster of clusters) {
    const first = worst(cluster.obstacles.flatMap(timed));
    if (first) located.push(Object.assign({ cluster }, first));
  }
  return located;
}

/** Every finding, marked if it is older than the rollout. */
function findingsIn({ revision, bundles, findings, clusters }: Rollout, wantedAt: number | undefined): Finding[] {
  const labelledAt = bundles
    .filter((bundle) => revisionOf(bundle) === revision)
    .map(({ editedAt }) => ({ since: editedAt }));
  const beganAt = earliest([{ since: wantedAt }, ...labelledAt]) ?? 0;
  const dated = (finding: Finding): Finding => {
    const isOlder = (finding.since ?? beganAt) + SKEW_MS < beganAt;
    return isOlder && troubleOf(finding.type).inherited ? Object.assign(finding, { predates: true }) : finding;
  };
  return [
    ...findings.map(dated),
    ...clusters.flatMap((cluster) => cluster.findings.map((finding) => onCluster(dated(finding), cluster))),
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

/** While a Job runs, or after it has failed, the objects can still prove that the previous commit is live. */
function lastLiveOf(
  known: LastLive | undefined,
  rollout: Rollout,
  isProven: boolean,
  at: number | undefined,
): LastLive | undefined {
  const { clusters, targeted, carried, arrived } = rollout;
  const isIntact = !arrived && isWhole(rollout);
  const revision = isProven ? rollout.revision : isIntact ? carried : undefined;
  if (!revision || (revision === known?.revision && !isProven)) return known;
  const live = isProven ? liveClusters(rollout) : clusters.length;
  const counts = live < targeted.atLeast ? { liveClusters: live, targetedClusters: targeted.atLeast } : {};
  return { revision, at: revision === known?.revision ? known.at : timeText(isProven ? at : undefined), ...counts };
}
