import * as z from "zod";
import { intern } from "../intern.ts";
import { isObject, type Json, type JsonObject } from "../json.ts";
import { metadata, stored, struct, text } from "../kube/fields.ts";
import { identity, type KubeObject } from "../kube/model.ts";
import { unknownCounter } from "./counts.ts";

/** A GitRepo or a HelmOp. */
export interface Source extends KubeObject {
  readonly kind: "GitRepo" | "HelmOp";
  /** Fleet leaves a GitRepo alone while its `spec.repo` is empty. */
  readonly lacksRepo: boolean;
  /** A counter of a later Fleet. */
  readonly unknown: string | undefined;
  /** Its counts exactly as they are stored, in the shape of its status. */
  readonly counts: JsonObject;
}

const countsShape = {
  readyClusters: stored,
  desiredReadyClusters: stored,
  display: struct({ readyBundleDeployments: stored }),
  summary: stored.transform((summary): Json => (isObject(summary) ? { ...summary, nonReadyResources: null } : summary)),
  resourceCounts: stored,
  // Most of a large repo's clusters have the same counts.
  perClusterResourceCounts: stored.transform(
    (map): Json =>
      isObject(map) ? Object.fromEntries(Object.entries(map).map(([key, counts]) => [key, intern(counts)])) : map,
  ),
};

export function sourceSchema(kind: Source["kind"]): z.ZodType<Source> {
  return z
    .object({ metadata, spec: struct({ repo: text }), status: struct(countsShape) })
    .transform(({ metadata, spec, status }) => {
      const { readyClusters, desiredReadyClusters, display, summary, resourceCounts, perClusterResourceCounts } =
        status;
      return {
        ...identity(metadata),
        kind,
        lacksRepo: kind === "GitRepo" && spec.repo === "",
        unknown: unknownCounter(status),
        counts: { readyClusters, desiredReadyClusters, display, summary, resourceCounts, perClusterResourceCounts },
      };
    });
}
