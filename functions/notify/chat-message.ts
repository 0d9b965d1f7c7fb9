import { isSetback, lastOutcome, type Transition } from "../../events/record.ts";
import type { ClusterName, RolloutStatus, Warning } from "../../events/status.ts";
import type { NonEmpty } from "../lib/collections.ts";
import { commonText, generalised, shortCommit } from "../lib/judge/finding.ts";
import { lastGoodText, originText } from "../lib/judge/past.ts";
import { troubleOf } from "../lib/judge/troubles.ts";
import { refKey } from "../lib/kube/kind.ts";
import { cut, firstThatFit } from "../lib/record/abridge.ts";
import type { Notice } from "./destination.ts";
import type { Link } from "./fields.ts";
import { commitOf, countsText, encodedPath, lateText, TEST_STATUS } from "./wording.ts";

// Slack refuses a message of about 12,000 characters, and Teams one of 28 KB.
const MAX_DETAILED = 10;
const MAX_DETAILED_BYTES = 5000;
const MAX_CHARS = { cause: 1000, facts: 600, others: 2900, link: 400 };
const NAMED_CLUSTERS = 5;

/** One source in a message. */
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
  /** A source's name, or how many there are. */
  readonly who: string;
  /** What happened, in a word or two. */
  readonly subject: string;
  readonly cause: string;
  readonly next: string | undefined;
  readonly details: readonly Detail[];
  /** The sources that have no detail. */
  readonly others: string;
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

export function subjectOf(notice: Notice): string {
  const { type, rollback, status } = notice.transition;
  if (type !== "live" && !(type === "suspended" && status.liveElsewhere)) return type;
  const before = lastOutcome(notice.earlier);
  // A forced update of a revision that was rolled back to is no second rollback.
  const wasLive = before?.status.revision === status.revision && before.status.verdict === "live";
  const word = rollback && !wasLive ? "rolled back" : isSetback(before) ? "recovered" : "live";
  return type === "live" ? word : `${word}, except where suspended`;
}

/** It is neither a trouble, nor the end of one, nor a rollback. */
export function isRoutine(notice: Notice): boolean {
  return !isSetback(notice.transition) && !/^(recovered|rolled back)/.test(subjectOf(notice));
}

/** One message for notices that share their subject and cause. */
export function chatMessageOf(notices: NonEmpty<Notice>, link?: Link): ChatMessage {
  const [first = notices[0], ...rest] = notices.toSorted((a, b) =>
    nameOf(a.transition.status).localeCompare(nameOf(b.transition.status), "en", { numeric: true }),
  );
  const some = rest.slice(0, MAX_DETAILED - 1).map((notice) => detailOf(notice, link));
  const fitting = firstThatFit(some, MAX_DETAILED_BYTES);
  const names = rest.slice(fitting.length).map(({ transition }) => nameOf(transition.status));
  const next = causeOf(first.transition)?.next;
  return {
    who: rest.length > 0 ? `${notices.length} sources` : nameOf(first.transition.status),
    subject: subjectOf(first),
    cause: cut(causeText(notices), MAX_CHARS.cause),
    next:
      next && `Next${rest.length > 0 ? `, for ${nameOf(first.transition.status)} and likewise the rest` : ""}: ${next}`,
    details: [detailOf(first, link), ...fitting],
    others: names.length > 0 ? cut(`And ${names.length} more: ${names.join(", ")}`, MAX_CHARS.others) : "",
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

function nameOf({ namespace, name }: RolloutStatus): string {
  return `${namespace}/${name}`.replace(/[^\w./-]/g, "");
}

function causeText(notices: NonEmpty<Notice>): string {
  const { transition } = notices[0];
  const warning = causeOf(transition);
  if (!warning) return causeKey(transition);
  const details = notices.map((notice) => causeOf(notice.transition)?.detail ?? "");
  return commonText(details) ?? sharedCause(warning, transition.status.name);
}

/** A tenant chooses the host, so the link shows it. */
function commitLink(notice: Notice, revision: string): Detail["commit"] {
  const commit = commitOf(notice, revision);
  if (!commit || commit.repository.secretPath) return undefined;
  const { host, path } = commit.repository;
  const scheme = /^\s*http:/i.test(notice.source?.repo ?? "") ? "http" : "https";
  const page = host === "bitbucket.org" ? "commits" : "commit";
  const url = `${scheme}://${host}/${encodedPath(path)}/${page}/${commit.sha}`;
  return url.length > MAX_CHARS.link ? undefined : { url, label: `${shortCommit(commit.sha)} on ${host}` };
}

function clustersText(lead: string, clusters: readonly ClusterName[], total: number): string | false {
  const names = clusters.slice(0, NAMED_CLUSTERS).map(({ displayName }) => displayName);
  const more = total - names.length;
  return names.length > 0 && `${lead}: ${names.join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

function detailOf(notice: Notice, link: Link | undefined): Detail {
  const { transition } = notice;
  const { status } = transition;
  // A trouble is shown with the commit that brought it.
  const origin = isSetback(transition) ? originText(status) : undefined;
  const commit = commitLink(notice, (origin && status.troubleBeganWith) || (status.revision ?? ""));
  const { clusters = [], moreClusters = 0 } = (isSetback(transition) && causeOf(transition)) || {};
  const [affected, count] = [new Set(clusters.map(refKey)), clusters.length + moreClusters];
  const behind = status.behind.filter((cluster) => !affected.has(refKey(cluster)));
  const lastGood = status.lastLive?.revision === status.revision ? undefined : status.lastLive;
  const facts = [
    lateText(transition),
    origin && `began with ${origin}`,
    (origin || !commit) && status.revision && `${origin ? "wanted: " : ""}${shortCommit(status.revision)}`,
    countsText(status),
    clustersText("affected", clusters, count),
    clustersText(
      count > 0 ? "also behind" : "behind",
      behind,
      status.targetedClusters - (status.liveClusters ?? 0) - count,
    ),
    lastGood && `last good: ${lastGoodText(lastGood)}`,
  ];
  const text = cut(facts.filter(Boolean).join(" · "), MAX_CHARS.facts);
  return { kind: status.kind, name: nameOf(status), page: link?.(status), commit, facts: text };
}
