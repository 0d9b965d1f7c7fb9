import ms from "ms";
import { type Cause, someOf } from "../../../functions/lib/rollout/causes.ts";
import type { Clock } from "../../../functions/lib/rollout/clock.ts";
import type { Finding } from "../../../functions/lib/rollout/finding.ts";
import type { Health, Progress } from "../../../functions/lib/rollout/items.ts";
import { clipped, counted, numberText, type Style, wrapped } from "./terminal.ts";

export const SEE_JSON = "-o json has them all";

/** What a view was judged on. */
export interface Basis {
  readonly clock: Clock;
  /** Kinds that could not be read. */
  readonly gaps: readonly Finding[];
  readonly notes: readonly string[];
}

export function paintOf(health: Health, { colors }: Style): (text: string) => string {
  return { troubled: colors.red, progressing: colors.yellow, healthy: colors.green }[health];
}

export function ageText(since: number, now: number): string {
  return now - since < 1000 ? "0s" : ms(now - since);
}

export function reachText({ live, targeted, verdict, fleetReady }: Omit<Progress, "revision" | "reason">): string {
  const reach =
    live === undefined
      ? `targets ${counted(targeted, "cluster")}`
      : `live on ${numberText(live)} of ${counted(targeted, "cluster")}`;
  return fleetReady && verdict !== "live" && live !== undefined ? `${reach}; Fleet says Ready` : reach;
}

export interface Bullet extends Pick<Finding, "message" | "since" | "troubled"> {
  readonly clusters?: Cause["clusters"];
}

export interface BulletOptions {
  readonly indent: number;
  /** Without it, no age is shown. */
  readonly now?: number;
  readonly maxChars?: number;
  readonly maxNames?: number;
}

/** A trouble starts with `!`, and a step of an ordinary rollout with `-`. */
export function bulletLines(
  bullet: Bullet,
  { indent, now, maxChars, maxNames }: BulletOptions,
  style: Style,
): string[] {
  const { message, since, troubled, clusters = [] } = bullet;
  const age =
    since === undefined || now === undefined || / silent for /.test(message) ? "" : ` (${ageText(since, now)})`;
  const where =
    clusters.length > 0
      ? `${someOf(
          clusters.map(({ displayName }) => displayName),
          maxNames,
        )}: `
      : "";
  const [first = "", ...rest] = wrapped(where + clipped(message, maxChars ?? message.length) + age, indent + 2, style);
  const mark = troubled ? style.colors.yellow("!") : "-";
  return [`${" ".repeat(indent)}${mark} ${first.trimStart()}`, ...rest];
}

export function moreLine(count: number, noun: string, indent: number, style: Style): string[] {
  return count > 0 ? [style.colors.dim(`${" ".repeat(indent)}and ${counted(count, `more ${noun}`)}; ${SEE_JSON}`)] : [];
}

export function basisLines({ gaps, notes }: Basis, style: Style): string[] {
  const lines = [
    ...gaps.flatMap((gap) => bulletLines(gap, { indent: 0 }, style)),
    ...notes.flatMap((note) => wrapped(note, 0, style).map(style.colors.dim)),
  ];
  return lines.length > 0 ? ["", ...lines] : [];
}

export function textOf(lines: readonly string[]): string {
  return `${lines.join("\n")}\n`;
}
