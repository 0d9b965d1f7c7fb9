import { isSetback, lastOutcome, type Transition } from "../../../events/record.ts";
import type { ClusterName, Warning } from "../../../events/status.ts";
import type { NonEmpty } from "../../lib/collections.ts";
import { commonText, generalised, shortCommit } from "../../lib/judge/finding.ts";
import { lastGoodText, originText } from "../../lib/judge/past.ts";
import { troubleOf } from "../../lib/judge/troubles.ts";
import { refKey } from "../../lib/kube/kind.ts";
import type { RolloutNotice } from "../destination.ts";
import type { Link } from "../fields.ts";
import { commitOf, countsText, encodedPath, incidentText, lateText } from "../wording.ts";
import { byName, type ChatMessage, type Detail, factsText, messageOf, nameOf } from "./message.ts";

const MAX_LINK_CHARS = 400;
const NAMED_CLUSTERS = 5;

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

export function subjectOf(notice: RolloutNotice): string {
  const { type, rollback, status } = notice.transition;
  if (type !== "live" && !(type === "suspended" && status.liveElsewhere)) return type;
  const before = lastOutcome(notice.earlier);
  // A forced update of a revision that was rolled back to is no second rollback.
  const wasLive = before?.status.revision === status.revision && before.status.verdict === "live";
  const word =
    rollback && !wasLive ? "rolled back" : isSetback(before) || notice.transition.incident ? "recovered" : "live";
  return type === "live" ? word : `${word}, except where suspended`;
}

/** It is neither a trouble, nor the end of one, nor a rollback. */
export function isRoutine(notice: RolloutNotice): boolean {
  return !isSetback(notice.transition) && !/^(recovered|rolled back)/.test(subjectOf(notice));
}

/** One message for notices that share their subject and cause. */
export function rolloutMessage(notices: NonEmpty<RolloutNotice>, link?: Link): ChatMessage {
  const sorted = notices.toSorted((a, b) => byName(nameOf(a.transition.status), nameOf(b.transition.status)));
  const [first = notices[0]] = sorted;
  const details = sorted.map((notice) => detailOf(notice, link)) as NonEmpty<Detail>;
  const next = causeOf(first.transition)?.next;
  return messageOf({ subject: subjectOf(first), cause: causeText(notices), next, details, noun: "source" });
}

function causeText(notices: NonEmpty<RolloutNotice>): string {
  const { transition } = notices[0];
  const warning = causeOf(transition);
  if (!warning) return causeKey(transition);
  const details = notices.map((notice) => causeOf(notice.transition)?.detail ?? "");
  return commonText(details) ?? sharedCause(warning, transition.status.name);
}

/** A tenant chooses the host, so the link shows it. */
function commitLink(notice: RolloutNotice, revision: string): Detail["commit"] {
  const commit = commitOf(notice, revision);
  if (!commit || commit.repository.secretPath) return undefined;
  const { host, path } = commit.repository;
  const scheme = /^\s*http:/i.test(notice.source?.repo ?? "") ? "http" : "https";
  const page = host === "bitbucket.org" ? "commits" : "commit";
  const url = `${scheme}://${host}/${encodedPath(path)}/${page}/${commit.sha}`;
  return url.length > MAX_LINK_CHARS ? undefined : { url, label: `${shortCommit(commit.sha)} on ${host}` };
}

function clustersText(lead: string, clusters: readonly ClusterName[], total: number): string | false {
  const names = clusters.slice(0, NAMED_CLUSTERS).map(({ displayName }) => displayName);
  const more = total - names.length;
  return names.length > 0 && `${lead}: ${names.join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

function detailOf(notice: RolloutNotice, link: Link | undefined): Detail {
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
    incidentText(transition),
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
  return { kind: status.kind, name: nameOf(status), page: link?.(status), commit, facts: factsText(facts) };
}
