import type { ClusterName, Warning } from "../../../events/status.ts";
import { groupBy, type NonEmpty } from "../collections.ts";
import { byBytes } from "../json.ts";
import { refKey } from "../kube/kind.ts";
import { byGravity, commonText, type Finding, isTrouble } from "./finding.ts";
import type { Owner } from "./steps.ts";
import { troubleOf } from "./troubles.ts";

const NAMED = 3;
export const PREDATES = "from before this revision";

/** A copy of a finding that names its cluster, if it has one. */
export function onCluster(finding: Finding, cluster: ClusterName | undefined): Finding {
  // Not spread, which is slower, since there can be one for each of thousands of clusters.
  const { type, health, message, cause, since, predates, about, next } = finding;
  return { type, health, message, cause, since, predates, about, next, clusters: cluster && [cluster] };
}

/**
 * Returns a look-up of each finding's cause. Equal messages get one cause, even if a cluster's name happens to be a
 * word of the message, and so was replaced with `*` for that cluster only.
 */
export function commonCause(findings: readonly Finding[]): (finding: Finding) => string {
  const causes = new Map<string, string>();
  for (const { message, cause = message } of findings)
    if (cause.length >= (causes.get(message)?.length ?? 0)) causes.set(message, cause);
  return ({ message }) => causes.get(message) ?? message;
}

export function earliest(findings: readonly Pick<Finding, "since">[]): number | undefined {
  const first = findings.reduce((time, { since }) => Math.min(time, since ?? time), Number.POSITIVE_INFINITY);
  return Number.isFinite(first) ? first : undefined;
}

export function namesOf(clusters: readonly ClusterName[]): ClusterName[] {
  return [...new Map(clusters.map((cluster) => [refKey(cluster), cluster])).values()]
    .map(({ namespace, name, displayName }) => ({ namespace, name, displayName }))
    .sort((a, b) => byBytes(a.displayName, b.displayName) || byBytes(refKey(a), refKey(b)));
}

function merged(alike: NonEmpty<Finding>, cause: string, owner: Owner | undefined): Finding {
  const gravest = alike.reduce((a, b) => (byGravity(a, b) <= 0 ? a : b));
  const { type, message, health, about, next } = gravest;
  const isSame = alike.every((one) => one.message === message);
  return {
    type,
    health,
    // A cause has `*` for every number, also for those that are the same everywhere.
    message: isSame ? message : (cause.includes("*") && commonText(alike.map((one) => one.message))) || cause,
    about,
    next: next ?? (isTrouble(gravest) ? troubleOf(type).next?.(gravest, owner) : undefined),
    cause,
    since: earliest(alike),
    predates: alike.every(({ predates }) => predates),
    clusters: namesOf(alike.flatMap(({ clusters = [] }) => clusters)),
  };
}

/** Merges the findings that share a type and a cause. Worst first, and then the most widespread. Steps name the `owner`. */
export function byCause(findings: readonly Finding[], owner?: Owner): Finding[] {
  const causeOf = commonCause(findings);
  const spread = ({ clusters = [] }: Finding): number => clusters.length;
  return [...groupBy(findings, (finding) => `${finding.type} ${causeOf(finding)}`).values()]
    .map((alike) => merged(alike, causeOf(alike[0]), owner))
    .sort((a, b) => byGravity(a, b) || spread(b) - spread(a) || byBytes(a.message, b.message));
}

/** Such as `a, b, c and 1,997 more`. */
export function someOf(names: readonly string[], most = NAMED): string {
  const rest = names.length - most;
  const shown = rest > 1 ? [...names.slice(0, most), `${rest.toLocaleString("en-US")} more`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : (shown[0] ?? "");
}

export function withClusters({ message, clusters = [] }: Finding): string {
  return clusters.length > 0 ? `on ${someOf(clusters.map(({ displayName }) => displayName))}: ${message}` : message;
}

export function timeText(time: number | undefined): string | null {
  return time === undefined ? null : new Date(time).toISOString();
}

export function warningsOf(findings: readonly Finding[], owner?: Owner): Warning[] {
  return byCause(
    findings.filter(({ type }) => type !== "pending"),
    owner,
  ).map((finding) => ({
    type: finding.type,
    health: finding.health,
    message: withClusters(finding),
    detail: finding.message,
    cause: finding.cause ?? finding.message,
    since: timeText(finding.since),
    predatesRevision: finding.predates === true,
    clusters: [...(finding.clusters ?? [])],
    next: finding.next,
  }));
}

/** The reverse of `warningsOf`, for a warning that this release has made. */
export function findingOf({ type, health, detail, cause, since, predatesRevision, clusters, next }: Warning): Finding {
  return {
    type: type as Finding["type"],
    health,
    message: detail,
    cause,
    since: since ? Date.parse(since) : undefined,
    predates: predatesRevision,
    clusters,
    next,
  };
}
