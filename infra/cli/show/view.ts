import type { Memory } from "../../../events/memory.ts";
import { HEALTHS, type Status } from "../../../events/status.ts";
import { Problem } from "../../../functions/lib/errors.ts";
import { fleetSettings } from "../../../functions/lib/fleet/fleet-config.ts";
import { JOB } from "../../../functions/lib/fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER } from "../../../functions/lib/fleet/kinds.ts";
import { byBytes } from "../../../functions/lib/json.ts";
import { BY_RECORD } from "../../../functions/lib/judge/by-record.ts";
import { byGravity } from "../../../functions/lib/judge/finding.ts";
import { contextOf, judge, judgeCluster, judgeDeployments, recorded } from "../../../functions/lib/judge/judge.ts";
import { chosenClusters } from "../../../functions/lib/judge/selection.ts";
import { absenceOf, denialOf, type Subject } from "../../../functions/lib/judge/subject.ts";
import type { Model } from "../../../functions/lib/kube/model.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import { checkHeap } from "../../../functions/lib/store/capacity.ts";
import type { Evidence, JudgingFlags } from "../judging.ts";
import { viewJson } from "../output/health-json.ts";
import type { Basis, View } from "../output/health-text.ts";
import { viewMarkdown } from "../output/markdown.ts";
import { clusterRows, deploymentRows } from "../output/rows.ts";
import { jsonText, styleOf } from "../output/terminal.ts";
import { viewTable } from "../output/wide.ts";
import { clusterText, rolloutText } from "./detail-text.ts";
import { fleetText } from "./fleet-text.ts";

/** Judges the subjects. With `inDetail` there is one, and the view has a row for each of its clusters or deployments. */
export function viewOf(
  subjects: readonly Subject[],
  evidence: Evidence,
  inDetail: boolean,
  recall?: (subject: Subject) => Memory | undefined,
): View {
  const { store, now, criteria } = evidence;
  const context = contextOf(store, now, criteria);
  const chosen = criteria.clusters && new Set(chosenClusters(store, criteria.clusters));
  const [statuses, unseen]: [Status[], Subject[]] = [[], []];
  for (const subject of subjects) {
    checkHeap();
    const cluster = subject.kind === CLUSTER.kind ? store.table(CLUSTER).get(subject) : undefined;
    const judgement = cluster
      ? undefined
      : judge(recall?.(subject) ?? recorded(store, subject), store, subject, now, criteria);
    const status = cluster ? judgeCluster(cluster, context) : judgement?.status;
    unseen.push(...(judgement?.unseen ?? []));
    if (inDetail && cluster && status?.kind === "Cluster") {
      const detail = { status, cluster, deployments: deploymentRows(judgeDeployments(cluster, context)) };
      return { statuses: [status], unseen, detail, ...basisOf(evidence, [BUNDLE_DEPLOYMENT], []) };
    }
    if (inDetail && judgement) {
      const basis = basisOf(evidence, [BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER], [judgement.status], inDetail);
      const detail = { judgement, clusters: clusterRows(judgement) };
      return {
        statuses: [judgement.status],
        unseen,
        detail,
        ...basis,
        notes: [...new Set([...judgement.status.notes, ...basis.notes])],
      };
    }
    if (inDetail) throw new Problem(`${subject.kind} ${subject.name} is gone`);
    const counts =
      !chosen || (cluster ? chosen.has(cluster) : judgement?.status.targetedClusters || judgement?.obstacles.length);
    if (status && counts) statuses.push(status);
  }
  return {
    statuses: statuses.sort(worstFirst),
    unseen,
    ...basisOf(evidence, [BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER], statuses),
  };
}

export function render(view: View, output: JudgingFlags["output"]): string {
  if (output === "json") return jsonText(viewJson(view));
  if (output === "markdown") return viewMarkdown(view);
  if (output === "wide") return viewTable(view);
  const [{ detail }, style] = [view, styleOf(process.stdout)];
  if (!detail) return fleetText(view, style);
  return "cluster" in detail ? clusterText(detail, view, style) : rolloutText(detail, view, style);
}

function worstFirst(a: Status, b: Status): number {
  const [[x], [y]] = [a.warnings, b.warnings];
  const gravity = x && y ? byGravity(x, y) || y.clusters.length - x.clusters.length : Number(!x) - Number(!y);
  const key = (one: Status): string =>
    `${one.namespace} ${one.kind} ${one.kind === "Cluster" ? one.displayName : ""} ${one.name}`;
  return HEALTHS.indexOf(a.health) - HEALTHS.indexOf(b.health) || gravity || byBytes(key(a), key(b));
}

function basisOf(
  { store, now, criteria, notes }: Evidence,
  needed: readonly Model[],
  statuses: readonly Status[],
  inDetail = false,
): Basis {
  // A live one has its own note of that.
  const lacksNote = (one: Status): boolean => one.kind === "GitRepo" && (one.verdict !== "live" || !inDetail);
  const jobsUnseen = statuses.some(lacksNote) && absenceOf(store, JOB) !== undefined;
  const checkInAssumed = criteria.checkInMs === undefined && !fleetSettings(store) && store.table(CLUSTER).size > 0;
  const hasSources = statuses.some(({ kind }) => kind !== BUNDLE.kind && kind !== CLUSTER.kind);
  const goesByRecords = hasSources && denialOf(store, BUNDLE_DEPLOYMENT) && !absenceOf(store, FLEET_ROLLOUT);
  return {
    now,
    checkInMs: contextOf(store, now, criteria).settings.checkInMs,
    gaps: needed.flatMap((model) =>
      goesByRecords && model === BUNDLE_DEPLOYMENT ? [] : (absenceOf(store, model) ?? []),
    ),
    notes: [
      ...(goesByRecords ? [BY_RECORD] : []),
      ...(jobsUnseen ? ["Jobs not seen: a git Job that is still running would not show here."] : []),
      ...(checkInAssumed ? ["Fleet's settings not seen: agents are taken to check in every 15 minutes."] : []),
      ...notes,
    ],
  };
}
