import { groupBy, type NonEmpty } from "../../../functions/lib/collections.ts";
import type { Cluster } from "../../../functions/lib/fleet/cluster.ts";
import { causeKey, causesOf } from "../../../functions/lib/rollout/causes.ts";
import type { ClusterRow, DeploymentRow, Row } from "../../../functions/lib/rollout/detail.ts";
import { type Finding, shortCommit } from "../../../functions/lib/rollout/finding.ts";
import type { Item } from "../../../functions/lib/rollout/items.ts";
import type { Rollout } from "../../../functions/lib/rollout/rules/rollout.ts";
import { ageText, type Basis, basisLines, bulletLines, moreLine, paintOf, reachText, textOf } from "./health-text.ts";
import { numberText, printable, type Style, wrapped } from "./terminal.ts";

const MAX_BULLETS = 6;
/** Up to this many rows are all shown. Past it, rows that are alike are summed up. */
const FEW_ROWS = 16;
const ROWS_OF_A_GROUP = 3;
/** Past this many lines of table, no further group is begun. */
const TABLE_LINES = 24;
const GAP = 2;

interface Table<R extends Row> {
  readonly heads: readonly string[];
  readonly noun: string;
  readonly rows: readonly R[];
  /** The first is the name, and the second the state. */
  cells(row: R): string[];
  /** Rows are alike only if they agree in this, beside their state and findings. */
  likeness?(row: R): string;
}

/** An agent's counts describe what it last applied, so beside an error they would read as all well. */
function readyCell({ state, counts, countsExact, deployments }: Row): string {
  if (!counts || deployments.some(({ applied }) => !applied)) return "-";
  if (state !== "Ready" && state !== "OutOfSync" && counts.ready === counts.desiredReady) return "-";
  return `${countsExact ? "" : "<="}${counts.ready}/${counts.desiredReady}`;
}

function findingLines(findings: readonly Finding[], indent: number, { clock }: Basis, style: Style): string[] {
  return [
    ...findings.slice(0, MAX_BULLETS).flatMap((finding) => bulletLines(finding, { indent, now: clock.now }, style)),
    ...moreLine(findings.length - MAX_BULLETS, "finding", indent, style),
  ];
}

/** Beside a trouble, the steps that it holds up go without saying. */
function worthSaying({ findings }: Row): readonly Finding[] {
  return findings.some(({ troubled }) => troubled) ? findings.filter(({ troubled }) => troubled) : findings;
}

function tableLines<R extends Row>(
  { heads, noun, rows, cells, likeness }: Table<R>,
  basis: Basis,
  style: Style,
): string[] {
  if (rows.length === 0) return [];
  const { bold, dim, green, red, yellow } = style.colors;
  const key = (row: R): string => [row.state, likeness?.(row), ...worthSaying(row).map(causeKey)].join("\n");
  const groups = [...groupBy(rows, key).values()];
  const shownOf = (alike: NonEmpty<R>): R[] => (rows.length > FEW_ROWS ? alike.slice(0, ROWS_OF_A_GROUP) : alike);
  const printed = groups
    .slice(0, TABLE_LINES)
    .flatMap(shownOf)
    .map((row) => cells(row).map(printable));
  const [nameWidth = 0, ...widths] = heads.map(
    (head, column) => Math.max(head.length, ...printed.map((row) => row[column]?.length ?? 0)) + GAP,
  );
  const room = Math.min(nameWidth, Math.max(style.width + GAP - widths.reduce((a, b) => a + b, 0), 12));

  // A name is never cut, since it is what people copy: a long one gets a line of its own.
  const line = ([name = "", ...others]: readonly string[], paint: (text: string) => string): string[] => {
    const [state = "", ...rest] = others.map((cell, column) => cell.padEnd(widths[column] ?? 0));
    const fits = name.length + GAP <= room;
    return [...(fits ? [] : [name]), `${(fits ? name : "").padEnd(room)}${paint(state)}${rest.join("")}`.trimEnd()];
  };
  const paint = ({ state, findings }: R): typeof red =>
    (state === "ErrApplied" && red) || (state === "Ready" && findings.length === 0 ? green : yellow);

  const lines = line(heads, String).map(bold);
  let left = rows.length;
  for (const alike of groups) {
    if (lines.length > TABLE_LINES && rows.length > FEW_ROWS) break;
    const shown = shownOf(alike);
    const findings = causesOf(alike.flatMap(worthSaying).map((finding) => ({ finding })));
    lines.push(
      ...shown.flatMap((row) => line(cells(row).map(printable), paint(row))),
      ...(alike.length > shown.length ? [dim(`and ${numberText(alike.length - shown.length)} more like these`)] : []),
      ...findingLines(findings, 2, basis, style),
    );
    left -= alike.length;
  }
  return ["", ...lines, ...moreLine(left, noun, 0, style)];
}

function headLines(title: string, { health }: Item, summary: string, style: Style): string[] {
  const [first = "", ...rest] = wrapped(`${health}: ${summary}`, 0, style);
  return [
    ...wrapped(title, 0, style).map(style.colors.bold),
    paintOf(health, style)(health) + first.slice(health.length),
    ...rest,
  ];
}

export function rolloutText(
  item: Item,
  rollout: Rollout,
  rows: readonly ClusterRow[],
  basis: Basis,
  style: Style,
): string {
  const { kind, namespace, name, progress } = item;
  const { revision, findings } = rollout;
  const wants = revision && ` wants ${kind === "HelmOp" ? "chart version " : ""}${shortCommit(revision)}`;
  const table: Table<ClusterRow> = {
    heads: ["CLUSTER", "STATE", "READY", "RUNS", "CHECK-IN"],
    noun: "cluster",
    rows,
    likeness: ({ placement }) => `${placement.live} ${placement.runs}`,
    cells(row) {
      const { displayName, runs, live, cluster } = row.placement;
      return [
        [namespace, ""].includes(row.placement.namespace) ? displayName : `${row.placement.namespace}/${displayName}`,
        row.state,
        readyCell(row),
        (runs && shortCommit(runs)) || (live ? "as wanted" : "unknown"),
        cluster?.lastSeen ? `${ageText(cluster.lastSeen, basis.clock.now)} ago` : (cluster && "never") || "unknown",
      ];
    },
  };
  return textOf([
    ...headLines(`${kind} ${namespace}/${name}${wants}`, item, progress ? reachText(progress) : "", style),
    ...findingLines(causesOf(findings.map((finding) => ({ finding }))), 0, basis, style),
    ...tableLines(table, basis, style),
    ...basisLines(basis, style),
  ]);
}

export function clusterText(
  item: Item,
  cluster: Cluster,
  rows: readonly DeploymentRow[],
  basis: Basis,
  style: Style,
): string {
  const { namespace, name, displayName } = item;
  const ready = rows.filter(({ state }) => state === "Ready").length;
  const summary = [
    cluster.lastSeen ? `its agent checked in ${ageText(cluster.lastSeen, basis.clock.now)} ago` : "no check-in",
    ...(cluster.paused ? ["the cluster is paused"] : []),
    ...(rows.length > 0 ? [`${numberText(ready)} of ${numberText(rows.length)} deployments Ready`] : []),
  ];
  const table: Table<DeploymentRow> = {
    heads: ["BUNDLE", "STATE", "READY", "WANTED", "OWNER"],
    noun: "deployment",
    rows,
    cells(row) {
      const { name: bundle, commit, stagedChartVersion } = row.deployment;
      const owner =
        row.owner && row.owner.kind !== "Bundle" ? `${row.owner.kind?.toLowerCase()}/${row.owner.name}` : "-";
      return [bundle, row.state, readyCell(row), shortCommit(commit || stagedChartVersion || "-"), owner];
    },
  };
  const title = `Cluster ${namespace}/${name}${displayName === name ? "" : ` (${displayName})`}`;
  return textOf([
    ...headLines(title, item, summary.join("; "), style),
    ...findingLines(item.causes, 0, basis, style),
    ...tableLines(table, basis, style),
    ...basisLines(basis, style),
  ]);
}
