import { FLEET_CONFIG, FLEET_CONFIG_NAME } from "../fleet/fleet-config.ts";
import { JOB } from "../fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_GROUP, GIT_REPO, HELM_OP } from "../fleet/kinds.ts";
import { deploymentsIn, ownedByAny } from "../fleet/labels.ts";
import { SOURCE_MODELS, type Subject } from "../judge/subject.ts";
import type { Model } from "../kube/model.ts";
import { FLEET_ROLLOUT } from "../record/fleet-rollout.ts";
import type { Read } from "../store/listing.ts";

/** What is read beside a rollout's own objects. No proof rests on when. */
export const BACKGROUND_MODELS: readonly Model[] = [CLUSTER, CLUSTER_GROUP, FLEET_CONFIG, FLEET_ROLLOUT];

/** What health needs of one workspace, or of all, in the order in which a listing must read it. */
export function healthReads(namespace: string | undefined): Read[] {
  return [
    { model: GIT_REPO, query: { namespace } },
    { model: HELM_OP, query: { namespace } },
    { model: JOB, query: { namespace }, optional: true },
    { model: BUNDLE, query: { namespace } },
    { model: BUNDLE_DEPLOYMENT, query: deploymentsIn({ namespace }) },
    { model: CLUSTER, query: { namespace } },
    { model: CLUSTER_GROUP, query: { namespace }, optional: true },
    { model: FLEET_CONFIG, query: { name: FLEET_CONFIG_NAME }, optional: true },
    { model: FLEET_ROLLOUT, query: { namespace }, optional: true },
  ];
}

export const HEALTH_MODELS: readonly Model[] = healthReads(undefined).map(({ model }) => model);

/** The value that all of these have, if they have one. */
export function theSame<T>(values: readonly T[]): T | undefined {
  return values.every((value) => value === values[0]) ? values[0] : undefined;
}

/** The objects of these sources or Bundles, one read for each kind, in the order in which they must be read. */
export function rolloutReads(subjects: readonly Subject[]): Read[] {
  const namespace = theSame(subjects.map((subject) => subject.namespace));
  const has = ({ kind }: Model): boolean => subjects.some((subject) => subject.kind === kind);
  const name = subjects.length === 1 ? subjects[0]?.name : undefined;
  const labelSelector = ownedByAny(subjects);
  const inWorkspace = deploymentsIn({ namespace }).labelSelector;
  return [
    ...SOURCE_MODELS.filter(has).map((model) => ({ model, query: { namespace, name } })),
    // Nothing but its owner ties a Job to its GitRepo.
    ...(has(GIT_REPO) ? [{ model: JOB, query: { namespace }, optional: true }] : []),
    { model: BUNDLE, query: has(BUNDLE) ? { namespace, name } : { namespace, labelSelector } },
    {
      model: BUNDLE_DEPLOYMENT,
      query: { labelSelector: [inWorkspace, labelSelector].filter(Boolean).join(",") || undefined },
    },
  ];
}
