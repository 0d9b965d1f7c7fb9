import * as z from "zod";
import { type FleetVersion, parseFleetVersion } from "../lib/fleet/version.ts";
import { count, listOf, struct, text } from "../lib/kube/fields.ts";
import { DEPLOYMENT } from "../lib/kube/kind.ts";
import type { Guard } from "../lib/slice/slice.ts";

const CONTROLLER = "fleet-controller";

const controllerFields = z
  .object({
    metadata: struct({ generation: count }),
    spec: struct({ template: struct({ spec: struct({ containers: listOf(z.object({ name: text, image: text })) }) }) }),
    status: struct({ observedGeneration: z.int().nullish(), replicas: count, updatedReplicas: z.int().nullish() }),
  })
  .transform(({ metadata, spec, status }) => {
    const { containers } = spec.template.spec;
    const image = (containers.find(({ name }) => name === CONTROLLER) ?? containers[0])?.image ?? "";
    const [, tag = ""] = /^[^@]*:([^:/@]+)(?:@|$)/.exec(image) ?? [];
    const unobserved = (status.observedGeneration ?? metadata.generation) < metadata.generation;
    return {
      version: parseFleetVersion(tag),
      hasOlderPods: unobserved || status.replicas > (status.updatedReplicas ?? 0),
    };
  });

/** There, a conflict with our write makes Fleet delete the BundleDeployment, and the agent uninstall the workload. */
function deletesOnConflict({ major, minor, patch, prerelease }: FleetVersion): boolean {
  if (major !== 0) return false;
  // The fix landed between the pre-releases of 0.13.9, and of 0.14.0.
  if (minor === 14) return patch === 0 && prerelease;
  return minor === 13 && ((patch >= 5 && patch <= 8) || (patch === 9 && prerelease));
}

export const safeFleetGuard: Guard<z.output<typeof controllerFields>> = {
  view: {
    kind: DEPLOYMENT,
    fields: controllerFields,
    scopesOf: ({ name }) => (name === CONTROLLER ? [{}] : []),
    locate: () => ({ name: CONTROLLER }),
  },

  hold(controllers, { fleetVersion: stated }) {
    const versions = [stated, ...(controllers ?? []).map(({ version }) => version)];
    const unsafe = versions.find((version) => version !== undefined && deletesOnConflict(version));
    if (unsafe) {
      return `Fleet ${unsafe.text} deletes a BundleDeployment after a write conflict; upgrade Fleet to 0.13.9 or a later release`;
    }
    if (controllers?.some(({ hasOlderPods }) => hasOlderPods)) {
      return `the ${CONTROLLER} Deployment is rolling out, and its old pods' version is unknown`;
    }
    if (stated) return undefined;
    if (!controllers) return `the ${CONTROLLER} Deployment cannot be read; grant that, or state --fleet-version`;
    if (controllers.some(({ version }) => !version)) {
      return `the image tag of the ${CONTROLLER} Deployment is no version; state --fleet-version`;
    }
    return undefined;
  },
};
