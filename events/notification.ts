import * as z from "zod";
import { toldIncidentSchema } from "./incident.ts";
import { TRANSITION_TYPES, workspaceSchema } from "./record.ts";
import { rolloutStatusSchema } from "./status.ts";

/** The `source` on a bus. Our own rules match another, so no notification can start one of our functions. */
export const NOTIFICATION_SOURCE = "fleet-status.rollout";

/** The body of a webhook, and the `detail` of an event on a bus: a structured CloudEvent. */
export const notificationSchema = z.object({
  specversion: z.literal("1.0"),
  /** A repeat has the same one. */
  id: z.string(),
  /** Such as `/namespaces/fleet-default/gitrepos/shop`, or `/namespaces/fleet-default` for a workspace. */
  source: z.string(),
  type: z.templateLiteral([`${NOTIFICATION_SOURCE}.`, z.enum(TRANSITION_TYPES)]),
  /** The revision, where there is one. */
  subject: z.string().optional(),
  time: z.iso.datetime(),
  datacontenttype: z.literal("application/json"),
  /** Orders the events of one source. As CloudEvents asks, it is padded so that it sorts as text. */
  sequence: z.string().regex(/^\d{10}$/),
  rollback: z.boolean(),
  unchanged: z.boolean(),
  data: z.union([
    rolloutStatusSchema.extend({ incident: toldIncidentSchema.optional() }),
    workspaceSchema.extend({ incident: toldIncidentSchema }),
  ]),
});

/** Stored as text, and read as milliseconds. */
const time = z.codec(z.iso.datetime(), z.number(), {
  decode: (text) => Date.parse(text),
  encode: (ms) => new Date(ms).toISOString(),
});

const failures = z.int().nonnegative();
/** An HMAC keyed by the destination's secrets. Without a valid one, a claim or pause cannot delay other records. */
const seal = z.string().max(16).optional();

export const destinationName = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,62}$/, "give 1 to 63 of A-Z, a-z, 0-9, dot, dash and underscore");
/** Limited because each destination can have an entry in every record. */
export const MAX_DESTINATIONS = 50;

/** The delivery state of one record for one destination. */
const deliverySchema = z.object({
  name: destinationName,
  /** When the destination was added. What happened earlier is not sent to it. */
  addedAt: time,
  /** Its own `routed`. Set when a replica that does not know the destination yet has routed later transitions. */
  routed: z.int().nonnegative().optional(),
  /** The first transition that it has yet to be told, how often that has failed, and how often it was refused. */
  owed: z.object({ sequence: z.int().positive(), notBefore: time, failures, refusals: failures.optional() }).optional(),
  /** Someone is sending that transition. While any record has a claim, nobody else sends to the destination. */
  claim: z.object({ by: z.string().max(36), until: time, seal }).optional(),
  /**
   * The destination's rate limit or back-off after the last request. The latest in any record applies to all records.
   * `forMs` is its length.
   */
  pause: z.object({ until: time, forMs: z.int().default(0), failures, seal }).optional(),
});

/** `status.notified` of a FleetRollout. It shows what is owed to whom, and holds nothing secret. */
export const notifiedSchema = z.object({
  /** Nobody is owed a transition up to this one. */
  sequence: z.int().nonnegative(),
  /** Transitions up to this one have been matched against the destinations. */
  routed: z.int().nonnegative(),
  /** A list, so that a merge patch replaces it whole. */
  destinations: z.array(deliverySchema).max(2 * MAX_DESTINATIONS),
});

export type Notification = z.infer<typeof notificationSchema>;
export type Delivery = z.output<typeof deliverySchema>;
export type Notified = z.output<typeof notifiedSchema>;
