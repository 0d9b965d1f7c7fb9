import type { Bundle } from "../lib/fleet/bundle.ts";
import type { BundleDeployment } from "../lib/fleet/bundle-deployment.ts";
import type { Deployment } from "../lib/fleet/controller-deployment.ts";
import type { Fields } from "../lib/reconcile/repair-slice.ts";

export const TARGET_FIELDS = ["owners", "offSchedule"] as const;
export const BUNDLE_FIELDS = ["commit", "unprocessed", "error", "hasErrorReason"] as const;
export const CONTROLLER_FIELDS = ["tag", "hasOlderPods"] as const;

export type Target = Fields<BundleDeployment, [...typeof TARGET_FIELDS, "commit"]>;
export type Given = {
  readonly bundles: readonly Fields<Bundle, typeof BUNDLE_FIELDS>[];
  readonly controllers: readonly Fields<Deployment, typeof CONTROLLER_FIELDS>[];
};
