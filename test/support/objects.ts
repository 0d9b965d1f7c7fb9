import { applyMergePatch } from "./ownership.ts";

export * from "../../infra/sandbox/manifests.ts";

/** A copy of the object with a merge patch applied. */
export const changed = applyMergePatch;

export function fleetController(image, namespace = "cattle-fleet-system") {
  const labels = { app: "fleet-controller" };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { namespace, name: "fleet-controller" },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: "fleet-controller", image }] } },
    },
  };
}
