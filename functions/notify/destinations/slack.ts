import type { KnownBlock } from "@slack/types";
import * as z from "zod";
import type { ChatMessage, Detail } from "../chat/message.ts";
import { chat, chatKeys } from "../chat/provider.ts";
import { accepted, exchange, type Meanings, statusText } from "../http.ts";

/** Slack takes 3,000 characters in a block, which escaping can exceed. */
const MAX_TEXT_CHARS = 2900;
const MAX_FACTS_CHARS = 600;

const MEANINGS: Meanings = {
  400: ["refused", "Slack found the message invalid"],
  403: ["unavailable", "the webhook may not post to its channel, or was revoked"],
  404: ["unavailable", "the webhook or its channel no longer exists"],
  410: ["unavailable", "the channel is archived"],
};

const ICONS = new Map([
  ["failed", ":x:"],
  ["degraded", ":x:"],
  ["blocked", ":warning:"],
  ["troubled", ":warning:"],
  ["silent", ":warning:"],
  ["deleted", ":wastebasket:"],
  ["suspended", ":double_vertical_bar:"],
  ["started", ":hourglass:"],
  ["superseded", ":fast_forward:"],
  ["rolled back", ":rewind:"],
]);

export interface SlackMessage {
  /** What a phone shows. Slack makes links in it, so it has only our own words and a name without dots. */
  readonly text: string;
  readonly blocks: readonly KnownBlock[];
  readonly unfurl_links: false;
}

export const slack = z.strictObject({ ...chatKeys, type: z.literal("slack") }).transform((keys) => {
  const provider = chat(keys, async (message, signal) => {
    const body = JSON.stringify(slackMessage(message));
    return statusText(accepted(await exchange({ url: keys.url, body }, signal), MEANINGS));
  });
  return { ...keys, provider };
});

export function slackMessage({ who, subject, cause, next, details, others }: ChatMessage): SlackMessage {
  const section = (text: string | undefined): KnownBlock[] =>
    text ? [{ type: "section", text: plain(text, MAX_TEXT_CHARS) }] : [];
  const title = marked(`${ICONS.get(subject) ?? ":white_check_mark:"} *${who}: ${subject}*`);
  return {
    text: `${who.replaceAll(".", "\u2024")}: ${subject}`,
    blocks: [
      { type: "section", text: title },
      ...section(cause),
      ...section(next),
      ...details.map(detailBlock),
      ...section(others),
    ],
    unfurl_links: false,
  };
}

function detailBlock({ kind, name, page, commit, facts }: Detail): KnownBlock {
  const title = marked(
    `${kind} *${page ? linkTo(page, name) : name}*${commit ? ` ${linkTo(commit.url, commit.label)}` : ""}`,
  );
  return { type: "context", elements: facts ? [title, plain(facts, MAX_FACTS_CHARS)] : [title] };
}

function escaped(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function linkTo(url: string, label: string): string {
  return `<${escaped(url).replaceAll("|", "%7C")}|${label}>`;
}

/** Slack finds no mention or link in `plain_text`, so all that a cluster or a tenant wrote goes there. */
function plain(text: string, maxChars: number): { type: "plain_text"; text: string; emoji: false } {
  const whole = escaped(text);
  const cut = whole.length > maxChars ? `${whole.slice(0, maxChars).replace(/&\w*$|\p{Cs}$/u, "")}…` : whole;
  return { type: "plain_text", text: cut, emoji: false };
}

/** Only for our own words, objects' names and links. */
function marked(text: string): { type: "mrkdwn"; text: string; verbatim: true } {
  return { type: "mrkdwn", text, verbatim: true };
}
