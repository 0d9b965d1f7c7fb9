import type * as z from "zod";
import { intern } from "../intern.ts";
import { isObject, type Json, type JsonObject, valueAt } from "../json.ts";
import { count, falseCondition, flag, type Labels, listOf, stored, struct, text, time } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { planAnnotations } from "./annotations.ts";
import { settingsDigest } from "./content.ts";
import { storedCounters, unknownCounter } from "./counts.ts";
import { type Fault, faultOf, lastUpdate, latest, safeJobMessage, timedConditions } from "./message.ts";
import { type SummaryEntry, summaryEntrySchema } from "./resources.ts";
import { withSizeAndSpec } from "./size.ts";
import { createdAt, type Deletion, deletionOf, duration, editedAt, timedMetadata, writtenAt } from "./times.ts";

/** A GitRepo or a HelmOp. */
export interface Source extends KubeObject {
  readonly kind: "GitRepo" | "HelmOp";
  readonly uid: string;
  readonly createdAt: number | undefined;
  /** Some of its status is older than the object, so it came from a backup. */
  readonly isRestored: boolean;
  readonly labels: Labels;
  /** The address of its git or chart repository, which can hold a password: never print it. */
  readonly repo: string;
  readonly branch: string;
  /** Fleet leaves a GitRepo alone while its `spec.repo` is empty. */
  readonly lacksRepo: boolean;
  /** A counter of a later Fleet. */
  readonly unknown: string | undefined;
  /** Its counts exactly as they are stored, in the shape of its status. */
  readonly counts: JsonObject;
  readonly generation: number;
  /** Fleet has not processed its latest generation. Always false for a HelmOp, which does not report it. */
  readonly unprocessed: boolean;
  /** When its spec was last written, as far as it shows. */
  readonly editedAt: number | undefined;
  readonly deletion: Deletion | undefined;
  readonly paused: boolean;
  readonly forceSyncGeneration: number;
  readonly mayTargetNothing: boolean;
  /** A HelmOp whose chart is the address of a tarball. No object holds its version. */
  readonly isTarball: boolean;
  /** For a HelmOp, to compare with its Bundle's. */
  readonly settings: string | undefined;
  /** `spec.revision`, or a HelmOp's `spec.helm.version`, which can be a range. */
  readonly pin: string;
  /** The latest time at which `spec.revision` can have been edited, from managedFields. */
  readonly pinnedAt: number | undefined;
  /** The latest commit that Fleet has learnt of, by poll or webhook. */
  readonly head: string;
  /** The commit that Fleet has started a Job for, or the chart version that it has resolved. */
  readonly commit: string;
  /** Undefined where Fleet does not poll it. */
  readonly pollIntervalMs: number | undefined;
  /** A webhook tells Fleet of each push. */
  readonly hasWebhook: boolean;
  /** When a GitRepo was last polled, which Fleet reports from 0.10.1. */
  readonly polledAt: number | undefined;
  /** From 0.14 Fleet polls apart from reconciling, so an edit is deployed under the commit of the last poll. */
  readonly pollsSeparately: boolean;
  readonly pollFault: Fault | undefined;
  readonly notAccepted: Fault | undefined;
  /** Its `gitJobStatus` is Failed. */
  readonly jobFailed: boolean;
  /** Its `Stalled` condition, which holds the text of a failed Job or poll and can outlive both. */
  readonly stalled: Fault | undefined;
  /** Its Ready condition, which is what `kubectl wait` reads. */
  readonly fleetReady: boolean;
  /** What its own status says of its deployments, for when they cannot be read. */
  readonly reported: {
    readonly clusters: number;
    readonly entries: readonly SummaryEntry[];
    readonly since: number | undefined;
  };
  /** The latest time in its status. */
  readonly updatedAt: number | undefined;
  readonly bytes: number;
}

const DEFAULT_POLL_MS = 15_000;
const WEBHOOK_POLL_MS = 3_600_000;
const CLOCK_SKEW_MS = 30_000;

const countsShape = {
  readyClusters: stored,
  desiredReadyClusters: stored,
  display: struct({ readyBundleDeployments: stored }),
  resourceCounts: stored,
  // Most of a large repo's clusters have the same counts.
  perClusterResourceCounts: stored.transform(
    (map): Json =>
      isObject(map) ? Object.fromEntries(Object.entries(map).map(([key, counts]) => [key, intern(counts)])) : map,
  ),
};

const rawSchema = withSizeAndSpec({
  metadata: timedMetadata.extend({ uid: text, generation: count, annotations: planAnnotations }),
  spec: struct({
    repo: text,
    branch: text,
    revision: text,
    paused: flag,
    forceSyncGeneration: count,
    disablePolling: flag,
    pollingInterval: duration,
    helm: struct({ repo: text, chart: text, version: text }),
  }),
  status: struct({
    ...countsShape,
    summary: stored,
    observedGeneration: count,
    conditions: timedConditions,
    commit: text,
    pollingCommit: text,
    webhookCommit: text,
    version: text,
    gitJobStatus: text,
    lastPollingTriggered: time,
    lastWebhookTime: time,
  }),
});

type Raw = z.output<typeof rawSchema>;

/** A Fleet that writes `lastWebhookTime` answers a webhook with a poll, and trusts only that. */
function headOf({ spec, status }: Raw): string {
  if (status.lastWebhookTime) return status.pollingCommit || status.commit;
  return status.webhookCommit || (!spec.disablePolling && status.pollingCommit) || status.commit;
}

function hasWebhook({ status }: Raw): boolean {
  return status.webhookCommit !== "" || status.lastWebhookTime !== undefined;
}

function gitPollIntervalOf(raw: Raw): number | undefined {
  if (raw.spec.disablePolling) return undefined;
  return raw.spec.pollingInterval || (hasWebhook(raw) ? WEBHOOK_POLL_MS : DEFAULT_POLL_MS);
}

/** One state in a Ready condition, such as `ErrApplied(1) [Cluster fleet-default/oslo: the cause]`. */
const STATE_IN_MESSAGE = /(\w+)\(\d+\) \[(?:Cluster|Bundle) ([^\]:]+)(?:: (.*))?\]/s;

/** We own the counts beside these fields, so a malformed one must not make the source malformed. */
function reportOf({ status }: Raw): Source["reported"] {
  const notReady = falseCondition(status.conditions, "Ready");
  const listed = listOf(summaryEntrySchema).safeParse(valueAt(status.summary, ["nonReadyResources"])).data ?? [];
  const [, bundleState, name, message] = STATE_IN_MESSAGE.exec(notReady?.message ?? "") ?? [];
  const said = bundleState ? { bundleState, name, message } : { message: notReady?.message };
  return {
    clusters: count.safeParse(status.desiredReadyClusters).data ?? 0,
    entries: listed.length === 0 && notReady?.message ? [summaryEntrySchema.parse(said)] : listed,
    since: notReady?.lastUpdateTime,
  };
}

export function sourceSchema(kind: Source["kind"]): z.ZodType<Source> {
  const git = kind === "GitRepo";
  return rawSchema.transform((raw) => {
    const { metadata, spec, status } = raw;
    const { readyClusters, desiredReadyClusters, display, resourceCounts, perClusterResourceCounts } = status;
    const summary = storedCounters.parse(status.summary);
    const { conditions } = status;
    const holding = (type: string): (typeof conditions)[number] | undefined =>
      conditions.find((condition) => condition.type === type && condition.status === "True");
    const jobFailed = status.gitJobStatus === "Failed";
    // Before Fleet 0.10.1 a failed poll has no condition of its own.
    const stalledByPoll = git && !jobFailed && !conditions.some(({ type }) => type === "GitPolling");
    return {
      kind,
      uid: metadata.uid,
      createdAt: createdAt(metadata),
      isRestored: conditions.some(
        ({ lastUpdateTime = Infinity }) => lastUpdateTime + CLOCK_SKEW_MS < (createdAt(metadata) ?? 0),
      ),
      labels: metadata.labels,
      repo: git ? spec.repo : spec.helm.repo,
      branch: spec.branch,
      lacksRepo: git && spec.repo === "",
      unknown: unknownCounter(status),
      counts: { readyClusters, desiredReadyClusters, display, summary, resourceCounts, perClusterResourceCounts },
      generation: metadata.generation,
      unprocessed: git && status.observedGeneration < metadata.generation,
      editedAt:
        editedAt(metadata) ?? (metadata.generation <= 1 || conditions.length === 0 ? createdAt(metadata) : undefined),
      deletion: deletionOf(metadata),
      paused: spec.paused,
      forceSyncGeneration: spec.forceSyncGeneration,
      mayTargetNothing: metadata.annotations.mayTargetNothing,
      isTarball:
        !git && (/\.tgz$/i.test(spec.helm.chart) || (spec.helm.repo === "" && /^https?:/.test(spec.helm.chart))),
      settings: git ? undefined : settingsDigest(raw.wholeSpec),
      pin: git ? spec.revision : spec.helm.version,
      pinnedAt: writtenAt(metadata, ["spec", "revision"]),
      head: headOf(raw),
      commit: git ? status.commit : status.version,
      pollIntervalMs: git ? gitPollIntervalOf(raw) : spec.pollingInterval || undefined,
      hasWebhook: hasWebhook(raw),
      polledAt: git && !spec.disablePolling ? status.lastPollingTriggered : undefined,
      pollsSeparately: status.pollingCommit !== "",
      pollFault: faultOf(
        stalledByPoll ? holding("Stalled") : falseCondition(conditions, git ? "GitPolling" : "Polled"),
      ),
      notAccepted: faultOf(falseCondition(conditions, "Accepted")),
      jobFailed,
      stalled: faultOf(holding("Stalled"), safeJobMessage),
      fleetReady: holding("Ready") !== undefined,
      reported: reportOf(raw),
      updatedAt: latest([lastUpdate(conditions), status.lastPollingTriggered]),
      bytes: raw.bytes,
      ...identity(metadata),
    };
  });
}
