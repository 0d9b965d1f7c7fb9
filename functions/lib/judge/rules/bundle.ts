import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import { latest } from "../../fleet/message.ts";
import type { Clock } from "../clock.ts";
import {
  blocked,
  deleting,
  type Finding,
  generalised,
  type Obstacle,
  planned,
  progressing,
  transient,
  trouble,
  waitingForFleet,
} from "../finding.ts";
import { bareVersion, isExactVersion, isSameVersion } from "./version.ts";

function isChart({ owners }: Bundle): boolean {
  return owners.some(({ kind }) => kind === "HelmOp");
}

/** The commit, or for a HelmOp the chart version, that a Bundle carries. */
export function revisionOf(bundle: Bundle): string {
  return isChart(bundle) ? bareVersion(bundle.chartVersion) : (bundle.commit ?? "");
}

/** Why Fleet has not processed the Bundle. Until it has, the Bundle's counts describe earlier content. */
export function unprocessed(bundle: Bundle, clock: Clock): Obstacle | undefined {
  const { name, error, since, problem, deletion, editedAt } = bundle;
  if (problem) return progressing(trouble("incomplete", `Bundle ${name} is malformed: ${problem}`));
  if (deletion) return progressing(deleting(`Bundle ${name}`, deletion, clock));
  if (error !== undefined) {
    const finding = trouble("bundle-error", `Fleet cannot process Bundle ${name}: ${error}`, since);
    const cause = `Fleet cannot process Bundle *: ${generalised(error, name)}`;
    const timed = { key: `bundle-error ${name} ${bundle.digest}`, from: latest([since, editedAt]), ofContent: true };
    return { verdict: "failing", finding: { ...finding, cause, about: { bundle: name } }, timed };
  }
  if (!bundle.unprocessed && bundle.observed) return undefined;
  // On Fleet 0.10 to 0.12 some errors leave no other trace.
  return waitingForFleet(`process Bundle ${name}`, editedAt ?? (bundle.observed ? undefined : bundle.createdAt), clock);
}

/** Fleet never updates a target that is in no partition. */
export function targetsOutsidePartitions({ partitions, desiredReady }: Bundle): number {
  const inside = partitions.reduce((total, { count }) => total + count, 0);
  return partitions.length === 0 ? 0 : Math.max(desiredReady - inside, 0);
}

/**
 * Fleet counts every target as having applied the content. Before 0.16 the summary alone calls a target Ready that a
 * held rollout has not reached. A Modified target is judged by its deployment.
 */
export function isClean(bundle: Bundle): boolean {
  return (
    bundle.ready + bundle.modified === bundle.desiredReady &&
    bundle.unavailablePartitions === 0 &&
    bundle.partitions.every(({ unavailable }) => unavailable === 0) &&
    targetsOutsidePartitions(bundle) === 0
  );
}

/** Whether a deployment has the Bundle's commit and manifests. It cannot detect a change of options only. */
export function carriesContent(deployment: BundleDeployment, bundle: Bundle): boolean {
  if (isChart(bundle)) return isSameVersion(deployment.stagedChartVersion, bundle.chartVersion);
  return deployment.commit === bundle.commit && deployment.stagedContent.startsWith(bundle.content);
}

/** A HelmOp's target can have a chart version of its own. Fleet copies a range there, and never resolves it. */
export function otherVersion(deployment: BundleDeployment, bundle: Bundle): Obstacle | undefined {
  const { name, stagedChartVersion: version } = deployment;
  if (!isChart(bundle) || version === "" || carriesContent(deployment, bundle)) return undefined;
  if (bundle.targetChartVersions.includes(version) && isExactVersion(version))
    return blocked(planned("revision-ignored", `${name}: its target is pinned to version ${version}`));
  const message = `${name}: its target has Helm options of its own, so it keeps the range ${version} and gets no new version; give the HelmOp an exact version`;
  const isRange =
    !isExactVersion(version) && (bundle.targetChartVersions.includes(version) || /[x*^~<>|]/i.test(version));
  return isRange ? blocked(trouble("revision-ignored", message)) : undefined;
}

/** Drops deployments that are no longer targeted. Under a clean Bundle, they are the ones that Fleet has not updated. */
export function withoutLeftovers(bundle: Bundle, deployments: BundleDeployment[]): BundleDeployment[] {
  if (deployments.length <= bundle.desiredReady || !isClean(bundle)) return deployments;
  const updated = deployments.filter((deployment) => carriesContent(deployment, bundle));
  return updated.length >= bundle.desiredReady ? updated : deployments;
}

export function hasStopped(bundle: Bundle): boolean {
  return bundle.unavailablePartitions > bundle.maxUnavailablePartitions;
}

/** Fleet walks the partitions in order, and stops after the one that makes too many of them unavailable. */
function targetsWalked({ partitions, maxUnavailablePartitions }: Bundle): number {
  let [walked, unavailable] = [0, 0];
  for (const { count, behind, maxUnavailable } of partitions) {
    walked += count;
    if (behind > maxUnavailable && ++unavailable > maxUnavailablePartitions) return walked;
  }
  // The partitions were counted before the walk, and do not show where it stopped.
  return partitions[0]?.count ?? 0;
}

/** Returns a test of whether Fleet has provably staged a processed Bundle's current content on a deployment. */
export function stagedPredicate(
  bundle: Bundle,
  deployments: readonly BundleDeployment[],
): (deployment: BundleDeployment) => boolean {
  const carries = (deployment: BundleDeployment): boolean => carriesContent(deployment, bundle);
  // Fleet updates a Bundle's counts before its deployments. Their labels can stay stale, so compare the content hash.
  const hasContent = ({ stagedContent }: BundleDeployment): boolean =>
    stagedContent.length !== bundle.content.length || stagedContent === bundle.content;
  if (isClean(bundle)) return isChart(bundle) ? (one) => one.stagedChartVersion === "" || carries(one) : hasContent;
  // A deployment that the walk did not reach gets the new label all the same.
  const someUnreached = hasStopped(bundle) && deployments.filter(carries).length > targetsWalked(bundle);
  return someUnreached || targetsOutsidePartitions(bundle) > 0 ? () => false : carries;
}

export interface Holds {
  /** Holds the targets that Fleet has not staged. */
  readonly unstaged: Finding | undefined;
  /** Holds those that it has staged and not released. */
  readonly unreleased: Finding | undefined;
}

export function holdsOf(bundle: Bundle, clock: Clock): Holds {
  const { name, since, partitions } = bundle;
  const held = (why: string): Finding => ({
    ...transient("rollout-held", `${name} is held: ${why}`, since, clock.hasLasted(since)),
    cause: `${name} is held: ${why.replace(/has [\d,]+ unavailable/, "has too many unavailable")}`,
  });
  const over = ({ unavailable, maxUnavailable }: Bundle | Bundle["partitions"][number], what: string): Finding =>
    held(
      unavailable > 0
        ? `${what} has ${unavailable} unavailable, and maxUnavailable is ${maxUnavailable}`
        : `${what} lets no more clusters be unavailable`,
    );

  if (hasStopped(bundle)) {
    const first = partitions.find(({ behind, maxUnavailable }) => behind > maxUnavailable);
    const hold = first
      ? over({ ...first, unavailable: first.behind }, `partition ${first.name}`)
      : held("too many partitions are unavailable");
    return { unstaged: hold, unreleased: hold };
  }
  const full = partitions.find(({ count, unavailable, maxUnavailable }) => count > 0 && unavailable >= maxUnavailable);
  const limit = bundle.unavailable >= bundle.maxUnavailable ? over(bundle, "the Bundle") : undefined;
  const outside = targetsOutsidePartitions(bundle);
  return {
    unstaged: outside > 0 ? held(`its partitions leave out ${outside} of its targets`) : undefined,
    unreleased: limit ?? (full && over(full, `partition ${full.name}`)),
  };
}
