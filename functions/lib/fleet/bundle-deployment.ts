import * as z from "zod";
import { intern } from "../intern.ts";
import { conditions, falseCondition, flag, metadata, struct, text } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { type ResourceCounts, resourceCountsShape, sumResourceCounts, unknownCounter } from "./counts.ts";
import { bundleOf, CLUSTER_LABEL, CLUSTER_NAMESPACE_LABEL, COMMIT_LABEL, reposOf } from "./labels.ts";
import { type BundleState, unknownState } from "./state.ts";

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
  /** Whether its agent has applied the content that it was given. */
  readonly applied: boolean;
  readonly ready: boolean;
  readonly offSchedule: boolean;
}

const rawSchema = z.object({
  metadata: metadata.extend({ generation: z.int().nullish() }),
  spec: struct({ deploymentID: text, stagedDeploymentID: text, offSchedule: flag }),
  status: struct({
    appliedDeploymentID: text,
    ready: flag,
    nonModified: flag,
    conditions,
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

export const bundleDeploymentSchema: z.ZodType<BundleDeployment> = rawSchema.transform((raw) => {
  const { metadata, spec, status } = raw;
  const { labels } = metadata;
  const counts = status.resourceCounts as ResourceCounts | null | undefined;
  return {
    ...identity(metadata, [...bundleOf(metadata), ...reposOf(metadata)]),
    cluster: intern({ namespace: labels[CLUSTER_NAMESPACE_LABEL] ?? "", name: labels[CLUSTER_LABEL] ?? "" }),
    commit: intern(labels[COMMIT_LABEL]),
    state: stateOf(raw),
    resourceCounts: counts ? intern(sumResourceCounts([counts])) : undefined,
    unknown: unknownState([status.display.state]) ?? unknownCounter({ resourceCounts: counts }),
    generation: metadata.generation ?? 0,
    applied: status.appliedDeploymentID === spec.deploymentID,
    ready: status.ready,
    offSchedule: spec.offSchedule,
  };
});
