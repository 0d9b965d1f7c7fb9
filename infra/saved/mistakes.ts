// What people save by mistake for objects, and how to tell them so.
import type { JsonObject } from "../../functions/lib/json.ts";

const SAVE = "save the objects with kubectl get -o yaml or -o json";
const DESCRIBED = `the output of kubectl describe, which is not made to be read back; ${SAVE}`;
const SNAPSHOT = `a snapshot of fleet monitor, which has only summaries; use fleet dump, or ${SAVE}`;

const BY_LINE: readonly (readonly [RegExp, string])[] = [
  [/^Name: {2,}\S/, DESCRIBED],
  [/^\{"timestamp":"[^"]*","(?:controller|gitrepos|bundles)"/, SNAPSHOT],
  [
    /^(?:Warning: |[Ee]rror: |Error from server|No resources found|Unable to connect|[EWI]\d{4} \d\d:)/,
    "a message of kubectl's, not an object; save its standard output alone",
  ],
  [
    // A line that runs kubectl, or that starts as the prompt of sh, zsh, fish, PowerShell or cmd does.
    /^(?:(?!\S+: |[-"{])[^"]{0,200}?\b(?:kubectl|k|oc)(?:\.exe)? (?:\S+ ){0,6}(?:get|describe) |(?:\(\S+\) )?(?:[$>❯➜λ](?:\s|$)|\[?[\w.-]+@[\w.-]+.{0,200}?[$#%>](?:\s|$)|(?:PS )?[A-Z]:\\|PS \/|[\w~/][\w.~/:-]*(?<!:) ?[$#](?:\s|$)))/,
    "a shell's prompt or command; remove that line, or redirect kubectl's output to the file",
  ],
  [
    /^\u00a0|^[\w -]+:\u00a0/,
    "a no-break space, as web pages and chat programs insert; replace them all with plain spaces",
  ],
  [/^\w[\w./-]*(?: [A-Z]+)?(?: {3,}|\t)[^\s:]/, `a table; ${SAVE}`],
];

const LOOK_CHARS = 500;

/** What a line that is not indented seems to be. It is a guess, to be told only once the document has failed to parse. */
export function mistakeInLine(text: string): string | undefined {
  const line = text.slice(0, LOOK_CHARS).replace(/\n.*/s, "");
  const mistake = BY_LINE.find(([pattern]) => pattern.test(line))?.[1];
  return mistake && `this is ${mistake}`;
}

/** What a mapping without a `kind` is, where that is known. */
export function mistakeInMapping(mapping: JsonObject): string | undefined {
  const has = (...keys: string[]): boolean => keys.some((key) => key in mapping);
  if (has("Name") && has("Namespace", "Labels", "Annotations", "API Version")) return DESCRIBED;
  if (has("timestamp") && has("controller", "gitrepos", "bundles", "bundledeployments", "diagnostics")) return SNAPSHOT;
  return undefined;
}
