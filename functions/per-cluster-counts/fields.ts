import * as z from "zod";
import { resourceCountsSchema } from "../lib/fleet/counts.ts";
import { CLUSTER_LABEL, CLUSTER_NAMESPACE_LABEL } from "../lib/fleet/labels.ts";
import { deploymentSpecShape, deploymentState, deploymentStatusShape } from "../lib/fleet/state.ts";
import { struct, text } from "../lib/kube/fields.ts";

export interface Repo {
  readonly hasSource: boolean;
}

export const gitRepoFields: z.ZodType<Repo> = z
  .object({ spec: struct({ repo: text }) })
  .transform(({ spec }) => ({ hasSource: spec.repo !== "" }));

export const helmOpFields: z.ZodType<Repo> = z.object({}).transform(() => ({ hasSource: true }));

export const deploymentFields = z
  .object({
    metadata: struct({ labels: struct({ [CLUSTER_NAMESPACE_LABEL]: text, [CLUSTER_LABEL]: text }) }),
    spec: struct(deploymentSpecShape),
    status: struct({ ...deploymentStatusShape, resourceCounts: resourceCountsSchema }),
  })
  .transform((deployment) => ({
    clusterNamespace: deployment.metadata.labels[CLUSTER_NAMESPACE_LABEL],
    cluster: deployment.metadata.labels[CLUSTER_LABEL],
    state: deploymentState(deployment),
    resourceCounts: deployment.status.resourceCounts,
  }));

export type Deployment = z.output<typeof deploymentFields>;
