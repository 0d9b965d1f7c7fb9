import * as z from "zod";
import { namedScope } from "../../../events/scope.ts";
import { count, labels, listOf, metadata, struct, text, time } from "../kube/fields.ts";
import { identity, type KubeObject, type Model } from "../kube/model.ts";

/** A Job that turns a GitRepo's commit into Bundles. Its owner is that GitRepo; other Jobs have none. */
export interface Job extends KubeObject {
  readonly state: "running" | "succeeded" | "failed";
  readonly commit: string;
  /** The GitRepo's generation. Undefined before Fleet 0.10, where a Job carries that of a GitJob. */
  readonly generation: number | undefined;
  readonly createdAt: number | undefined;
  readonly failedAt: number | undefined;
}

const schema: z.ZodType<Job> = z
  .object({
    metadata: metadata.extend({
      annotations: labels,
      creationTimestamp: time,
      ownerReferences: listOf(z.object({ kind: text, name: text })),
    }),
    status: struct({
      succeeded: count,
      conditions: listOf(z.object({ type: text, status: text, lastTransitionTime: time })),
    }),
  })
  .transform(({ metadata, status }) => {
    const owner = metadata.ownerReferences.find(({ kind }) => kind === "GitRepo" || kind === "GitJob");
    const [complete, failed] = ["Complete", "Failed"].map((type) =>
      status.conditions.find((condition) => condition.type === type && condition.status === "True"),
    );
    return {
      state: (failed && "failed") || (complete || status.succeeded > 0 ? "succeeded" : "running"),
      commit: metadata.annotations.commit ?? "",
      generation: owner?.kind === "GitRepo" ? Number(metadata.annotations.generation) || undefined : undefined,
      createdAt: metadata.creationTimestamp,
      failedAt: failed?.lastTransitionTime,
      ...identity(metadata, namedScope("GitRepo", metadata.namespace, owner?.name)),
    };
  });

export const JOB: Model<Job> = {
  kind: "Job",
  group: "batch",
  version: "v1",
  plural: "jobs",
  whenAbsent: "the server has no Jobs",
  schema,
};
