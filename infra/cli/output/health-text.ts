import ms from "ms";
import type { ClusterStatus, Health, RolloutStatus, Status } from "../../../events/status.ts";
import type { Cluster } from "../../../functions/lib/fleet/cluster.ts";
import { PREDATES, someOf } from "../../../functions/lib/judge/causes.ts";
import { type Finding, isTrouble, trouble } from "../../../functions/lib/judge/finding.ts";
import type { Judgement } from "../../../functions/lib/judge/judge.ts";
import { lastGoodText, originText } from "../../../functions/lib/judge/past.ts";
import { partsOf } from "../../../functions/lib/judge/steps.ts";
import type { ClusterRow, DeploymentRow } from "./rows.ts";
import { clipped, counted, limit, numberText, type Style, wrapped } from "./terminal.ts";

export const SEE_ALL = "-o wide has them all";
const CONTINUED = " \\";

/** What a view was judged on. */
export interface Basis {
  readonly now: number;
  readonly checkInMs: number;
  /** Why some kinds could not be read. */
  readonly gaps: readonly string[];
  readonly notes: readonly string[];
}

export interface RolloutDetail {
  readonly judgement: Judgement;
  readonly clusters: readonly ClusterRow[];
}

export interface ClusterDetail {
  readonly status: ClusterStatus;
  readonly cluster: Cluster;
  readonly deployments: readonly DeploymentRow[];
}

/** What `show` prints, in any format. */
export interface View extends Basis, Pick<Judgement, "unseen"> {
  /** Worst first. */
  readonly statuses: readonly Status[];
  readonly detail?: RolloutDetail | ClusterDetail | undefined;
}

export type StatusOrAnswer = Omit<RolloutStatus, "verdict"> & { readonly verdict: string };

export function paintOf(health: Health, { colors }: Style): (text: string) => string {
  return { troubled: colors.red, progressing: colors.yellow, suspended: colors.cyan, healthy: colors.green }[health];
}

export function ageText(since: number, now: number): string {
  return now - since < 1000 ? "0s" : ms(now - since);
}

/** As it is typed, such as `gitrepo/shop`. */
export function nameOf(status: Pick<Status, "kind" | "name"> & { displayName?: string }): string {
  return `${status.kind.toLowerCase()}/${status.displayName ?? status.name}`;
}

export function reachText({
  liveClusters,
  suspendedClusters,
  targetedClusters,
  verdict,
  fleetReady,
}: StatusOrAnswer): string {
  const targets = counted(targetedClusters, "cluster");
  if (liveClusters === null) return `targets ${targets}`;
  return [
    `live on ${numberText(liveClusters)} of ${targets}`,
    ...(suspendedClusters > 0 ? [`${numberText(suspendedClusters)} suspended`] : []),
    ...(fleetReady && verdict !== "live" && verdict !== "superseded" ? ["Fleet says Ready"] : []),
  ].join("; ");
}

/** For a troubled source: the revision to roll back to, and the one to blame. */
export function pastText(status: StatusOrAnswer, now?: number): string | undefined {
  const { health, verdict, lastLive } = status;
  if (health !== "troubled" || verdict === "live") return undefined;
  const age = lastLive?.at && now !== undefined ? `, which went live ${ageText(Date.parse(lastLive.at), now)} ago` : "";
  const origin = originText(status);
  const parts = [
    lastLive && `last good: ${lastGoodText(lastLive)}${age}`,
    origin && `the trouble began with ${origin}`,
  ];
  return parts.filter(Boolean).join("; ") || undefined;
}

/** Such as ` (2h, from before this revision)`. Without `now`, no age is shown. */
export function remarkOn({ type, health, since, predates }: Finding, now?: number): string {
  // That message has its age in it.
  const isDated = since !== undefined && now !== undefined && !(type === "agent-silent" && health === "troubled");
  const remarks = [...(isDated ? [ageText(since, now)] : []), ...(predates ? [PREDATES] : [])];
  return remarks.length > 0 ? ` (${remarks.join(", ")})` : "";
}

export interface BulletOptions {
  readonly indent: number;
  readonly now?: number;
  /** These two apply on a terminal only. */
  readonly maxChars?: number;
  readonly maxNames?: number;
}

/** A trouble starts with `!`, and what is planned, or a step of an ordinary rollout, with `-`. */
export function bulletLines(
  finding: Finding,
  { indent, now, maxChars = Infinity, maxNames = 3 }: BulletOptions,
  style: Style,
): string[] {
  const names = finding.clusters?.map(({ displayName }) => displayName) ?? [];
  const where = names.length > 0 ? `${someOf(names, limit(maxNames, style))}: ` : "";
  const [first = "", ...rest] = wrapped(
    where + clipped(finding.message, limit(maxChars, style)) + remarkOn(finding, now),
    indent + 2,
    style,
  );
  const mark = isTrouble(finding) ? style.colors.yellow("!") : "-";
  return [
    `${" ".repeat(indent)}${mark} ${first.trimStart()}`,
    ...rest,
    ...(finding.next ? stepLines(finding.next, indent + 2, style) : []),
  ];
}

/** A command that does not fit gets lines of its own, which a shell joins again when they are pasted. */
export function stepLines(next: string, indent: number, style: Style): string[] {
  const [[sentence, command], whole] = [partsOf(next), wrapped(`next: ${next}`, indent, style)];
  if (whole.length === 1 || !command) return whole;
  const lines = wrapped(command, indent + 2, { ...style, width: style.width - CONTINUED.length });
  return [...wrapped(`next: ${sentence}`, indent, style), ...lines.join(`${CONTINUED}\n`).split("\n")];
}

export function moreLine(count: number, noun: string, indent: number, style: Style): string[] {
  return count > 0
    ? wrapped(`and ${counted(count, `more ${noun}`)}; ${SEE_ALL}`, indent, style).map(style.colors.dim)
    : [];
}

export function basisLines({ gaps, notes }: Basis, style: Style): string[] {
  const lines = [
    ...gaps.flatMap((message) => bulletLines(trouble("incomplete", message), { indent: 0 }, style)),
    ...notes.flatMap((note) => wrapped(note, 0, style).map(style.colors.dim)),
  ];
  return lines.length > 0 ? ["", ...lines] : [];
}

export function textOf(lines: readonly string[]): string {
  return `${lines.join("\n")}\n`;
}
