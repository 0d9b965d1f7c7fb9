import type { BundleDeployment } from "../fleet/bundle-deployment.ts";
import type { Cluster } from "../fleet/cluster.ts";
import { type ResourceCounts, sumResourceCounts } from "../fleet/counts.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT } from "../fleet/kinds.ts";
import { type BundleState, severity, worstState } from "../fleet/state.ts";
import { byBytes } from "../json.ts";
import type { Store } from "../store/store.ts";
import { causesOf } from "./causes.ts";
import type { Clock } from "./clock.ts";
import type { Finding } from "./finding.ts";
import { standingOf } from "./rules/deployment.ts";

import type { Placement, Rollout, Subject } from "./rules/rollout.ts";

/** Some deployments as one row of a detail view. */
export interface Row {
  /** Fleet's own word for them. */
  readonly state: BundleState;
  /** Undefined where Fleet neither counts nor lists resources. */
  readonly counts: ResourceCounts | undefined;
  /** False where an old agent's list was cut short, so that `ready` is an upper bound. */
  readonly countsExact: boolean;
  /** Worst first, each once. */
  readonly findings: readonly Finding[];
  readonly deployments: readonly BundleDeployment[];
}

export interface ClusterRow extends Row {
  readonly placement: Placement;
}

export interface DeploymentRow extends Row {
  readonly deployment: BundleDeployment;
  /** Its source, or its Bundle if it has none. */
  readonly owner: Partial<Subject> | undefined;
}

function rowOf(
  deployments: readonly BundleDeployment[],
  findings: readonly Finding[],
  reported: readonly string[] = [],
): Row {
  const counts = deployments.flatMap((one) => one.resourceCounts ?? one.listedCounts?.counts ?? []);
  return {
    state: worstState([...deployments.map(({ state }) => state), ...reported]) ?? "Pending",
    counts: counts.length > 0 ? sumResourceCounts(counts) : undefined,
    countsExact: deployments.every(({ listedCounts }) => listedCounts?.exact ?? true),
    findings: causesOf(findings.map((finding) => ({ finding }))),
    deployments: deployments.toSorted((a, b) => byBytes(a.name, b.name)),
  };
}

function worstFirst(a: Row, b: Row): number {
  const troubled = ({ findings }: Row): number => Number(findings.some((finding) => finding.troubled));
  return troubled(b) - troubled(a) || severity(b.state) - severity(a.state);
}

export function clusterRows({ clusters }: Rollout): ClusterRow[] {
  const key = ({ placement }: ClusterRow): string => `${placement.namespace}/${placement.displayName}`;
  return clusters
    .map((placement) => {
      const { deployments, findings, obstacle } = placement;
      const unexplained = obstacle && obstacle.finding.type === "pending" && findings.length === 0;
      return {
        ...rowOf(deployments, unexplained ? [obstacle.finding] : findings, placement.reportedStates),
        placement,
      };
    })
    .sort((a, b) => worstFirst(a, b) || Number(a.placement.live) - Number(b.placement.live) || byBytes(key(a), key(b)));
}

/** What each of a cluster's deployments says of itself. Whether it has the wanted revision takes its source to tell. */
export function deploymentRows(store: Store, cluster: Cluster, clock: Clock): DeploymentRow[] {
  return store
    .table(BUNDLE_DEPLOYMENT)
    .inNamespace(cluster.deploymentNamespace)
    .map((deployment) => {
      const { findings } = standingOf(deployment, { staged: true, hold: undefined, stop: undefined }, clock);
      const owner = deployment.owners.find(({ kind }) => kind !== BUNDLE.kind) ?? deployment.owners[0];
      return { ...rowOf([deployment], findings), deployment, owner };
    })
    .sort((a, b) => worstFirst(a, b) || byBytes(a.deployment.name, b.deployment.name));
}
