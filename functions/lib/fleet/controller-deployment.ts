import * as z from "zod";
import type { Scope } from "../../../events/scope.ts";
import { count, listOf, metadata, struct, text } from "../kube/fields.ts";
import { identity, type KubeObject, type Model } from "../kube/model.ts";

/** Fleet's controller Deployments are indexed under this. They have no labels of their own, so they are found by name. */
export const FLEET_CONTROLLER = { name: "fleet-controller" } satisfies Scope;
const FLEET_CONTROLLER_NAME = /^fleet-controller(?:-shard-.+)?$/;

/** Read for the versions of Fleet and Rancher. */
export interface Deployment extends KubeObject {
  /** Of its main container's image; empty where it has none. */
  readonly tag: string;
  readonly hasOlderPods: boolean;
}

const schema: z.ZodType<Deployment> = z
  .object({
    metadata: metadata.extend({ generation: count }),
    spec: struct({ template: struct({ spec: struct({ containers: listOf(z.object({ name: text, image: text })) }) }) }),
    status: struct({ observedGeneration: z.int().nullish(), replicas: count, updatedReplicas: count }),
  })
  .transform(({ metadata, spec, status }) => {
    const { containers } = spec.template.spec;
    const main = containers.find(({ name }) => name === metadata.name.replace(/-shard-.+/, "")) ?? containers[0];
    const unobserved = (status.observedGeneration ?? metadata.generation) < metadata.generation;
    return {
      tag: /^[^@]*:([^:/@]+)(?:@|$)/.exec(main?.image ?? "")?.[1] ?? "",
      hasOlderPods: unobserved || status.replicas > status.updatedReplicas,
      ...identity(metadata, FLEET_CONTROLLER_NAME.test(metadata.name) ? [FLEET_CONTROLLER] : []),
    };
  });

export const DEPLOYMENT: Model<Deployment> = {
  kind: "Deployment",
  group: "apps",
  version: "v1",
  plural: "deployments",
  whenAbsent: "the server has no Deployments",
  schema,
};
