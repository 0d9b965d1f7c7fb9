import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import { type BadResource, isMissingJob } from "../../fleet/resources.ts";
import { refKey } from "../../kube/kind.ts";
import { type Clock, RECURRING_MS } from "../clock.ts";
import {
  blocked,
  type Finding,
  isTrouble,
  type Obstacle,
  pending,
  planned,
  progressing,
  shortCommit,
  trouble,
} from "../finding.ts";
import { nextPart } from "../parts.ts";
import { holdsOf, isClean, otherVersion, stagedPredicate } from "./bundle.ts";
import { type Children, isUnready } from "./children.ts";
import type { Context } from "./context.ts";
import { expireDoubts, isMoving, stuckAt, type Unfinished } from "./patience.ts";
import { isHealthy, type Report, reportOf } from "./report.ts";
import { harmlessIn } from "./resources.ts";

/** What the deployment's Bundle and Cluster say about it. */
export interface DeploymentInputs {
  readonly bundle: Bundle | undefined;
  readonly cluster: Cluster | undefined;
  /** Fleet has given it the Bundle's present content. */
  readonly staged: boolean;
  /** Why the Bundle's rollout does not reach it. */
  readonly hold?: Obstacle | undefined;
  /** Why nothing can be applied: a pause, or a silent agent. The source, Bundle or cluster reports that itself. */
  readonly stop: Finding | undefined;
}

export interface RolloutContext extends Context {
  readonly children: Children;
  /** The rollout of the source's content had finished wherever it could. */
  readonly settled: boolean;
}

export interface Assessment {
  /** Undefined when it is done. */
  readonly obstacle: Obstacle | undefined;
  readonly findings: readonly Finding[];
  /** Whether its cluster has the `wanted` content, what it applied `earlier`, or possibly a `mix`. */
  readonly has: "wanted" | "earlier" | "mix";
}

const DONE: Assessment = { obstacle: undefined, findings: [], has: "wanted" };

/** Returns the inputs for each deployment of a Bundle that Fleet has processed. */
export function inputsIn(
  bundle: Bundle,
  deployments: readonly BundleDeployment[],
  clock: Clock,
): (deployment: BundleDeployment, cluster: Cluster | undefined, stop: Finding | undefined) => DeploymentInputs {
  const isStaged = stagedPredicate(bundle, deployments);
  const holds = isClean(bundle) ? undefined : holdsOf(bundle, clock);
  return (deployment, cluster, stop) => {
    const staged = isStaged(deployment);
    const held = (staged ? undefined : holds?.unstaged) ?? (deployment.released ? undefined : holds?.unreleased);
    const hold = otherVersion(deployment, bundle) ?? (held && stop?.health !== "suspended" ? blocked(held) : undefined);
    return { bundle, cluster, staged, hold, stop };
  };
}

/** Finds all that is wrong with a deployment, and saves its part for the next evaluation. */
export function assess(deployment: BundleDeployment, inputs: DeploymentInputs, context: RolloutContext): Assessment {
  const { name, problem, released, applied, paused, offSchedule, badResources, errors } = deployment;
  const { bundle, cluster, staged, stop } = inputs;
  const { parts, clock, watched, settled } = context;
  if (problem) {
    const finding = trouble("incomplete", `BundleDeployment ${name} is malformed: ${problem}`);
    return { obstacle: progressing(finding), findings: [finding], has: "mix" };
  }

  const known = parts.before(deployment);
  const children = context.children.of(deployment, cluster);
  const harmless = harmlessIn(deployment, bundle).filter((one) => !(known?.jobFailed && isMissingJob(one)));
  const counts = (one: BadResource): boolean =>
    !harmless.includes(one) && !children.some((child) => isUnready(child, one));
  const faults = badResources.filter(counts);
  const [healthy, wanted] = [isHealthy(deployment, faults), staged && released];
  if (wanted && healthy && !known && !paused && children.length === 0) return DONE;

  const idle = stop !== undefined || paused || offSchedule;
  const part = nextPart(known, deployment, { now: clock.now, watched, idle, settled, bundle });
  if (healthy) expireDoubts(part, context);
  const mayBeMixed = part.touched || (applied && part.attempt !== undefined);
  const isProven = healthy && !mayBeMixed && !part.staleReady;
  if (!isProven) parts.keep(part);

  if (wanted && isProven) {
    const { obstacle, findings } = context.children.assess(name, children);
    return { obstacle, findings: [...ownPause(deployment, stop), ...findings], has: "wanted" };
  }
  const has =
    mayBeMixed || (applied && errors?.installed !== undefined) ? "mix" : wanted && applied ? "wanted" : "earlier";
  const { obstacle, findings } = assessUnfinished(
    { deployment, part, cluster, faults, healthy, wanted },
    inputs,
    context,
  );
  return { obstacle, findings, has };
}

interface Facts extends Unfinished, Pick<DeploymentInputs, "staged" | "hold" | "stop"> {
  /** Its agent has been given the wanted content. */
  readonly wanted: boolean;
  readonly healthy: boolean;
  readonly report: Report;
  /** A pause or a schedule in its own spec. */
  readonly plans: readonly Finding[];
  readonly unrestored: Finding | undefined;
  readonly stalled: Finding | undefined;
  readonly unapplied: Finding | undefined;
}

/** The first that gives an obstacle decides. */
const RULES: readonly ((facts: Facts, name: string) => Obstacle | false | undefined)[] = [
  ({ unrestored }) => unrestored && { verdict: "failed", finding: unrestored },
  // Only a healthy report clears a failure. A pause or an offline agent does not.
  ({ wanted, report }) => wanted && report.failure,
  halted,
  ({ hold }) => hold,
  ({ staged }, name) => !staged && progressing(`${name} is not known to have the wanted content`),
  ({ wanted }, name) => !wanted && progressing(`${name} waits for Fleet to release it`),
  ({ report }) => report.delay,
  ({ stalled }) => stalled && progressing(stalled),
  ({ unapplied }) => unapplied && progressing(unapplied),
  ({ deployment }, name) =>
    deployment.copyPending && progressing(`${name} has yet to take a change of its downstreamResources`),
  ({ report }) => report.findings[0] && progressing(report.findings[0]),
  ({ part }, name) =>
    part.attempt && progressing(`${name} was given other content, which its agent may still be applying`),
  ({ healthy }, name) =>
    healthy && progressing(`${name} may be ready only by its agent's report on the content before`),
];

function assessUnfinished(
  unfinished: Pick<Facts, keyof Unfinished | "wanted" | "healthy">,
  { staged, hold, stop }: DeploymentInputs,
  context: Context,
): Pick<Assessment, "obstacle" | "findings"> {
  const { deployment, part, wanted, healthy } = unfinished;
  const { name, released, applied, paused, offSchedule, ids, errors, since } = deployment;
  const idle = part.movedAt === undefined;
  const deadline = wanted && !healthy && !idle ? stuckAt(unfinished, context) : Number.POSITIVE_INFINITY;
  if (!idle) part.stuck ||= context.clock.hasReached(deadline) || undefined;
  // An agent that has stopped as planned leaves its last report, which may be from the middle of a rollout.
  const isPlanned = stop?.health === "suspended" || paused || offSchedule;
  const report = reportOf(unfinished, part.stuck || (!isPlanned && context.clock.hasLasted(since)), context);

  const unapplied = !released || !applied ? notApplied(deployment) : undefined;
  const unrestored = staged && part.touched && ids.staged === ids.applied ? notRestored(deployment) : undefined;
  const isStalled = part.stuck && !applied && !report.findings.some(isTrouble);
  const stalled = isStalled
    ? trouble("stalled", `${name} is not being applied, and no error says why`, part.movedAt)
    : undefined;
  const plans = [
    ...(offSchedule ? [planned("off-schedule", `${name} is outside its cluster's schedule`)] : []),
    ...ownPause(deployment, stop).map((pause) => (unapplied?.health === "suspended" ? unapplied : pause)),
  ];
  // Object.assign, here and below, since a spread would double the time to judge thousands of clusters.
  const facts: Facts = Object.assign(unfinished, { staged, hold, stop, report, plans, unrestored, stalled, unapplied });
  const first =
    RULES.reduce<Obstacle | false | undefined>((found, rule) => found || rule(facts, name), undefined) ||
    progressing(`${name} is not ready`);

  // A deployment that was stuck when its agent stopped stays stuck. A retried error is timed by the grace period instead.
  const isActive = wanted && (idle ? part.stuck : first.verdict !== "blocked");
  const limit = idle ? 0 : first.verdict === "failing" ? Number.POSITIVE_INFINITY : deadline;
  const down = isDown(facts) ? { bundle: name, since: part.movedAt ?? since ?? context.clock.now } : undefined;
  const findings = new Set([unrestored, ...plans, hold?.finding, ...report.findings, stalled, unapplied]);
  const regressed = !part.moving && !errors?.dependency;
  const isBroken = regressed && applied && !idle && (down || first.verdict === "failing");
  const broken = isBroken ? context.timers.spell(refKey(deployment), RECURRING_MS) : undefined;
  return {
    obstacle: Object.assign(first, { regressed, stuckAt: isActive ? limit : undefined, down, broken }),
    findings: [...findings].filter((finding) => finding !== undefined),
  };
}

/** A pause of its Bundle or cluster is reported by that. */
function ownPause({ name, paused }: BundleDeployment, stop: Finding | undefined): Finding[] {
  return paused && stop?.type !== "paused" ? [planned("paused", `${name} is paused`)] : [];
}

/** A pause or a silent agent. Neither excuses a cluster that got the content, and last reported it as unhealthy. */
function halted(facts: Facts): Obstacle | undefined {
  const { stop, plans, wanted, report, part } = facts;
  const halt = stop ?? plans[0];
  if (!halt) return undefined;
  const isScaling = !part.moving && !part.stuck && isMoving(facts);
  const mayBeOwn = ({ type, predates }: Finding): boolean =>
    type !== "dependency" && (!predates || part.errorOf === "unknown");
  const last = wanted && !isScaling ? report.findings.find(mayBeOwn) : undefined;
  if (!last) return blocked(halt);
  const message = `${halt.message}; its last report: ${last.message}`;
  return { ...blocked({ ...halt, message, cause: undefined }), unhealthy: true };
}

/**
 * Workloads of the applied content are in error, are past the progress deadline, or were healthy and have no replica
 * left.
 */
function isDown(facts: Facts): boolean {
  const { deployment, part, faults, report } = facts;
  if (!deployment.applied || !report.findings.some((one) => one.type === "not-ready" && isTrouble(one))) return false;
  return part.stuck === true || faults.some(({ error }) => error) || !isMoving(facts);
}

function notApplied({ name, commit, paused, offSchedule }: BundleDeployment): Finding {
  if (!commit) return pending(`${name} has new content to apply`);
  const why = (paused && " (paused)") || (offSchedule && " (off schedule)") || "";
  const message = `${name} is labelled ${shortCommit(commit)} but has not applied it${why}`;
  return { type: "commit-not-applied", message, health: why ? "suspended" : "progressing" };
}

/** Fleet takes the old content to be in place, since its agent never recorded the new, and so deploys nothing. */
function notRestored({ name, givenAt }: BundleDeployment): Finding {
  const why = "a failed apply may have left other content in place, and Fleet will not apply this again by itself";
  return trouble("deploy-error", `${name}: ${why}; it needs a forced update (raise spec.forceSyncGeneration)`, givenAt);
}
