import * as z from "zod";
import { type Condition, conditions, count, falseCondition, metadata, struct } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { COMMIT_LABEL, reposOf } from "./labels.ts";

/** Its owners are its sources. */
export interface Bundle extends KubeObject {
  readonly commit: string | undefined;
  /** Fleet has not processed its latest generation. */
  readonly unprocessed: boolean;
  /** Why Fleet could not process it. */
  readonly error: string | undefined;
  /** Its Ready condition has the reason Error, which Fleet can leave in place after the error has passed. */
  readonly hasErrorReason: boolean;
}

/** In an ordinary rollout the message lists states, such as `NotReady(2) [Cluster fleet-default/a]`. */
const CLUSTER_STATES = /\w+\(\d+\) \[Cluster /;

function errorIn(all: readonly Condition[]): string | undefined {
  // Before Fleet 0.10 errors have a condition of their own.
  const processed = falseCondition(all, "Processed");
  if (processed) return processed.message;
  const message = falseCondition(all, "Ready")?.message;
  return message && !CLUSTER_STATES.test(message) ? message : undefined;
}

export const bundleSchema: z.ZodType<Bundle> = z
  .object({
    metadata: metadata.extend({ generation: count }),
    status: struct({ observedGeneration: z.int().nullish(), conditions }),
  })
  .transform(({ metadata, status }) => ({
    ...identity(metadata, reposOf(metadata, metadata.namespace)),
    commit: metadata.labels[COMMIT_LABEL],
    unprocessed: (status.observedGeneration ?? metadata.generation) < metadata.generation,
    error: errorIn(status.conditions),
    hasErrorReason: falseCondition(status.conditions, "Ready")?.reason === "Error",
  }));
