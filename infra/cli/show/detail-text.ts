import type { Health } from "../../../events/status.ts";
import { groupBy, type NonEmpty } from "../../../functions/lib/collections.ts";
import { byCause, commonCause, findingOf } from "../../../functions/lib/judge/causes.ts";
import { type Finding, pending, shortCommit } from "../../../functions/lib/judge/finding.ts";
import {
  ageText,
  type Basis,
  basisLines,
  bulletLines,
  type ClusterDetail,
  moreLine,
  paintOf,
  pastText,
  type RolloutDetail,
  reachText,
  textOf,
} from "../output/health-text.ts";
import { mainFindings, type Row } from "../output/rows.ts";
import { clusterTable, deploymentTable, type Table } from "../output/tables.ts";
import { limit, numberText, printable, type Style, wrapped } from "../output/terminal.ts";

import { comparePatchesLines } from "./compare-patches.ts";

const MAX_BULLETS = 6;
/** On a terminal, up to this many rows are all shown. With more, similar rows are collapsed. */
const FEW_ROWS = 16;
const ROWS_OF_A_GROUP = 3;
/** Past this many lines of table, no further group is begun. */
const TABLE_LINES = 32;
const GAP = 2;

function findingLines(findings: readonly Finding[], indent: number, { now }: Basis, style: Style): string[] {
  const most = limit(MAX_BULLETS, style);
  return [
    ...findings.slice(0, most).flatMap((finding) => bulletLines(finding, { indent, now }, style)),
    ...moreLine(findings.length - most, "finding", indent, style),
  ];
}

function tableLines({ heads, noun, rows, cells, groupKey }: Table, basis: Basis, style: Style): string[] {
  if (rows.length === 0) return [];
  const { bold, dim, green, red, yellow } = style.colors;
  const isCut = rows.length > limit(FEW_ROWS, style);
  const causeOf = commonCause(rows.flatMap(mainFindings));
  const key = (row: Row): string =>
    [row.state, groupKey?.(row), ...mainFindings(row).map((one) => `${one.type} ${causeOf(one)}`)].join("\n");
  const groups = [...groupBy(rows, key).values()];
  const shownOf = (alike: NonEmpty<Row>): Row[] => (isCut ? alike.slice(0, ROWS_OF_A_GROUP) : alike);
  const printed = groups
    .slice(0, isCut ? TABLE_LINES : undefined)
    .flatMap(shownOf)
    .map((row) => cells(row).map(printable));
  const [nameWidth = 0, ...widths] = heads.map(
    (head, column) => Math.max(head.length, ...printed.map((row) => row[column]?.length ?? 0)) + GAP,
  );
  const left = style.width + GAP - widths.reduce((a, b) => a + b, 0);
  const room = Math.min(nameWidth, left);

  // A name is never cut, since it is what people copy: a long one gets a line of its own.
  const line = ([name = "", ...others]: readonly string[], paint: (text: string) => string): string[] => {
    if (left < GAP) return [name, ...wrapped(others.join("  "), GAP, style)];
    const [state = "", ...rest] = others.map((cell, column) => cell.padEnd(widths[column] ?? 0));
    const fits = name.length + GAP <= room;
    return [...(fits ? [] : [name]), `${(fits ? name : "").padEnd(room)}${paint(state)}${rest.join("")}`.trimEnd()];
  };
  const paint = ({ state, findings }: Row): typeof red =>
    (state === "ErrApplied" && red) || (state === "Ready" && findings.length === 0 ? green : yellow);

  const lines = line(heads, String).map(bold);
  let unshown = rows.length;
  for (const alike of groups) {
    if (isCut && lines.length > TABLE_LINES) break;
    const shown = shownOf(alike);
    lines.push(
      ...shown.flatMap((row) => line(cells(row).map(printable), paint(row))),
      ...(alike.length > shown.length ? [dim(`and ${numberText(alike.length - shown.length)} more like these`)] : []),
      ...findingLines(byCause(alike.flatMap(mainFindings)), 2, basis, style),
    );
    unshown -= alike.length;
  }
  return ["", ...lines, ...moreLine(unshown, noun, 0, style)];
}

function headLines(title: string, health: Health, summary: string, style: Style): string[] {
  const [first = "", ...rest] = wrapped(`${health}: ${summary}`, 0, style);
  return [
    ...wrapped(title, 0, style).map(style.colors.bold),
    paintOf(health, style)(health) + first.slice(health.length),
    ...rest,
  ];
}

export function rolloutText(detail: RolloutDetail, basis: Basis, style: Style): string {
  const { status, rollout } = detail.judgement;
  const { kind, namespace, name, revision, health, verdict, reason } = status;
  const wants = revision ? ` wants ${kind === "HelmOp" ? "chart version " : ""}${shortCommit(revision)}` : "";
  const findings = byCause(rollout.findings, rollout.owner);
  const isExplained =
    verdict === "live" || findings.length > 0 || detail.clusters.some((row) => row.findings.length > 0);
  const past = pastText(status, basis.now);
  return textOf([
    ...headLines(`${kind} ${namespace}/${name}${wants}`, health, reachText(status), style),
    ...(isExplained ? findingLines(findings, 0, basis, style) : bulletLines(pending(reason), { indent: 0 }, style)),
    ...(past ? wrapped(past, 0, style) : []),
    ...tableLines(clusterTable(detail, basis.now), basis, style),
    ...comparePatchesLines(detail.clusters, style),
    ...basisLines(basis, style),
  ]);
}

export function clusterText(detail: ClusterDetail, basis: Basis, style: Style): string {
  const { status, cluster, deployments } = detail;
  const { namespace, name, displayName, health, warnings } = status;
  const ready = deployments.filter(({ state, findings }) => state === "Ready" && findings.length === 0).length;
  const summary = [
    cluster.lastSeen ? `its agent checked in ${ageText(cluster.lastSeen, basis.now)} ago` : "no check-in",
    ...(deployments.length > 0 ? [`${numberText(ready)} of ${numberText(deployments.length)} deployments Ready`] : []),
  ];
  const title = `Cluster ${namespace}/${name}${displayName === name ? "" : ` (${displayName})`}`;
  return textOf([
    ...headLines(title, health, summary.join("; "), style),
    ...findingLines(warnings.map(findingOf), 0, basis, style),
    ...tableLines(deploymentTable(detail), basis, style),
    ...basisLines(basis, style),
  ]);
}
