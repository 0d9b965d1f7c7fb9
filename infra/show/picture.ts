import { groupBy, type NonEmpty } from "../../functions/lib/collections.ts";
import { type ResourceCounts, sumResourceCounts } from "../../functions/lib/fleet/counts.ts";
import { type BundleState, severity, worstState } from "../../functions/lib/fleet/state.ts";
import { byBytes } from "../../functions/lib/json.ts";
import { refKey } from "../../functions/lib/kube/kind.ts";
import type { WellFormed } from "../../functions/lib/slice/view.ts";
import type { RepoObjects } from "./gather.ts";
import type { Cluster, Deployment } from "./views.ts";

const SILENT_AFTER_CHECK_INS = 3;
const ETCD_LIMIT_BYTES = 1.5 * 2 ** 20;
const NEAR_LIMIT_BYTES = 2 ** 20;

export interface Warning {
  readonly type:
    | "agent-silent"
    | "commit-not-applied"
    | "deploy-error"
    | "bundle-behind"
    | "status-size"
    | "incomplete";
  readonly message: string;
}

export interface ClusterPicture {
  readonly namespace: string;
  readonly name: string;
  readonly state: BundleState;
  /** Null where Fleet reports no counts. */
  readonly resourceCounts: ResourceCounts | null;
  /** What the deployments' labels name. No field of Fleet's says which commit is running. */
  readonly wantedCommits: readonly string[];
  readonly lastCheckIn: string | null;
  readonly resources: Deployment["resources"];
  readonly warnings: readonly Warning[];
}

export interface Picture {
  readonly kind: string;
  readonly namespace: string | undefined;
  readonly name: string;
  readonly commit: string | null;
  /** The time that check-ins are judged against. */
  readonly asOf: string;
  readonly warnings: readonly Warning[];
  /** Worst first. */
  readonly clusters: readonly ClusterPicture[];
}

export interface Clock {
  readonly asOf: number;
  readonly checkInMs: number;
}

/** Saved objects do not say when they were saved; it was no earlier than the latest time in them. */
export function latestTimeIn({ repo, deployments, clusters }: RepoObjects): number | undefined {
  const times = [
    ...repo.fields.times,
    ...deployments.flatMap(({ fields }) => fields.times),
    ...clusters.map(({ fields }) => fields.lastSeen),
  ];
  return times.reduce<number>((latest, time) => Math.max(latest, time ?? 0), 0) || undefined;
}

export function pictureOf(objects: RepoObjects, clock: Clock): Picture {
  const { kind, repo, deployments } = objects;
  const agents = new Map(objects.clusters.map((cluster) => [refKey(cluster), cluster.fields]));
  const byCluster = groupBy(deployments, ({ fields }) => `${fields.clusterNamespace}/${fields.cluster}`);
  const clusters = [...byCluster]
    .sort(([a], [b]) => byBytes(a, b))
    .map(([key, onCluster]) => clusterPicture(onCluster, agents.get(key), clock))
    .sort(
      (a, b) => severity(b.state) - severity(a.state) || Number(b.warnings.length > 0) - Number(a.warnings.length > 0),
    );
  return {
    kind,
    namespace: repo.namespace,
    name: repo.name,
    commit: repo.fields.commit ?? null,
    asOf: new Date(clock.asOf).toISOString(),
    warnings: repoWarnings(objects),
    clusters,
  };
}

export function shortCommit(commit: string): string {
  return /^[0-9a-f]{40,64}$/.test(commit) ? commit.slice(0, 12) : commit;
}

function repoWarnings({ repo, bundles, gaps }: RepoObjects): Warning[] {
  const { commit, bytes } = repo.fields;
  const warnings: Warning[] = gaps.map((message) => ({ type: "incomplete", message }));
  for (const { name, fields } of bundles.toSorted((a, b) => byBytes(a.name, b.name))) {
    if (commit === undefined || fields.commit === commit) continue;
    const at = fields.commit ? `is at ${shortCommit(fields.commit)}` : "names no commit";
    warnings.push({ type: "bundle-behind", message: `Bundle ${name} ${at}, behind the repo's ${shortCommit(commit)}` });
  }
  if (bytes >= NEAR_LIMIT_BYTES) {
    const percent = Math.round((100 * bytes) / ETCD_LIMIT_BYTES);
    const message = `the object is at ${percent}% of etcd's default 1.5 MiB limit, past which its status cannot be updated`;
    warnings.push({ type: "status-size", message });
  }
  return warnings;
}

function clusterPicture(
  onCluster: NonEmpty<WellFormed<Deployment>>,
  agent: Cluster | undefined,
  clock: Clock,
): ClusterPicture {
  const deployments = onCluster.toSorted((a, b) => byBytes(a.name, b.name));
  const state = worstState(deployments.map(({ fields }) => fields.state)) ?? "Ready";
  const counts = deployments.flatMap(({ fields }) => fields.resourceCounts ?? []);
  return {
    namespace: onCluster[0].fields.clusterNamespace,
    name: onCluster[0].fields.cluster,
    state,
    resourceCounts: counts.length > 0 ? sumResourceCounts(counts) : null,
    wantedCommits: [...new Set(deployments.flatMap(({ fields }) => fields.commit ?? []))],
    lastCheckIn: agent?.lastSeen ? new Date(agent.lastSeen).toISOString() : null,
    resources: deployments.flatMap(({ fields }) => fields.resources),
    warnings: [...silence(state, agent, clock), ...deployments.flatMap(deploymentWarnings)],
  };
}

function silence(state: BundleState, agent: Cluster | undefined, { asOf, checkInMs }: Clock): Warning[] {
  if (!agent || asOf - (agent.lastSeen ?? 0) < SILENT_AFTER_CHECK_INS * checkInMs) return [];
  const how = agent.lastSeen
    ? `has been silent for ${Math.floor((asOf - agent.lastSeen) / 60_000)} minutes`
    : "has never checked in";
  return [{ type: "agent-silent", message: `shows ${state}, but its agent ${how}` }];
}

function deploymentWarnings({ name, fields }: WellFormed<Deployment>): Warning[] {
  const { bundle = name, commit, upToDate, heldBack, error } = fields;
  const warnings: Warning[] = [];
  if (commit !== undefined && !upToDate) {
    const message = `${bundle} is labelled ${shortCommit(commit)} but has not applied it${heldBack ? ` (${heldBack})` : ""}`;
    warnings.push({ type: "commit-not-applied", message });
  }
  if (error !== undefined) warnings.push({ type: "deploy-error", message: `${bundle}: ${error}` });
  return warnings;
}
