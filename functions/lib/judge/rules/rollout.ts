import type { Followed } from "../../../../events/memory.ts";
import { type HistoryEntry, latestOf, wentLive } from "../../../../events/record.ts";
import { digest } from "../../digest.ts";
import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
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
  passing,
  planned,
  progressing,
  shortCommit,
  trouble,
} from "../finding.ts";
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
import { pauseOf, placeUnstaged, type Reach, reachOf, type Survey } from "./targets.ts";

/** How far the revision that a source or Bundle wants has come. It is live when nothing has an obstacle. */
export interface Rollout {
  readonly subject: Subject;
  readonly source: Source | undefined;
  readonly bundles: readonly Bundle[];
  /** Empty where there is none. */
  readonly revision: string;
  /** What its Bundles are marked with when they hold that revision. */
  readonly label: string;
  /** The revisions that its source has wanted, as far as a record tells. Commits are cut short. */
  readonly pastRevisions: readonly string[];
  /** A digest of what the Bundles hold. A commit that changes no content leaves it as it is. */
  readonly content: string;
  /** The revision that this content is, if it is wholly one. */
  readonly carried: string | undefined;
  readonly ref: Followed["ref"];
  /** Its Bundles may hold another commit than they are marked with, until the next poll. */
  readonly unpolled: boolean;
  /** `carried` is the wanted revision. */
  readonly arrived: boolean;
  /** By its record, the wanted revision has gone live with this content. */
  readonly recordedLive: boolean;
  /** The content had arrived wherever it could by the look before. */
  readonly settled: boolean;
  /** What keeps the content from its targets, whichever revision it is, and the Bundles that have any of that. */
  readonly undone: readonly Obstacle[];
  readonly undoneBundles: ReadonlySet<Bundle>;
  /** What keeps the wanted revision from its Bundles, and all else that is not about a target. */
  readonly ownObstacles: readonly Obstacle[];
  readonly children: Children;
  /** The obstacles and findings that are about no one cluster. */
  readonly obstacles: readonly Obstacle[];
  readonly findings: readonly Finding[];
  /** The clusters that count. */
  readonly clusters: readonly Placement[];
  /** While deployments are missing, only bounds of the number of targeted clusters are known. */
  readonly targeted: { readonly atLeast: number; readonly atMost: number };
  /** At most this many of `clusters` are no longer targeted, though nothing tells which. */
  readonly surplus: number;
  /** Why its deployments cannot be seen. It then has only the word of its Bundles, and is never live. */
  readonly blind: Obstacle | undefined;
  readonly jobsUnseen: boolean;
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
  const lone = subject.kind === BUNDLE.kind ? store.table(BUNDLE).get(subject) : undefined;
  if (!source && !lone) return undefined;
  const bundles = lone
    ? [lone]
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
  const gate = source && sourceObstacle(source, wanted, bundles, jobs, context);
  // A pin that races with a poll leaves the pinned content under the polled commit's label, and Fleet never mends that.
  const isWanted = (entry: HistoryEntry): boolean =>
    entry.content === content && [entry.revision, latestOf(entry)].includes(wanted.revision);
  const isMislabelled =
    source?.kind === "GitRepo" && source.pin && jobs && !gate && labels.size === 1 && record?.history.some(isWanted);
  const head = isMislabelled ? { ...wanted, label: first } : wanted;
  const own = source ? bundlesBehind(source, head, bundles, gate ? undefined : jobs, !gate, context) : [];
  const findings = source ? sourceFindings(source, clock) : [];
  if (source && bundles.length === 0) findings.push(...ownWord(source, clock));

  const [newest] = record?.history ?? [];
  const recordedLive =
    !!newest && wentLive(newest) && latestOf(newest) === head.revision && (newest.content ?? content) === content;
  const settled = before?.content?.digest === content && before.content.settled;
  // Once this content has been live everywhere, a child's rollouts are its own. To read all of them would be much load.
  const known = record?.history.find((entry) => entry.content !== undefined);
  const children = new Children(store, judgeChild, known?.content !== content || known.outcome !== "live");
  const survey: Survey = { ...context, chosen, settled, children, placements: new Placements(context) };

  // Fleet must have processed each Bundle, and each of its targets must be done.
  const orphans = source ? orphansOf(subject, bundles, store) : [];
  placeUnstaged(orphans, undefined, survey);
  if (orphans[0])
    own.push(progressing(stuckDeletions(orphans, clock)[0] ?? `the deployments of ${orphans[0].name} have no Bundle`));
  const reaches = new Map<Bundle, Reach>();
  const unplaced: Obstacle[] = [];
  for (const bundle of bundles) {
    const deployments = store.table(BUNDLE_DEPLOYMENT).ownedBy(subjectOf(BUNDLE.kind, bundle));
    const unready = unprocessed(bundle, clock);
    findings.push(...bundleFindings(bundle, source), ...(bundle.deletion ? [] : stuckDeletions(deployments, clock)));
    if (unready) {
      // Fleet reports a range that awaits its poll as the Bundle's error.
      if (!source || !awaitsVersion(source, bundles)) own.push(unready);
      placeUnstaged(deployments, bundle, survey);
      continue;
    }
    const reach = reachOf(bundle, deployments, survey);
    reaches.set(bundle, reach);
    if (gate || revisionOf(bundle) !== head.label) continue;
    for (const [obstacle, placement] of reach.obstacles) (placement?.obstacles ?? unplaced).push(obstacle);
  }

  // There must be a target.
  const processed = orphans.length === 0 && reaches.size === bundles.length && labels.size === 1;
  const current = processed && !gate && first === head.label;
  const open = current && bundles.some(({ desiredReady }) => desiredReady > 0);
  if (current && !open) own.push(noTargets(source, bundles));

  const incomplete = [...reaches.values()].filter(({ missing }) => missing > 0);
  const counted = new Set(chosen);
  const clusters = survey.placements.all().filter(({ cluster }) => !chosen || (cluster && counted.has(cluster)));
  for (const placement of clusters) {
    if (!incomplete.every(({ present }) => present.has(placement))) holdBack(placement);
    placement.live = placement.whole && open;
    placement.suspended = placement.obstacles.length > 0 && placement.obstacles.every(isPlanned);
  }

  const ref = source && refOf(source, before?.ref);
  const unpolled = !!source && isUnpolled(source, ref);
  const carried = unpolled ? undefined : carriedBy(remaining, source, head, jobs, gate);
  const undone = [...reaches].filter(([, reach]) => reach.obstacles.length > 0);
  const obstacles = [...own, ...unplaced];
  const absence = absenceOf(store, BUNDLE_DEPLOYMENT);
  const blind = absence === undefined ? undefined : progressing(`its deployments cannot be seen: ${absence}`);
  return {
    subject,
    source,
    bundles,
    revision: head.revision,
    label: head.label,
    pastRevisions: record?.memory.revisions ?? [],
    content,
    carried,
    ref,
    unpolled,
    arrived: carried === head.revision,
    recordedLive,
    settled,
    undone: [
      ...undone.flatMap(([, reach]) => reach.obstacles.map(([obstacle]) => obstacle)),
      ...own.filter(({ finding }) => finding.type === "bundle-error"),
    ],
    undoneBundles: new Set(undone.map(([bundle]) => bundle)),
    ownObstacles: gate ? [gate] : own,
    children,
    obstacles: gate ? [gate] : [...obstacles, ...(blind ? [blind] : [])],
    findings: [...findings, ...[...(gate ? [gate] : []), ...obstacles].map(({ finding }) => finding)],
    clusters,
    targeted: chosen
      ? { atLeast: clusters.length, atMost: clusters.length }
      : targetedBy(source, bundles, clusters, incomplete),
    surplus: chosen ? 0 : [...reaches.values()].reduce((total, { missing }) => total + Math.max(-missing, 0), 0),
    blind,
    groupsUnseen: bundles.some(({ targeting }) => targeting) && absenceOf(store, CLUSTER_GROUP) !== undefined,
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
  gate: Obstacle | undefined,
): string | undefined {
  const [label, other] = new Set(bundles.map(revisionOf));
  const isPending = ({ unprocessed, observed, error }: Bundle): boolean => (unprocessed || !observed) && !error;
  if (label === undefined || other !== undefined || bundles.some(isPending)) return undefined;
  if (source && (ignoresRevision(source) || awaitsVersion(source, bundles))) return undefined;
  if (label === head.label) return gate ? undefined : head.revision;
  // The content of an edited pin went out under the label before.
  if (source?.pollsApart && source.pin) return undefined;
  return jobs?.some(({ commit, state }) => commit === label && state !== "succeeded") ? undefined : label;
}

function noTargets(source: Source | undefined, bundles: readonly Bundle[]): Obstacle {
  const intended = source?.mayTargetNothing || bundles.every(({ mayTargetNothing }) => mayTargetNothing);
  return blocked(
    intended
      ? planned("no-targets", "it targets no cluster, as intended")
      : trouble("no-targets", "it targets no cluster"),
  );
}

/** Once its Job is seen to be gone, a GitRepo's Bundles should all be at its head. */
function bundlesBehind(
  source: Source,
  head: Head,
  bundles: readonly Bundle[],
  jobs: Jobs,
  due: boolean,
  { store, clock }: Context,
): Obstacle[] {
  // Early Fleets make the Job after the status has moved.
  const overdue = source.kind === "GitRepo" && jobs !== undefined && !bundles.some(({ early }) => early);
  const lacking = (type: "no-bundles" | "bundle-behind", message: string, name: string): Obstacle => {
    if (overdue)
      return failing(
        trouble(type, message),
        name,
        latest([source.editedAt, ...bundles.map(({ editedAt }) => editedAt)]),
      );
    const untaken = due && source.kind === "HelmOp" && clock.hasStalled(source.editedAt);
    return progressing(
      untaken
        ? trouble("stalled", `${message}, and no error says why`, source.editedAt)
        : passing(type, message, undefined, false),
    );
  };

  if (bundles.length === 0 && due) {
    const absence = absenceOf(store, BUNDLE);
    const untaken = source.updatedAt === undefined && clock.hasStalled(source.editedAt);
    return [absence && !untaken ? progressing(absence) : lacking("no-bundles", "it has no Bundle", "source")];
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

/** A source whose Bundles are not in sight, as when it was saved alone, has only its own status to go by. */
function ownWord({ reported: { entries, since } }: Source, clock: Clock): Finding[] {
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
  incomplete: readonly Reach[],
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
