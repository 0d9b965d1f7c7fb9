import parse from "semver/functions/parse.js";
import satisfies from "semver/functions/satisfies.js";
import type { JsonObject } from "../lib/json.ts";
import { matches } from "../lib/kube/selector.ts";
import type { Context, Decision } from "../lib/reconcile/repair-slice.ts";
import {
  FLEET_WORKSPACE,
  type Given,
  MARKER_ANNOTATION,
  type Namespace,
  RANCHER_SETTING,
  WORKSPACE_ANNOTATION,
} from "./fields.ts";

/** The annotation lets a namespace be adopted as a workspace, and deleting a workspace deletes its namespace. */
export const SYSTEM_NAMESPACES = /^(kube-.*|cattle-.*|cluster-fleet-.*|fleet-system)$/;
const BUILT_IN_WORKSPACES = ["fleet-default", "fleet-local"];
const RANCHERS_THAT_READ_IT = "2.11.4 - 2.11.14 || 2.12.0 - 2.12.10 || 2.13.0 - 2.13.6 || 2.14.0 - 2.14.2";

export function annotated({ annotation, marker }: Pick<Namespace, "annotation" | "marker">): JsonObject {
  return { metadata: { annotations: { [WORKSPACE_ANNOTATION]: annotation, [MARKER_ANNOTATION]: marker } } };
}

function hasUse({ name }: Namespace, { workspaces, rancherSettings, rancherDeployments }: Given): boolean {
  if (workspaces.length > 0 || BUILT_IN_WORKSPACES.includes(name)) return false;
  const rancher = parse(rancherSettings[0]?.value) ?? parse(rancherDeployments[0]?.tag);
  return !rancher || satisfies(rancher, RANCHERS_THAT_READ_IT, { includePrerelease: true });
}

export function compute(namespace: Namespace, given: Given, context: Context): Decision {
  const { annotation, marker } = namespace;
  const { capiSelector = [] } = context.settings;
  const clusters = given.clusters.filter(
    ({ labels, madeByRancher }) => !madeByRancher && matches(capiSelector, labels),
  );
  if (clusters.length === 0 && marker !== "true") return { type: "not-ours" };

  let right = annotated(namespace);
  const wanted = clusters.some(({ initialised, deleting }) => initialised && !deleting) && hasUse(namespace, given);
  if (clusters.length === 0) {
    right = annotated({ annotation: annotation === "true" ? undefined : annotation, marker: undefined });
  } else if (wanted && annotation !== "true") {
    right = annotated({ annotation: "true", marker: "true" });
    if (annotation !== undefined) return { type: "hold", reason: "someone set the annotation to another value", right };
    if (context.isDenied(FLEET_WORKSPACE) || context.isDenied(RANCHER_SETTING)) {
      const reason =
        "Rancher's workspaces or its version cannot be read, so the annotation may have no use; grant that";
      return { type: "hold", reason, right };
    }
  }
  return SYSTEM_NAMESPACES.test(namespace.name)
    ? { type: "hold", reason: "it is a system namespace, which must not become a workspace", right }
    : { type: "write", right };
}
