import type { KnownBlock } from "@slack/types";
import { isSetback, lastOutcome, type Transition } from "../../../events/record.ts";
import type { Warning } from "../../../events/status.ts";
import type { NonEmpty } from "../../lib/collections.ts";
import { generalised, shortCommit } from "../../lib/judge/finding.ts";
import { lastGoodText, originText } from "../../lib/judge/past.ts";
import { troubleOf } from "../../lib/judge/troubles.ts";
import type { Notice } from "../destination.ts";
import { commitOf, countsText, encodedPath, lateText } from "../wording.ts";

// Slack takes 50 blocks of 3,000 characters, but refuses a message of about 12,000 in all.
const MAX_DETAILED = 10;
const MAX_DETAILED_CHARS = 6000;
const MAX_TEXT_CHARS = 2900;
const MAX_CAUSE_CHARS = 1000;
const MAX_LINK_CHARS = 400;
const NAMED_CLUSTERS = 5;

const ICONS = new Map([
  ["failed", ":x:"],
  ["degraded", ":x:"],
  ["blocked", ":warning:"],
  ["suspended", ":double_vertical_bar:"],
  ["started", ":hourglass:"],
  ["superseded", ":fast_forward:"],
  ["rolled back", ":rewind:"],
]);

export interface Message {
  /** What a phone shows. Slack makes links in it, so it has only our own words and a name without dots. */
  readonly text: string;
  readonly blocks?: readonly KnownBlock[];
  readonly unfurl_links?: false;
}

function causeOf(transition: Transition): Warning | undefined {
  return isSetback(transition) || transition.type === "suspended" ? transition.status.warnings[0] : undefined;
}

/** The cause without the names of its source and Bundle, which differ between the sources that it hits. */
function sharedCause({ type, cause }: Warning, source: string): string {
  return generalised(troubleOf(type).namesBundle ? cause.replace(/^[^\s:]+/, "*") : cause, source);
}

export function causeKey(transition: Transition): string {
  const warning = causeOf(transition);
  if (warning) return `${warning.type} ${sharedCause(warning, transition.status.name)}`;
  return isSetback(transition) ? transition.status.reason : "";
}

/** What happened, in a word or two. */
export function subjectOf(notice: Notice): string {
  const { type, rollback, status } = notice.transition;
  if (type !== "live" && !(type === "suspended" && status.liveElsewhere)) return type;
  const before = lastOutcome(notice.earlier);
  // A forced update of a revision that was rolled back to is no second rollback.
  const wasLive = before?.status.revision === status.revision && before.status.verdict === "live";
  const word = rollback && !wasLive ? "rolled back" : isSetback(before) ? "recovered" : "live";
  return type === "live" ? word : `${word}, except where suspended`;
}

/** One message for notices that share their subject and cause. */
export function messageOf(notices: NonEmpty<Notice>): Message {
  const [first] = notices;
  const subject = subjectOf(first);
  const who = notices.length > 1 ? `${notices.length} sources` : nameOf(first);
  const icon = ICONS.get(subject) ?? ":white_check_mark:";
  const blocks: KnownBlock[] = [{ type: "section", text: marked(`${icon} *${who}: ${subject}*`) }];
  const cause = causeText(notices);
  if (cause) blocks.push({ type: "section", text: plain(cause, MAX_CAUSE_CHARS) });

  const rest = notices.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b), "en", { numeric: true }));
  const details: KnownBlock[] = [];
  for (const notice of rest.slice(0, MAX_DETAILED)) {
    if (JSON.stringify(details).length < MAX_DETAILED_CHARS) details.push(detailOf(notice));
  }
  blocks.push(...details);
  rest.splice(0, details.length);
  if (rest.length > 0) {
    const names = `And ${rest.length} more: ${rest.map(nameOf).join(", ")}`;
    blocks.push({ type: "section", text: plain(names, MAX_TEXT_CHARS) });
  }
  return { text: `${who.replaceAll(".", "\u2024")}: ${subject}`, blocks, unfurl_links: false };
}

/** Slack finds no mention or link in `plain_text`, so all that a cluster or a tenant wrote goes there. */
function plain(text: string, maxChars: number): { type: "plain_text"; text: string; emoji: false } {
  const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const cut = escaped.length > maxChars ? `${escaped.slice(0, maxChars).replace(/&\w*$|\p{Cs}$/u, "")}…` : escaped;
  return { type: "plain_text", text: cut, emoji: false };
}

/** Only for our own words, objects' names and the link to a commit. */
function marked(text: string): { type: "mrkdwn"; text: string; verbatim: true } {
  return { type: "mrkdwn", text, verbatim: true };
}

function nameOf({ transition: { status } }: Notice): string {
  return `${status.namespace}/${status.name}`.replace(/[^\w./-]/g, "");
}

function causeText(notices: NonEmpty<Notice>): string {
  const { transition } = notices[0];
  const warning = causeOf(transition);
  if (!warning) return causeKey(transition);
  const isShared = notices.every((notice) => causeOf(notice.transition)?.detail === warning.detail);
  return isShared ? warning.detail : sharedCause(warning, transition.status.name);
}

/** A tenant chooses the host, so the link shows it. */
function linkOf(notice: Notice, revision: string): string | undefined {
  const commit = commitOf(notice, revision);
  if (!commit || commit.repository.secretPath) return undefined;
  const { host, path } = commit.repository;
  const scheme = /^\s*http:/i.test(notice.source?.repo ?? "") ? "http" : "https";
  const page = host === "bitbucket.org" ? "commits" : "commit";
  const url = `${scheme}://${host}/${encodedPath(path)}/${page}/${commit.sha}`;
  return url.length > MAX_LINK_CHARS ? undefined : `<${url}|${shortCommit(commit.sha)} on ${host}>`;
}

function detailOf(notice: Notice): KnownBlock {
  const { status } = notice.transition;
  // A trouble is shown with the commit that brought it.
  const origin = isSetback(notice.transition) ? originText(status) : undefined;
  const link = linkOf(notice, (origin && status.troubleBeganWith) || (status.revision ?? ""));
  const behind = status.behind.slice(0, NAMED_CLUSTERS).map(({ displayName }) => displayName);
  const others = status.targetedClusters - (status.liveClusters ?? 0) - behind.length;
  const lastGood = status.lastLive?.revision === status.revision ? undefined : status.lastLive;
  const facts = [
    lateText(notice.transition),
    origin && `began with ${origin}`,
    (origin || !link) && status.revision && `${origin ? "wanted: " : ""}${shortCommit(status.revision)}`,
    countsText(status),
    behind.length > 0 && `behind: ${behind.join(", ")}${others > 0 ? ` and ${others} more` : ""}`,
    lastGood && `last good: ${lastGoodText(lastGood)}`,
  ].filter(Boolean);
  const title = marked(`${status.kind} *${nameOf(notice)}*${link ? ` ${link}` : ""}`);
  return { type: "context", elements: facts.length > 0 ? [title, plain(facts.join(" · "), 600)] : [title] };
}
