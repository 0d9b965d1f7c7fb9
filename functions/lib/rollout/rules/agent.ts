import ms from "ms";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import type { Table } from "../../store/table.ts";
import type { Clock } from "../clock.ts";
import { type Finding, trouble } from "../finding.ts";

const DISPLAY_NAME_LABEL = "management.cattle.io/cluster-display-name";

/** The name that people know it by. Rancher's own names are like `c-m-4kq7x2vd`. */
export function displayName(cluster: Cluster): string {
  return cluster.labels[DISPLAY_NAME_LABEL] || cluster.name;
}

/** Its namespace tells in every release. Its labels, from Fleet 0.8, serve where the Cluster's status does not. */
export function clusterOf({ namespace, cluster }: BundleDeployment, clusters: Table<Cluster>): Cluster | undefined {
  const labelled = clusters.get(cluster);
  if (labelled?.deploymentNamespace === namespace) return labelled;
  return clusters.ownedBy({ namespace })[0] ?? labelled;
}

/** A new cluster's agent can deploy before its first check-in, so it is given as long as any other. */
export function isSilent(cluster: Cluster, clock: Clock): boolean {
  return clock.missedCheckIns(cluster.lastSeen ?? cluster.createdAt ?? 0);
}

export function agentTrouble(cluster: Cluster, clock: Clock): Finding | undefined {
  const { lastSeen, createdAt, problem } = cluster;
  if (problem) return trouble("incomplete", `the Cluster is malformed: ${problem}`);
  if (lastSeen === undefined) return trouble("agent-silent", "its agent has never checked in", createdAt);
  if (!isSilent(cluster, clock)) return undefined;
  const message = `its agent has been silent for ${ms(clock.now - lastSeen, { long: true })}`;
  return { ...trouble("agent-silent", message, lastSeen), cause: "its agent is silent" };
}
