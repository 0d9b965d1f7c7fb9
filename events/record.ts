import * as z from "zod";
import { rolloutStatusSchema } from "./status.ts";

export const TRANSITION_TYPES = [
  "started",
  "live",
  "failed",
  "blocked",
  "suspended",
  "superseded",
  "degraded",
  "recovered",
] as const;

/** One step in a source's story. A FleetRollout keeps the latest in `status.transitions`, oldest first. */
export const transitionSchema = z.object({
  /** Counts from 1 within one record, without gaps. */
  sequence: z.int().positive(),
  type: z.enum(TRANSITION_TYPES),
  /** When we recorded it. */
  at: z.iso.datetime(),
  /** We found it so when the record was made, and did not see it happen. */
  initial: z.boolean().optional(),
  /** The revision was wanted once before, and then replaced. */
  rollback: z.boolean().optional(),
  /** The revision has the same content as the one before. */
  unchanged: z.boolean().optional(),
  /** The status then, with its lists and messages cut short. For `superseded`, the last of the replaced revision. */
  status: rolloutStatusSchema,
});

export type Transition = z.infer<typeof transitionSchema>;
