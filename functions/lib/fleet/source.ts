import type * as z from "zod";
import { intern } from "../intern.ts";
import { isObject, type Json, type JsonObject } from "../json.ts";
import { count, falseCondition, flag, type Labels, metadata, stored, struct, text, time } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { storedCounters, unknownCounter } from "./counts.ts";
import { type Fault, faultOf, lastUpdate, latest, timedConditions } from "./message.ts";
import { measured } from "./size.ts";

/** A GitRepo or a HelmOp. */
export interface Source extends KubeObject {
  readonly kind: "GitRepo" | "HelmOp";
  readonly uid: string;
  readonly createdAt: number | undefined;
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
  /** Fleet has not processed its latest generation. A HelmOp never tells. */
  readonly unprocessed: boolean;
  readonly paused: boolean;
  /** `spec.revision`, or a HelmOp's `spec.helm.version`, which can be a range. */
  readonly pin: string;
  /** The latest commit that Fleet has learnt of, by poll or webhook. */
  readonly head: string;
  /** The commit that Fleet has started a Job for, or the chart version that it has resolved. */
  readonly commit: string;
  /** Undefined where Fleet does not poll it, or does not say when it does. */
  readonly polling: { readonly lastAt: number; readonly intervalMs: number } | undefined;
  readonly pollFault: Fault | undefined;
  readonly notAccepted: Fault | undefined;
  /** Its `gitJobStatus` is Failed. */
  readonly jobFailed: boolean;
  /** Its `Stalled` condition, which holds the text of a failed Job or poll and can outlive both. */
  readonly stalled: Fault | undefined;
  /** Its Ready condition, which is what `kubectl wait` reads. */
  readonly fleetReady: boolean;
  /** The latest time in its status. */
  readonly updatedAt: number | undefined;
  readonly bytes: number;
}

const DEFAULT_POLL_MS = 15_000;
const WEBHOOK_POLL_MS = 3_600_000;
const UNIT_MS: Readonly<Record<string, number>> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** Go's form, such as `1h30m0s`, in milliseconds. */
export const duration = text.transform((value) =>
  [...value.slice(0, 64).matchAll(/([\d.]+)(h|ms|m|s)/g)].reduce(
    (total, [, amount, unit = ""]) => total + Number(amount) * (UNIT_MS[unit] ?? 0),
    0,
  ),
);

const countsShape = {
  readyClusters: stored,
  desiredReadyClusters: stored,
  display: struct({ readyBundleDeployments: stored }),
  summary: storedCounters,
  resourceCounts: stored,
  // Most of a large repo's clusters have the same counts.
  perClusterResourceCounts: stored.transform(
    (map): Json =>
      isObject(map) ? Object.fromEntries(Object.entries(map).map(([key, counts]) => [key, intern(counts)])) : map,
  ),
};

const rawSchema = measured({
  metadata: metadata.extend({ uid: text, creationTimestamp: time, generation: count }),
  spec: struct({
    repo: text,
    branch: text,
    revision: text,
    paused: flag,
    disablePolling: flag,
    pollingInterval: duration,
    helm: struct({ repo: text, version: text }),
  }),
  status: struct({
    ...countsShape,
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

function pollingOf({ spec, status }: Raw): Source["polling"] {
  if (spec.disablePolling || !status.lastPollingTriggered) return undefined;
  const unset = status.webhookCommit || status.lastWebhookTime ? WEBHOOK_POLL_MS : DEFAULT_POLL_MS;
  return { lastAt: status.lastPollingTriggered, intervalMs: spec.pollingInterval || unset };
}

export function sourceSchema(kind: Source["kind"]): z.ZodType<Source> {
  const git = kind === "GitRepo";
  return rawSchema.transform((raw) => {
    const { metadata, spec, status } = raw;
    const { readyClusters, desiredReadyClusters, display, summary, resourceCounts, perClusterResourceCounts } = status;
    const { conditions } = status;
    const holding = (type: string): (typeof conditions)[number] | undefined =>
      conditions.find((condition) => condition.type === type && condition.status === "True");
    const jobFailed = status.gitJobStatus === "Failed";
    // Before Fleet 0.10.1 a failed poll has no condition of its own.
    const stalledByPoll = git && !jobFailed && !conditions.some(({ type }) => type === "GitPolling");
    return {
      kind,
      uid: metadata.uid,
      createdAt: metadata.creationTimestamp,
      labels: metadata.labels,
      repo: git ? spec.repo : spec.helm.repo,
      branch: spec.branch,
      lacksRepo: git && spec.repo === "",
      unknown: unknownCounter(status),
      counts: { readyClusters, desiredReadyClusters, display, summary, resourceCounts, perClusterResourceCounts },
      generation: metadata.generation,
      unprocessed: git && status.observedGeneration < metadata.generation,
      paused: spec.paused,
      pin: git ? spec.revision : spec.helm.version,
      head: headOf(raw),
      commit: git ? status.commit : status.version,
      polling: git ? pollingOf(raw) : undefined,
      pollFault: faultOf(
        stalledByPoll ? holding("Stalled") : falseCondition(conditions, git ? "GitPolling" : "Polled"),
      ),
      notAccepted: faultOf(falseCondition(conditions, "Accepted")),
      jobFailed,
      stalled: faultOf(holding("Stalled")),
      fleetReady: holding("Ready") !== undefined,
      updatedAt: latest([lastUpdate(conditions), status.lastPollingTriggered]),
      bytes: raw.bytes,
      ...identity(metadata),
    };
  });
}
