import { endOfKnown, MAP_KEY, SLICE } from "./known.ts";

export const LEFT_OUT = "(value)";

/** Words after which a tool prints a value without marking it, and the words that end it, if any do. */
const UNMARKED: readonly (readonly [before: string, after?: RegExp])[] = [
  ["rendered template as helm values: ", /, (?:error (?:converting YAML|unmarshaling JSON)|yaml: )/g],
  ["invalid literal source ", /, expected key=value/g],
  ["range can't iterate over "],
  ["out of bounds for value "],
  ["error parsing ip: "],
  ["alternate dns name: "],
  ["invalid utf8 bytes : "],
  ["error found in #\\d+ byte of "],
  ['improper constraint: (?!")'],
];

/** A Go type that leads a dump, such as `&v1.Secret` or `map[string]interface {}`. */
const TYPE = String.raw`(?<![^\s(=])(?:interface \{\}|${SLICE}|map${MAP_KEY}|[\w.&*]){1,200}(?<=[\w}&])(?=\{(?!\}))|\bmap(?=\[)(?!${MAP_KEY})`;
/** A `'` after a word is an apostrophe, or closes a nested message. */
const MARK = String.raw`["\x60{[\n]|(?<![\w'\]})/])'`;
const OPENING = new RegExp([...UNMARKED.map(([before]) => `(${before})`), `(?<type>${TYPE})`, MARK].join("|"), "g");

/** The lines that continue a message. Any other starts a dump, which has no mark at its end. */
const OWN_LINE = new RegExp(
  [
    /(?<=>:\n)/,
    /[ \t]*(?:[\w ./-]{1,100}:[ \r]*)?(?:\r?\n|$)/,
    /[ \t]*(?:[*-] )?[A-Za-z][^\s:=]{0,100} [^\s=]{1,200} [^\s=]/,
    /[ \t]*(?:template|line \d+|[Ee]rror|[Ww]arning|fatal|remote|ssh): /,
    /[ \t]*(?:[\w.-]{1,100}\/[\w./-]{1,300}|gotpl):\d+/,
    /[ \t]*[\w-]{1,100}: '?validation (?:error|failure): /,
    /- [\w.()-]{1,200}: (?:Invalid type|Does not match|(?:String length|Must|[\w.]+ (?:must|is)|Additional property) )/,
    /- \.[\w.[\]="-]{1,300}(?:\n|$)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "y",
);

/** A dump's first line can follow the message's own words, as in `cannot use: password: …`. */
const FIRST_OF_DUMP = /(?<=: [\w.-]{1,100}: ([^\n:]{1,1000}\n))/y;

/** The API server and Helm's schema check escape what they quote here, so its first closing mark is its last. */
const ESCAPED = /(?<=(?:Invalid|Unsupported|Duplicate) value: |- at '[^']{0,300}': |does not match pattern )/y;

/** Kustomize dumps YAML between backticks, and only the closing one starts a line. */
const BLOCK = /(?<=with config: )`\n/y;

/** What prose puts before a quotation. After anything else, a mark closes a string or is part of a dump's structure. */
const BEFORE_VALUE = /[\s=(]/;

const CLOSING: Readonly<Record<string, string>> = { "{": "}", "[": "]" };
const isWord = (char: string | undefined): boolean => char !== undefined && /\w/.test(char);

/**
 * The message with each quotation left out, unless it is known to be a name or a path. One pass, in linear time.
 *
 * A value that is not escaped may hold any mark, so it can end at any of its closing marks, from the first to the
 * message's last. All of that is left out, and is still searched, since the next value may start there and run past it.
 */
export function withoutQuotations(message: string): string {
  const lastMarks = new Map<string, number>();
  const afterLast = (closing: string): number => {
    const end = lastMarks.get(closing) ?? afterLastMark(message, closing);
    lastMarks.set(closing, end);
    return end;
  };
  let kept = "";
  /** The index up to which the message has been copied or redacted. */
  let done = 0;
  /** Where the latest quotation ends if its marks pair up as they seem to. */
  let paired = 0;
  const leaveOut = (start: number, end: number): void => {
    if (start > done || kept === "") kept += message.slice(done, start) + LEFT_OUT;
    done = Math.max(done, end);
  };

  for (let at = 0; at < message.length; ) {
    const found = matchAt(OPENING, message, at);
    if (!found) break;
    const after = found.index + found[0].length;
    const unmarked = UNMARKED.find((_, index) => found[index + 1] !== undefined);
    const start = found.groups?.type ? after : found.index;
    const mark = message.charAt(start);
    const closing = CLOSING[mark] ?? mark;

    if (unmarked) {
      at = lastMatch(unmarked[1], message, after);
      leaveOut(after, at);
    } else if (mark === "\n") {
      at = matchAt(OWN_LINE, message, after) ? after : message.length;
      if (at > after) leaveOut(after - (matchAt(FIRST_OF_DUMP, message, after)?.[1]?.length ?? 0), at);
    } else if (start < paired) {
      at = start + 1;
      if (!BEFORE_VALUE.test(message.charAt(found.index - 1))) continue;
      leaveOut(start, mark === '"' ? endOfString(message, start, false) : afterLast(closing));
    } else {
      const known = endOfKnown(message, start);
      at = known ?? start + 1;
      if (known !== undefined) continue;
      const escaped = isEscaped(message, found.index, start);
      paired = endOfQuotation(message, start);
      // Only a mark that no value can hold surely opens a quotation, whose start need not be searched.
      if (start >= done) at = escaped ? paired : message.indexOf(closing, at) + 1 || message.length;
      leaveOut(found.index, escaped ? paired : Math.max(paired, afterLast(closing)));
    }
  }
  return kept + message.slice(done);
}

function matchAt(pattern: RegExp, message: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(message);
}

/** Where the pattern last matches after `from`, or else the message's end. */
function lastMatch(pattern: RegExp | undefined, message: string, from: number): number {
  return (pattern && [...message.matchAll(pattern)].findLast(({ index }) => index >= from)?.index) ?? message.length;
}

function isEscaped(message: string, lead: number, start: number): boolean {
  return message[start] === '"' || matchAt(BLOCK, message, start) !== null || matchAt(ESCAPED, message, lead) !== null;
}

/** A quotation that never closes was cut short, and takes the rest of the message. */
function endOfQuotation(message: string, start: number): number {
  const mark = message.charAt(start);
  if (matchAt(BLOCK, message, start)) return (message.indexOf("\n`", start) + 1 || message.length - 1) + 1;
  const closing = CLOSING[mark];
  if (!closing) return endOfString(message, start, true);

  let depth = 0;
  for (let at = start; at < message.length; at++) {
    if (message[at] === '"') at = endOfString(message, at, false) - 1;
    else if (message[at] === mark) depth++;
    else if (message[at] === closing && --depth === 0) return at + 1;
  }
  return message.length;
}

/** In prose, a quote that is followed by a letter does not close the string. */
function endOfString(message: string, start: number, inProse: boolean): number {
  const mark = message[start];
  for (let at = start + 1; at < message.length; at++) {
    if (message[at] === "\\" && mark !== "`") at++;
    else if (message[at] === mark && !(inProse && isWord(message[at + 1]))) return at + 1;
  }
  return message.length;
}

function afterLastMark(message: string, mark: string): number {
  let at = message.lastIndexOf(mark);
  while (at > 0 && isWord(message[at + 1])) at = message.lastIndexOf(mark, at - 1);
  return at + 1;
}
