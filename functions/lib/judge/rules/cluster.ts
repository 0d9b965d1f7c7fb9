import ms, { type StringValue } from "ms";
import { MAY_BE_OFFLINE } from "../../fleet/annotations.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import { CLUSTER } from "../../fleet/kinds.ts";
import { deleting, type Finding, generalised, isTrouble, planned, transient, trouble } from "../finding.ts";
import type { Tables } from "../subject.ts";
import type { Context } from "./context.ts";
import { isMember } from "./groups.ts";

const MISSED_CHECK_INS = 3;
export const CHECK_IN_SLACK_MS = 60_000;
const NEW = "it is new, and its agent has yet to check in";
const REINSTALLED = "its agent was installed again, and has not checked in since";
const PAUSED = planned("paused", "the cluster is paused");

/** Finds a deployment's cluster by its namespace, or else by the labels that it has from Fleet 0.8. */
export function clusterOf({ namespace, cluster }: BundleDeployment, store: Tables): Cluster | undefined {
  const clusters = store.table(CLUSTER);
  const labelled = clusters.get(cluster);
  if (labelled?.deploymentNamespace === namespace) return labelled;
  return clusters.ownedBy({ namespace })[0] ?? labelled;
}

/** Its agent has missed a check-in. */
export function isLate({ lastSeen }: Cluster, { clock, settings: { checkInMs } }: Context): boolean {
  return lastSeen !== undefined && clock.isPast(lastSeen + checkInMs + Math.min(checkInMs, CHECK_IN_SLACK_MS));
}

/** Its agent has missed three check-ins, or one if the cluster may be offline. A new agent counts from its install. */
export function isSilent(cluster: Cluster, context: Context): boolean {
  const { lastSeen, installedAt } = cluster;
  const { clock, settings } = context;
  if (clock.isPast((lastSeen ?? installedAt ?? 0) + MISSED_CHECK_INS * settings.checkInMs)) return true;
  const allowedMs = allowanceOf(cluster, context);
  return !!allowedMs && isLate(cluster, context) && !clock.isPast((lastSeen ?? 0) + allowedMs);
}

/** When its silence becomes a trouble, unless its agent checks in first. */
export function troubledFrom(cluster: Cluster, context: Context): number {
  const { lastSeen, installedAt } = cluster;
  if (isAgentless(cluster, context)) return Number.POSITIVE_INFINITY;
  const allowedMs = (lastSeen !== undefined && allowanceOf(cluster, context)) || 0;
  return (lastSeen ?? installedAt ?? 0) + Math.max(MISSED_CHECK_INS * context.settings.checkInMs, allowedMs);
}

function isAgentless({ namespace, name }: Cluster, { settings }: Context): boolean {
  return name === "local" && namespace === settings.agentlessWorkspace;
}

/** How long it may be offline. Its own annotation comes first, and then the longest of its groups'. */
export function allowanceOf(cluster: Cluster, { offlineGroups }: Context): number | undefined {
  if (cluster.offlineMs !== undefined || offlineGroups.length === 0) return cluster.offlineMs;
  const allowances = offlineGroups.flatMap((group) => (isMember(cluster, group) ? (group.offlineMs ?? []) : []));
  return allowances.length > 0 ? Math.max(...allowances) : undefined;
}

/** Such as `14 hours`, or `90 minutes` where hours would be rounded. */
function exactly(durationMs: number): string {
  const rounded = ms(durationMs, { long: true });
  return ms(rounded as StringValue) === durationMs ? rounded : `${Math.round(durationMs / 60_000)} minutes`;
}

function silence(cluster: Cluster, context: Context): Finding {
  const [{ lastSeen, installedAt, wasReinstalled }, { clock }] = [cluster, context];
  if (lastSeen === undefined)
    return trouble("agent-silent", wasReinstalled ? REINSTALLED : "its agent has never checked in", installedAt);
  const allowedMs = allowanceOf(cluster, context);
  const allowance = allowedMs ? exactly(allowedMs) : "";
  if (allowedMs && !clock.isPast(lastSeen + allowedMs))
    return planned("agent-silent", `it is offline, as it may be for ${allowance}`, lastSeen);
  const plan = allowedMs ? `, past the ${allowance} allowed` : `, and ${MAY_BE_OFFLINE} is not a duration such as 14h`;
  const [length, remark] = [ms(clock.now - lastSeen, { long: true }), allowedMs === undefined ? "" : plan];
  const message = `its agent has been silent for ${length}${remark}`;
  return { ...trouble("agent-silent", message, lastSeen), cause: `its agent is silent${remark}` };
}

/** Why a cluster cannot apply anything, such as a pause or a silent agent. The first is given as the reason. */
export function stopsOf(cluster: Cluster, context: Context): Finding[] {
  const stops = cluster.paused ? [PAUSED] : [];
  if (cluster.problem) return [...stops, trouble("incomplete", `the Cluster is malformed: ${cluster.problem}`)];
  if (!isSilent(cluster, context)) return stops;
  return [
    ...stops,
    isAgentless(cluster, context)
      ? trouble("agent-silent", "its agent is switched off")
      : { ...silence(cluster, context), about: { cluster } },
  ];
}

/** A cluster's health is about its agent. A bad deployment counts against its source instead. */
export function clusterFindings(cluster: Cluster, context: Context): Finding[] {
  const { lastSeen, installedAt, wasReinstalled, importFault, deletion, name, problem } = cluster;
  if (isAgentless(cluster, context) && isSilent(cluster, context))
    return [planned("agent-silent", "its agent is switched off in Fleet's settings")];
  const findings = stopsOf(cluster, context);
  if (lastSeen === undefined && !problem && !isSilent(cluster, context))
    findings.push(transient("agent-silent", wasReinstalled ? REINSTALLED : NEW, installedAt, false));
  if (deletion) findings.push(deleting("it", deletion, context.clock));
  if (!importFault) return findings;
  const { message, since } = importFault;
  const lead = "Fleet cannot install its agent";
  const lasted = findings.some(isTrouble) || context.clock.hasStalled(since);
  return [
    {
      ...transient("import-failed", `${lead}: ${message}`, since, lasted),
      cause: `${lead}: ${generalised(message, name)}`,
      about: { cluster },
    },
    ...findings,
  ];
}
