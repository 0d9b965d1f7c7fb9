import type { JsonObject } from "../lib/json.ts";
import type { Labels } from "../lib/kube/fields.ts";
import { matches } from "../lib/kube/selector.ts";
import type { Settings } from "../lib/slice/settings.ts";
import type { Seen, Verdict } from "../lib/slice/slice.ts";
import { type Cluster, MARKER_ANNOTATION, type Namespace, WORKSPACE_ANNOTATION } from "./fields.ts";

/** The annotation lets a namespace be adopted as a workspace, and deleting a workspace deletes its namespace. */
export const SYSTEM_NAMESPACES = /^(kube-.*|cattle-.*|cluster-fleet-.*|fleet-system)$/;

export function counts(labels: Labels, { capiSelector = [] }: Settings): boolean {
  return matches(capiSelector, labels);
}

function annotated({ annotation, marker }: Namespace): JsonObject {
  return { metadata: { annotations: { [WORKSPACE_ANNOTATION]: annotation, [MARKER_ANNOTATION]: marker } } };
}

export function compute(namespace: Seen<Namespace>, inputs: readonly Seen<Cluster>[], settings: Settings): Verdict {
  const { annotation, marker } = namespace.fields;
  const clusters = inputs.filter(({ fields }) => counts(fields.labels, settings));
  if (clusters.length === 0 && marker !== "true") return { type: "not-ours" };

  let right = annotated(namespace.fields);
  if (clusters.length === 0) {
    right = annotated({ annotation: annotation === "true" ? undefined : annotation, marker: undefined });
  } else if (annotation !== "true" && clusters.some(({ fields, deleting }) => fields.initialised && !deleting)) {
    right = annotated({ annotation: "true", marker: "true" });
    if (annotation !== undefined) return { type: "hold", reason: "someone set the annotation to another value", right };
  }
  return SYSTEM_NAMESPACES.test(namespace.name)
    ? { type: "hold", reason: "it is a system namespace, which must not become a workspace", right }
    : { type: "write", right };
}
