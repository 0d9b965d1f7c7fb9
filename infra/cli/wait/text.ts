import { someOf } from "../../../functions/lib/judge/causes.ts";
import { type Finding, shortCommit } from "../../../functions/lib/judge/finding.ts";
import { causesIn } from "../../../functions/lib/judge/verdict.ts";
import { bulletLines, moreLine, pastText, reachText, textOf } from "../output/health-text.ts";
import { counted, limit, numberText, type Style, wrapped } from "../output/terminal.ts";
import type { Answer } from "./gate.ts";
import type { Outcome } from "./outcome.ts";

const MAX_CAUSES = 8;
const MAX_NAMES = 10;

export function verdictWord({
  verdict,
  unproven,
  skipped,
}: Pick<Answer, "verdict" | "unproven"> & { skipped?: boolean }): string {
  return (skipped && "skipped") || (unproven ? "unproven" : verdict);
}

export function findingsOf({ verdict, reason, obstacles, owner }: Answer): Finding[] {
  const causes = causesIn(obstacles, owner);
  const isExplained =
    verdict === "live" ||
    obstacles.some(({ finding }) => reason.includes(finding.message)) ||
    causes.some(({ message }) => reason.includes(message));
  return isExplained ? causes : [{ type: "pending", message: reason, health: "troubled" }, ...causes];
}

export function descendantText({ descendant, verdict }: Answer): string | undefined {
  return (
    descendant && `${verdict === "live" ? "live" : "judged"} as part of the later commit ${shortCommit(descendant)}`
  );
}

/** Such as `timed out, blocked: 2 of 3 sources are live`. */
export function summaryOf(outcome: Outcome, timedOut: boolean): string {
  const { answers } = outcome;
  const [live, skipped] = [
    answers.filter(({ verdict }) => verdict === "live"),
    answers.filter((answer) => answer.skipped),
  ];
  const rest = skipped.length > 0 ? `; ${numberText(skipped.length)} skipped` : "";
  return `${timedOut ? "timed out, " : ""}${verdictWord(outcome)}: ${numberText(live.length)} of ${counted(answers.length, "source")} live${rest}`;
}

function answerLines(answer: Answer, timedOut: boolean, style: Style): string[] {
  const { kind, namespace, name, revision, verdict, notes, unproven, skipped, obstacles, clusters } = answer;
  const { green, red, cyan, dim } = style.colors;
  const what = `${kind} ${namespace}/${name}${revision ? ` at ${shortCommit(revision)}` : ""}`;
  const head = wrapped(`${timedOut && !answer.final ? "timed out, " : ""}${verdictWord(answer)}: ${what}`, 0, style);
  const [findings, most] = [findingsOf(answer), limit(MAX_CAUSES, style)];
  const explained = new Set(obstacles.map(({ cluster }) => cluster));
  const behind =
    verdict === "superseded" || unproven ? [] : clusters.filter((cluster) => !cluster.live && !explained.has(cluster));
  const names = someOf(behind.map(({ displayName }) => displayName).sort(), limit(MAX_NAMES, style));
  const indented = (text: string | undefined): string[] => (text ? wrapped(text, 2, style) : []);
  return [
    ...head.map((skipped && cyan) || (verdict === "live" ? green : red)),
    ...indented(descendantText(answer)),
    ...indented(reachText(answer)),
    ...findings.slice(0, most).flatMap((finding) => bulletLines(finding, { indent: 2, maxNames: MAX_NAMES }, style)),
    ...moreLine(findings.length - most, "cause", 2, style),
    ...indented(names && `behind: ${names}`),
    ...indented(verdict === "superseded" ? undefined : pastText(answer)),
    ...notes.flatMap(indented).map(dim),
  ];
}

/** Sources that are not live come last, where the reader of a CI log starts. */
export function outcomeText(outcome: Outcome, timedOut: boolean, style: Style): string {
  const answers = outcome.answers.toSorted((a, b) => Number(b.verdict === "live") - Number(a.verdict === "live"));
  const summary =
    answers.length > 1 ? ["", ...wrapped(summaryOf(outcome, timedOut), 0, style).map(style.colors.bold)] : [];
  return textOf([...answers.flatMap((answer) => answerLines(answer, timedOut, style)), ...summary]);
}
