import { LEFT_OUT } from "./quotations.ts";

const PLAIN_HOST = /^(?:[\w.-]{0,253}|\[[\da-f:]+\])(?::\d+)?(?:[/?#]|\W{0,4}$)/i;
const WITH_PASSWORD = /^[^/:]*:(?!\d+[/:]|\d*\W{0,4}$)/;
const SETTING = /((?:password|passwd|pwd|token|secret|api[-_]?key)=).+/i;

/** The `@` of an image's digest does not count. */
const afterLastAt = (word: string): number => word.replaceAll("@sha256:", "_sha256:").lastIndexOf("@") + 1;

/**
 * One line without the user, password and query of any address in it. People paste passwords into addresses without
 * escaping them, so one can hold a slash, a space, a quote or an `@`, and only the last `@` surely ends it.
 */
export function withoutCredentials(line: string): string {
  if (!/[@=]|:\/\//.test(line)) return line;
  const words = line.split(" ");
  // That `@` may lie in what has been left out.
  const last = words.findLastIndex((word) => afterLastAt(word) > 0 || word.includes(LEFT_OUT));
  const kept: string[] = [];
  for (let index = 0; index < words.length; index++) {
    const word = words[index] ?? "";
    const schemeAt = word.indexOf("://");
    if (schemeAt < 0) {
      kept.push(withoutLogin(word));
      continue;
    }
    const scheme = word.slice(0, schemeAt + "://".length);
    const rest = word.slice(scheme.length);
    const runsOn = last > index && WITH_PASSWORD.test(rest) && !PLAIN_HOST.test(rest) && !/["']/.test(scheme);
    if (runsOn) index = last;
    kept.push(scheme + hostAndPath(runsOn ? (words[last] ?? "") : rest));
  }
  return kept.join(" ");
}

function hostAndPath(text: string): string {
  const at = afterLastAt(text);
  const rest = text.slice(at);
  // An `@` after a question mark may as well lie in a query, whose rest is no host.
  if (!PLAIN_HOST.test(rest) || text.includes(LEFT_OUT) || text.slice(0, at).includes("?")) return LEFT_OUT;
  return rest.replace(/[?#].*?(?=["']?[:,;)]?$)/, "");
}

/** Connection strings, such as `user:password@db/name` and `password=…`. */
function withoutLogin(word: string): string {
  const at = afterLastAt(word);
  return word.slice(0, at).includes(":") ? `${LEFT_OUT}@${word.slice(at)}` : word.replace(SETTING, `$1${LEFT_OUT}`);
}
