import * as z from "zod";
import { intern } from "../intern.ts";
import { isObject, type JsonObject } from "../json.ts";
import { count, falseCondition, flag, type Labels, listOf, stored, struct, text, time } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { planAnnotations } from "./annotations.ts";
import {
  type ResourceCounts,
  resourceCountsSchema,
  type Summary,
  storedCounters,
  summaryShape,
  unknownCounter,
} from "./counts.ts";
import { DISPLAY_NAME_LABEL } from "./labels.ts";
import { type Fault, faultOf, timedConditions } from "./message.ts";
import { unknownState } from "./state.ts";
import { createdAt, type Deletion, deletionOf, editedAt, timedMetadata } from "./times.ts";

/** It is indexed by the namespace of its BundleDeployments: `ownedBy({ namespace })` finds the cluster of one. */
export interface Cluster extends KubeObject {
  readonly labels: Labels;
  /** The namespace of its BundleDeployments; empty until Fleet has made one. */
  readonly deploymentNamespace: string;
  readonly lastSeen: number | undefined;
  /** When the wait for its agent's first check-in began, as far as it shows. */
  readonly installedAt: number | undefined;
  /** An earlier agent has worked. Fleet clears `lastSeen` whenever it installs one. */
  readonly wasReinstalled: boolean;
  /** Fleet has its kubeconfig, and so installs its agent. */
  readonly isImported: boolean;
  readonly redeployAgentGeneration: number;
  /** Where its agent runs on the cluster; empty until one has been installed. */
  readonly agentNamespace: string;
  readonly editedAt: number | undefined;
  readonly deletion: Deletion | undefined;
  readonly paused: boolean;
  /** How long its agent may be silent, by its annotation. */
  readonly offlineMs: number | undefined;
  /** Why Fleet cannot install its agent. */
  readonly importFault: Fault | undefined;
  readonly summary: Summary;
  readonly nonReadyResources: readonly JsonObject[];
  readonly resourceCounts: ResourceCounts;
  readonly readyBundles: string;
  /** A counter or state of a later Fleet. */
  readonly unknown: string | undefined;
  /** Its counts exactly as they are stored, in the shape of its status. */
  readonly counts: JsonObject;
}

/** The name that people know it by. Rancher's own names are like `c-m-4kq7x2vd`. */
export function displayName(cluster: Cluster): string {
  return cluster.labels[DISPLAY_NAME_LABEL] || cluster.name;
}

// Fleet copies these entries whole, so fields that a later release adds must pass through.
const nonReadyResource = z.custom<JsonObject>(isObject, "expected an object");

const parsedSchema = z.object({
  metadata: timedMetadata.extend({ annotations: planAnnotations }),
  spec: struct({ paused: flag, kubeConfigSecret: text, redeployAgentGeneration: count }),
  status: struct({
    namespace: text,
    conditions: timedConditions,
    agent: struct({ lastSeen: time, namespace: text }),
    summary: struct({ ...summaryShape, nonReadyResources: listOf(nonReadyResource) }),
    resourceCounts: resourceCountsSchema,
    display: struct({ readyBundles: text }),
  }),
});

const storedSchema = struct({ summary: storedCounters, resourceCounts: stored, display: stored });

export const clusterSchema: z.ZodType<Cluster> = z
  .preprocess(
    (object) => ({ ...(object as JsonObject), counts: (object as JsonObject | undefined)?.status }),
    parsedSchema.extend({ counts: storedSchema }),
  )
  .transform(({ metadata, spec, status, counts }) => {
    const { nonReadyResources, ...summary } = status.summary;
    const wasReinstalled =
      status.agent.lastSeen === undefined && summary.ready + summary.modified + summary.notReady > 0;
    return {
      labels: metadata.labels,
      deploymentNamespace: intern(status.namespace),
      lastSeen: status.agent.lastSeen,
      installedAt: (wasReinstalled && editedAt(metadata)) || createdAt(metadata),
      wasReinstalled,
      isImported: spec.kubeConfigSecret !== "",
      redeployAgentGeneration: spec.redeployAgentGeneration,
      agentNamespace: intern(status.agent.namespace),
      editedAt: editedAt(metadata),
      deletion: deletionOf(metadata),
      offlineMs: metadata.annotations.offlineMs,
      importFault: faultOf(falseCondition(status.conditions, "Imported")),
      paused: spec.paused,
      summary: intern(summary),
      nonReadyResources,
      resourceCounts: intern(status.resourceCounts),
      readyBundles: status.display.readyBundles,
      unknown: unknownCounter(counts) ?? unknownState(nonReadyResources.map(({ bundleState }) => bundleState)),
      counts: intern(counts),
      ...identity(metadata, status.namespace === "" ? [] : [{ namespace: status.namespace }]),
    };
  });
