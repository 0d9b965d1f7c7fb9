import { DEPLOYMENT, FLEET_CONTROLLER } from "../lib/fleet/controller-deployment.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT } from "../lib/fleet/kinds.ts";
import { COMMIT_LABEL, deploymentsIn } from "../lib/fleet/labels.ts";
import { repairSlice } from "../lib/reconcile/reconcile.ts";
import { present, type RepairSlice } from "../lib/reconcile/repair-slice.ts";
import { compute, labelled } from "./compute.ts";
import { BUNDLE_FIELDS, CONTROLLER_FIELDS, type Given, TARGET_FIELDS, type Target } from "./fields.ts";

export const commitLabel: RepairSlice<Target, Given> = repairSlice<Target, Given>({
  name: "commit-label",
  targets: {
    models: [BUNDLE_DEPLOYMENT],
    reads: TARGET_FIELDS,
    owned: [{ path: ["metadata", "labels", COMMIT_LABEL] }],
    stored: labelled,
    scopeOf: ({ owners }) => owners.find(({ kind }) => kind === BUNDLE.kind),
    select: (deployments, scope) => deployments.ownedBy(scope),
    locate: (scope) => deploymentsIn({ ...scope, kind: BUNDLE.kind }),
    fleetReacts: () => true,
  },
  inputs: {
    bundles: {
      model: BUNDLE,
      reads: BUNDLE_FIELDS,
      scopesOf: ({ namespace, name }) => [{ namespace, kind: BUNDLE.kind, name }],
      select: (bundles, { namespace, name = "" }) => present(bundles.get({ namespace, name })),
      locate: ({ namespace, name }) => ({ namespace, name }),
      fleetReacts: () => true,
    },
    controllers: {
      model: DEPLOYMENT,
      guard: true,
      reads: CONTROLLER_FIELDS,
      scopesOf: ({ owners }) => (owners.length > 0 ? [{}] : []),
      select: (deployments) => deployments.ownedBy(FLEET_CONTROLLER),
      locate: () => ({}),
    },
  },
  // Each label write wakes a downstream agent and can make Fleet's own update conflict.
  readsLive: true,
  secondLookMs: 2000,
  compute,
});
