// What is particular to the replies of Steve, Rancher's /v1 API.
import {
  BUNDLE,
  BUNDLE_DEPLOYMENT,
  CLUSTER,
  CLUSTER_GROUP,
  GIT_REPO,
  HELM_OP,
} from "../../functions/lib/fleet/kinds.ts";
import { type JsonObject, valueAt } from "../../functions/lib/json.ts";

/** Steve spells a kind in lower case, so only a known one can be spelled back. */
const TYPES = new Map<unknown, JsonObject>(
  [
    BUNDLE,
    BUNDLE_DEPLOYMENT,
    CLUSTER,
    CLUSTER_GROUP,
    GIT_REPO,
    HELM_OP,
    { group: "batch", version: "v1", kind: "Job" },
  ].map(({ group, version, kind }) => [`${group}.${kind.toLowerCase()}`, { apiVersion: `${group}/${version}`, kind }]),
);
const NARROWED = /\/v1\/[^/?]+\/[^?]|[?&](?:filter|labelSelector|fieldSelector|projectsornamespaces)[^=]*=[^&]/;

export function isCollection(document: JsonObject): boolean {
  return document.type === "collection" && Array.isArray(document.data);
}

/** The `apiVersion` and `kind` of a collection's objects. */
export function typeOfCollection(collection: JsonObject): JsonObject {
  return TYPES.get(collection.resourceType) ?? {};
}

/** It was asked for one namespace or with a filter, so its being empty says nothing of the kind. */
export function isNarrowed(collection: JsonObject): boolean {
  return NARROWED.test(String(valueAt(collection, ["links", "self"])));
}
