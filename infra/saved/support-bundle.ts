// What is particular to the bundles of rancher/support-bundle-kit.
import { isObject, type Json, type JsonObject, valueAt } from "../../functions/lib/json.ts";

const LIST_FILE = /(?:^|\/)yamls\/(?:cluster|namespaced)\/(?:[^/]+\/)+[a-z0-9]+\.yaml$/;
const EXTRA = /^(?:nodes|logs)(?:\/|$)|^yamls\/.*\/v1\/(?:secrets|events)\.yaml$/;

export function isBundleFile(path: string): boolean {
  return LIST_FILE.test(path);
}

/** For a file that was taken out of its bundle: the API's empty `continue` has become "null" too. */
export function isBundleList(list: JsonObject): boolean {
  return valueAt(list, ["metadata", "continue"]) === "null";
}

/** Given all the paths of a folder or archive, tells which are a bundle's node files, logs, Secrets and Events. */
export function bundleExtras(paths: readonly string[]): (path: string) => boolean {
  const roots = [...new Set(paths.filter(isBundleFile).map((path) => path.slice(0, path.lastIndexOf("yamls/"))))];
  return (path) => roots.some((root) => path.startsWith(root) && EXTRA.test(path.slice(root.length)));
}

const STRING_MAPS = new Set(["labels", "annotations", "matchLabels"]);
/** These are never empty, so "null" in them is a real name. */
const NAMES = new Set(["metadata.name", "metadata.namespace", "matchExpressions.key"]);

export function holdsNullText(value: Json): boolean {
  if (typeof value === "string") return value.endsWith("null");
  return typeof value === "object" && value !== null && Object.values(value).some(holdsNullText);
}

/**
 * The kit edits the API's reply as text: a field's `null` and every `""` become `"null"`. The second also hits a string
 * that ends in a quote. An emptied field is left out, which is how Go reads it; in a list or a label it is the empty string.
 */
export function withoutNullText(object: JsonObject, parent = ""): JsonObject {
  const restored = (value: Json, key: string): Json => {
    if (typeof value === "string") return value === "null" ? "" : value.replace(/"null$/, '"');
    if (Array.isArray(value)) return value.map((member) => restored(member, key));
    return isObject(value) ? withoutNullText(value, key) : value;
  };
  return Object.fromEntries(
    Object.entries(object).flatMap(([key, value]) => {
      if (NAMES.has(`${parent}.${key}`)) return [[key, value]];
      return value === "null" && !STRING_MAPS.has(parent) ? [] : [[key, restored(value, key)]];
    }),
  );
}
