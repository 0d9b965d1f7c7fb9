import type { Followed } from "../../../../events/memory.ts";
import { type HistoryEntry, latestOf, wentLive } from "../../../../events/record.ts";
import { digest } from "../../digest.ts";
import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import type { ClusterGroup } from "../../fleet/cluster-group.ts";
import { JOB } from "../../fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER_GROUP } from "../../fleet/kinds.ts";
import { latest } from "../../fleet/message.ts";
import type { Source } from "../../fleet/source.ts";
import { byBytes } from "../../json.ts";
import { statusOf } from "../../record/fleet-rollout.ts";
import type { Clock } from "../clock.ts";
import {
  blocked,
  deleting,
  type Finding,
  failing,
  isPlanned,
  isTrouble,
  nearSizeLimit,
  type Obstacle,
  planned,
  progressing,
  shortCommit,
  transient,
  trouble,
} from "../finding.ts";
import type { Owner } from "../steps.ts";
import { absenceOf, type Subject, sourceOf, subjectOf, type Tables } from "../subject.ts";
import { revisionOf, unprocessed } from "./bundle.ts";
import { Children, type JudgeChild } from "./children.ts";
import type { Context } from "./context.ts";
import { holdBack, type Placement, Placements } from "./placements.ts";
import { summaryFindings } from "./resources.ts";
import {
  awaitsVersion,
  type Head,
  headOf,
  ignoresRevision,
  isUnpolled,
  type Jobs,
  refOf,
  sourceFindings,
  sourceObstacle,
} from "./source.ts";
import { type BundleProgress, pauseOf, placeUnstaged, progressOf, type TargetContext } from "./targets.ts";

/** How far the revision that a source or Bundle wants has come. It is live when nothing has an obstacle. */
export interface Rollout {
  readonly subject: Subject;
  readonly source: Source | undefined;
  readonly owner: Owner | undefined;
  readonly bundles: readonly Bundle[];
  /** Empty where there is none. */
  readonly revision: string;
  /** What its Bundles are marked with when they hold that revision. */
  readonly label: string;
  /** The revisions that its source has wanted, as far as a record tells. Commits are cut short. */
  readonly pastRevisions: readonly string[];
  /** A digest of what the Bundles hold. A commit that changes no content leaves it as it is. */
  readonly content: string;
  /** The revision that all of its Bundles hold, if there is one. */
  readonly carried: string | undefined;
  readonly ref: Followed["ref"];
  readonly made: Followed["made"];
  /** Its Bundles may hold another commit than they are marked with, until the next poll. */
  readonly unpolled: boolean;
  /** `carried` is the wanted revision. */
  readonly arrived: boolean;
  /** By its record, the wanted revision has gone live with this content. */
  readonly recordedLive: boolean;
  /** By the previous evaluation, the rollout of this content had finished wherever it could. */
  readonly settled: boolean;
  /** What keeps the content from its targets, whichever revision it is, and the Bundles that have any of that. */
  readonly targetObstacles: readonly Obstacle[];
  readonly unfinishedBundles: ReadonlySet<Bundle>;
  /** The obstacles of the source and its Bundles, as opposed to their targets. */
  readonly ownObstacles: readonly Obstacle[];
  readonly children: Children;
  /** The obstacles and findings that belong to no cluster. */
  readonly obstacles: readonly Obstacle[];
  readonly findings: readonly Finding[];
  /** The clusters that count. */
  readonly clusters: readonly Placement[];
  /** While deployments are missing, only bounds of the number of targeted clusters are known. */
  readonly targeted: { readonly atLeast: number; readonly atMost: number };
  /** At most this many of `clusters` are no longer targeted, though nothing tells which. */
  readonly surplus: number;
  /** Why its deployments cannot be read. It is then judged by its Bundles' summaries, and is live only by its record. */
  readonly deploymentsUnseen: Obstacle | undefined;
  readonly jobsUnseen: boolean;
  /** Those of its workspace, if it targets any. */
  readonly groups: readonly ClusterGroup[];
  /** It targets ClusterGroups, and they cannot be seen. */
  readonly groupsUnseen: boolean;
}

/**
 * Follows a revision from its source, through the Bundles, to each deployment. With `chosen`, no other cluster counts.
 * Undefined when there is no such object.
 */
export function rolloutOf(
  subject: Subject,
  context: Context,
  judgeChild: JudgeChild,
  chosen?: readonly Cluster[],
): Rollout | undefined {
  const { store, clock, before } = context;
  const source = sourceOf(store, subject);
  const standalone = subject.kind === BUNDLE.kind ? store.table(BUNDLE).get(subject) : undefined;
  if (!source && !standalone) return undefined;
  const bundles = standalone
    ? [standalone]
    : store
        .table(BUNDLE)
        .ownedBy(subject)
        .sort((a, b) => byBytes(a.name, b.name));
  const jobs = absenceOf(store, JOB) === undefined ? store.table(JOB).ownedBy(subject) : undefined;

  // The source must have handed the revision to its Bundles.
  const labels = new Set(bundles.map(revisionOf));
  const [first = ""] = labels;
  const remaining = bundles.filter(({ deletion }) => !deletion);
  const content = digest(remaining.map((bundle) => `${bundle.name} ${bundle.digest}`).join());
  const record = source && statusOf(store, source);
  const wanted = source ? headOf(source, bundles) : { revision: first, label: first };
  const sourceBlocker = source && sourceObstacle(source, wanted, bundles, jobs, context);
  // A pin that races with a poll leaves the pinned content under the polled commit's label, and Fleet never mends that.
  const isWanted = (entry: HistoryEntry): boolean =>
    entry.content === content && [entry.revision, latestOf(entry)].includes(wanted.revision);
  const isMislabelled =
    source?.kind === "GitRepo" &&
    source.pin &&
    jobs &&
    !sourceBlocker &&
    labels.size === 1 &&
    record?.history.some(isWanted);
  const head = isMislabelled ? { ...wanted, label: first } : wanted;
  const own = source
    ? bundlesBehind(source, head, bundles, sourceBlocker ? undefined : jobs, !sourceBlocker, context)
    : [];
  const findings = source ? sourceFindings(source, clock) : [];
  const made =
    source?.kind === "GitRepo"
      ? { by: digest(`${source.uid} ${source.generation} ${source.commit}`), bundles: remaining.length }
      : undefined;
  const loss = sourceBlocker ? undefined : lostBundles(before?.made, made);
  if (loss) own.push(loss);
  if (source && bundles.length === 0) findings.push(...reportedFindings(source, clock));

  const [newest] = record?.history ?? [];
  const recordedLive =
    !!newest && wentLive(newest) && latestOf(newest) === head.revision && (newest.content ?? content) === content;
  const settled = before?.content?.digest === content && before.content.settled;
  // Once this content has been live everywhere, only children that are not ready count. Reading them all is costly.
  const known = record?.history.find((entry) => entry.content !== undefined);
  const children = new Children(store, judgeChild, known?.content !== content || known.outcome !== "live");
  const targetContext: TargetContext = { ...context, chosen, settled, children, placements: new Placements(context) };

  // Fleet must have processed each Bundle, and each of its targets must be done.
  const orphans = source ? orphansOf(subject, bundles, store) : [];
  placeUnstaged(orphans, undefined, targetContext);
  if (orphans[0])
    own.push(progressing(stuckDeletions(orphans, clock)[0] ?? `the deployments of ${orphans[0].name} have no Bundle`));
  const progressByBundle = new Map<Bundle, BundleProgress>();
  const unplaced: Obstacle[] = [];
  for (const bundle of bundles) {
    const deployments = store.table(BUNDLE_DEPLOYMENT).ownedBy(subjectOf(BUNDLE.kind, bundle));
    const bundleObstacle = unprocessed(bundle, clock);
    findings.push(...bundleFindings(bundle, source), ...(bundle.deletion ? [] : stuckDeletions(deployments, clock)));
    if (bundleObstacle) {
      // Fleet reports a range that awaits its poll as the Bundle's error.
      if (!source || !awaitsVersion(source, bundles)) own.push(bundleObstacle);
      placeUnstaged(deployments, bundle, targetContext);
      continue;
    }
    const progress = progressOf(bundle, deployments, targetContext);
    progressByBundle.set(bundle, progress);
    if (sourceBlocker || revisionOf(bundle) !== head.label) continue;
    for (const [obstacle, placement] of progress.obstacles) (placement?.obstacles ?? unplaced).push(obstacle);
  }

  // There must be a target.
  const processed = orphans.length === 0 && progressByBundle.size === bundles.length && labels.size === 1;
  const current = processed && !sourceBlocker && !loss && first === head.label;
  const canBeLive = current && bundles.some(({ desiredReady }) => desiredReady > 0);
  if (current && !canBeLive) own.push(noTargets(source, bundles));

  const incomplete = [...progressByBundle.values()].filter(({ missing }) => missing > 0);
  const counted = new Set(chosen);
  const clusters = targetContext.placements.all().filter(({ cluster }) => !chosen || (cluster && counted.has(cluster)));
  for (const placement of clusters) {
    if (!incomplete.every(({ present }) => present.has(placement))) holdBack(placement);
    placement.live = placement.whole && canBeLive;
    placement.suspended = placement.obstacles.length > 0 && placement.obstacles.every(isPlanned);
  }

  const ref = source && refOf(source, before?.ref);
  const unpolled = !!source && isUnpolled(source, ref);
  const carried = unpolled || loss ? undefined : carriedBy(remaining, source, head, jobs, sourceBlocker);
  const unfinished = [...progressByBundle].filter(([, progress]) => progress.obstacles.length > 0);
  const obstacles = [...own, ...unplaced];
  const targetsGroups = bundles.some(({ targeting }) => targeting);
  const absence = absenceOf(store, BUNDLE_DEPLOYMENT);
  const deploymentsUnseen =
    absence === undefined ? undefined : progressing(`its deployments cannot be seen: ${absence}`);
  return {
    subject,
    source,
    owner: source ?? standalone,
    bundles,
    revision: head.revision,
    label: head.label,
    pastRevisions: record?.memory.revisions ?? [],
    content,
    carried,
    ref,
    made,
    unpolled,
    arrived: carried === head.revision,
    recordedLive,
    settled,
    targetObstacles: [
      ...unfinished.flatMap(([, progress]) => progress.obstacles.map(([obstacle]) => obstacle)),
      ...own.filter(({ finding }) => finding.type === "bundle-error"),
    ],
    unfinishedBundles: new Set(unfinished.map(([bundle]) => bundle)),
    ownObstacles: sourceBlocker ? [sourceBlocker] : own,
    children,
    obstacles: sourceBlocker ? [sourceBlocker] : [...obstacles, ...(deploymentsUnseen ? [deploymentsUnseen] : [])],
    findings: [...findings, ...[...(sourceBlocker ? [sourceBlocker] : []), ...obstacles].map(({ finding }) => finding)],
    clusters,
    targeted: chosen
      ? { atLeast: clusters.length, atMost: clusters.length }
      : targetedBy(source, bundles, clusters, incomplete),
    surplus: chosen
      ? 0
      : [...progressByBundle.values()].reduce((total, { missing }) => total + Math.max(-missing, 0), 0),
    deploymentsUnseen,
    groups: targetsGroups ? store.table(CLUSTER_GROUP).inNamespace(subject.namespace) : [],
    groupsUnseen: targetsGroups && absenceOf(store, CLUSTER_GROUP) !== undefined,
    jobsUnseen: source?.kind === "GitRepo" && jobs === undefined,
  };
}

/** Every targeted cluster has what the Bundles hold, in good health. */
export function isWhole({ clusters, targeted }: Rollout): boolean {
  return clusters.length > 0 && clusters.length === targeted.atMost && clusters.every(({ whole }) => whole);
}

/** While a Job runs, and after one has failed, the Bundles can still be wholly at an earlier revision. */
function carriedBy(
  bundles: readonly Bundle[],
  source: Source | undefined,
  head: Head,
  jobs: Jobs,
  sourceBlocker: Obstacle | undefined,
): string | undefined {
  const [label, other] = new Set(bundles.map(revisionOf));
  const isPending = ({ unprocessed, observed, error }: Bundle): boolean => (unprocessed || !observed) && !error;
  if (label === undefined || other !== undefined || bundles.some(isPending)) return undefined;
  if (source && (ignoresRevision(source) || awaitsVersion(source, bundles))) return undefined;
  if (label === head.label) return sourceBlocker ? undefined : head.revision;
  // The content of an edited pin went out under the label before.
  if (source?.pollsSeparately && source.pin) return undefined;
  return jobs?.some(({ commit, state }) => commit === label && state !== "succeeded") ? undefined : label;
}

/** Only the next Job would make them again. A GitRepo that has lost them all is found without any memory. */
function lostBundles(before: Followed["made"], now: Followed["made"]): Obstacle | undefined {
  if (!before || before.by !== now?.by || now.bundles === 0 || now.bundles >= before.bundles) return undefined;
  const message = `it has lost ${before.bundles - now.bundles} of its ${before.bundles} Bundles, by a deletion or to another GitRepo`;
  return { ...failing(trouble("no-bundles", message), "source"), regressed: true };
}

function noTargets(source: Source | undefined, bundles: readonly Bundle[]): Obstacle {
  const intended = source?.mayTargetNothing || bundles.every(({ mayTargetNothing }) => mayTargetNothing);
  return blocked(
    intended
      ? planned("no-targets", "it targets no cluster, as intended")
      : trouble("no-targets", "it targets no cluster"),
  );
}

/** Once its Job has ended, all of a GitRepo's Bundles should have its latest commit. */
function bundlesBehind(
  source: Source,
  head: Head,
  bundles: readonly Bundle[],
  jobs: Jobs,
  due: boolean,
  { store, clock }: Context,
): Obstacle[] {
  // Up to 0.9, Fleet creates the Job after it has updated the status.
  const overdue = source.kind === "GitRepo" && jobs !== undefined && !bundles.some(({ legacy }) => legacy);
  const lacking = (type: "no-bundles" | "bundle-behind", message: string, name: string): Obstacle => {
    if (overdue)
      return failing(
        trouble(type, message),
        name,
        latest([source.editedAt, ...bundles.map(({ editedAt }) => editedAt)]),
      );
    const isStalled = due && source.kind === "HelmOp" && clock.hasStalled(source.editedAt);
    return progressing(
      isStalled
        ? trouble("stalled", `${message}, and no error says why`, source.editedAt)
        : transient(type, message, undefined, false),
    );
  };

  if (bundles.length === 0 && due) {
    const absence = absenceOf(store, BUNDLE);
    const isStalled = source.updatedAt === undefined && clock.hasStalled(source.editedAt);
    return [absence && !isStalled ? progressing(absence) : lacking("no-bundles", "it has no Bundle", "source")];
  }
  if (head.label === "" || awaitsVersion(source, bundles)) return [];
  return bundles
    .filter((bundle) => revisionOf(bundle) !== head.label && !bundle.deletion)
    .map((bundle) => {
      const at = revisionOf(bundle) ? `is at ${shortCommit(revisionOf(bundle))}` : "names no commit";
      const behind = `behind the ${source.kind === "HelmOp" ? "HelmOp" : "repo"}'s ${shortCommit(head.revision)}`;
      return lacking("bundle-behind", `Bundle ${bundle.name} ${at}, ${behind}`, bundle.name);
    });
}

/** The findings in a source's own status, for when it has no Bundles to read, as when it was saved alone. */
function reportedFindings({ reported: { entries, since } }: Source, clock: Clock): Finding[] {
  return entries.flatMap((entry) => summaryFindings(entry.name || "its status", entry, since, clock));
}

function bundleFindings(bundle: Bundle, source: Source | undefined): Finding[] {
  const findings = [source?.paused ? undefined : pauseOf(bundle), nearSizeLimit(`Bundle ${bundle.name}`, bundle.bytes)];
  return findings.filter((finding) => finding !== undefined);
}

function stuckDeletions(deployments: readonly BundleDeployment[], clock: Clock): Finding[] {
  const findings = deployments.flatMap(({ name, deletion }) =>
    deletion ? deleting(`a deployment of ${name}`, deletion, clock) : [],
  );
  return findings.filter(isTrouble);
}

/** The source's deployments whose Bundle is gone. */
function orphansOf(source: Subject, bundles: readonly Bundle[], store: Tables): BundleDeployment[] {
  const table = store.table(BUNDLE_DEPLOYMENT);
  const known = bundles.reduce((total, bundle) => total + table.countOwnedBy(subjectOf(BUNDLE.kind, bundle)), 0);
  if (table.countOwnedBy(source) === known) return [];
  const names = new Set<string | undefined>(bundles.map(({ name }) => name));
  return table
    .ownedBy(source)
    .filter(({ owners }) => !names.has(owners.find(({ kind }) => kind === BUNDLE.kind)?.name));
}

function targetedBy(
  source: Source | undefined,
  bundles: readonly Bundle[],
  clusters: readonly Placement[],
  incomplete: readonly BundleProgress[],
): Rollout["targeted"] {
  const counts =
    bundles.length > 0 ? bundles.map(({ desiredReady }) => desiredReady) : [source?.reported.clusters ?? 0];
  const atLeast = counts.reduce((most, count) => Math.max(most, count), clusters.length);
  const deployed = clusters.filter(({ deployments }) => deployments.length > 0).length;
  return {
    atLeast,
    atMost: Math.max(
      atLeast,
      incomplete.reduce((total, { missing }) => total + missing, deployed),
    ),
  };
}
