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
export interface Unfinished {
  readonly deployment: BundleDeployment;
  readonly part: Part;
  readonly cluster: Cluster | undefined;
  /** Those of its resources that count against it. */
  readonly faults: readonly BadResource[];
}

/** The deployment's progress deadline. */
export function stuckAt(unfinished: Unfinished, context: Context): number {
  const { deployment, part } = unfinished;
  const { movedAt = NEVER } = part;
  const { helmTimeoutMs, errors, applied } = deployment;
  if (errors?.dependency && !applied)
    return Math.max(movedAt, dependencyProgress(deployment, context)) + PROGRESS_DEADLINE_MS;
  if (!applied || part.errorOf === "earlier")
    return isKnownUp(unfinished, context) ? movedAt + Math.max(STALL_MS, helmTimeoutMs + USUAL_HELM_TIMEOUT_MS) : NEVER;
  if (!isMoving(unfinished)) return movedAt + context.graceMs;
  return mayBeOffline(unfinished, context) ? NEVER : movedAt + Math.max(PROGRESS_DEADLINE_MS, helmTimeoutMs);
}

/** It has new content, or all that is not ready is being scaled or restarted. */
export function isMoving({ part, faults }: Unfinished): boolean {
  return part.moving || (faults.length > 0 && faults.every(isAdjusting));
}

/** Drops the doubts about a deployment that looks done, once its agent has had the time to say otherwise. */
export function expireDoubts(part: Part, { clock, graceMs }: Context): void {
  const hasLasted = (ms: number): boolean => clock.hasReached((part.movedAt ?? NEVER) + ms);
  if (part.attempt && hasLasted(part.attempt.timeoutMs + graceMs)) part.attempt = undefined;
  if (part.staleReady && hasLasted(NOTICE_MS)) part.staleReady = undefined;
}

/** How long a stale report is tolerated. The agent cannot update it while Helm runs. */
export function frozenLimitMs(unfinished: Unfinished, context: Context): number {
  const { deployment, part } = unfinished;
  if (mayBeOffline(unfinished, context)) return NEVER;
  return context.graceMs + Math.max(deployment.helmTimeoutMs, part.attempt?.timeoutMs ?? 0, USUAL_HELM_TIMEOUT_MS);
}

/** A cluster that may be offline can be switched off at any moment, which shows only when a check-in is overdue. */
function mayBeOffline(unfinished: Unfinished, context: Context): boolean {
  return !!unfinished.cluster && !!allowanceOf(unfinished.cluster, context) && !isKnownUp(unfinished, context);
}

/** Its agent has checked in since Helm's timeout passed. Assumed if the Cluster cannot be read. */
function isKnownUp({ deployment, part: { movedAt = NEVER }, cluster }: Unfinished, context: Context): boolean {
  if (!cluster || (cluster.lastSeen ?? 0) >= movedAt + deployment.helmTimeoutMs + context.graceMs) return true;
  // A check-in triggers no evaluation. This call makes the clock requeue when the next one is overdue.
  isLate(cluster, context);
  return false;
}

/** A workload that is being scaled or restarted, and still serves; or a source that rolls out by itself. */
function isAdjusting({ kind, message = "", error }: BadResource): boolean {
  if (error) return false;
  return kind === "GitRepo" || kind === "HelmOp" || /\b[1-9]\d*\/\d|Pending termination/.test(message);
}

/** The last progress of its dependencies, direct or not. One that is being applied gets Helm's timeout on top. */
function dependencyProgress(deployment: BundleDeployment, { store }: Context): number {
  const chain = new Set([deployment]);
  let progress = 0;
  for (const { namespace, errors } of chain) {
    // The message names them, in words that differ between releases.
    for (const name of (errors?.dependency && errors.deployed?.match(/[\w.-]+/g)) || []) {
      const dependency = store.table(BUNDLE_DEPLOYMENT).get({ namespace, name });
      if (!dependency || chain.has(dependency)) continue;
      chain.add(dependency);
      const { since = 0, givenAt = 0, applied, helmTimeoutMs } = dependency;
      progress = Math.max(progress, applied ? since : Math.max(since, givenAt, progress) + helmTimeoutMs);
    }
  }
  return progress;
}
