import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER } from "../../fleet/kinds.ts";
import { latest } from "../../fleet/message.ts";
import { clusterIn } from "../../fleet/resources.ts";
import { Store } from "../../store/store.ts";
import { STALL_MS } from "../clock.ts";
import { awaited, blocked, deleting, type Finding, type Obstacle, pending, planned, progressing } from "../finding.ts";
import { absenceOf, subjectOf } from "../subject.ts";
import { holdsOf, isClean, targetsOutsidePartitions, unprocessed, withoutLeftovers } from "./bundle.ts";
import { Children } from "./children.ts";
import { stopsOf } from "./cluster.ts";
import type { Context } from "./context.ts";
import { type RolloutContext, standingOf, surroundingsIn } from "./deployment.ts";
import { overlookedMembers } from "./groups.ts";
import { holdBack, type Placement, type Placements } from "./placements.ts";
import { summaryFindings } from "./resources.ts";

export interface Survey extends RolloutContext {
  readonly placements: Placements;
  /** The clusters that count, where not all do. */
  readonly chosen: readonly Cluster[] | undefined;
}

/** How far one Bundle has reached its targets. */
export interface Reach {
  /** What keeps it from each cluster, or from no one cluster. */
  readonly obstacles: (readonly [Obstacle, Placement?])[];
  /** Its targets less its deployments. Below zero where some deployments have outlived their targeting. */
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
  survey: Survey,
): void {
  const pause = bundle && pauseOf(bundle);
  for (const deployment of deployments.filter(({ deletion }) => !deletion)) {
    const placement = survey.placements.add(deployment);
    const { cluster, stop } = placement;
    const { findings, has } = standingOf(deployment, { bundle, cluster, staged: false, stop: pause ?? stop }, survey);
    holdBack(placement, has).findings.push(...findings);
  }
}

/** Places the deployments of a Bundle that Fleet has processed. */
export function reachOf(bundle: Bundle, all: readonly BundleDeployment[], survey: Survey): Reach {
  const { clock, placements } = survey;
  const deployments = withoutLeftovers(
    bundle,
    all.filter(({ deletion }) => !deletion),
  );
  const [pause, surroundingsOf] = [pauseOf(bundle), surroundingsIn(bundle, deployments, clock)];
  const present = new Set<Placement>();
  const undone: [Obstacle, Placement][] = [];
  for (const deployment of deployments) {
    const placement = placements.add(deployment);
    const surroundings = surroundingsOf(deployment, placement.cluster, pause ?? placement.stop);
    const { obstacle, findings, has } = standingOf(deployment, surroundings, survey);
    present.add(placement);
    placement.findings.push(...findings);
    if (obstacle) undone.push([obstacle, holdBack(placement, has)]);
  }

  const missing = bundle.desiredReady - deployments.length;
  if (missing > 0)
    return { obstacles: [...undone, ...missingTargets(bundle, missing, present, survey)], missing, present };
  const overlooked = overlookedTargets(bundle, deployments, survey);
  // A deployment can outlive its targeting, so enough of them being done is all that can be asked.
  if (isClean(bundle) && deployments.length - undone.length >= bundle.desiredReady)
    return { obstacles: overlooked, missing, present };
  const own = undone.length > 0 ? undone : [[uncounted(bundle, deployments, survey)] as const];
  return { obstacles: [...own, ...overlooked], missing, present };
}

/** Every deployment is done, and the Bundle does not say so. */
function uncounted(
  bundle: Bundle,
  deployments: readonly BundleDeployment[],
  { clock, store, graceMs }: Survey,
): Obstacle {
  const outside = targetsOutsidePartitions(bundle) > 0 ? holdsOf(bundle, clock).unstaged : undefined;
  if (outside) return blocked(outside);
  // Fleet does not count again after a commit and its revert while an agent was away, and it can miss quick agents'
  // reports. An agent that is still applying the reverted commit looks the same until Helm's time is up.
  const isAway =
    !deployments.every(({ answered }) => answered) &&
    bundle.nonReadyTargets.some(
      ({ name }) => (store.table(CLUSTER).get(clusterIn(name))?.lastSeen ?? 0) < (bundle.since ?? 0),
    );
  const extraMs = deployments.reduce((most, { helmTimeoutMs }) => Math.max(most, helmTimeoutMs), isAway ? STALL_MS : 0);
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
  { store, clock, placements }: Survey,
): [Obstacle, Placement][] {
  return overlookedMembers(bundle, deployments, store).map(({ cluster, group }) => {
    const placement = placements.named(cluster);
    const obstacle = awaited(
      `deploy ${bundle.name} to this member of the group ${group.name} (a forced update makes it look)`,
      latest([group.editedAt, cluster.editedAt]),
      clock,
    );
    placement.findings.push(obstacle.finding);
    return [obstacle, holdBack(placement)];
  });
}

/** Targets with no deployment in sight. The Bundle's summary names the first ten that are not Ready. */
function missingTargets(
  bundle: Bundle,
  missing: number,
  present: ReadonlySet<Placement>,
  survey: Survey,
): Reach["obstacles"] {
  const { store, clock, placements, chosen } = survey;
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

/** What is wrong with one deployment, judged by its Bundle where that is in sight. Its cluster's own state is left out. */
export function deploymentFindings(deployment: BundleDeployment, cluster: Cluster, outer: Context): Finding[] {
  const { store, clock } = outer;
  const context = { ...outer, settled: false, children: new Children(new Store(), () => undefined, false) };
  const { namespace, name = "" } = deployment.owners.find(({ kind }) => kind === BUNDLE.kind) ?? {};
  const bundle = store.table(BUNDLE).get({ namespace, name });
  const [stop] = stopsOf(cluster, context);
  if (deployment.deletion) return [deleting(deployment.name, deployment.deletion, clock)];
  if (!bundle) return [...standingOf(deployment, { bundle, cluster, staged: true, stop }, context).findings];

  const [pause, unready] = [pauseOf(bundle), unprocessed(bundle, clock)];
  const beside = store.table(BUNDLE_DEPLOYMENT).ownedBy(subjectOf(BUNDLE.kind, bundle));
  const surroundings = unready
    ? { bundle, cluster, staged: false, stop }
    : surroundingsIn(bundle, beside, clock)(deployment, cluster, pause ?? stop);
  const { obstacle, findings } = standingOf(deployment, surroundings, context);
  const step = findings.length === 0 && !unready && obstacle?.finding.type === "pending" ? obstacle.finding : undefined;
  return [...findings, ...[unready?.finding, pause, step].filter((finding) => finding !== undefined)];
}
