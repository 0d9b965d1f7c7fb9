import type { BundleDeployment } from "../lib/fleet/bundle-deployment.ts";
import { GIT_REPO } from "../lib/fleet/kinds.ts";
import type { Source } from "../lib/fleet/source.ts";
import { waitingCounterOf } from "../lib/fleet/summary.ts";
import type { Fields } from "../lib/reconcile/repair-slice.ts";

export const REPO_FIELDS = ["lacksRepo", "unknown"] as const;
export const DEPLOYMENT_FIELDS = ["owners", "cluster", "state", "resourceCounts", "unknown"] as const;
export const WAITING_COUNTER = waitingCounterOf(GIT_REPO);

export type Repo = Fields<Source, [...typeof REPO_FIELDS, "counts"]>;
export type Given = { readonly deployments: readonly Fields<BundleDeployment, typeof DEPLOYMENT_FIELDS>[] };
