// The places where Fleet, Helm, Kustomize, Go and Kubernetes quote a name or a path. A form that is missing here is
// redacted, so a gap leaks nothing. Every repetition is bounded, since each pattern is tried at each quotation mark.
const { raw } = String;

const NAME = raw`(?:[a-z\d][a-z\d.:-]{0,252})?`;
const PATH = raw`[\w./@+*:[\]-]{0,300}`;
const KEY = raw`[\w./-]{1,253}`;
const WORD = raw`[\w.-]{0,63}`;
const ADDRESS = raw`(?:[a-z+]{2,12}://|git@)[^\s"'\\]{1,1000}`;
const GROUP = raw`(?:\.[a-z\d.-]{1,253})?`;

/** The brackets in Go's types, as in `[]string` and `map[string]int`. */
export const SLICE = raw`\[\](?=string|u?int|byte|bool|map\[|\*?\w{1,30}\.[A-Z])`;
export const MAP_KEY = raw`\[(?:string|interface \{\})\]`;

/** What comes before the quotation, what it may hold, and what comes after it. */
type Form = readonly [before: string, content: string, after?: string];

const IN_QUOTES: readonly Form[] = [
  // Kubernetes objects
  [raw`\b[A-Z]\w{1,62}${GROUP} `, NAME, " (?:is invalid: |in namespace |not found|exists and |already exists)"],
  [raw`\b[a-z]{2,62}s${GROUP} `, NAME, "(?: not found| is forbidden| already exists|: the object has been)"],
  [raw`\b(?:secret|configmap|serviceaccount|service|pod|node|volume|container) `, NAME, " (?:not found|in |does not)"],
  [raw`\b(?:from|in|get|pull|values) secret `, NAME],
  [raw`\b(?:[Nn]amespace:?|[Bb]undle|gitrepo|helmop|[Rr]elease(?: name)?|cannot patch|cannot delete) `, NAME],
  [raw`\b(?:[Cc]luster id|for name:|with (?:the )?name|webhook|ValidatingAdmissionPolicy|with binding) `, NAME],
  [raw`\b(?:resource|API group|PodSecurity|containers?|for volume|ReplicaSet|[Dd]eployment|Job|chart) `, NAME],
  [raw`\b(?:for kind|in version|conflicts? with|subresource|for target|strategic merge patch) `, PATH],
  [raw`\b(?:[Ii]mport for|registration secret|image) `, PATH],
  [raw`\bUser `, PATH, " cannot "],
  [raw`\b(?:unknown|duplicate|required|considering) field `, PATH],
  [raw`(?:\bmetadata\.name: Invalid value|\.name: (?:Not found|Duplicate value)): `, WORD],
  // Keys, and Helm's ownership labels
  [raw`\b(?:missing|mapping|entry for|validation error:) key `, KEY],
  [raw`\bkey `, KEY, " (?:not found in|must equal) "],
  [raw`\bkey "(?:meta\.helm\.sh|app\.kubernetes\.io)/[a-z-]{1,20}"(?: must equal|: must be set to) `, WORD],
  [raw`\bkey "(?:meta\.helm\.sh|app\.kubernetes\.io)/[a-z-]{1,20}" must equal "${WORD}": current value is `, WORD],
  // Go templates. An unknown function in a value, rather than in a chart, may be the rest of a password.
  [raw`\bexecuting `, PATH, " at <"],
  [raw`\bparse error at \(${PATH}\): function `, WORD],
  [raw`\b(?:no|with) template `, raw`(?:gotpl|[\w-]{1,63}\.[\w.-]{1,200})`],
  // Schemas
  ["- at ", raw`(?:/[\w./~-]{0,300})?`, ":"],
  [
    raw`\b(?:supported values:|must be one of|missing propert(?:y|ies)|additional properties) (?:["']${WORD}["'], ){0,20}`,
    WORD,
  ],
  [raw`\b(?:ValidationError\(${PATH}\): .{0,200}: got|", expected) `, "(?:string|map|array|integer|number|boolean)"],
  // Files, git and charts
  [raw`\b(?:path|file|directory|subdir|symlink|resources (?:from|for)|failure on|fleet\.yaml in)[:=]? ?`, PATH],
  [raw`\b(?:branch(?: name)?|revision|ref|tag|(?:from|for|chart \S{1,63}) version)(?::? |=)`, PATH],
  [
    raw`\b(?:Get|Head|Post|Put|Patch|Delete|fetch|access|downloading|from|(?:failed|Username|Password) for|repository|like) |\brepo=`,
    ADDRESS,
  ],
  // A program that cannot be started, in Fleet's image or in a user's. A whole command line has spaces, and is no path.
  [raw`\bexec: `, PATH, ": "],
  // The API server's words on which characters a name may have
  [raw`(?:characters,?|'[-_./]',?|or) `, "[-_./]"],
  // The punctuation that a YAML parser expected, and the file name that Helm leaves empty
  [raw`\bexpected (?:',' or )?`, raw`[-:,\]}]`],
  [raw`\b(?:validating|recognize|decode|parsing|from) `, "", ":"],
];

const OTHERS: readonly string[] = [
  // Field paths, such as containers[0].env[name="A"], and Kustomize's IDs
  raw`(?<=\w)(?<!\bmap)\[(?:[\w ./-]{1,253}|name="${KEY}")\](?=[.:[)])`,
  raw`\[no(?:Grp|Ns|Ver|Kind|Name)\]`,
  // Go's types and IPv6 addresses
  raw`(?<=interface )\{\}|${SLICE}|(?<=\bmap)${MAP_KEY}`,
  raw`(?<=tcp |udp | on |->|://)\[[\da-f]{0,4}:[\da-f:]{1,40}\](?=[:/])`,
  // Fleet's states and dependencies, ssh's methods, and Gatekeeper's constraints
  raw`\[(?:error|progressing|error,progressing)\]`,
  raw`(?<=are not ready: |attempted methods |denied the request: )\[[a-z\d .-]{1,2000}\]`,
  // Field names in the API server's own words
  raw`\x60(?:selector|labels)\x60|(?<=\bwhen )\x60[a-zA-Z]{1,40}\x60`,
  // Marks that open a nested message, which is read like the rest
  raw`(?<=\(\d{1,6}\) )\[(?=(?:Cluster|Bundle) )`,
  raw`(?<=(?:is invalid|is forbidden|validating data|release manifest): )\[(?=[\w.[\]]{1,253}[:( ])`,
  raw`(?<=accumulation err=)'|'(?=validation (?:error|failure): )`,
];

const quoted = ([before, content, after = raw`(?!\w)`]: Form): string =>
  `(?<=${before})(?:"${content}"|'${content}')(?=${after})`;

const KNOWN_QUOTED = new RegExp(IN_QUOTES.map(quoted).join("|"), "y");
const KNOWN_OTHER = new RegExp(OTHERS.join("|"), "y");

/** Where the quotation that opens at `start` ends, if it is known to be safe. */
export function endOfKnown(message: string, start: number): number | undefined {
  const isQuote = message[start] === '"' || message[start] === "'";
  for (const pattern of isQuote ? [KNOWN_QUOTED, KNOWN_OTHER] : [KNOWN_OTHER]) {
    pattern.lastIndex = start;
    if (pattern.test(message)) return pattern.lastIndex;
  }
  return undefined;
}
