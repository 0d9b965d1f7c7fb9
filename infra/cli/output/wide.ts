import type { Status } from "../../../events/status.ts";
import { withClusters } from "../../../functions/lib/judge/causes.ts";
import { shortCommit } from "../../../functions/lib/judge/finding.ts";
import { causesOf } from "../show/fleet-text.ts";
import type { Outcome } from "../wait/outcome.ts";
import { verdictWord } from "../wait/text.ts";
import { reasonsIn } from "./health-json.ts";
import { nameOf, remarkOn, textOf, type View } from "./health-text.ts";
import { mainFindings } from "./rows.ts";
import { tableOf } from "./tables.ts";
import { printable } from "./terminal.ts";

/** One line for each row, never wrapped. An empty cell is `-`, so that the columns can be split at spaces. */
export function columns(heads: readonly string[], rows: readonly (readonly string[])[]): string[] {
  const cells = [heads, ...rows].map((row) => row.map((cell) => printable(cell) || "-"));
  const widths = heads.map((_, column) => cells.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), 0));
  return cells.map((row) =>
    row.map((cell, column) => (column < heads.length - 1 ? cell.padEnd(widths[column] ?? 0) : cell)).join("  "),
  );
}

function statusRow(status: Status): string[] {
  const why = causesOf(status)
    .map((cause) => withClusters(cause) + remarkOn(cause))
    .join("; ");
  if (status.kind === "Cluster") return [status.namespace, nameOf(status), status.health, "", "", "", "", "", why];
  const { namespace, health, verdict, revision, liveClusters, suspendedClusters, targetedClusters, lastLive } = status;
  const counts = [`${liveClusters ?? "?"}/${targetedClusters}`, String(suspendedClusters)];
  return [
    namespace,
    nameOf(status),
    health,
    verdict,
    ...counts,
    revision ?? "",
    shortCommit(lastLive?.revision ?? ""),
    why,
  ];
}

export function viewTable({ statuses, detail, now, gaps }: View): string {
  for (const gap of gaps) process.stderr.write(`note: ${printable(gap)}\n`);
  const table = detail && tableOf(detail, now);
  if (table && table.rows.length > 0) {
    const shared = statuses
      .flatMap(({ warnings }) => warnings)
      .flatMap(({ clusters, detail: text }) => (clusters.length === 0 ? text : []));
    const rows = table.rows.map((row) => [
      ...table.cells(row),
      [...shared, ...mainFindings(row).map((one) => one.message + remarkOn(one, now))].join("; "),
    ]);
    return textOf(columns([...table.heads, "REASON"], rows));
  }
  // Every source, and the clusters that are not healthy.
  const shown = statuses.filter(({ kind, health }) => kind !== "Cluster" || health !== "healthy" || detail);
  const heads = ["NAMESPACE", "NAME", "HEALTH", "VERDICT", "LIVE", "SUSPENDED", "REVISION", "LAST-GOOD", "REASON"];
  return textOf(columns(heads, shown.map(statusRow)));
}

export function outcomeTable({ answers }: Outcome): string {
  const rows = answers.flatMap((answer) => {
    const source = [
      answer.namespace,
      nameOf(answer),
      verdictWord(answer),
      shortCommit(answer.descendant ?? answer.revision ?? ""),
    ];
    const clusters = reasonsIn(answer).map(([{ displayName, live }, reason]) => [
      ...source,
      displayName,
      live ? "yes" : "no",
      reason ?? "",
    ]);
    return clusters.length > 0 ? clusters : [[...source, "", "no", answer.reason]];
  });
  return textOf(columns(["NAMESPACE", "NAME", "VERDICT", "REVISION", "CLUSTER", "LIVE", "REASON"], rows));
}
