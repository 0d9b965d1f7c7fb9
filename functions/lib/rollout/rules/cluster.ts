import ms, { type StringValue } from "ms";
import { MAY_BE_OFFLINE } from "../../fleet/annotations.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import { CLUSTER, CLUSTER_GROUP } from "../../fleet/kinds.ts";
import { deleting, type Finding, generalised, isTrouble, passing, planned, trouble } from "../finding.ts";
import type { Tables } from "../subject.ts";
import type { Context } from "./context.ts";
import { isMember } from "./groups.ts";

const MISSED_CHECK_INS = 3;
const PAUSED = planned("paused", "the cluster is paused");

/** Its namespace tells in every release. Its labels, from Fleet 0.8, serve where the Cluster's status does not. */
export function clusterOf({ namespace, cluster }: BundleDeployment, store: Tables): Cluster | undefined {
  const clusters = store.table(CLUSTER);
  const labelled = clusters.get(cluster);
  if (labelled?.deploymentNamespace === namespace) return labelled;
  return clusters.ownedBy({ namespace })[0] ?? labelled;
}

/** A new cluster's agent can deploy before its first check-in, so it is given as long as any other. */
export function isSilent({ lastSeen, createdAt }: Cluster, { clock, settings }: Context): boolean {
  return clock.isPast((lastSeen ?? createdAt ?? 0) + MISSED_CHECK_INS * settings.checkInMs);
}

function isAgentless({ namespace, name }: Cluster, { settings }: Context): boolean {
  return name === "local" && namespace === settings.agentlessWorkspace;
}

/** A cluster's own annotation comes first, and then the longest of its groups'. */
function allowanceOf(cluster: Cluster, store: Tables): number | undefined {
  const groups = store.table(CLUSTER_GROUP).inNamespace(cluster.namespace);
  const allowances = groups.flatMap((group) =>
    group.offlineMs !== undefined && isMember(cluster, group) ? group.offlineMs : [],
  );
  return cluster.offlineMs ?? (allowances.length > 0 ? Math.max(...allowances) : undefined);
}

/** Such as `14 hours`, or `90 minutes` where hours would be rounded. */
function exactly(durationMs: number): string {
  const rounded = ms(durationMs, { long: true });
  return ms(rounded as StringValue) === durationMs ? rounded : `${Math.round(durationMs / 60_000)} minutes`;
}

function silence(cluster: Cluster, { store, clock }: Context): Finding {
  const { lastSeen, createdAt } = cluster;
  if (lastSeen === undefined) return trouble("agent-silent", "its agent has never checked in", createdAt);
  const allowedMs = allowanceOf(cluster, store);
  const allowance = allowedMs ? exactly(allowedMs) : "";
  if (allowedMs && !clock.isPast(lastSeen + allowedMs))
    return planned("agent-silent", `it is offline, as it may be for ${allowance}`, lastSeen);
  const plan = allowedMs ? `, past the ${allowance} allowed` : `, and ${MAY_BE_OFFLINE} is not a duration such as 14h`;
  const [length, remark] = [ms(clock.now - lastSeen, { long: true }), allowedMs === undefined ? "" : plan];
  const message = `its agent has been silent for ${length}${remark}`;
  return { ...trouble("agent-silent", message, lastSeen), cause: `its agent is silent${remark}` };
}

/** Why nothing moves on a cluster, if that is so. The first is what a rollout is said to wait for. */
export function stopsOf(cluster: Cluster, context: Context): Finding[] {
  const stops = cluster.paused ? [PAUSED] : [];
  if (cluster.problem) return [...stops, trouble("incomplete", `the Cluster is malformed: ${cluster.problem}`)];
  if (!isSilent(cluster, context)) return stops;
  return [
    ...stops,
    isAgentless(cluster, context) ? trouble("agent-silent", "its agent is switched off") : silence(cluster, context),
  ];
}

/** A cluster's own health speaks of its agent. A bad deployment troubles its source. */
export function clusterFindings(cluster: Cluster, context: Context): Finding[] {
  const { lastSeen, importFault, deletion, name, problem } = cluster;
  if (isAgentless(cluster, context) && isSilent(cluster, context))
    return [planned("agent-silent", "its agent is switched off in Fleet's settings")];
  const findings = stopsOf(cluster, context);
  if (lastSeen === undefined && !problem && !isSilent(cluster, context)) findings.push(silence(cluster, context));
  if (deletion) findings.push(deleting("it", deletion, context.clock));
  if (!importFault) return findings;
  const { message, since } = importFault;
  const lead = "Fleet cannot install its agent";
  const lasted = findings.some(isTrouble) || context.clock.hasStalled(since);
  return [
    {
      ...passing("import-failed", `${lead}: ${message}`, since, lasted),
      cause: `${lead}: ${generalised(message, name)}`,
    },
    ...findings,
  ];
}
