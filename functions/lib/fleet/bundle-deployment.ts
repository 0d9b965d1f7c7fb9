import * as z from "zod";
import { digest } from "../digest.ts";
import { intern } from "../intern.ts";
import { count, falseCondition, flag, struct, text } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { type ResourceCounts, resourceCountsShape, sumResourceCounts, unknownCounter } from "./counts.ts";
import { bundleOf, CLUSTER_LABEL, CLUSTER_NAMESPACE_LABEL, COMMIT_LABEL, reposOf } from "./labels.ts";
import { lastUpdate, safeMessage, type TimedCondition, timedConditions } from "./message.ts";
import {
  type BadResource,
  badResources,
  countListed,
  type DeployedSource,
  isAboutDependency,
  jobsAmong,
  type ListedCounts,
  resourceListsShape,
  sourcesAmong,
} from "./resources.ts";
import { type BundleState, unknownState } from "./state.ts";
import { createdAt, type Deletion, deletionOf, timedMetadata, writtenAt } from "./times.ts";

/** There can be 50,000 of these, so every value that repeats is interned. Its owners are its Bundle and its sources. */
export interface BundleDeployment extends KubeObject {
  /** From its labels, which it has from Fleet 0.8. A missing label is the empty string. */
  readonly cluster: { readonly namespace: string; readonly name: string };
  /** The commit that is wanted, which need not be the one that runs. */
  readonly commit: string | undefined;
  /** A Fleet whose CRDs lack WaitingForDependency counts that as ErrApplied. */
  readonly state: Exclude<BundleState, "Pending">;
  /** Undefined before Fleet 0.12. */
  readonly resourceCounts: ResourceCounts | undefined;
  /** A counter or state of a later Fleet. */
  readonly unknown: string | undefined;
  readonly generation: number;
  readonly ids: DeploymentIds;
  /** The number of the Helm release that its agent last made. */
  readonly helmRelease: number;
  /** When Fleet last wrote its spec or labels. Undefined where it was saved without managedFields. */
  readonly givenAt: number | undefined;
  /** When its agent last changed the `Deployed` condition: an apply error came, changed or went. */
  readonly deployedAt: number | undefined;
  /** Whether its agent has applied the content that it was given. */
  readonly applied: boolean;
  /** Its agent has reported since Fleet last wrote its spec. False where it was saved without managedFields. */
  readonly reportedSinceSpec: boolean;
  readonly ready: boolean;
  readonly offSchedule: boolean;
  readonly paused: boolean;
  readonly nonModified: boolean;
  /** The content hash in its `stagedDeploymentID`, such as `s-ee9d…`. A HelmOp's deployments have none. */
  readonly stagedContent: string;
  readonly stagedChartVersion: string;
  /** How long Helm may wait for a hook or for resources, where the options say. The agent reports nothing meanwhile. */
  readonly helmTimeoutMs: number;
  /** Helm undoes an apply that fails. */
  readonly atomic: boolean;
  /** Its agent has been given the staged content. */
  readonly released: boolean;
  /** Its agent has yet to copy a changed Secret or ConfigMap of its `downstreamResources`. */
  readonly copyPending: boolean;
  readonly deletion: Deletion | undefined;
  readonly jobs: readonly string[];
  readonly sources: readonly DeployedSource[];
  readonly errors: DeploymentErrors | undefined;
  /** Its errors' timestamps are older than `givenAt`. */
  readonly errorsPredateSpec: boolean;
  /** These describe the applied content, also while newer content waits. */
  readonly badResources: readonly BadResource[];
  /** Only on Fleet 0.8 to 0.11. */
  readonly listedCounts: ListedCounts | undefined;
  /** When its failing condition last changed, or else any of them. */
  readonly since: number | undefined;
}

/** Digests of `stagedDeploymentID`, `deploymentID` and `appliedDeploymentID`. Each is empty if the ID is. */
export interface DeploymentIds {
  readonly staged: string;
  readonly given: string;
  readonly applied: string;
}

/** The messages of the conditions that are `False`. */
export interface DeploymentErrors {
  readonly installed: string | undefined;
  readonly deployed: string | undefined;
  readonly monitored: string | undefined;
  /** `deployed` only says that a Bundle on which it depends is not ready. */
  readonly dependency: boolean;
  /** Of the failed apply in `deployed`. */
  readonly effect: Effect;
}

const rawSchema = z.object({
  metadata: timedMetadata,
  spec: struct({
    deploymentID: text,
    stagedDeploymentID: text,
    downstreamResourcesGeneration: count,
    offSchedule: flag,
    paused: flag,
    stagedOptions: z
      .object({ helm: z.object({ version: z.string().nullish(), timeoutSeconds: count, atomic: flag }).nullish() })
      .nullish(),
  }),
  status: struct({
    appliedDeploymentID: text,
    release: text,
    downstreamResourcesGeneration: count,
    ready: flag,
    nonModified: flag,
    conditions: timedConditions,
    ...resourceListsShape,
    resources: z.custom<unknown[]>(Array.isArray, "expected a list").nullish(),
    display: struct({ state: text }),
    resourceCounts: z.looseObject(resourceCountsShape).nullish(),
  }),
});

function stateOf({ spec, status }: z.output<typeof rawSchema>): BundleDeployment["state"] {
  if (status.appliedDeploymentID !== spec.deploymentID) {
    const failure = falseCondition(status.conditions, "Deployed");
    if (!failure) return "WaitApplied";
    return failure.reason === "WaitingForDependency" ? "WaitingForDependency" : "ErrApplied";
  }
  if (!status.ready) return "NotReady";
  if (spec.deploymentID !== spec.stagedDeploymentID) return "OutOfSync";
  return status.nonModified ? "Ready" : "Modified";
}

/** What a failed apply did to its cluster: `nothing` lasting, it left `changes`, or its message does not tell. */
type Effect = "nothing" | "changes" | "unknown";

/** Errors of Helm and Fleet's agent from before any manifest is applied, or from after `atomic` has rolled back. */
const NO_EFFECT = new RegExp(
  [
    String.raw`contents\.fleet\.cattle\.io |^(?:secrets|configmaps) "[^"]*" not found|^failed to (?:download|fetch|read|load)`,
    String.raw`^(?:template: |\S+/templates/\S+:\d+)|(?:parse|execution) error (?:at|in) \(|rendering template failed`,
    "values don't meet the specifications|chart requires kubeVersion|YAML parse error|MalformedYAMLError",
    "error while (?:running post render|parsing post rendered)|error parsing YAML|error converting YAML",
    "unable to build kubernetes objects|unable to continue with (?:update|install)|rendered manifests contain a resource",
    "^pre-(?:upgrade|install) hooks failed|^failed pre-install|has been (?:rolled back|uninstalled) due to",
  ].join("|"),
);
const CHANGES =
  /post-(?:upgrade|install)|failed to (?:create|replace)|cannot patch|server-side apply failed|while (?:applying|rolling back)|not ready\. status/;

function effectOf(message: string): Effect {
  if (NO_EFFECT.test(message)) return "nothing";
  return CHANGES.test(message) ? "changes" : "unknown";
}

function errorsIn(failing: readonly TimedCondition[]): DeploymentErrors | undefined {
  if (failing.length === 0) return undefined;
  const [installed, deployed, monitored] = ["Installed", "Deployed", "Monitored"].map((type) =>
    falseCondition(failing, type),
  );
  if (!installed && !deployed && !monitored) return undefined;
  const dependency = deployed?.reason === "WaitingForDependency" || isAboutDependency(deployed?.message ?? "");
  return intern({
    installed: installed && safeMessage(installed.message),
    deployed: deployed && safeMessage(deployed.message),
    monitored: monitored && safeMessage(monitored.message),
    dependency,
    effect: deployed && !dependency ? effectOf(deployed.message) : "nothing",
  });
}

function errorsPredateSpec({ metadata }: z.output<typeof rawSchema>, since: number | undefined, givenAt = 0): boolean {
  // `since` is by the agent's clock, which is plainly wrong if it is from before the object was made.
  const dated = since !== undefined && since >= (createdAt(metadata) ?? 0) ? since : undefined;
  return [dated, writtenAt(metadata, ["status", "conditions"])].some((time) => time !== undefined && time < givenAt);
}

function idsOf({ spec, status }: z.output<typeof rawSchema>): DeploymentIds {
  const given = spec.deploymentID && digest(spec.deploymentID);
  const other = (id: string): string => (id === spec.deploymentID ? given : id && digest(id));
  return intern({ staged: other(spec.stagedDeploymentID), given, applied: other(status.appliedDeploymentID) });
}

export const bundleDeploymentSchema: z.ZodType<BundleDeployment> = rawSchema.transform((raw) => {
  const { metadata, spec, status } = raw;
  const { labels } = metadata;
  const counts = status.resourceCounts as ResourceCounts | null | undefined;
  const failing = status.conditions.filter((condition) => condition.status === "False");
  const applied = status.appliedDeploymentID === spec.deploymentID;
  const since = lastUpdate(failing.length > 0 ? failing : status.conditions);
  const givenAt = writtenAt(metadata, ["spec"]);
  // Not spread, so that V8 lays all the fields out in the record itself.
  const { namespace, name, resourceVersion, deleting, owners } = identity(metadata, [
    ...bundleOf(metadata),
    ...reposOf(metadata),
  ]);
  return {
    namespace,
    name,
    resourceVersion,
    deleting,
    owners,
    cluster: intern({ namespace: labels[CLUSTER_NAMESPACE_LABEL] ?? "", name: labels[CLUSTER_LABEL] ?? "" }),
    commit: intern(labels[COMMIT_LABEL]),
    state: stateOf(raw),
    resourceCounts: counts ? intern(sumResourceCounts([counts])) : undefined,
    unknown: unknownState([status.display.state]) ?? unknownCounter({ resourceCounts: counts }),
    generation: metadata.generation ?? 0,
    ids: idsOf(raw),
    helmRelease: Number(status.release.split(":").at(-1)) || 0,
    givenAt,
    deployedAt: status.conditions.find(({ type }) => type === "Deployed")?.lastUpdateTime,
    applied,
    reportedSinceSpec: (writtenAt(metadata, ["status", "appliedDeploymentID"]) ?? 0) >= (givenAt ?? Infinity),
    ready: status.ready,
    offSchedule: spec.offSchedule,
    paused: spec.paused,
    nonModified: status.nonModified,
    stagedContent: intern(spec.stagedDeploymentID.split(":", 1)[0] ?? ""),
    stagedChartVersion: intern(spec.stagedOptions?.helm?.version ?? ""),
    helmTimeoutMs: 1000 * (spec.stagedOptions?.helm?.timeoutSeconds ?? 0),
    atomic: spec.stagedOptions?.helm?.atomic ?? false,
    released: spec.deploymentID !== "" && spec.deploymentID === spec.stagedDeploymentID,
    copyPending: status.downstreamResourcesGeneration < spec.downstreamResourcesGeneration,
    deletion: deletionOf(metadata),
    jobs: jobsAmong(status.resources ?? []),
    sources: sourcesAmong(status.resources ?? []),
    errors: errorsIn(failing),
    errorsPredateSpec: failing.length > 0 && errorsPredateSpec(raw, since, givenAt),
    badResources: badResources(status),
    listedCounts: !counts && status.resources ? countListed(status.resources, status) : undefined,
    since,
  };
});
