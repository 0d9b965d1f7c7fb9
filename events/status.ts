import * as z from "zod";

/** Worst first. */
export const HEALTHS = ["troubled", "progressing", "suspended", "healthy"] as const;
const VERDICTS = ["live", "progressing", "blocked", "failed"] as const;
/**
 * Why a revision has failed or is stuck, worst first. `rollout`: its own rollout went wrong. `breakage`: something that
 * had been healthy broke. `absence`: it waits only for clusters that are away.
 */
export const SETBACKS = ["rollout", "breakage", "absence"] as const;

const time = z.iso.datetime();
const reference = { namespace: z.string(), name: z.string() };
const clusterSchema = z.object({ ...reference, displayName: z.string() });

/** One cause, said once for all the clusters that share it. */
export const warningSchema = z.object({
  /** One of those in docs/monitoring.md. Later releases add types, so any is accepted. */
  type: z.string(),
  /** The health that it gives its object. */
  health: z.enum(HEALTHS).exclude(["healthy"]),
  /** `detail`, after the names of its first few clusters. */
  message: z.string(),
  detail: z.string(),
  /** `detail` with `*` for what differs between clusters and sources. Warnings of one type and cause belong together. */
  cause: z.string(),
  since: time.nullable(),
  /** It was there before the revision came to be wanted. */
  predatesRevision: z.boolean(),
  clusters: z.array(clusterSchema),
  /** In a record or an event, how many more there are than it lists. */
  moreClusters: z.int().optional(),
  /** For a trouble, what to do: one sentence, which ends in a command where there is one. */
  next: z.string().optional(),
});

const common = {
  ...reference,
  health: z.enum(HEALTHS),
  /** When its earliest trouble began. */
  since: time.nullable(),
  /** Worst first. */
  warnings: z.array(warningSchema),
};

export const lastLiveSchema = z.object({
  revision: z.string(),
  at: time.nullable(),
  /** Both are present only where some clusters were suspended, and so did not get it. */
  liveClusters: z.int().optional(),
  targetedClusters: z.int().optional(),
});

/** Of a GitRepo, a HelmOp, or a Bundle that has neither. */
export const rolloutStatusSchema = z.object({
  kind: z.enum(["GitRepo", "HelmOp", "Bundle"]),
  ...common,
  revision: z.string().nullable(),
  verdict: z.enum(VERDICTS),
  /** Empty when it is live. */
  reason: z.string(),
  /** Nothing speaks against live, but the proof is lacking. */
  unproven: z.boolean(),
  /** It is proven live on every cluster but some that are suspended. */
  liveElsewhere: z.boolean(),
  /** Fleet's own Ready condition. */
  fleetReady: z.boolean(),
  /** Null when the deployments cannot be seen. */
  liveClusters: z.int().nullable(),
  /** Targeted clusters that are not live, for a planned reason. */
  suspendedClusters: z.int(),
  targetedClusters: z.int(),
  /** The first ten clusters that are not live. */
  behind: z.array(clusterSchema),
  /** The last good revision: the one to roll back to. */
  lastLive: lastLiveSchema.nullable(),
  /** The earlier revision that brought its worst trouble. */
  troubleBeganWith: z.string().nullish(),
  /** The commit that the next poll found, which that revision's Job may have cloned in its place. */
  troubleMayHaveBegunWith: z.string().nullish(),
  /** What the verdict does not cover. */
  notes: z.array(z.string()),
});

const clusterStatusSchema = z.object({ kind: z.literal("Cluster"), ...common, displayName: z.string() });

export type Health = (typeof HEALTHS)[number];
export type Verdict = (typeof VERDICTS)[number];
export type Setback = (typeof SETBACKS)[number];
export type ClusterName = z.infer<typeof clusterSchema>;
export type Warning = z.infer<typeof warningSchema>;
export type LastLive = z.infer<typeof lastLiveSchema>;
export type RolloutStatus = z.infer<typeof rolloutStatusSchema>;
export type ClusterStatus = z.infer<typeof clusterStatusSchema>;
export type Status = RolloutStatus | ClusterStatus;
