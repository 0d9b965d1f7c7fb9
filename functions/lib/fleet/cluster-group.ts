import * as z from "zod";
import { type JsonObject, valueAt } from "../json.ts";
import { type Labels, stored, struct } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { type Selector, selectorSchema } from "../kube/selector.ts";
import { planAnnotations } from "./annotations.ts";
import { unknownCounter } from "./counts.ts";
import { unknownState } from "./state.ts";
import { editedAt, timedMetadata } from "./times.ts";

export interface ClusterGroup extends KubeObject {
  readonly selector: Selector | undefined;
  readonly labels: Labels;
  /** How long its members' agents may be silent, by its annotation. */
  readonly offlineMs: number | undefined;
  readonly editedAt: number | undefined;
  /** A counter or state of a later Fleet. */
  readonly unknown: string | undefined;
  /** Its counts exactly as they are stored, in the shape of its status. */
  readonly counts: JsonObject;
}

export const clusterGroupSchema: z.ZodType<ClusterGroup> = z
  .object({
    metadata: timedMetadata.extend({ annotations: planAnnotations }),
    spec: struct({ selector: selectorSchema.nullish() }),
    status: struct({
      clusterCount: stored,
      nonReadyClusterCount: stored,
      nonReadyClusters: stored,
      summary: stored,
      resourceCounts: stored,
      display: stored,
    }),
  })
  .transform(({ metadata, spec, status }) => ({
    selector: spec.selector ?? undefined,
    labels: metadata.labels,
    offlineMs: metadata.annotations.offlineMs,
    editedAt: editedAt(metadata),
    unknown: unknownCounter(status) ?? unknownState([valueAt(status.display, ["state"])]),
    counts: status,
    ...identity(metadata),
  }));
