import type { ClusterName, Warning } from "../../../events/status.ts";
import { groupBy, type NonEmpty } from "../collections.ts";
import { byBytes } from "../json.ts";
import { refKey } from "../kube/kind.ts";
import { byGravity, type Finding } from "./finding.ts";

const NAMED = 3;
export const PREDATES = "from before this revision";

/** A finding, and the cluster that it is about, if it is about one. */
export interface Sighting {
  readonly finding: Finding;
  readonly cluster?: ClusterName | undefined;
}

/** One finding, said once for all the clusters that share it. `since` is the earliest of theirs. */
export interface SharedFinding extends Finding {
  readonly cause: string;
  readonly clusters: readonly ClusterName[];
}

/**
 * Gives the cause of each of these findings. Equal messages get one cause, also where a cluster's name is a word of
 * the message and was blanked out for that cluster alone.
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

function shared(alike: NonEmpty<Sighting>, cause: string): SharedFinding {
  const findings = alike.map(({ finding }) => finding);
  const { type, message, health } = findings.reduce((a, b) => (byGravity(a, b) <= 0 ? a : b));
  return {
    type,
    health,
    message: findings.every((one) => one.message === message) ? message : cause,
    cause,
    since: earliest(findings),
    predates: findings.every(({ predates }) => predates),
    clusters: namesOf(alike.flatMap(({ cluster }) => cluster ?? [])),
  };
}

/** Worst first, and then the most widespread. */
export function byCause(sightings: readonly Sighting[]): SharedFinding[] {
  const causeOf = commonCause(sightings.map(({ finding }) => finding));
  return [...groupBy(sightings, ({ finding }) => `${finding.type} ${causeOf(finding)}`).values()]
    .map((alike) => shared(alike, causeOf(alike[0].finding)))
    .sort((a, b) => byGravity(a, b) || b.clusters.length - a.clusters.length || byBytes(a.message, b.message));
}

/** Such as `a, b, c and 1,997 more`. */
export function someOf(names: readonly string[], most = NAMED): string {
  const rest = names.length - most;
  const shown = rest > 1 ? [...names.slice(0, most), `${rest.toLocaleString("en-US")} more`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : (shown[0] ?? "");
}

export function withClusters({ message, clusters }: SharedFinding): string {
  return clusters.length > 0 ? `on ${someOf(clusters.map(({ displayName }) => displayName))}: ${message}` : message;
}

export function timeText(time: number | undefined): string | null {
  return time === undefined ? null : new Date(time).toISOString();
}

export function warningsOf(sightings: readonly Sighting[]): Warning[] {
  return byCause(sightings.filter(({ finding }) => finding.type !== "pending")).map((finding) => ({
    type: finding.type,
    health: finding.health,
    message: withClusters(finding),
    detail: finding.message,
    cause: finding.cause,
    since: timeText(finding.since),
    predatesRevision: finding.predates === true,
    clusters: [...finding.clusters],
  }));
}

/** The reverse of `warningsOf`, for a warning that this release has made. */
export function findingOf({ type, health, detail, cause, since, predatesRevision, clusters }: Warning): SharedFinding {
  return {
    type: type as Finding["type"],
    health,
    message: detail,
    cause,
    since: since ? Date.parse(since) : undefined,
    predates: predatesRevision,
    clusters,
  };
}
