import { byBytes, type Json, type JsonObject } from "../../../functions/lib/json.ts";
import { timeText, warningsOf } from "../../../functions/lib/judge/causes.ts";
import { trouble } from "../../../functions/lib/judge/finding.ts";
import type { Placement } from "../../../functions/lib/judge/rules/placements.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import type { Answer } from "../wait/gate.ts";
import type { Outcome } from "../wait/outcome.ts";
import type { View } from "./health-text.ts";
import type { Row } from "./rows.ts";

function rowJson({ state, counts, countsExact, deployments, findings }: Row): JsonObject {
  return {
    state,
    resourceCounts: counts ?? null,
    countsExact,
    wantedCommits: [...new Set(deployments.flatMap(({ commit }) => commit || []))],
    resources: deployments
      .flatMap(({ badResources }) => badResources)
      .map(({ problem, kind, namespace, name }) => ({ problem, kind, namespace, name })),
    warnings: warningsOf(findings),
  };
}

function placementJson({ namespace, name, displayName, live, suspended }: Placement): JsonObject {
  return { namespace, name, displayName, live, suspended };
}

export function viewJson({ statuses, detail, now, checkInMs, gaps, notes }: View): Json {
  const basis = { asOf: timeText(now), checkInSeconds: checkInMs / 1000, notes };
  const warnings = warningsOf(gaps.map((gap) => trouble("incomplete", gap)));
  if (!detail) return { ...basis, warnings, items: statuses };
  if ("cluster" in detail) {
    const { status, cluster, deployments } = detail;
    return {
      ...status,
      ...basis,
      paused: cluster.paused,
      lastCheckIn: timeText(cluster.lastSeen),
      warnings: [...warnings, ...status.warnings],
      deployments: deployments.map((row) => ({ name: row.deployment.name, owner: row.owner ?? null, ...rowJson(row) })),
    };
  }
  const { status, rollout } = detail.judgement;
  const { source, bundles, findings } = rollout;
  return {
    ...status,
    ...basis,
    commit: (source ? source.kind === "GitRepo" && source.commit : bundles[0]?.commit) || null,
    warnings: [...warnings, ...warningsOf(findings)],
    clusters: detail.clusters.map((row) => {
      const { runs = null, cluster } = row.placement;
      return { ...placementJson(row.placement), runs, lastCheckIn: timeText(cluster?.lastSeen), ...rowJson(row) };
    }),
  };
}

/** Each cluster of an answer, by name, with why it is not live. */
export function reasonsIn({ clusters, obstacles, reason }: Answer): [Placement, string | null][] {
  const reasons = new Map(obstacles.toReversed().map(({ cluster, finding }) => [cluster, finding.message]));
  return clusters
    .toSorted((a, b) => byBytes(refKey(a), refKey(b)))
    .map((cluster) => [cluster, cluster.live ? null : (reasons.get(cluster) ?? reasons.get(undefined) ?? reason)]);
}

function answerJson(answer: Answer): Json {
  const { obstacles: _, final: __, owner: ___, descendant = null, liveClusters, ...status } = answer;
  return {
    ...status,
    descendant,
    liveClusters: liveClusters ?? 0,
    clusters: reasonsIn(answer).map(([cluster, reason]) => ({ ...placementJson(cluster), reason })),
  };
}

export function outcomeJson({ verdict, answers }: Outcome, one: boolean): Json {
  return one && answers[0] ? answerJson(answers[0]) : { verdict, items: answers.map(answerJson) };
}
