import type { Followed, Part, Unlisted } from "../../../events/memory.ts";
import { digest } from "../digest.ts";
import type { Bundle } from "../fleet/bundle.ts";
import type { BundleDeployment } from "../fleet/bundle-deployment.ts";
import { BUNDLE_DEPLOYMENT } from "../fleet/kinds.ts";
import { latest } from "../fleet/message.ts";
import { SETTLE_MS } from "./clock.ts";
import type { Tables } from "./subject.ts";

/** What `nextPart` needs besides the deployment. */
export interface PartInputs {
  readonly now: number;
  /** No change was missed since the previous evaluation. */
  readonly watched: boolean;
  /** Its cluster is paused, off schedule or offline. */
  readonly idle: boolean;
  /** The rollout had finished wherever it could, so a deployment without a part was healthy until now. */
  readonly settled: boolean;
  readonly bundle: Bundle | undefined;
}

/** What is remembered of one source's unfinished deployments between evaluations: one *part* for each. */
export class Parts {
  /** By Bundle, and then by namespace. */
  readonly #before = new Map<string, Map<string | undefined, Part>>();
  readonly #unlisted: readonly Unlisted[];
  /** A listed deployment was rolled back, so those that did not fit in the record probably were too. */
  readonly #reverted: boolean;
  readonly #after: Part[] = [];

  constructor(store: Tables, { parts = [], unlisted = [] }: Followed = {}) {
    for (const part of parts)
      this.#before.set(part.bundle, (this.#before.get(part.bundle) ?? new Map()).set(part.namespace, part));
    this.#unlisted = unlisted;
    const isReverted = ({ touched, bundle: name, namespace, applied }: Part): boolean =>
      touched === true && store.table(BUNDLE_DEPLOYMENT).get({ namespace, name })?.ids.staged === applied;
    this.#reverted = unlisted.length > 0 && parts.some(isReverted);
  }

  all(): Part[] {
    return this.#after;
  }

  /** Its part from the previous evaluation. If that did not fit in the record, the worst case is assumed. */
  before(deployment: BundleDeployment): Part | undefined {
    const { name, namespace, ids } = deployment;
    const listed = this.#before.get(name)?.get(namespace);
    if (listed || this.#unlisted.length === 0) return listed;
    const rest = this.#unlisted.find(
      ({ bundle = name, applied = ids.applied }) => bundle === name && applied === ids.applied,
    );
    return rest && assumed(rest, deployment, this.#reverted);
  }

  keep(part: Part): void {
    this.#after.push(part);
  }
}

/** The part that a deployment has if nothing is known of its past. */
function blank(deployment: BundleDeployment): Part {
  const { name, namespace = "", ids, helmRelease, deployedAt, errors, applied } = deployment;
  const error = errors?.deployed === undefined ? undefined : digest(`${deployedAt} ${errors.deployed}`);
  const { given } = ids;
  return {
    bundle: name,
    namespace,
    given,
    applied: ids.applied,
    helmRelease,
    deployedAt,
    error,
    moving: !applied,
    mostReady: 0,
  };
}

function assumed(
  { applied, attempt, touched }: Unlisted,
  deployment: BundleDeployment,
  reverted: boolean,
): Part | undefined {
  const part = { ...blank(deployment), moving: true };
  // A deployment that looks done may have been upgraded, or rolled back after a failed apply. The signs of a rollback
  // are an unchanged applied ID, a listed deployment that was rolled back, and an agent that has not reported since.
  const isBehind = !deployment.applied || part.error !== undefined;
  part.touched = touched && (isBehind || reverted || applied !== undefined);
  part.attempt = isBehind || !deployment.reportedSinceSpec ? attempt : undefined;
  return part.touched || part.attempt ? part : undefined;
}

/** Updates a deployment's part from its current state. Pure. */
export function nextPart(known: Part | undefined, deployment: BundleDeployment, inputs: PartInputs): Part {
  const part = blank(deployment);
  // A successful apply ends all earlier attempts.
  const last = known?.applied === part.applied && known.helmRelease === part.helmRelease ? known : undefined;
  part.touched = last?.touched || mayHaveChangedCluster(last, part, deployment) || undefined;
  part.attempt = attemptOf(last, part, deployment, inputs);
  part.staleReady =
    (deployment.ready && (known?.staleReady || (last?.attempt?.unready && !deployment.applied))) || undefined;
  part.errorOf = errorOf(last, part, deployment, inputs);
  part.jobFailed =
    last?.jobFailed || deployment.badResources.some(({ kind, error }) => kind === "Job" && error) || undefined;
  part.moving ||= known ? known.moving || !last : !inputs.settled || changedWithoutBundle(deployment, inputs);

  const ready = readyCount(deployment);
  const noProgress = last?.given === part.given && ready <= last.mostReady && !(last.error && !part.error);
  part.mostReady = noProgress ? last.mostReady : ready;
  part.stuck = noProgress ? last.stuck : undefined;
  if (!inputs.idle) part.movedAt = (noProgress ? last.movedAt : undefined) ?? movedAt(known, deployment, inputs);
  return part;
}

function hasApplyError({ errors }: BundleDeployment): boolean {
  return errors?.deployed !== undefined && !errors.dependency;
}

function mayHaveChangedCluster(last: Part | undefined, part: Part, deployment: BundleDeployment): boolean {
  const effect = deployment.errors?.effect;
  if (effect === "changes" || (effect === "unknown" && (!deployment.applied || last?.attempt))) return true;
  // After a rollback the agent clears its error at once, so only the condition's timestamp may show that there was one.
  const missedError = !last?.error && !part.error && last?.deployedAt !== part.deployedAt;
  return missedError && last?.attempt?.atomic === false;
}

function attemptOf(
  last: Part | undefined,
  part: Part,
  deployment: BundleDeployment,
  { idle }: PartInputs,
): Part["attempt"] {
  const hasReported = last?.deployedAt !== part.deployedAt || last?.error !== part.error;
  if (deployment.applied) return hasReported && !hasApplyError(deployment) ? undefined : last?.attempt;
  if (idle) return last?.attempt;
  const earlier = hasReported ? undefined : last?.attempt;
  return {
    timeoutMs: Math.max(deployment.helmTimeoutMs, earlier?.timeoutMs ?? 0),
    unready: last?.attempt?.unready || !deployment.ready || undefined,
    atomic: deployment.atomic && earlier?.atomic !== false,
    overtaken: (earlier && !part.error && (earlier.overtaken || last?.given !== part.given)) || undefined,
  };
}

/** Which content an apply error is about. The old error stays in the status while the agent applies new content. */
function errorOf(
  last: Part | undefined,
  part: Part,
  deployment: BundleDeployment,
  { watched }: PartInputs,
): Part["errorOf"] {
  if (!hasApplyError(deployment)) return undefined;
  if (deployment.applied && last?.attempt) return "earlier";
  if (last?.errorOf && last.error === part.error) return last.given === part.given ? last.errorOf : "earlier";
  if (last?.attempt?.overtaken) return "earlier";
  // A pause or a new label also updates the spec's timestamp, so that is only a hint.
  return !watched && last?.given !== part.given && deployment.errorsPredateSpec ? "unknown" : "given";
}

/**
 * Fleet just changed this deployment without changing its Bundle, as after an edit of its cluster's labels. A quick
 * agent applies that between two evaluations, so only the timestamps show it.
 */
function changedWithoutBundle({ givenAt = 0, since = 0 }: BundleDeployment, { bundle }: PartInputs): boolean {
  return givenAt > (bundle?.editedAt ?? 0) + SETTLE_MS && Math.abs(since - givenAt) <= SETTLE_MS;
}

/** Ready resources, and the ready replicas of the others, as in `Available: 2/5`. */
function readyCount({ resourceCounts, badResources }: BundleDeployment): number {
  const replicas = badResources.map(({ message = "" }) => Number(/(\d+)\/\d/.exec(message)?.[1] ?? 0));
  return replicas.reduce((total, count) => total + count, resourceCounts?.ready ?? 0);
}

function movedAt(
  known: Part | undefined,
  { ids, applied, givenAt, since }: BundleDeployment,
  { now, watched, bundle }: PartInputs,
): number {
  if (watched || known?.given === ids.given) return now;
  const shown = known ? givenAt : applied ? latest([since, givenAt]) : (givenAt ?? bundle?.since);
  return Math.min(shown ?? now, now);
}
