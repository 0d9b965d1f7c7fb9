import type { Followed, Part, Unlisted } from "../../../events/memory.ts";
import { digest } from "../digest.ts";
import type { Bundle } from "../fleet/bundle.ts";
import type { BundleDeployment } from "../fleet/bundle-deployment.ts";
import { BUNDLE_DEPLOYMENT } from "../fleet/kinds.ts";
import { latest } from "../fleet/message.ts";
import { SETTLE_MS } from "./clock.ts";
import type { Tables } from "./subject.ts";

/** What a look knows beside the deployment itself. */
export interface Circumstances {
  readonly now: number;
  /** Nothing has gone unseen since the look before. */
  readonly watched: boolean;
  /** Its agent is paused, off schedule or away. */
  readonly idle: boolean;
  /** The source's content has arrived wherever it can, so a deployment that is new here had been good. */
  readonly settled: boolean;
  readonly bundle: Bundle | undefined;
}

/** The deployments of one source that are not as they should be, from one look to the next. */
export class Parts {
  /** By Bundle, and then by namespace. */
  readonly #before = new Map<string, Map<string | undefined, Part>>();
  readonly #unlisted: readonly Unlisted[];
  /** One that is listed is asked for its old content again, so those that are not probably are too. */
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

  /** What the look before knew of it, or must be assumed. */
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
  // One that looks done may have moved on or returned. Only `applied`, the listed ones or its agent's silence can tell.
  const isBehind = !deployment.applied || part.error !== undefined;
  part.touched = touched && (isBehind || reverted || applied !== undefined);
  part.attempt = isBehind || !deployment.answered ? attempt : undefined;
  return part.touched || part.attempt ? part : undefined;
}

/** Pure. */
export function nextPart(known: Part | undefined, deployment: BundleDeployment, circumstances: Circumstances): Part {
  const part = blank(deployment);
  // Once the agent has applied anything, what it tried before is over.
  const last = known?.applied === part.applied && known.helmRelease === part.helmRelease ? known : undefined;
  part.touched = last?.touched || hasTouched(last, part, deployment) || undefined;
  part.attempt = attemptOf(last, part, deployment, circumstances);
  part.staleReady =
    (deployment.ready && (known?.staleReady || (last?.attempt?.unready && !deployment.applied))) || undefined;
  part.errorOf = errorOf(last, part, deployment, circumstances);
  part.jobFailed =
    last?.jobFailed || deployment.badResources.some(({ kind, error }) => kind === "Job" && error) || undefined;
  part.moving ||= known
    ? known.moving || !last
    : !circumstances.settled || followsOwnContent(deployment, circumstances);

  const ready = readyCount(deployment);
  const standsStill = last?.given === part.given && ready <= last.mostReady && !(last.error && !part.error);
  part.mostReady = standsStill ? last.mostReady : ready;
  part.stuck = standsStill ? last.stuck : undefined;
  if (!circumstances.idle)
    part.movedAt = (standsStill ? last.movedAt : undefined) ?? movedAt(known, deployment, circumstances);
  return part;
}

function hasApplyError({ errors }: BundleDeployment): boolean {
  return errors?.deployed !== undefined && !errors.dependency;
}

function hasTouched(last: Part | undefined, part: Part, deployment: BundleDeployment): boolean {
  const effect = deployment.errors?.effect;
  if (effect === "changes" || (effect === "unknown" && (!deployment.applied || last?.attempt))) return true;
  // An agent that is asked for the old content again clears its error within a moment, which a look can miss.
  const cameAndWent = !last?.error && !part.error && last?.deployedAt !== part.deployedAt;
  return cameAndWent && last?.attempt?.atomic === false;
}

function attemptOf(
  last: Part | undefined,
  part: Part,
  deployment: BundleDeployment,
  { idle }: Circumstances,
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

/** An apply error stays in place while the agent applies other content. */
function errorOf(
  last: Part | undefined,
  part: Part,
  deployment: BundleDeployment,
  { watched }: Circumstances,
): Part["errorOf"] {
  if (!hasApplyError(deployment)) return undefined;
  if (deployment.applied && last?.attempt) return "earlier";
  if (last?.errorOf && last.error === part.error) return last.given === part.given ? last.errorOf : "earlier";
  if (last?.attempt?.overtaken) return "earlier";
  // A pause or a new label dates the spec too, so its time is only a hint.
  return !watched && last?.given !== part.given && deployment.errorsPredateSpec ? "unknown" : "given";
}

/**
 * Fleet gave it content of its own a moment ago, as after an edit of its cluster's labels. A quick agent applies that
 * between two looks. A commit writes the Bundle too, and is no such case.
 */
function followsOwnContent({ givenAt = 0, since = 0 }: BundleDeployment, { bundle }: Circumstances): boolean {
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
  { now, watched, bundle }: Circumstances,
): number {
  if (watched || known?.given === ids.given) return now;
  const shown = known ? givenAt : applied ? latest([since, givenAt]) : (givenAt ?? bundle?.since);
  return Math.min(shown ?? now, now);
}
