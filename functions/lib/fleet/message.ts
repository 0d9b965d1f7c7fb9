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

/**
 * From Fleet 0.17 a failed Job reports one `PATH: error` for each path or Bundle. A line of dumped YAML has the same
 * form, so only the words with which Fleet or the API server starts an error make it a new one.
 */
const JOB_ERROR_STARTS = [
  "failed to (?:process|open|check|create|get|update|push|marshal) |invalid bundle path: |decoding bundle ",
  'the bundle "|a helmOps bundle with name "|context (?:canceled|deadline exceeded)',
  String.raw`(?:[Bb]undles?\.fleet\.cattle\.io|[Ss]ecrets?|admission webhook) "|Operation cannot be fulfilled on `,
  "etcdserver: request |Request entity too large|rpc error: code = ",
];
const NEXT_JOB_ERROR = new RegExp(String.raw`\n(?=[\w.][\w ./@+-]{0,300}: (?:${JOB_ERROR_STARTS.join("|")}))`);

/** A message of Fleet's as one short line, without the manifests, values and credentials that it quotes. */
export function safeMessage(message: string): string {
  return compact(redacted(failureIn(message)));
}

/** The same for a failed git Job. Its errors come in any order, and are sorted so that a repeat has the same cause. */
export function safeJobMessage(message: string): string {
  return compact(failureIn(message).split(NEXT_JOB_ERROR).map(redacted).sort().join("; "));
}

function redacted(message: string): string {
  const line = withoutQuotations(message.replace(EXAMPLES, ""))
    .replace(/\s+/g, " ")
    .replace(NUMBER, `$1${LEFT_OUT}`)
    .replaceAll(` modified ${LEFT_OUT}`, " modified")
    .trim();
  return withoutCredentials(line);
}

function compact(line: string): string {
  // A substring keeps the whole message in memory, and a copy does not.
  return line && intern(structuredClone(shortened(line)));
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

export function faultOf(condition: TimedCondition | undefined, safe = safeMessage): Fault | undefined {
  return condition && { message: safe(condition.message), since: condition.lastUpdateTime };
}

export function latest(times: readonly (number | undefined)[]): number | undefined {
  return times.reduce<number>((last, one) => Math.max(last, one ?? 0), 0) || undefined;
}

export function lastUpdate(conditions: readonly TimedCondition[]): number | undefined {
  return latest(conditions.map(({ lastUpdateTime }) => lastUpdateTime));
}
