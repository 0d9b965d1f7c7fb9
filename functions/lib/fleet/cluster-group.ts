import * as z from "zod";
import { type JsonObject, valueAt } from "../json.ts";
import { metadata, stored, struct } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { type Selector, selectorSchema } from "../kube/selector.ts";
import { unknownCounter } from "./counts.ts";
import { unknownState } from "./state.ts";

export interface ClusterGroup extends KubeObject {
  readonly selector: Selector | undefined;
  /** A counter or state of a later Fleet. */
  readonly unknown: string | undefined;
  /** Its counts exactly as they are stored, in the shape of its status. */
  readonly counts: JsonObject;
}

export const clusterGroupSchema: z.ZodType<ClusterGroup> = z
  .object({
    metadata,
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
    unknown: unknownCounter(status) ?? unknownState([valueAt(status.display, ["state"])]),
    counts: status,
    ...identity(metadata),
  }));
