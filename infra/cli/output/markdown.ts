import type { RolloutStatus } from "../../../events/status.ts";
import { someOf } from "../../../functions/lib/judge/causes.ts";
import { type Finding, shortCommit } from "../../../functions/lib/judge/finding.ts";
import { partsOf } from "../../../functions/lib/judge/steps.ts";
import { causesOf, tallies } from "../show/fleet-text.ts";
import type { Outcome } from "../wait/outcome.ts";
import { descendantText, findingsOf, summaryOf, verdictWord } from "../wait/text.ts";
import { nameOf, pastText, reachText, remarkOn, type StatusOrAnswer, textOf, type View } from "./health-text.ts";
import { printable } from "./terminal.ts";

/** GitHub drops a job's summary of over 1 MiB. */
const MAX_CAUSES = 10;
const MAX_NAMES = 20;

/**
 * Text from a cluster, as a code span, in which nothing is a link, a mention or markup. The two characters that could
 * end a span or a table's cell are spelt out, as control characters are.
 */
function code(text: string): string {
  return `\`${printable(text).replaceAll("`", "'").replaceAll("|", "\\u007c") || " "}\``;
}

function sourceTable<S extends StatusOrAnswer>(
  sources: readonly S[],
  head: string,
  word: (source: S) => string,
): string[] {
  const row = (source: S): string[] => [
    code(source.namespace),
    code(nameOf(source)),
    source.revision ? code(shortCommit(source.revision)) : "",
    word(source),
    reachText(source),
  ];
  const rows = [
    ["Workspace", "Source", "Revision", head, "Clusters"],
    Array<string>(5).fill("---"),
    ...sources.map(row),
  ];
  return sources.length > 0 ? ["", ...rows.map((cells) => `| ${cells.join(" | ")} |`)] : [];
}

function section(
  title: string,
  findings: readonly Finding[],
  remarks: readonly (string | undefined)[],
  now?: number,
): string[] {
  const line = (finding: Finding): string => {
    const names = finding.clusters?.map(({ displayName }) => code(displayName)) ?? [];
    const step = finding.next
      ? `\n  - Next: ${partsOf(finding.next)
          .map((part = "") => code(part))
          .join(" ")}`
      : "";
    return `- ${names.length > 0 ? `${someOf(names, MAX_NAMES)}: ` : ""}${code(finding.message)}${remarkOn(finding, now)}${step}`;
  };
  const lines = [
    ...findings.slice(0, MAX_CAUSES).map(line),
    ...(findings.length > MAX_CAUSES ? [`- and ${findings.length - MAX_CAUSES} more causes`] : []),
    ...remarks.flatMap((remark) => (remark ? `- ${code(remark)}` : [])),
  ];
  return lines.length > 0 ? ["", `#### ${title}`, "", ...lines] : [];
}

function titleOf(status: Parameters<typeof nameOf>[0] & { namespace: string }): string {
  return `${code(nameOf(status))} in ${code(status.namespace)}`;
}

export function viewMarkdown({ statuses, gaps, notes, now }: View): string {
  const sources = statuses.filter((status): status is RolloutStatus => status.kind !== "Cluster");
  return textOf([
    `### ${
      tallies(statuses)
        .map(([, text]) => text)
        .join(". ") || "There is no GitRepo, HelmOp, Bundle or cluster here"
    }`,
    ...sourceTable(sources, "Health", ({ health }) => health),
    ...statuses.flatMap((status) =>
      section(titleOf(status), causesOf(status), status.kind === "Cluster" ? [] : [pastText(status, now)], now),
    ),
    ...section("Notes", [], [...gaps, ...notes]),
  ]);
}

export function outcomeMarkdown(outcome: Outcome, timedOut: boolean): string {
  const { answers } = outcome;
  return textOf([
    `### Rollout ${summaryOf(outcome, timedOut)}`,
    ...sourceTable(answers, "Verdict", verdictWord),
    ...answers.flatMap((answer) =>
      section(titleOf(answer), findingsOf(answer), [descendantText(answer), pastText(answer), ...answer.notes]),
    ),
  ]);
}
