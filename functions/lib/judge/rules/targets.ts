import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER } from "../../fleet/kinds.ts";
import { latest } from "../../fleet/message.ts";
import { clusterIn } from "../../fleet/resources.ts";
import { Store } from "../../store/store.ts";
import { STALL_MS } from "../clock.ts";
import {
  blocked,
  deleting,
  type Finding,
  type Obstacle,
  pending,
  planned,
  progressing,
  waitingForFleet,
} from "../finding.ts";
import { absenceOf, subjectOf } from "../subject.ts";
import { holdsOf, isClean, targetsOutsidePartitions, unprocessed, withoutLeftovers } from "./bundle.ts";
import { Children } from "./children.ts";
import { stopsOf } from "./cluster.ts";
import type { Context } from "./context.ts";
import { assess, inputsIn, type RolloutContext } from "./deployment.ts";
import { overlookedMembers } from "./groups.ts";
import { holdBack, type Placement, type Placements } from "./placements.ts";
import { summaryFindings } from "./resources.ts";

export interface TargetContext extends RolloutContext {
  readonly placements: Placements;
  /** The clusters that count, where not all do. */
  readonly chosen: readonly Cluster[] | undefined;
}

/** How far one Bundle has reached its targets. */
export interface BundleProgress {
  /** Each with its cluster, if it has one. */
  readonly obstacles: (readonly [Obstacle, Placement?])[];
  /** Targets minus deployments. Negative if some deployments are no longer targeted. */
  readonly missing: number;
  /** The clusters on which it has a deployment. */
  readonly present: ReadonlySet<Placement>;
}

export function pauseOf({ paused, name }: Bundle): Finding | undefined {
  return paused ? planned("paused", `Bundle ${name} is paused`) : undefined;
}

/** For deployments that cannot have the wanted content, as their Bundle is not processed or is gone. */
export function placeUnstaged(
  deployments: readonly BundleDeployment[],
  bundle: Bundle | undefined,
  context: TargetContext,
): void {
  const pause = bundle && pauseOf(bundle);
  for (const deployment of deployments.filter(({ deletion }) => !deletion)) {
    const placement = context.placements.add(deployment);
    const { cluster, stop } = placement;
    const { findings, has } = assess(deployment, { bundle, cluster, staged: false, stop: pause ?? stop }, context);
    holdBack(placement, has).findings.push(...findings);
  }
}

/** Assesses the deployments of a Bundle that Fleet has processed, and adds each to its cluster. */
export function progressOf(bundle: Bundle, all: readonly BundleDeployment[], context: TargetContext): BundleProgress {
  const { clock, placements } = context;
  const deployments = withoutLeftovers(
    bundle,
    all.filter(({ deletion }) => !deletion),
  );
  const [pause, inputsOf] = [pauseOf(bundle), inputsIn(bundle, deployments, clock)];
  const present = new Set<Placement>();
  const unfinished: [Obstacle, Placement][] = [];
  for (const deployment of deployments) {
    const placement = placements.add(deployment);
    const inputs = inputsOf(deployment, placement.cluster, pause ?? placement.stop);
    const { obstacle, findings, has } = assess(deployment, inputs, context);
    present.add(placement);
    placement.findings.push(...findings);
    if (obstacle) unfinished.push([obstacle, holdBack(placement, has)]);
  }

  const missing = bundle.desiredReady - deployments.length;
  if (missing > 0)
    return { obstacles: [...unfinished, ...missingTargets(bundle, missing, present, context)], missing, present };
  const overlooked = overlookedTargets(bundle, deployments, context);
  // Some deployments may no longer be targeted, so it is enough that as many are done as there are targets.
  if (isClean(bundle) && deployments.length - unfinished.length >= bundle.desiredReady)
    return { obstacles: overlooked, missing, present };
  const own = unfinished.length > 0 ? unfinished : [[staleCounts(bundle, deployments, context)] as const];
  return { obstacles: [...own, ...overlooked], missing, present };
}

/** Every deployment is done, but the Bundle's counts are stale. */
function staleCounts(
  bundle: Bundle,
  deployments: readonly BundleDeployment[],
  { clock, store, graceMs }: TargetContext,
): Obstacle {
  const outside = targetsOutsidePartitions(bundle) > 0 ? holdsOf(bundle, clock).unstaged : undefined;
  if (outside) return blocked(outside);
  // Fleet does not count again after a commit and its revert while an agent was away, and it can miss quick agents'
  // reports. An agent that is still applying the reverted commit looks the same until Helm's timeout.
  const wasOffline =
    !deployments.every(({ reportedSinceSpec }) => reportedSinceSpec) &&
    bundle.nonReadyTargets.some(
      ({ name }) => (store.table(CLUSTER).get(clusterIn(name))?.lastSeen ?? 0) < (bundle.since ?? 0),
    );
  const extraMs = deployments.reduce(
    (most, { helmTimeoutMs }) => Math.max(most, helmTimeoutMs),
    wasOffline ? STALL_MS : 0,
  );
  const from = latest([bundle.since, bundle.editedAt, ...deployments.map(({ since }) => since)]);
  const finding = pending(`Bundle ${bundle.name} does not count all of its targets as ready yet`);
  return {
    verdict: "doubt",
    finding,
    timed: { key: `count ${bundle.name}`, from, limitMs: graceMs + extraMs },
  };
}

function overlookedTargets(
  bundle: Bundle,
  deployments: readonly BundleDeployment[],
  { store, clock, placements }: TargetContext,
): [Obstacle, Placement][] {
  return overlookedMembers(bundle, deployments, store).map(({ cluster, group }) => {
    const placement = placements.named(cluster);
    const obstacle = waitingForFleet(
      `deploy ${bundle.name} to this member of the group ${group.name} (a forced update makes it look)`,
      latest([group.editedAt, cluster.editedAt]),
      clock,
    );
    placement.findings.push(obstacle.finding);
    return [obstacle, holdBack(placement)];
  });
}

/** Targets whose deployment is missing or cannot be read. The Bundle's summary names the first ten that are not Ready. */
function missingTargets(
  bundle: Bundle,
  missing: number,
  present: ReadonlySet<Placement>,
  context: TargetContext,
): BundleProgress["obstacles"] {
  const { store, clock, placements, chosen } = context;
  const { name, desiredReady, since } = bundle;
  const unseen = absenceOf(store, BUNDLE_DEPLOYMENT) !== undefined;
  if (unseen && isClean(bundle) && bundle.modified === 0) return [];

  const hold = pauseOf(bundle) ?? (isClean(bundle) ? undefined : holdsOf(bundle, clock).unstaged);
  const waiting = (message: string): Obstacle => (hold ? blocked(hold) : progressing(message));
  const absent = new Map<Placement, Obstacle>();
  for (const entry of bundle.nonReadyTargets) {
    const placement = placements.named(clusterIn(entry.name));
    if (present.has(placement)) continue;
    const message = `${name} ${unseen ? `is ${entry.state}` : "has no deployment here yet"}`;
    const obstacle = placement.stop?.health === "suspended" ? blocked(placement.stop) : waiting(message);
    absent.set(placement, obstacle);
    placement.reportedStates.push(entry.state);
    placement.findings.push(obstacle.finding, ...summaryFindings(name, entry, since, clock));
  }

  const unnamed = missing - absent.size;
  for (const cluster of chosen ?? []) {
    const placement = placements.named(cluster);
    if (!present.has(placement) && !absent.has(placement))
      absent.set(placement, waiting(`${name} lacks deployments, and this may be one of its targets`));
  }
  const obstacles = [...absent].map(([placement, obstacle]) => [obstacle, placement] as const);
  if (chosen || unnamed <= 0) return obstacles;
  const count = `${missing.toLocaleString("en-US")} of its ${desiredReady.toLocaleString("en-US")} targets`;
  return [
    ...obstacles,
    [waiting(`${name} ${unseen ? "is not ready everywhere" : `has no deployment yet on ${count}`}`)],
  ];
}

/**
 * What is wrong with one deployment, judged against its Bundle if that can be read. Its cluster's own state is left
 * out.
 */
export function deploymentFindings(deployment: BundleDeployment, cluster: Cluster, outer: Context): Finding[] {
  const { store, clock } = outer;
  const context = { ...outer, settled: false, children: new Children(new Store(), () => undefined, false) };
  const { namespace, name = "" } = deployment.owners.find(({ kind }) => kind === BUNDLE.kind) ?? {};
  const bundle = store.table(BUNDLE).get({ namespace, name });
  const [stop] = stopsOf(cluster, context);
  if (deployment.deletion) return [deleting(deployment.name, deployment.deletion, clock)];
  if (!bundle) return [...assess(deployment, { bundle, cluster, staged: true, stop }, context).findings];

  const [pause, bundleObstacle] = [pauseOf(bundle), unprocessed(bundle, clock)];
  const siblings = store.table(BUNDLE_DEPLOYMENT).ownedBy(subjectOf(BUNDLE.kind, bundle));
  const inputs = bundleObstacle
    ? { bundle, cluster, staged: false, stop }
    : inputsIn(bundle, siblings, clock)(deployment, cluster, pause ?? stop);
  const { obstacle, findings } = assess(deployment, inputs, context);
  const step =
    findings.length === 0 && !bundleObstacle && obstacle?.finding.type === "pending" ? obstacle.finding : undefined;
  return [...findings, ...[bundleObstacle?.finding, pause, step].filter((finding) => finding !== undefined)];
}
