import { shortCommit } from "../../../functions/lib/judge/finding.ts";
import { ageText, type ClusterDetail, type RolloutDetail } from "./health-text.ts";
import type { ClusterRow, DeploymentRow, Row } from "./rows.ts";

/** The rows of a detail view, for any format. */
export interface Table<R extends Row = Row> {
  readonly heads: readonly string[];
  readonly noun: string;
  readonly rows: readonly R[];
  /** The first is the name, and the second the state. */
  cells(row: R): string[];
  /** Rows are grouped by this, as well as by their state and findings. */
  groupKey?(row: R): string;
}

/** An agent's counts describe what it last applied, so next to an error they would wrongly look healthy. */
function readyCell({ state, counts, countsExact, deployments }: Row): string {
  if (!counts || deployments.some(({ applied }) => !applied)) return "-";
  if (state !== "Ready" && state !== "OutOfSync" && counts.ready === counts.desiredReady) return "-";
  return `${countsExact ? "" : "<="}${counts.ready}/${counts.desiredReady}`;
}

export function clusterTable({ judgement, clusters }: RolloutDetail, now: number): Table<ClusterRow> {
  return {
    heads: ["CLUSTER", "STATE", "READY", "RUNS", "CHECK-IN"],
    noun: "cluster",
    rows: clusters,
    groupKey: ({ placement }) => `${placement.live} ${placement.runs}`,
    cells(row) {
      const { namespace, displayName, runs, live, cluster } = row.placement;
      return [
        [judgement.status.namespace, ""].includes(namespace) ? displayName : `${namespace}/${displayName}`,
        row.state,
        readyCell(row),
        (runs && shortCommit(runs)) || (live ? "as wanted" : "unknown"),
        cluster?.lastSeen ? `${ageText(cluster.lastSeen, now)} ago` : (cluster && "never") || "unknown",
      ];
    },
  };
}

export function deploymentTable({ deployments }: ClusterDetail): Table<DeploymentRow> {
  return {
    heads: ["BUNDLE", "STATE", "READY", "WANTED", "OWNER"],
    noun: "deployment",
    rows: deployments,
    cells(row) {
      const { name, commit, stagedChartVersion } = row.deployment;
      const owner =
        row.owner && row.owner.kind !== "Bundle" ? `${row.owner.kind?.toLowerCase()}/${row.owner.name}` : "-";
      return [name, row.state, readyCell(row), shortCommit(commit || stagedChartVersion || "-"), owner];
    },
  };
}

export function tableOf(detail: RolloutDetail | ClusterDetail, now: number): Table {
  return "cluster" in detail ? deploymentTable(detail) : clusterTable(detail, now);
}
