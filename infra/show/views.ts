import * as z from "zod";
import { resourceCountsSchema } from "../../functions/lib/fleet/counts.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, GIT_REPO, HELM_OP } from "../../functions/lib/fleet/kinds.ts";
import {
  BUNDLE_LABEL,
  CLUSTER_LABEL,
  CLUSTER_NAMESPACE_LABEL,
  COMMIT_LABEL,
  deploymentsIn,
  ownerSelector,
  reposOf,
} from "../../functions/lib/fleet/labels.ts";
import { deploymentSpecShape, deploymentState, deploymentStatusShape } from "../../functions/lib/fleet/state.ts";
import { flag, labels, listOf, struct, text } from "../../functions/lib/kube/fields.ts";
import { scopedToItself, type View } from "../../functions/lib/slice/view.ts";

/** Milliseconds, or undefined for no time and for Go's zero time. */
const time = text.transform((value) => (Date.parse(value) > 0 ? Date.parse(value) : undefined));
const timedConditions = listOf(
  z.object({ type: text, status: text, reason: text, message: text, lastUpdateTime: time }),
);
const resourceShape = { kind: text, namespace: text, name: text };

const repoFields = z
  .looseObject({
    status: z.looseObject({ commit: text, lastPollingTriggered: time, conditions: timedConditions }).nullish(),
  })
  .transform((repo) => ({
    commit: repo.status?.commit || undefined,
    bytes: Buffer.byteLength(JSON.stringify(repo)),
    times: [repo.status?.lastPollingTriggered, ...(repo.status?.conditions ?? []).map((one) => one.lastUpdateTime)],
  }));

const deploymentFields = z
  .object({
    metadata: struct({ labels }),
    spec: struct({ ...deploymentSpecShape, paused: flag, offSchedule: flag }),
    status: struct({
      ...deploymentStatusShape,
      conditions: timedConditions,
      resourceCounts: resourceCountsSchema.optional(),
      // Their patches are left out: they quote manifests.
      modifiedStatus: listOf(z.object({ ...resourceShape, missing: flag, delete: flag })),
      nonReadyStatus: listOf(z.object(resourceShape)),
    }),
  })
  .transform(({ metadata: { labels }, spec, status }) => ({
    clusterNamespace: labels[CLUSTER_NAMESPACE_LABEL] ?? "",
    cluster: labels[CLUSTER_LABEL] ?? "",
    bundle: labels[BUNDLE_LABEL],
    commit: labels[COMMIT_LABEL] || undefined,
    state: deploymentState({ spec, status }),
    upToDate: status.appliedDeploymentID === spec.deploymentID && spec.deploymentID === spec.stagedDeploymentID,
    heldBack: (spec.paused && "paused") || (spec.offSchedule && "off schedule") || undefined,
    resourceCounts: status.resourceCounts,
    error: status.conditions.find((one) => one.type === "Deployed" && one.status === "False")?.message || undefined,
    resources: [
      ...status.modifiedStatus.map(({ missing, delete: orphaned, ...resource }) => ({
        problem: (orphaned && "orphaned") || (missing && "missing") || "modified",
        ...resource,
      })),
      ...status.nonReadyStatus.map((resource) => ({ problem: "not ready", ...resource })),
    ],
    times: status.conditions.map((one) => one.lastUpdateTime),
  }));

const bundleFields = z
  .object({ metadata: struct({ labels }) })
  .transform(({ metadata }) => ({ commit: metadata.labels[COMMIT_LABEL] || undefined }));

const clusterFields = z
  .object({ status: struct({ agent: struct({ lastSeen: time }) }) })
  .transform(({ status }) => status.agent);

export type Repo = z.output<typeof repoFields>;
export type Deployment = z.output<typeof deploymentFields>;
export type Bundle = z.output<typeof bundleFields>;
export type Cluster = z.output<typeof clusterFields>;

export const repoViews: View<Repo>[] = [GIT_REPO, HELM_OP].map((kind) => ({
  ...scopedToItself(kind),
  fields: repoFields,
}));

export const deploymentView: View<Deployment> = {
  kind: BUNDLE_DEPLOYMENT,
  fields: deploymentFields,
  scopesOf: reposOf,
  locate: deploymentsIn,
};

export const bundleView: View<Bundle> = {
  kind: BUNDLE,
  fields: bundleFields,
  scopesOf: (metadata) => reposOf(metadata, metadata.namespace),
  locate: (scope) => ({ namespace: scope.namespace, labelSelector: ownerSelector(scope) }),
};

export const clusterView: View<Cluster> = { ...scopedToItself(CLUSTER), fields: clusterFields };

export const SHOW_VIEWS: readonly View[] = [...repoViews, deploymentView, bundleView, clusterView];
