import * as z from "zod";

const time = z.iso.datetime();

/** The types of incident that are no warning's: a source that has not been live for an hour, and one that was deleted. */
export const SLOW = "slow";
export const DELETED = "deleted";

/** A trouble that has lasted: of a source, or of some of a workspace's clusters or Bundles. */
const incidentSchema = z.object({
  /** The type of its warning, `slow` or `deleted`. */
  type: z.string(),
  reason: z.string(),
  startedAt: time,
  /** Absent while it is open. */
  endedAt: time.optional(),
  /** It went away and came back. */
  recurring: z.boolean().optional(),
  /** It was there when the record was made. */
  initial: z.boolean().optional(),
  /** Only where it is about a source's revision: the state that it began with, and the commit to blame. */
  state: z.enum(["failed", "blocked", "degraded"]).optional(),
  revision: z.string().optional(),
  /** Only in a workspace's record: what it is about, the first few of those, and how many there are. */
  kind: z.enum(["Cluster", "Bundle"]).optional(),
  affected: z.array(z.object({ name: z.string(), displayName: z.string() })).optional(),
  count: z.int().optional(),
});

/** In the event that opens or ends it. */
export const toldIncidentSchema = incidentSchema.extend({
  /** What to do about it. */
  next: z.string().optional(),
  /** Where it has ended for only some clusters or Bundles, how many still have it. */
  remaining: z.int().optional(),
});

/** In a record. The added fields are our own, and go when it ends. */
export const storedIncidentSchema = incidentSchema.extend({
  /** Since when the trouble has been away, and how long it must stay away. */
  wellSince: time.optional(),
  holdMs: z.number().optional(),
  /** The digests of its clusters or Bundles, joined. Absent where they do not fit. */
  members: z.string().optional(),
  /** A digest of the members that still have the trouble. When it changes, `wellSince` starts again. */
  stillTroubled: z.string().optional(),
});

export type Incident = z.infer<typeof incidentSchema>;
export type ToldIncident = z.infer<typeof toldIncidentSchema>;
export type StoredIncident = z.infer<typeof storedIncidentSchema>;

export function isOpen({ endedAt }: Incident): boolean {
  return endedAt === undefined;
}

/** Without the fields that are our own. */
export function published(incident: StoredIncident): Incident {
  return incidentSchema.parse(incident);
}
