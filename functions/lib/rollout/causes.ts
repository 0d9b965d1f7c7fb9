import { groupBy, type NonEmpty } from "../collections.ts";
import { byBytes } from "../json.ts";
import { refKey } from "../kube/kind.ts";
import { byGravity, type Finding } from "./finding.ts";

const NAMED = 3;

export interface ClusterName {
  readonly namespace: string;
  readonly name: string;
  readonly displayName: string;
}

/** A finding, and the cluster that it is about, if it is about one. */
export interface Sighting {
  readonly finding: Finding;
  readonly cluster?: ClusterName | undefined;
}

/** One finding, said once for all the clusters that share it. `since` is the earliest of theirs. */
export interface Cause extends Finding {
  readonly clusters: readonly ClusterName[];
}

export function causeKey({ type, cause, message }: Finding): string {
  return `${type} ${cause ?? message}`;
}

export function earliest(findings: readonly Pick<Finding, "since">[]): number | undefined {
  const first = findings.reduce((time, { since }) => Math.min(time, since ?? time), Number.POSITIVE_INFINITY);
  return Number.isFinite(first) ? first : undefined;
}

/** What findings of one cause have in common. */
export function merged(findings: readonly [Finding, ...Finding[]]): Finding {
  const [{ type, message, cause }] = findings;
  return {
    type,
    message: findings.every((one) => one.message === message) ? message : (cause ?? message),
    cause,
    since: earliest(findings),
    troubled: findings.some(({ troubled }) => troubled),
  };
}

/** Worst first, and then the most widespread. */
export function causesOf(sightings: readonly Sighting[]): Cause[] {
  const causes = [...groupBy(sightings, ({ finding }) => causeKey(finding)).values()].map((alike) => ({
    ...merged(alike.map(({ finding }) => finding) as NonEmpty<Finding>),
    clusters: [
      ...new Map(alike.flatMap(({ cluster }) => (cluster ? [[refKey(cluster), cluster] as const] : []))).values(),
    ]
      .map(({ namespace, name, displayName }) => ({ namespace, name, displayName }))
      .sort((a, b) => byBytes(a.displayName, b.displayName)),
  }));
  return causes.sort(
    (a, b) => byGravity(a, b) || b.clusters.length - a.clusters.length || byBytes(a.message, b.message),
  );
}

/** Such as `a, b, c and 1,997 more`. */
export function someOf(names: readonly string[], most = NAMED): string {
  const rest = names.length - most;
  const shown = rest > 1 ? [...names.slice(0, most), `${rest.toLocaleString("en-US")} more`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : (shown[0] ?? "");
}

export function causeText({ message, clusters }: Cause): string {
  return clusters.length > 0 ? `on ${someOf(clusters.map(({ displayName }) => displayName))}: ${message}` : message;
}
