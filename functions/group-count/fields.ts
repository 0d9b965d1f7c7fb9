import * as z from "zod";
import { resourceCountsSchema, summaryShape } from "../lib/fleet/counts.ts";
import { isObject, type JsonObject } from "../lib/json.ts";
import { labels, listOf, struct } from "../lib/kube/fields.ts";
import { selectorSchema } from "../lib/kube/selector.ts";

export const groupFields = z
  .object({ spec: struct({ selector: selectorSchema.nullish() }) })
  .transform(({ spec }) => ({ selector: spec.selector ?? undefined }));

// Fleet copies these entries whole, so fields that a later release adds must pass through.
const nonReadyResource = z.custom<JsonObject>(isObject, "expected an object");

export const clusterFields = z
  .object({
    metadata: struct({ labels }),
    status: struct({
      summary: struct({ ...summaryShape, nonReadyResources: listOf(nonReadyResource) }),
      resourceCounts: resourceCountsSchema,
    }),
  })
  .transform(({ metadata, status }) => ({ labels: metadata.labels, ...status }));

export type Group = z.output<typeof groupFields>;
export type Cluster = z.output<typeof clusterFields>;
