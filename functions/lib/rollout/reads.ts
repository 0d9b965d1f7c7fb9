import { FLEET_CONFIG, FLEET_CONFIG_NAME } from "../fleet/fleet-config.ts";
import { JOB } from "../fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, GIT_REPO, HELM_OP } from "../fleet/kinds.ts";
import { deploymentsIn } from "../fleet/labels.ts";
import type { Model } from "../kube/model.ts";
import type { Read } from "../store/listing.ts";

/** What health needs of one workspace, or of all, in the order in which a listing must read it. */
export function healthReads(namespace: string | undefined): Read[] {
  return [
    { model: GIT_REPO, query: { namespace } },
    { model: HELM_OP, query: { namespace } },
    { model: JOB, query: { namespace }, optional: true },
    { model: BUNDLE, query: { namespace } },
    { model: BUNDLE_DEPLOYMENT, query: deploymentsIn({ namespace }) },
    { model: CLUSTER, query: { namespace } },
    { model: FLEET_CONFIG, query: { name: FLEET_CONFIG_NAME }, optional: true },
  ];
}

/** For a process that watches. A right that only health needs must not stop its repairs. */
export function watchedHealthReads(namespace: string | undefined): Read[] {
  // A BundleNamespaceMapping deploys to the clusters of other workspaces.
  return healthReads(namespace).map(({ model, query }) => ({
    model,
    query: model === CLUSTER ? {} : query,
    optional: true,
  }));
}

export const HEALTH_MODELS: readonly Model[] = healthReads(undefined).map(({ model }) => model);
