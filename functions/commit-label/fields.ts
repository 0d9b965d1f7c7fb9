import * as z from "zod";
import { COMMIT_LABEL } from "../lib/fleet/labels.ts";
import { conditions, count, flag, struct } from "../lib/kube/fields.ts";

export const deploymentFields = z.object({ spec: struct({ offSchedule: flag }) }).transform(({ spec }) => spec);

export const bundleFields = z
  .object({
    metadata: struct({ generation: count, labels: struct({ [COMMIT_LABEL]: z.string().optional() }) }),
    status: struct({ observedGeneration: z.int().nullish(), conditions }),
  })
  .transform(({ metadata, status }) => {
    const ready = status.conditions.find(({ type }) => type === "Ready");
    return {
      commit: metadata.labels[COMMIT_LABEL],
      unprocessed: (status.observedGeneration ?? metadata.generation) < metadata.generation,
      // False without this reason is an ordinary rollout.
      failed: ready?.status === "False" && ready.reason === "Error",
    };
  });

export type Deployment = z.output<typeof deploymentFields>;
export type Bundle = z.output<typeof bundleFields>;
