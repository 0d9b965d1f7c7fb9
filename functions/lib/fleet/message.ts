import * as z from "zod";
import { intern } from "../intern.ts";
import { listOf, text, time } from "../kube/fields.ts";
import { withoutCredentials } from "./redact/credentials.ts";
import { LEFT_OUT, withoutQuotations } from "./redact/quotations.ts";

/** A long message keeps its start, which says what failed, and its end, which says why. */
const HEAD_CHARS = 300;
const TAIL_CHARS = 300;

const LOGGED_FAILURE = /(?:^|time="[^"\n]{0,40}" )level=(?:fatal|error) msg=(.*)/gm;
const ESCAPES: Readonly<Record<string, string>> = { n: "\n", t: "\t", '"': '"', "\\": "\\" };
/** The API server's examples of a valid name, which are long and all quotations. */
const EXAMPLES = / \((?:e\.g\. '[^\n()]{0,200})?regex used for validation is '[^\n']{0,200}'\)/g;
const NUMBER = /\b((?:Invalid|Unsupported|Duplicate) value: |(?:\w{0,12}imum|multipleOf): got )[^\s:,(]+/g;

/** A message of Fleet's as one short line, without what it quotes of users' manifests, values and credentials. */
export function safeMessage(message: string): string {
  const line = withoutQuotations(failureIn(message).replace(EXAMPLES, ""))
    .replace(/\s+/g, " ")
    .replace(NUMBER, `$1${LEFT_OUT}`)
    .replaceAll(` modified ${LEFT_OUT}`, " modified")
    .trim();
  // A slice would keep the whole message alive, and a copy does not.
  return line && intern(structuredClone(shortened(withoutCredentials(line))));
}

/** Before Fleet 0.12 a failed Job's message is its whole log. */
function failureIn(message: string): string {
  const logged = message.includes(" msg=") ? [...message.matchAll(LOGGED_FAILURE)].at(-1)?.[1] : undefined;
  if (logged === undefined) return message;
  return logged
    .trim()
    .replace(/^"|"$/g, "")
    .replace(/\\(.)/g, (written, char: string) => ESCAPES[char] ?? written);
}

function shortened(line: string): string {
  if (line.length <= HEAD_CHARS + TAIL_CHARS) return line;
  const head = line.slice(0, HEAD_CHARS).replace(/ \S*$/, "");
  const tail = line.slice(-TAIL_CHARS).replace(/^\S* /, "");
  return `${head} ... ${tail}`;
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
