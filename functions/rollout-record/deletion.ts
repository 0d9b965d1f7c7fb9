import { DELETED, isOpen } from "../../events/incident.ts";
import { lastSequence, type RecordStatus } from "../../events/record.ts";
import { rolloutStatusSchema } from "../../events/status.ts";
import { timeOf } from "../lib/record/time.ts";
import { Incidents } from "./incident.ts";
import { numbered } from "./transitions.ts";

/** The status of a source that is gone. */
export const GONE = {
  verdict: "blocked",
  health: "suspended",
  reason: "its source was deleted",
  liveClusters: 0,
  targetedClusters: 0,
  clusters: "0/0",
  liveElsewhere: false,
} as const;

const NEXT = "If that was not meant, apply it again, since Fleet removes what it deployed unless keepResources is set.";

/** Adds the deletion as an incident, once. A restored record can come before its source, which is no news. */
export function withDeletion(status: RecordStatus, isRestored: boolean, now: number): RecordStatus {
  if (status.incidents.some((one) => isOpen(one) && one.type === DELETED)) return status;
  const [incidents, at, initial] = [new Incidents(status.incidents, now), timeOf(now), isRestored || undefined];
  const fresh = { type: DELETED, reason: `the ${status.kind} was deleted`, startedAt: at, initial };
  const incident = incidents.begin(fresh, () => false, NEXT);
  const last = rolloutStatusSchema.parse({ ...status, ...GONE, warnings: [], behind: [] });
  const added = numbered([{ type: DELETED, initial, incident, status: last } as const], lastSequence(status), now);
  return { ...status, incidents: [...incidents.all], transitions: [...status.transitions, ...added] };
}
