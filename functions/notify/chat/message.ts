import type { NonEmpty } from "../../lib/collections.ts";
import { cut, firstThatFit } from "../../lib/record/abridge.ts";
import type { Link } from "../fields.ts";
import { TEST_STATUS } from "../wording.ts";

// Slack refuses a message of about 12,000 characters, and Teams one of 28 KB.
const MAX_DETAILED = 10;
const MAX_DETAILED_BYTES = 5000;
const MAX_CHARS = { cause: 1000, facts: 600, others: 2900 };

/** One source, cluster or Bundle in a message. */
export interface Detail {
  readonly kind: string;
  /** With its workspace. It has no character that is markup. */
  readonly name: string;
  /** The address that the destination's `link` gives it. */
  readonly page: string | undefined;
  readonly commit: { readonly url: string; readonly label: string } | undefined;
  readonly facts: string;
}

/** What any chat service shows. `cause`, `next` and `facts` hold others' text, which must not be read as markup. */
export interface ChatMessage {
  /** A name, or how many there are. */
  readonly who: string;
  /** What happened, in a word or two. */
  readonly subject: string;
  readonly cause: string;
  readonly next: string | undefined;
  readonly details: readonly Detail[];
  /** Those that have no detail. */
  readonly others: string;
}

/** What a message says, before it is cut to its size. `next` is the step for the first of `details`. */
export interface Draft extends Pick<ChatMessage, "subject" | "cause" | "next"> {
  readonly details: NonEmpty<Detail>;
  /** How many it is about, if that is more than it has details of, and what they are. */
  readonly count?: number;
  readonly noun: string;
}

export function nameOf({ namespace, name }: { readonly namespace: string; readonly name: string }): string {
  return `${namespace}/${name}`.replace(/[^\w./-]/g, "");
}

export function byName(a: string, b: string): number {
  return a.localeCompare(b, "en", { numeric: true });
}

export function factsText(facts: readonly (string | false | null | undefined)[]): string {
  return cut(facts.filter(Boolean).join(" · "), MAX_CHARS.facts);
}

export function messageOf({ subject, cause, next, details, count = details.length, noun }: Draft): ChatMessage {
  const [first, ...rest] = details;
  const shown = [first, ...firstThatFit(rest.slice(0, MAX_DETAILED - 1), MAX_DETAILED_BYTES)];
  const names = details.slice(shown.length).map(({ name }) => name);
  const more = `And ${(count - shown.length).toLocaleString("en-US")} more${names.length > 0 ? ": " : "."}${names.join(", ")}`;
  return {
    who:
      count > 1
        ? `${count.toLocaleString("en-US")} ${noun}s`
        : noun === "source"
          ? first.name
          : `${noun} ${first.name}`,
    subject,
    cause: cut(cause, MAX_CHARS.cause),
    next: next && `Next${count > 1 ? `, for ${first.name} and likewise the rest` : ""}: ${next}`,
    details: shown,
    others: count > shown.length ? cut(more, MAX_CHARS.others) : "",
  };
}

/** It has every part that a real one can have, since a receiver can refuse any of them. */
export function testMessage(link?: Link): ChatMessage {
  const { kind, reason } = TEST_STATUS;
  return {
    who: "fleet-status",
    subject: "a test message",
    cause: reason,
    next: "Next: if you see only the line in bold, real messages will lack their causes here.",
    details: [
      { kind, name: nameOf(TEST_STATUS), page: link?.(TEST_STATUS), commit: undefined, facts: "no such source" },
    ],
    others: "",
  };
}
