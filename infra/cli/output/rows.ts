import type { BundleDeployment } from "../../../functions/lib/fleet/bundle-deployment.ts";
import { type ResourceCounts, sumResourceCounts } from "../../../functions/lib/fleet/counts.ts";
import { BUNDLE } from "../../../functions/lib/fleet/kinds.ts";
import { type BundleState, severity, worstState } from "../../../functions/lib/fleet/state.ts";
import { byBytes } from "../../../functions/lib/json.ts";
import { byCause } from "../../../functions/lib/judge/causes.ts";
import { type Finding, isTrouble } from "../../../functions/lib/judge/finding.ts";
import type { Judgement } from "../../../functions/lib/judge/judge.ts";
import type { Placement } from "../../../functions/lib/judge/rules/placements.ts";
import type { Owner } from "../../../functions/lib/judge/steps.ts";
import type { Subject } from "../../../functions/lib/judge/subject.ts";

/** Some deployments as one row of a detail view. */
export interface Row {
  /** The worst of their states in Fleet. */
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
  owner?: Owner,
): Row {
  const counts = deployments.flatMap((one) => one.resourceCounts ?? one.listedCounts?.counts ?? []);
  return {
    state: worstState([...deployments.map(({ state }) => state), ...reported]) ?? "Pending",
    counts: counts.length > 0 ? sumResourceCounts(counts) : undefined,
    countsExact: deployments.every(({ listedCounts }) => listedCounts?.exact ?? true),
    findings: byCause(findings, owner),
    deployments: deployments.toSorted((a, b) => byBytes(a.name, b.name)),
  };
}

function worstFirst(a: Row, b: Row): number {
  return (
    Number(b.findings.some(isTrouble)) - Number(a.findings.some(isTrouble)) || severity(b.state) - severity(a.state)
  );
}

export function clusterRows({ rollout }: Judgement): ClusterRow[] {
  const key = ({ placement }: ClusterRow): string => `${placement.namespace}/${placement.displayName}`;
  return rollout.clusters
    .map((placement) => {
      const { deployments, findings, obstacles, reportedStates } = placement;
      const steps = obstacles.map(({ finding }) => finding).filter(({ type }) => type === "pending");
      return {
        ...rowOf(deployments, findings.length === 0 ? steps : findings, reportedStates, rollout.owner),
        placement,
      };
    })
    .sort((a, b) => worstFirst(a, b) || Number(a.placement.live) - Number(b.placement.live) || byBytes(key(a), key(b)));
}

export function deploymentRows(judged: ReadonlyMap<BundleDeployment, readonly Finding[]>): DeploymentRow[] {
  return [...judged]
    .map(([deployment, findings]) => {
      const owner = deployment.owners.find(({ kind }) => kind !== BUNDLE.kind) ?? deployment.owners[0];
      return { ...rowOf([deployment], findings), deployment, owner };
    })
    .sort((a, b) => worstFirst(a, b) || byBytes(a.deployment.name, b.deployment.name));
}

/** A row with troubles shows only those, and not the steps that they delay. */
export function mainFindings({ findings }: Row): readonly Finding[] {
  return findings.some(isTrouble) ? findings.filter(isTrouble) : findings;
}
