import type { RecordStatus } from "../../../events/record.ts";
import type { RolloutStatus } from "../../../events/status.ts";
import { digest } from "../digest.ts";
import { statusOf } from "../record/fleet-rollout.ts";
import { findingOf } from "./causes.ts";
import { isTrouble, pending, progressing } from "./finding.ts";
import type { Judgement } from "./judge.ts";
import type { Rollout } from "./rules/rollout.ts";
import type { Tables } from "./subject.ts";
import { type Located, neededFor, type Threshold } from "./verdict.ts";

// For a reader with rights in one workspace. Deployments lie in their clusters' namespaces, so it cannot read those.

export const BY_RECORD = "BundleDeployments may not be read, so this goes by the Bundles and by fleet-status's record.";

/** A digest of all that such a reader sees of a rollout. Fleet changes it whenever it hands over or counts anything. */
export function basisOf({ source, revision, bundles, groups }: Rollout): string {
  return digest(
    JSON.stringify([
      [source?.generation, source?.deleting, revision],
      bundles.map((one) => [
        one.name,
        one.generation,
        one.commit,
        one.since,
        one.ready,
        one.modified,
        one.desiredReady,
      ]),
      groups.map(({ name, selector, labels }) => JSON.stringify([name, selector, labels])).sort(),
    ]),
  );
}

/** It was written from the objects as they are now. A record has no heartbeat, and needs none for this. */
export function isCurrent(record: RecordStatus | undefined, rollout: Rollout): boolean {
  return record?.memory.basis === basisOf(rollout);
}

/** Takes the record's word for the deployments. The source and its Bundles are judged as they are, and must agree. */
export function byRecord(own: Judgement, store: Tables, threshold: Threshold): Judgement {
  const { status, rollout } = own;
  const record = rollout.source && statusOf(store, rollout.source);
  const hasOwnObstacle = own.obstacles.some((one) => one !== rollout.deploymentsUnseen);
  // An error can reword itself, and so change the Bundles, faster than the record follows.
  const hasSameFailure =
    record?.verdict === "failed" &&
    record.revision === status.revision &&
    record.memory.content?.digest === rollout.content &&
    hasOwnObstacle;
  if (!rollout.source || !rollout.arrived || status.verdict === "failed") return own;
  if (!record || !(isCurrent(record, rollout) || hasSameFailure)) return hasOwnObstacle ? own : unproven(own, record);

  const passes = isCurrent(record, rollout) && meets(record, threshold);
  // Under a quorum, other clusters may yet make up the number.
  const verdict = passes ? "live" : threshold.quorum ? "progressing" : record.verdict;
  const recorded = record.warnings.filter(
    ({ type }) => !status.warnings.some((one) => one.type === type && !one.clusters.length),
  );
  const warnings = [...recorded, ...status.warnings.filter(({ type }) => !recorded.some((one) => one.type === type))];
  const { liveElsewhere, liveClusters, suspendedClusters, targetedClusters, behind } = record;
  const { troubleBeganWith, troubleMayHaveBegunWith } = record;
  const merged: RolloutStatus = {
    ...{ ...status, liveElsewhere, liveClusters, suspendedClusters, targetedClusters, behind, warnings },
    ...{ verdict, troubleBeganWith, troubleMayHaveBegunWith },
    health: warnings.some(isTrouble) ? "troubled" : record.health === "troubled" ? status.health : record.health,
    since: record.since ?? status.since,
    reason: passes ? "" : record.reason || `it targets only ${targetedClusters} clusters`,
    unproven: !passes && record.unproven,
    notes: [...record.notes, BY_RECORD],
  };
  // A record names only the first few clusters, and its messages count them all.
  const findings = warnings.map((one) => ({ ...findingOf(one), message: one.message, cause: undefined, clusters: [] }));
  const obstacles = (findings.length > 0 ? findings : [pending(merged.reason)]).map(
    (finding): Located => ({ verdict: verdict === "live" ? "progressing" : verdict, finding }),
  );
  return { ...own, status: merged, obstacles: passes ? [] : obstacles, rollout: { ...rollout, findings } };
}

function meets(record: RecordStatus, { quorum, skipSuspended }: Threshold): boolean {
  const { verdict, liveElsewhere, liveClusters, targetedClusters, suspendedClusters } = record;
  if (!quorum) return verdict === "live" || (liveElsewhere && skipSuspended === true);
  return (liveClusters ?? 0) >= neededFor(quorum, targetedClusters - (skipSuspended ? suspendedClusters : 0));
}

function unproven(own: Judgement, record: RecordStatus | undefined): Judgement {
  const fault = record ? `its record of ${record.updatedAt} is out of date` : "it has no record";
  const reason = `it looks live, but its deployments cannot be read, and ${fault}; if that stays, run fleet-status doctor`;
  return { ...own, status: { ...own.status, reason }, obstacles: [progressing(reason)] };
}
