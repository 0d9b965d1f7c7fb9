import * as z from "zod";
import { intern } from "../intern.ts";
import { listOf, text, time } from "../kube/fields.ts";

const MAX_MESSAGE_CHARS = 400;
/** Bounds the work of the patterns below. Each of them also matches a quotation that was cut short. */
const MAX_READ_CHARS = 4000;

/** The ways in which Fleet, Helm and the API server quote a manifest or a credential, and what takes their place. */
const QUOTATIONS: readonly (readonly [RegExp, string])[] = [
  [/ modified [{[].*/s, " modified"],
  [
    /\b((?:Invalid|Unsupported|Duplicate) value:|Value:)\s?(?:"(?:[^"\\]|\\.)*"?|[\w.&*[\]]*[{[](?:.*[}\]](?=: )|.*)|[^\s:]+)/gs,
    "$1 (value)",
  ],
  [/(?:\{\s*\\*"|\bmap\[|&[\w.]*\{)(?:.*[}\]](?=: )|.*)/s, "(value)"],
  [/(- at '[^']*': )'.*/s, "$1(value)"],
  [/(unknown anchor )'[^']*'?/g, "$1(value)"],
  [/(!!\w+) `[^`]*`?/g, "$1 (value)"],
  [/(error found in #\d+ byte of).*/s, "$1 (value)"],
  [/(:\/\/)[^\s/]*@/g, "$1"],
  [/(:\/\/[^\s?"]*)\?[^\s"]*/g, "$1"],
];

/** A message of Fleet's as one short line, without what it quotes of users' manifests. */
export function safeMessage(message: string): string {
  // Before Fleet 0.12 a failed Job's message is its whole log.
  const fatal = message.lastIndexOf("level=fatal msg=");
  const read =
    fatal < 0
      ? message
      : message
          .slice(fatal)
          .replace(/^level=fatal msg="?|"\s*$/g, "")
          .replaceAll('\\"', '"');
  const line = QUOTATIONS.reduce(
    (rest, [pattern, stand]) => rest.replace(pattern, stand),
    read.slice(0, MAX_READ_CHARS),
  )
    .replace(/[ \t\n]+/g, " ")
    .trim();
  // A slice would keep the whole message alive, and a copy does not.
  return intern(structuredClone(line.length > MAX_MESSAGE_CHARS ? `${line.slice(0, MAX_MESSAGE_CHARS)}...` : line));
}

export const timedConditions = listOf(
  z.object({ type: text, status: text, reason: text, message: text, lastUpdateTime: time }),
);

export type TimedCondition = z.output<typeof timedConditions>[number];

/** An error that Fleet reports in a condition. */
export interface Fault {
  readonly message: string;
  readonly since: number | undefined;
}

export function faultOf(condition: TimedCondition | undefined): Fault | undefined {
  return condition && { message: safeMessage(condition.message), since: condition.lastUpdateTime };
}

export function latest(times: readonly (number | undefined)[]): number | undefined {
  return times.reduce<number>((last, one) => Math.max(last, one ?? 0), 0) || undefined;
}

export function lastUpdate(conditions: readonly TimedCondition[]): number | undefined {
  return latest(conditions.map(({ lastUpdateTime }) => lastUpdateTime));
}
