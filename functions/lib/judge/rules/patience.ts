import type { Part } from "../../../../events/memory.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import { BUNDLE_DEPLOYMENT } from "../../fleet/kinds.ts";
import type { BadResource } from "../../fleet/resources.ts";
import { STALL_MS } from "../clock.ts";
import { allowanceOf, isLate } from "./cluster.ts";
import type { Context } from "./context.ts";

// How long a deployment may take, counted from its last progress.

/** As long as Kubernetes gives a Deployment by default. */
const PROGRESS_DEADLINE_MS = 10 * 60_000;
const USUAL_HELM_TIMEOUT_MS = 5 * 60_000;
/** An agent can take 10 s to notice a change in what it has just deployed. */
const NOTICE_MS = 15_000;
const NEVER = Number.POSITIVE_INFINITY;

/** A deployment that is not done. */
export interface Undone {
  readonly deployment: BundleDeployment;
  readonly part: Part;
  readonly cluster: Cluster | undefined;
  /** Those of its resources that count against it. */
  readonly faults: readonly BadResource[];
}

/** When it will have taken longer than an ordinary rollout explains. */
export function stuckAt(undone: Undone, context: Context): number {
  const { deployment, part } = undone;
  const { movedAt = NEVER } = part;
  const { helmTimeoutMs, errors, applied } = deployment;
  if (errors?.dependency && !applied)
    return Math.max(movedAt, dependencyProgress(deployment, context)) + PROGRESS_DEADLINE_MS;
  if (!applied || part.errorOf === "earlier")
    return isKnownUp(undone, context) ? movedAt + Math.max(STALL_MS, helmTimeoutMs + USUAL_HELM_TIMEOUT_MS) : NEVER;
  if (!isMoving(undone)) return movedAt + context.graceMs;
  return mayBeAway(undone, context) ? NEVER : movedAt + Math.max(PROGRESS_DEADLINE_MS, helmTimeoutMs);
}

/** It has new content, or all that is not ready is being scaled or restarted. */
export function isMoving({ part, faults }: Undone): boolean {
  return part.moving || (faults.length > 0 && faults.every(isAdjusting));
}

/** Drops the doubts about a deployment that looks done, once its agent has had the time to say otherwise. */
export function lapse(part: Part, { clock, graceMs }: Context): void {
  const hasLasted = (ms: number): boolean => clock.hasReached((part.movedAt ?? NEVER) + ms);
  if (part.attempt && hasLasted(part.attempt.timeoutMs + graceMs)) part.attempt = undefined;
  if (part.staleReady && hasLasted(NOTICE_MS)) part.staleReady = undefined;
}

/** How long a report may stand that the agent cannot update while Helm is at work. */
export function frozenLimitMs(undone: Undone, context: Context): number {
  const { deployment, part } = undone;
  if (mayBeAway(undone, context)) return NEVER;
  return context.graceMs + Math.max(deployment.helmTimeoutMs, part.attempt?.timeoutMs ?? 0, USUAL_HELM_TIMEOUT_MS);
}

/** A store can switch off at any moment, and that shows only when its next check-in is overdue. */
function mayBeAway(undone: Undone, context: Context): boolean {
  return !!undone.cluster && !!allowanceOf(undone.cluster, context) && !isKnownUp(undone, context);
}

/** Its agent has checked in since Helm's time was up. Where the Cluster is not in sight, that is assumed. */
function isKnownUp({ deployment, part: { movedAt = NEVER }, cluster }: Undone, context: Context): boolean {
  if (!cluster || (cluster.lastSeen ?? 0) >= movedAt + deployment.helmTimeoutMs + context.graceMs) return true;
  // A timely check-in makes no look, so this asks for one when the next is overdue.
  isLate(cluster, context);
  return false;
}

/** A workload that is being scaled or restarted, and still serves; or a source that rolls out by itself. */
function isAdjusting({ kind, message = "", error }: BadResource): boolean {
  if (error) return false;
  return kind === "GitRepo" || kind === "HelmOp" || /\b[1-9]\d*\/\d|Pending termination/.test(message);
}

/** The last progress of the deployments for which it waits, through the whole chain. Helm's time counts as progress. */
function dependencyProgress(deployment: BundleDeployment, { store }: Context): number {
  const chain = new Set([deployment]);
  let progress = 0;
  for (const { namespace, errors } of chain) {
    // The message names them, in words that differ between releases.
    for (const name of (errors?.dependency && errors.deployed?.match(/[\w.-]+/g)) || []) {
      const awaited = store.table(BUNDLE_DEPLOYMENT).get({ namespace, name });
      if (!awaited || chain.has(awaited)) continue;
      chain.add(awaited);
      const { since = 0, givenAt = 0, applied, helmTimeoutMs } = awaited;
      progress = Math.max(progress, applied ? since : Math.max(since, givenAt, progress) + helmTimeoutMs);
    }
  }
  return progress;
}
