import { LEFT_OUT } from "./quotations.ts";

const HOST = String.raw`(?:[\w.-]{0,253}|\[[\da-f:]+\])(?::\d+)?`;
const PLAIN_HOST = new RegExp(String.raw`^${HOST}(?=[/?#]|\W{0,4}$)`, "i");
/** As in scp's `host:path`, too. */
const HOST_OF_PATH = new RegExp(String.raw`^${HOST}(?=[/?#]|:\W{0,4}\w)`, "i");
/** A dotted name, an IPv4 address or a name with a port, unless it is a folder within a file's path. */
const BARE_HOST = String.raw`(?<![\w.-]|[\w.-]/)(?:(?:\w[\w.-]{0,252}\.[a-z]{2,63}|[\d.]{7,15})(?::\d{1,5})?|[a-z][\w-]{0,62}:\d{1,5})`;
/** One segment is not enough, since keys and API versions look like that: `app.kubernetes.io/name`. */
const BARE_ADDRESS = new RegExp(`${BARE_HOST}(?=/[^/?]*[/?])`, "i");
/** An `@` after this may be part of a path or a query, in which case what follows is not a host. */
const NO_LOGIN = new RegExp(String.raw`^${HOST}[/#]|\?`, "i");
const WITH_PASSWORD = /^[^/:]*:(?!\d+[/:]|\d*\W{0,4}$)/;
const SETTING = /((?:password|passwd|pwd|token|secret|api[-_]?key)=).+/i;
const DIGEST = /@(?=sha\d{3}:)/g;
const ESCAPED_DELIMITER = /%(?:25){0,3}(2F|3A|3F|40)/gi;

/** What a message puts around an address. */
const OPENING = /^(?:repo=|chart=)?["'<]?/;
const CLOSING = /["'>]?[)\]]{0,2}[:,;.]?$/;

/** The end of a path that a protocol fixes, and that tells which request failed. */
const REQUEST = /\/(?:index\.yaml|info\/refs|git-upload-pack|tags\/list)?$/;

/** The `@` of an image's digest does not count. */
const afterLastAt = (word: string): number => word.replace(DIGEST, "_").lastIndexOf("@") + 1;

/**
 * One line in which each address keeps only its scheme and host. A token can have any shape, and be the user, the
 * password, or any part of the path or query. People paste passwords into addresses without escaping them, so one can
 * hold a slash, a space, a quote or an `@`, and only the last `@` surely ends it.
 */
export function withoutCredentials(line: string): string {
  if (!/[@=/%]/.test(line)) return line;
  const words = line.split(" ");
  // That `@` may be in a part that is already redacted.
  const last = words.findLastIndex((word) => afterLastAt(word) > 0 || word.includes(LEFT_OUT));
  const kept: string[] = [];
  for (let index = 0; index < words.length; index++) {
    const written = words[index] ?? "";
    const word = written.includes("://") ? written : unescaped(written);
    const schemeAt = word.indexOf("://");
    if (schemeAt < 0) {
      const safe = redactWord(word, /^image:?$/i.test(words[index - 1] ?? ""));
      kept.push(safe === word ? written : safe);
      continue;
    }
    const scheme = word.slice(0, schemeAt);
    const rest = word.slice(schemeAt + "://".length);
    const runsOn = last > index && WITH_PASSWORD.test(rest) && !PLAIN_HOST.test(rest) && !/["']/.test(scheme);
    if (runsOn) index = last;
    const address = runsOn ? (words[last] ?? "") : rest;
    kept.push(`${redactWord(scheme)}://${fromHost(address, PLAIN_HOST, !runsOn && /\bssh$/.test(scheme))}`);
  }
  return kept.join(" ");
}

function unescaped(word: string): string {
  return word.replace(ESCAPED_DELIMITER, (_, hex: string) => decodeURIComponent(`%${hex}`));
}

/** A word that may be an address or a connection string: `token@host/path`, `host/token/path`, `password=…`. */
function redactWord(word: string, isImage = false): string {
  const opening = OPENING.exec(word)?.[0] ?? "";
  const text = word.slice(opening.length);
  const at = afterLastAt(text);
  const [login, rest] = [text.slice(0, at), text.slice(at)];
  if (at > 0 && HOST_OF_PATH.test(rest)) {
    const isGit = login === "git@";
    const overSsh = isGit && /^[^/]*:/.test(rest);
    return `${opening}${isGit ? login : `${LEFT_OUT}@`}${fromHost(text, HOST_OF_PATH, overSsh)}`;
  }
  // Fleet's label settles that it is an address, whatever else it looks like.
  if (/^repo=\w/.test(word) && PLAIN_HOST.test(rest))
    return opening + (at > 0 ? `${LEFT_OUT}@` : "") + fromHost(text, PLAIN_HOST, false);
  // With neither a path nor a password, it is an e-mail address or the name of an account.
  if (login.includes(":")) return opening + (NO_LOGIN.test(login) ? LEFT_OUT : `${LEFT_OUT}@${redactWord(rest)}`);

  const plain = word.replace(SETTING, `$1${LEFT_OUT}`);
  const host = isImage || text.search(DIGEST) >= 0 ? null : BARE_ADDRESS.exec(plain);
  if (!host) return plain;
  const end = host.index + host[0].length;
  return plain.slice(0, end) + withoutPath(plain.slice(end));
}

/** The safe part of `login@host/path?query`. ssh authenticates with keys, so its paths hold no token. */
function fromHost(address: string, pattern: RegExp, overSsh: boolean): string {
  const at = afterLastAt(address);
  const host = pattern.exec(address.slice(at))?.[0];
  if (host === undefined || NO_LOGIN.test(address.slice(0, at)) || address.includes(LEFT_OUT)) return LEFT_OUT;
  return host + withoutPath(address.slice(at + host.length), overSsh);
}

function withoutPath(afterHost: string, overSsh = false): string {
  const closing = CLOSING.exec(afterHost)?.[0] ?? "";
  const [path = ""] = afterHost.slice(0, afterHost.length - closing.length).split(/[?#]/, 1);
  const request = REQUEST.exec(path)?.[0] ?? "";
  const isSafe = (overSsh && /^:?[\w./~-]*$/.test(path)) || path === request || !/\w/.test(path);
  return (isSafe ? path : path.charAt(0) + LEFT_OUT + request) + closing;
}
