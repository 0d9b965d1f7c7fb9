import Range from "semver/classes/range.js";
import { DEPLOYMENT } from "../lib/fleet/controller-deployment.ts";
import { parseFleetVersion } from "../lib/fleet/version.ts";
import type { Context } from "../lib/reconcile/repair-slice.ts";
import type { Given } from "./fields.ts";

/**
 * In these releases, a conflict with our write makes Fleet delete the BundleDeployment, and the agent uninstall the
 * workload. The fix landed between the pre-releases of 0.13.9, and of 0.14.0.
 */
const DELETES_ON_CONFLICT = new Range(">=0.13.5-0 <0.13.9 || >=0.14.0-0 <0.14.0", { includePrerelease: true });

export interface Hold {
  readonly reason: string;
  readonly overridable?: boolean;
}

/** Holds unless every controller, shards included, is known to be a release that is safe to write beside. */
export function versionHold(controllers: Given["controllers"], context: Context): Hold | undefined {
  const stated = context.settings.fleetVersion;
  const versions = controllers.map(({ tag }) => parseFleetVersion(tag));
  const unsafe = [stated, ...versions].find((version) => version && DELETES_ON_CONFLICT.test(version.semver));
  if (unsafe) {
    return {
      reason: `Fleet ${unsafe.text} deletes a BundleDeployment after a write conflict; upgrade Fleet to 0.13.9 or a later release`,
    };
  }
  const rolling = controllers.find(({ hasOlderPods }) => hasOlderPods);
  if (rolling) return { reason: `the ${rolling.name} Deployment is rolling out, and its old pods' version is unknown` };
  if (stated) return undefined;

  if (context.isDenied(DEPLOYMENT)) {
    const reason = "the Deployments of Fleet's controller cannot be read; grant that, or state --fleet-version";
    return { reason, overridable: true };
  }
  const untagged = controllers.find((_, index) => !versions[index]);
  if (!untagged) return undefined;
  const reason = `the image tag of the ${untagged.name} Deployment is no version of Fleet; state --fleet-version`;
  return { reason, overridable: true };
}
