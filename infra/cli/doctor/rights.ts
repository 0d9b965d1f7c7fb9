import * as z from "zod";
import { parseOrRefuse } from "../../../functions/lib/errors.ts";
import { healthReads } from "../../../functions/lib/evidence/reads.ts";
import { FLEET_CONFIG } from "../../../functions/lib/fleet/fleet-config.ts";
import { BUNDLE_DEPLOYMENT } from "../../../functions/lib/fleet/kinds.ts";
import type { JsonObject } from "../../../functions/lib/json.ts";
import { someOf } from "../../../functions/lib/judge/causes.ts";
import type { KubeClient } from "../../../functions/lib/kube/client.ts";
import { type Kind, resourceName } from "../../../functions/lib/kube/kind.ts";
import type { Model } from "../../../functions/lib/kube/model.ts";
import { type Check, failed, ok } from "./check.ts";

const NAME = "rights";
const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

export interface Access {
  readonly verb: string;
  readonly kind: Kind;
  readonly subresource?: string | undefined;
  readonly namespace?: string | undefined;
}

/** Asks the API server whether the caller, or else this user, may do it. A review stores nothing. */
export async function isAllowed(
  client: KubeClient,
  access: Access,
  signal: AbortSignal,
  user?: JsonObject,
): Promise<boolean> {
  const { verb, kind, subresource, namespace } = access;
  const name = user ? "SubjectAccessReview" : "SelfSubjectAccessReview";
  const review: Kind = {
    ...{ kind: name, plural: `${name.toLowerCase()}s`, group: "authorization.k8s.io", version: "v1" },
    whenAbsent: "the server reviews no access",
  };
  const spec = {
    ...user,
    resourceAttributes: { verb, group: kind.group, resource: kind.plural, subresource, namespace },
  };
  const answer = await client.create(review, undefined, { apiVersion: `${review.group}/v1`, kind: name, spec }, signal);
  return parseOrRefuse(reviewSchema, answer, "cannot read a review of access").status.allowed;
}

/** Whether the caller can use `show` and `wait`. */
export async function checkRights(
  client: KubeClient,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<Check> {
  const lacks = async (model: Model, where: string | undefined): Promise<Model[]> => {
    const verbs = ["get", "list", "watch"].map((verb) =>
      isAllowed(client, { verb, kind: model, namespace: where }, signal),
    );
    return (await Promise.all(verbs)).every(Boolean) || !(await client.serves(model, signal)) ? [] : [model];
  };
  const reads = healthReads(namespace).filter(({ model }) => model !== FLEET_CONFIG);
  const lacking = (await Promise.all(reads.map(({ model, query }) => lacks(model, query.namespace)))).flat();
  const needed = lacking.filter((model) => model !== BUNDLE_DEPLOYMENT);
  const where = namespace ? `in ${namespace}` : "in every workspace";
  if (needed.length > 0)
    return failed(
      NAME,
      `you may not read ${someOf(needed.map(resourceName), Infinity)} ${where}`,
      namespace
        ? `Ask for a team's role: kubectl create rolebinding fleet-status-readers -n ${namespace} --clusterrole fleet-status-workspace-reader --user YOU`
        : "Name your workspace with -n, or ask to be added to the chart's readers.",
    );
  return ok(
    NAME,
    lacking.length > 0 ? `you can use show and wait ${where}, by the records` : `you can use show and wait ${where}`,
  );
}
