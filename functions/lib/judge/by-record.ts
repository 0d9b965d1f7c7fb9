import type { RecordStatus } from "../../../events/record.ts";
import type { RolloutStatus, Verdict, Warning } from "../../../events/status.ts";
import { digest } from "../digest.ts";
import { refKey } from "../kube/kind.ts";
import { statusOf } from "../record/fleet-rollout.ts";
import { msOf } from "../record/time.ts";
import { findingOf } from "./causes.ts";
import { isTrouble, pending, progressing } from "./finding.ts";
import type { Criteria, Judgement } from "./judge.ts";
import type { Context } from "./rules/context.ts";
import type { Rollout } from "./rules/rollout.ts";
import { troubleOf } from "./troubles.ts";
import { type Located, neededFor } from "./verdict.ts";

// For a reader with rights in one workspace. Deployments lie in their clusters' namespaces, so it cannot read those.

export const BY_RECORD =
  "You may not read BundleDeployments, so this goes by the Bundles and by fleet-status's record.";

/** A digest of the source and its Bundles, which Fleet changes whenever it hands over or counts anything, and one of the groups. */
export function basisOf({ source, revision, bundles, groups }: Rollout): string {
  const counts = bundles.map((one) => [
    one.name,
    one.generation,
    one.commit,
    one.since,
    one.ready,
    one.modified,
    one.desiredReady,
  ]);
  const selectors = groups.map(({ name, selector, labels }) => JSON.stringify([name, selector, labels])).sort();
  return `${digest(JSON.stringify([source?.generation, source?.deleting, revision, counts]))} ${digest(selectors.join())}`;
}

/** Whether the record was written from those objects as they are now. Its age does not matter. */
export function isCurrent(record: RecordStatus | undefined, rollout: Rollout): boolean {
  const [stored, now] = [record?.memory.basis, basisOf(rollout)];
  return rollout.groupsUnseen ? stored?.split(" ")[0] === now.split(" ")[0] : stored === now;
}

/** Takes the record's word for the deployments, if the Bundles hold the revision and are as the record saw them. */
export function byRecord(own: Judgement, context: Context, criteria: Criteria): Judgement {
  const record = own.rollout.source && statusOf(context.store, own.rollout.source);
  const status = { ...own.status, lastLive: record?.lastLive ?? null };
  const { rollout } = own;
  if (!rollout.source || !rollout.arrived || status.verdict === "failed") return { ...own, status };
  const isFresh = !!record && isCurrent(record, rollout) && !hasPlanEnded(record, rollout);
  if (!record || !(isFresh || hasSameFailure(record, own))) return withoutRecord({ ...own, status }, record);

  // As with an error that it sees itself, a wait gives an old failure the grace, since its pipeline may have mended that.
  const { notBefore = 0 } = criteria;
  const retriedUntil = msOf(record.stateSince) < notBefore ? notBefore + context.graceMs : 0;
  const isRetried = record.verdict === "failed" && !context.timers.hasReached(retriedUntil);
  const verdict = isRetried ? "progressing" : verdictBy(record, rollout, criteria, isFresh);
  const warnings = warningsBy(record, status);
  const { liveElsewhere, liveClusters, suspendedClusters, targetedClusters, behind } = record;
  const { troubleBeganWith, troubleMayHaveBegunWith } = record;
  const untroubled = record.health !== "troubled" ? record.health : verdict === "live" ? "healthy" : "progressing";
  const merged: RolloutStatus = {
    ...{ ...status, liveElsewhere, liveClusters, suspendedClusters, targetedClusters, behind, warnings },
    ...{ verdict, troubleBeganWith, troubleMayHaveBegunWith },
    health: warnings.some(isTrouble) ? "troubled" : untroubled,
    since: warnings.find(isTrouble)?.since ?? null,
    reason: verdict === "live" ? "" : record.reason || `it targets only ${targetedClusters} clusters`,
    unproven: verdict !== "live" && record.unproven,
    notes: [...record.notes, BY_RECORD],
  };

  // A record names only the first few clusters, and its messages count them all.
  const findings = warnings.map((one) => ({ ...findingOf(one), message: one.message, cause: undefined, clusters: [] }));
  const steps = merged.health === "progressing" || findings.length === 0 ? [pending(merged.reason)] : [];
  const obstacles = verdict === "live" ? [] : [...findings, ...steps].map((finding): Located => ({ verdict, finding }));
  return {
    ...own,
    status: merged,
    obstacles,
    recheckAt: Math.min(own.recheckAt, context.timers.nextChange),
    rollout: { ...rollout, findings, clusters: record.verdict === "live" ? [] : rollout.clusters },
  };
}

/** A cluster that the record takes for suspended has overstayed since, which changes no Bundle. */
function hasPlanEnded({ liveElsewhere, behind }: RecordStatus, { clusters }: Rollout): boolean {
  const suspended = new Set(liveElsewhere ? behind.map(refKey) : []);
  return clusters.some((one) => one.stop && isTrouble(one.stop) && suspended.has(refKey(one)));
}

/** An error can reword itself, and so change the Bundles, faster than the record follows. */
function hasSameFailure(record: RecordStatus, { status, rollout }: Judgement): boolean {
  return (
    record.verdict === "failed" &&
    record.revision === status.revision &&
    record.memory.content?.digest === rollout.content &&
    status.warnings.some((one) => isTrouble(one) && one.type === record.warnings[0]?.type)
  );
}

function verdictBy(
  record: RecordStatus,
  { bundles }: Rollout,
  { quorum, skipSuspended }: Criteria,
  isFresh: boolean,
): Verdict {
  const { verdict, liveElsewhere, liveClusters, targetedClusters, suspendedClusters, warnings } = record;
  if (!quorum) return liveElsewhere && skipSuspended ? "live" : verdict;
  const counted = targetedClusters - (skipSuspended ? suspendedClusters : 0);
  const needed = neededFor(quorum, counted);
  // The record also counts deployments that are no longer targeted, and the Bundles do not.
  const ready = bundles.reduce((total, one) => total + one.ready + one.modified, 0);
  if (isFresh && Math.min(liveClusters ?? 0, ready) >= needed) return "live";
  const [{ clusters = [], moreClusters = 0 } = {}] = warnings;
  return verdict === "failed" && counted - clusters.length - moreClusters < needed ? verdict : "progressing";
}

/** The source's own troubles can be read, but a Bundle's summary cannot tell which of its deployments' are harmless. */
function warningsBy(record: RecordStatus, status: RolloutStatus): Warning[] {
  const seen = status.warnings.filter(({ type, clusters }) => clusters.length === 0 || type === "agent-silent");
  const recorded = record.warnings.filter(({ type }) => troubleOf(type).incidentAfterMs === undefined);
  return [...recorded, ...seen.filter(({ type }) => !recorded.some((one) => one.type === type))];
}

function withoutRecord(own: Judgement, record: RecordStatus | undefined): Judgement {
  const { status, obstacles, rollout } = own;
  if (obstacles.some((one) => one !== rollout.deploymentsUnseen)) return own;
  const fault = record ? `its record of ${record.updatedAt} is out of date` : "it has no record";
  const reason = `it looks live, but its deployments cannot be read, and ${fault}; if that stays, run fleet-status doctor`;
  const health = status.health === "healthy" ? "progressing" : status.health;
  return { ...own, status: { ...status, health, reason }, obstacles: [progressing(reason)] };
}
