import * as z from "zod";
import { lastLiveSchema } from "./status.ts";

// What the judge remembers between judgements. Records and events hold it, but it is not a public interface.

/** A time. Whoever may edit a record must not be able to give one that no `Date` can hold. */
export const milliseconds = z.number().min(0).max(Date.UTC(9999, 0));

const timerSchema = z.object({
  key: z.string(),
  startedAt: milliseconds.optional(),
  /** Only for a state that may come and go: when it first came, and when it went, while it is away. */
  firstAt: milliseconds.optional(),
  endedAt: milliseconds.optional(),
});

/** Content that an agent may be applying. Until Helm has ended, the agent reports nothing. */
const attemptSchema = z.object({
  timeoutMs: z.number(),
  atomic: z.boolean(),
  /** It was given newer content meanwhile, so the next error is probably the older content's. */
  overtaken: z.boolean().optional(),
  /** The previous content was not ready when this attempt began. */
  unready: z.boolean().optional(),
});

/** What we remember of one deployment. It is kept only while the deployment is behind or in trouble. */
const partSchema = z.object({
  bundle: z.string(),
  /** The deployment's namespace, which identifies its cluster. */
  namespace: z.string(),
  /** Digests of the IDs of what its agent was given, and of what that has applied. */
  given: z.string(),
  applied: z.string(),
  helmRelease: z.number(),
  /** When its `Deployed` condition last changed, and a digest of the error in it. */
  deployedAt: milliseconds.optional(),
  error: z.string().optional(),
  /** Which content the error is about. */
  errorOf: z.enum(["given", "earlier", "unknown"]).optional(),
  attempt: attemptSchema.optional(),
  /** A failed apply may have changed the cluster, which then no longer runs what is `applied`. */
  touched: z.boolean().optional(),
  /** The previous content became ready during the apply, so the agent's `ready` may not be about the new content. */
  staleReady: z.boolean().optional(),
  /** One of its Jobs has failed. That still counts after the Job is deleted. */
  jobFailed: z.boolean().optional(),
  /** It has new content, and has yet to report that as ready. */
  moving: z.boolean(),
  /** Its last progress. Absent while its agent is paused or away. */
  movedAt: milliseconds.optional(),
  /** The highest ready count so far for this content. A higher one is progress. */
  mostReady: z.number(),
  /** It has passed its progress deadline. */
  stuck: z.boolean().optional(),
});

/** A summary of parts that did not fit. It is assumed of every deployment that matches its `bundle` and `applied`. */
const unlistedSchema = partSchema.pick({ bundle: true, applied: true, attempt: true, touched: true }).partial();

/** The commit that brought some content or trouble. Its Job cloned the branch's tip, which may have been `or`. */
const originSchema = z.object({ revision: z.string(), or: z.string().optional(), at: milliseconds.optional() });

/** What can be learnt only by watching a source over time, since the objects do not keep it. */
export const followedSchema = z.object({
  /** A digest of what its Bundles hold, when we saw that change, and whether it has since arrived wherever it can. */
  content: z.object({ digest: z.string(), changedAt: milliseconds.optional(), settled: z.boolean() }).optional(),
  /** A digest of a GitRepo's address, branch and pin, and when they were edited, if we saw that. */
  ref: z.object({ digest: z.string(), editedAt: milliseconds.optional() }).optional(),
  /** How many Bundles a GitRepo had when it was last live, and a digest of what made its Job run. */
  made: z.object({ by: z.string(), bundles: z.number() }).optional(),
  parts: z.array(partSchema).optional(),
  unlisted: z.array(unlistedSchema).optional(),
  /** For each revision that some cluster runs, digests of what those clusters have applied. */
  runs: z.array(z.object({ revision: z.string(), applied: z.array(z.string()) })).optional(),
  /** The commits that brought each Bundle's current or recent content. Newest first. */
  origins: z.array(originSchema.extend({ bundle: z.string(), digest: z.string() })).optional(),
  /** The commit that brought the current trouble, with a digest of its cause. */
  trouble: originSchema.extend({ cause: z.string() }).optional(),
});

export const memorySchema = followedSchema.extend({
  revision: z.string(),
  /** When that revision came to be wanted, if we saw it happen. */
  wantedAt: milliseconds.optional(),
  lastLive: lastLiveSchema.optional(),
  /** The errors and doubts that are being timed. Those that matter most come first. */
  timers: z.array(timerSchema),
});

export type Timer = z.infer<typeof timerSchema>;
export type Part = z.infer<typeof partSchema>;
export type Unlisted = z.infer<typeof unlistedSchema>;
export type Origin = z.infer<typeof originSchema>;
export type Followed = z.infer<typeof followedSchema>;
export type Memory = z.infer<typeof memorySchema>;
