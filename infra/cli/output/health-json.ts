import type { Cluster } from "../../../functions/lib/fleet/cluster.ts";
import type { Json, JsonObject } from "../../../functions/lib/json.ts";
import { type Cause, causesOf, causeText, earliest } from "../../../functions/lib/rollout/causes.ts";
import type { ClusterRow, DeploymentRow, Row } from "../../../functions/lib/rollout/detail.ts";
import type { Finding } from "../../../functions/lib/rollout/finding.ts";
import type { Outcome } from "../../../functions/lib/rollout/gate.ts";
import { type Item, isWarning } from "../../../functions/lib/rollout/items.ts";
import { liveClusters, type Rollout } from "../../../functions/lib/rollout/rules/rollout.ts";
import type { Basis } from "./health-text.ts";

function timeJson(time: number | undefined): string | null {
  return time === undefined ? null : new Date(time).toISOString();
}

function warningsJson(findings: readonly Finding[]): Json[] {
  return findings.filter(isWarning).map(({ type, message, since }) => ({ type, message, since: timeJson(since) }));
}

function causeJson(cause: Cause): Json {
  const clusters = cause.clusters.map(({ namespace, name }) => ({ namespace, name }));
  return { type: cause.type, message: causeText(cause), since: timeJson(cause.since), clusters };
}

function summaryJson({ kind, namespace, name, displayName, health, causes, progress }: Item): JsonObject {
  const since = timeJson(earliest(causes.filter(({ troubled }) => troubled)));
  if (!progress) return { kind, namespace, name, displayName, health, since };
  const { revision, verdict, reason, live = null, targeted } = progress;
  return {
    ...{ kind, namespace, name, health, since },
    ...{ revision: revision || null, verdict, reason, liveClusters: live, targetedClusters: targeted },
  };
}

function basisJson({ clock, notes }: Basis): JsonObject {
  return { asOf: timeJson(clock.now), checkInSeconds: clock.checkInMs / 1000, notes };
}

function rowJson({ state, counts, countsExact, deployments, findings }: Row): JsonObject {
  return {
    state,
    resourceCounts: counts ?? null,
    countsExact,
    wantedCommits: [...new Set(deployments.flatMap(({ commit }) => commit || []))],
    resources: deployments
      .flatMap(({ badResources }) => badResources)
      .map(({ problem, kind, namespace, name }) => ({ problem, kind, namespace, name })),
    warnings: warningsJson(findings),
  };
}

export function fleetJson(items: readonly Item[], basis: Basis): Json {
  return {
    ...basisJson(basis),
    warnings: warningsJson(basis.gaps),
    items: items.map((item) => ({ ...summaryJson(item), warnings: item.causes.map(causeJson) })),
  };
}

export function rolloutJson(item: Item, rollout: Rollout, rows: readonly ClusterRow[], basis: Basis): Json {
  const { source, findings, bundles } = rollout;
  return {
    ...summaryJson(item),
    commit: (source ? source.kind === "GitRepo" && source.commit : bundles[0]?.commit) || null,
    ...basisJson(basis),
    warnings: warningsJson([...basis.gaps, ...causesOf(findings.map((finding) => ({ finding })))]),
    clusters: rows.map((row) => {
      const { namespace, name, displayName, live, runs = null, cluster } = row.placement;
      return { namespace, name, displayName, live, runs, lastCheckIn: timeJson(cluster?.lastSeen), ...rowJson(row) };
    }),
  };
}

export function clusterJson(item: Item, cluster: Cluster, rows: readonly DeploymentRow[], basis: Basis): Json {
  return {
    ...summaryJson(item),
    paused: cluster.paused,
    lastCheckIn: timeJson(cluster.lastSeen),
    ...basisJson(basis),
    warnings: warningsJson([...basis.gaps, ...item.causes]),
    deployments: rows.map((row) => ({ name: row.deployment.name, owner: row.owner ?? null, ...rowJson(row) })),
  };
}

export function outcomeJson({ rollout, revision, verdict, reason, notes }: Outcome): Json {
  const shared = rollout.obstacles[0]?.finding.message;
  return {
    ...rollout.subject,
    revision: revision || null,
    verdict,
    reason,
    liveClusters: liveClusters(rollout),
    targetedClusters: rollout.targeted.atLeast,
    notes,
    clusters: rollout.clusters
      .map(({ namespace, name, displayName, live, obstacle }) => ({
        ...{ namespace, name, displayName, live },
        reason: live ? null : (obstacle?.finding.message ?? shared ?? reason),
      }))
      .sort((a, b) => `${a.namespace}/${a.name}`.localeCompare(`${b.namespace}/${b.name}`, "en")),
  };
}
