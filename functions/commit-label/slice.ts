import { BUNDLE, BUNDLE_DEPLOYMENT } from "../lib/fleet/kinds.ts";
import { bundleOf, COMMIT_LABEL, deploymentsIn } from "../lib/fleet/labels.ts";
import type { Slice } from "../lib/slice/slice.ts";
import { scopedToItself } from "../lib/slice/view.ts";
import { compute } from "./compute.ts";
import { type Bundle, bundleFields, type Deployment, deploymentFields } from "./fields.ts";
import { safeFleetGuard } from "./guard.ts";

const owned = [{ path: ["metadata", "labels", COMMIT_LABEL] }];

export const commitLabel: Slice<Deployment, Bundle> = {
  name: "commit-label",
  targets: [
    {
      kind: BUNDLE_DEPLOYMENT,
      fields: deploymentFields,
      owned,
      scopesOf: bundleOf,
      locate: (scope) => deploymentsIn({ ...scope, kind: BUNDLE.kind }),
    },
  ],
  input: { ...scopedToItself(BUNDLE), fields: bundleFields },
  // Each label write wakes a downstream agent and can make Fleet's own update conflict.
  fleetGoesFirst: { quietMs: 1000, recheckMs: 2000 },
  guard: safeFleetGuard,
  compute,
};
