import * as z from "zod";
import { conditions, flag, labels, struct } from "../lib/kube/fields.ts";

export const WORKSPACE_ANNOTATION = "field.cattle.io/allow-fleetworkspace-creation-for-existing-namespace";

/** Says that we set the annotation, and so may remove it. It is stored in users' clusters: its name and value are fixed. */
export const MARKER_ANNOTATION = "fleet-status/set-workspace-annotation";

export const namespaceFields = z
  .object({
    metadata: struct({
      annotations: struct({
        [WORKSPACE_ANNOTATION]: z.string().optional(),
        [MARKER_ANNOTATION]: z.string().optional(),
      }),
    }),
  })
  .transform(({ metadata: { annotations } }) => ({
    annotation: annotations[WORKSPACE_ANNOTATION],
    marker: annotations[MARKER_ANNOTATION],
  }));

export const clusterFields = z
  .object({
    metadata: struct({ labels }),
    status: struct({
      // v1beta2 has the first, v1beta1 the second.
      initialization: struct({ controlPlaneInitialized: flag }),
      controlPlaneReady: flag,
      conditions,
    }),
  })
  .transform(({ metadata, status }) => ({
    labels: metadata.labels,
    initialised:
      status.initialization.controlPlaneInitialized ||
      status.controlPlaneReady ||
      status.conditions.some(({ type, status }) => type === "ControlPlaneInitialized" && status === "True"),
  }));

export type Namespace = z.output<typeof namespaceFields>;
export type Cluster = z.output<typeof clusterFields>;
