import { isOpen } from "../../events/incident.ts";
import { lastSequence, type RecordStatus } from "../../events/record.ts";

const FREE_WRITES = 4;
export const WRITE_MS = 60_000;
/** No run of writes leaves a larger debt, so one that seems larger comes from a wrong clock. */
const MAX_DEBT_MS = 10 * WRITE_MS;

/** What people wait for. A hold between two partitions is just progress. */
export function newsIn(status: RecordStatus): string {
  const { revision, verdict, health } = status;
  return JSON.stringify([
    status.uid,
    status.deletedAt,
    revision,
    status.state,
    lastSequence(status),
    health,
    status.history.filter(({ passedOver }) => passedOver).length,
    // `wait` relies on it for a rollback that it did not see begin.
    [...(status.memory.parts ?? []), ...(status.memory.unlisted ?? [])].some(({ touched }) => touched),
    verdict === "blocked" && health === "progressing" ? "progressing" : verdict,
  ]);
}

/** Leaves out times and the wording of messages, which can change while nothing happens. */
export function detailsIn(status: RecordStatus): string {
  const { verdict, unproven, liveElsewhere, fleetReady, clusters, suspendedClusters, behind, warnings, memory } =
    status;
  return JSON.stringify([
    [
      verdict,
      unproven,
      liveElsewhere,
      fleetReady,
      clusters,
      suspendedClusters,
      memory.timers.some(({ endedAt }) => endedAt === undefined),
      memory.basis,
      memory.labels,
      status.history[0]?.latest,
    ],
    behind.map(({ name }) => name),
    status.incidents.filter(isOpen).map(({ type, wellSince }) => [type, wellSince]),
    warnings.map(({ type, health, cause }) => [type, health, cause]),
  ]);
}

/** A rollout begins or goes live, or the source is deleted. */
function isMilestone(stored: RecordStatus, next: RecordStatus): boolean {
  const begins = next.transitions.some(
    ({ type, sequence }) => (type === "started" || type === "deleted") && sequence > lastSequence(stored),
  );
  return begins || (next.memory.toldLive !== undefined && next.memory.toldLive !== stored.memory.toldLive);
}

function debtEnd({ memory }: RecordStatus, now: number): number {
  return memory.paidAt > now + MAX_DEBT_MS ? now : memory.paidAt;
}

/**
 * When `next` may be written; infinite if it says nothing new. Each write takes a minute to pay off. A milestone, and
 * the end of `liveRevision`, never wait. News may run up a small debt, and details none.
 */
export function writeAt(stored: RecordStatus | undefined, next: RecordStatus, now: number): number {
  if (!stored || isMilestone(stored, next)) return now;
  if (stored.liveRevision !== undefined && stored.liveRevision !== next.liveRevision) return now;
  if (newsIn(stored) !== newsIn(next) || stored.liveRevision !== next.liveRevision) {
    // A rollout that is under way saves one free write for its end, and one for its next transition.
    const hasTransition = lastSequence(next) > lastSequence(stored);
    const saved = next.memory.toldLive ? 0 : hasTransition ? 1 : 2;
    return debtEnd(stored, now) - (FREE_WRITES - 1 - saved) * WRITE_MS;
  }
  return detailsIn(stored) === detailsIn(next) ? Number.POSITIVE_INFINITY : debtEnd(stored, now);
}

/** The debt after a write. A milestone clears what was owed. */
export function paidAt(stored: RecordStatus | undefined, next: RecordStatus, now: number): number {
  return (stored && !isMilestone(stored, next) ? Math.max(debtEnd(stored, now), now) : now) + WRITE_MS;
}
