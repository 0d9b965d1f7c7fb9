import * as z from "zod";
import { type Condition, count, falseCondition, flag, listOf, struct, text } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { planAnnotations } from "./annotations.ts";
import { contentDigest, mayExpireJobs, settingsDigest } from "./content.ts";
import { COMMIT_LABEL, HELM_OP_LABEL, reposOf, UNMANAGED_AGENT_LABEL } from "./labels.ts";
import { lastUpdate, safeMessage, timedConditions } from "./message.ts";
import { isMissingJob, type SummaryEntry, summaryEntrySchema } from "./resources.ts";
import { withSizeAndSpec } from "./size.ts";
import { namesGroups, type TargetRule, targetRuleSchema } from "./targets.ts";
import { createdAt, type Deletion, deletionOf, editedAt, timedMetadata } from "./times.ts";

/** Its owners are its sources. */
export interface Bundle extends KubeObject {
  readonly commit: string | undefined;
  readonly generation: number;
  readonly deletion: Deletion | undefined;
  /** Fleet has not processed its latest generation. */
  readonly unprocessed: boolean;
  /** Why Fleet could not process it. */
  readonly error: string | undefined;
  /** Its Ready condition has the reason Error, which Fleet can leave in place after the error has passed. */
  readonly hasErrorReason: boolean;
  /** Fleet has processed some generation of it, so its counts mean something. */
  readonly observed: boolean;
  /** It has the `Processed` condition, which Fleet wrote up to 0.9. */
  readonly legacy: boolean;
  readonly paused: boolean;
  readonly forceSyncGeneration: number;
  readonly chartVersion: string;
  /** The versions that some of its targets have in place of that one. */
  readonly targetChartVersions: readonly string[];
  /** Kept only where a rule names ClusterGroups, whose edits Fleet does not follow. */
  readonly targeting: Targeting | undefined;
  /** By its annotation, or because it deploys an agent and its cluster may have opted out. */
  readonly mayTargetNothing: boolean;
  /** How the `stagedDeploymentID` of its content starts. Empty before Fleet 0.10, and for a HelmOp. */
  readonly content: string;
  /** A digest of its manifests, options and targets. */
  readonly digest: string;
  /** For a HelmOp's Bundle, to compare with the HelmOp's. */
  readonly settings: string | undefined;
  /** Kubernetes may remove its Jobs when they finish. Computed only while a resource may be missing. */
  readonly expiresJobs: boolean;
  readonly ready: number;
  readonly modified: number;
  readonly desiredReady: number;
  /** The first ten of its targets that are not Ready. */
  readonly nonReadyTargets: readonly SummaryEntry[];
  readonly unavailable: number;
  readonly maxUnavailable: number;
  readonly unavailablePartitions: number;
  readonly maxUnavailablePartitions: number;
  readonly partitions: readonly Partition[];
  /** When one of its conditions last changed. */
  readonly since: number | undefined;
  readonly editedAt: number | undefined;
  readonly createdAt: number | undefined;
  readonly bytes: number;
}

export interface Partition {
  readonly name: string;
  readonly count: number;
  /** Its targets whose agents have not applied what they were given, or are not ready. */
  readonly unavailable: number;
  /** `unavailable`, plus the targets that lack the content. Fleet holds a rollout by this count, but does not store it. */
  readonly behind: number;
  readonly maxUnavailable: number;
}

export interface Targeting {
  readonly targets: readonly TargetRule[];
  readonly restrictions: readonly TargetRule[];
}

const CONTENT_HASH_CHARS = 61;

const partition = z
  .object({
    name: text,
    count,
    unavailable: count,
    maxUnavailable: count,
    summary: struct({ desiredReady: count, ready: count, modified: count }),
  })
  .transform(
    ({ summary, ...stored }): Partition => ({
      ...stored,
      behind: Math.max(stored.unavailable, summary.desiredReady - summary.ready - summary.modified),
    }),
  );

function deploysAgent({ clusterName, clusterSelector }: TargetRule): boolean {
  return clusterName !== "" && !!clusterSelector?.some(({ key }) => key === UNMANAGED_AGENT_LABEL);
}

/** In an ordinary rollout the message lists states, such as `NotReady(2) [Cluster fleet-default/a]`. */
const CLUSTER_STATES = /\w+\(\d+\) \[Cluster /;

function errorIn(all: readonly Condition[]): string | undefined {
  // Before Fleet 0.10 errors have a condition of their own.
  const processed = falseCondition(all, "Processed");
  if (processed) return safeMessage(processed.message);
  const message = falseCondition(all, "Ready")?.message;
  return message && !CLUSTER_STATES.test(message) ? safeMessage(message) : undefined;
}

export const bundleSchema: z.ZodType<Bundle> = withSizeAndSpec({
  metadata: timedMetadata.extend({ generation: count, annotations: planAnnotations }),
  spec: struct({
    paused: flag,
    forceSyncGeneration: count,
    contentsId: text,
    helm: struct({ version: text }),
    targets: listOf(targetRuleSchema),
    targetRestrictions: listOf(targetRuleSchema),
  }),
  status: struct({
    observedGeneration: z.int().nullish(),
    conditions: timedConditions,
    resourcesSha256Sum: text,
    summary: struct({
      ready: count,
      modified: count,
      desiredReady: count,
      nonReadyResources: listOf(summaryEntrySchema),
    }),
    unavailable: count,
    maxUnavailable: count,
    unavailablePartitions: count,
    maxUnavailablePartitions: count,
    partitions: listOf(partition),
  }),
}).transform(({ metadata, spec, status, bytes, wholeSpec }) => ({
  commit: metadata.labels[COMMIT_LABEL],
  generation: metadata.generation,
  deletion: deletionOf(metadata),
  unprocessed: (status.observedGeneration ?? metadata.generation) < metadata.generation,
  error: errorIn(status.conditions),
  hasErrorReason: falseCondition(status.conditions, "Ready")?.reason === "Error",
  observed: metadata.generation === 0 || !!status.observedGeneration,
  legacy: status.conditions.some(({ type }) => type === "Processed"),
  paused: spec.paused,
  forceSyncGeneration: spec.forceSyncGeneration,
  chartVersion: spec.helm.version,
  targetChartVersions: [...new Set(spec.targets.flatMap(({ chartVersion }) => chartVersion || []))],
  targeting: [...spec.targets, ...spec.targetRestrictions].some(namesGroups)
    ? { targets: spec.targets, restrictions: spec.targetRestrictions }
    : undefined,
  mayTargetNothing: metadata.annotations.mayTargetNothing || spec.targets.some(deploysAgent),
  content:
    spec.contentsId || (status.resourcesSha256Sum && `s-${status.resourcesSha256Sum.slice(0, CONTENT_HASH_CHARS)}`),
  digest: contentDigest(wholeSpec, HELM_OP_LABEL in metadata.labels ? "" : status.resourcesSha256Sum),
  settings: HELM_OP_LABEL in metadata.labels ? settingsDigest(wholeSpec) : undefined,
  expiresJobs:
    (status.summary.modified > 0 ||
      status.summary.nonReadyResources.some(({ badResources }) => badResources.some(isMissingJob))) &&
    mayExpireJobs(wholeSpec),
  ready: status.summary.ready,
  modified: status.summary.modified,
  desiredReady: status.summary.desiredReady,
  nonReadyTargets: status.summary.nonReadyResources,
  unavailable: status.unavailable,
  maxUnavailable: status.maxUnavailable,
  unavailablePartitions: status.unavailablePartitions,
  maxUnavailablePartitions: status.maxUnavailablePartitions,
  partitions: status.partitions,
  since: lastUpdate(status.conditions),
  editedAt: editedAt(metadata),
  createdAt: createdAt(metadata),
  bytes,
  ...identity(metadata, reposOf(metadata, metadata.namespace)),
}));
