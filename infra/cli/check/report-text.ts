import { scopeKey } from "../../../events/scope.ts";
import { groupBy, type NonEmpty } from "../../../functions/lib/collections.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import {
  type Entry,
  entryKey,
  type SliceReport,
  sortedEntries,
  totalsOf,
  WHOLE_SCOPE,
} from "../../../functions/lib/reconcile/report.ts";
import { counted, numberText, type Style, wrapped } from "../output/terminal.ts";
import { changeLines, columnHeads } from "./changes-text.ts";

const MAX_DETAILED = 10;
const MAX_NAMED = 40;
const ORDER = ["failed", "drifted", "patched", "held"] as const;
const OUTCOME_WIDTH = 11;

/** Targets that share a line: the deployments of one Bundle, and all that failed for one reason. */
function groupKey(entry: Entry): string {
  const { result, scope } = entry;
  const reason = "reason" in result ? result.reason : "";
  if (result.outcome === "failed") return `failed ${result.kind} ${reason}`;
  return `${result.outcome} ${reason} ${scope.kind === undefined ? entryKey(entry) : scopeKey(scope)}`;
}

function title(alike: NonEmpty<Entry>): string {
  const [{ result, scope }] = alike;
  if (result.name === WHOLE_SCOPE) return "the whole slice";
  if (alike.length === 1) return `${result.kind} ${refKey(result)}`;
  const oneOwner = scope.kind !== undefined && alike.every((entry) => scopeKey(entry.scope) === scopeKey(scope));
  return `${counted(alike.length, result.kind)}${oneOwner ? ` of ${scope.kind} ${scope.namespace}/${scope.name}` : `, such as ${refKey(result)}`}`;
}

function groupLines(alike: NonEmpty<Entry>, detailed: boolean, style: Style): string[] {
  const [{ result }] = alike;
  const { red, yellow, green, cyan } = style.colors;
  const paint = { failed: red, drifted: yellow, patched: green, held: cyan }[result.outcome];
  const [first = "", ...rest] = wrapped(title(alike), OUTCOME_WIDTH, style);
  const changes = detailed && !("reason" in result) ? alike.flatMap((entry) => entry.result.changes) : [];
  return [
    `  ${paint(result.outcome.padEnd(OUTCOME_WIDTH - 2))}${first.trimStart()}`,
    ...rest,
    ...("reason" in result ? wrapped(result.reason, OUTCOME_WIDTH, style) : []),
    ...changeLines(changes, style),
  ];
}

function sliceLines(report: SliceReport, style: Style): string[] {
  const { bold, dim } = style.colors;
  if (report.skipped !== undefined) return [bold(`${report.slice}: skipped`), ...wrapped(report.skipped, 2, style)];
  const heading = `${report.slice}: ${numberText(report.checked)} checked`;
  if (report.entries.length === 0) return [`${bold(heading)}${report.checked > 0 ? ", no drift" : ""}`];

  const rank = ([{ result }]: NonEmpty<Entry>): number => ORDER.indexOf(result.outcome);
  const groups = [...groupBy(sortedEntries(report), groupKey).values()].sort((a, b) => rank(a) - rank(b));
  const omitted = groups.slice(MAX_NAMED).flat().length;
  const hasColumns = report.entries.some(({ result }) => !("reason" in result));
  return [
    hasColumns ? columnHeads(heading, style) : bold(heading),
    ...groups.slice(0, MAX_NAMED).flatMap((alike, index) => groupLines(alike, index < MAX_DETAILED, style)),
    ...(omitted > 0 ? [dim(`  and ${counted(omitted, "more target")}; -o json has them all`)] : []),
  ];
}

export function reportText(reports: readonly SliceReport[], wrote: boolean, style: Style): string {
  const totals = totalsOf(reports);
  const shown = ["checked", wrote ? "patched" : "drifted", "held", "failed"] as const;
  const summary = shown.map((name) => `${numberText(totals[name])} ${name}`).join(", ");
  const blocks = [...reports.map((report) => sliceLines(report, style).join("\n")), style.colors.bold(summary)];
  return `${blocks.join("\n\n")}\n`;
}
