import { isObject } from "../../functions/lib/json.ts";

// Written from docs/reference.md, not from the declarations, so that a slice cannot widen its own limits unnoticed.
const COUNTS =
  "resourceCounts > \\w+|summary > (ready|desiredReady|notReady|waitApplied|errApplied|outOfSync|modified|pending|waitingForDependency)";
const REPO = new RegExp(
  `^status > (${COUNTS}|perClusterResourceCounts( > .+)?|readyClusters|desiredReadyClusters|display > readyBundleDeployments)$`,
);
const OWNED = {
  clustergroups: new RegExp(
    `^status > (${COUNTS}|clusterCount|nonReadyClusterCount|nonReadyClusters|summary > nonReadyResources|display > (readyClusters|readyBundles|state))$`,
  ),
  clusters: new RegExp(`^status > (${COUNTS}|display > readyBundles)$`),
  gitrepos: REPO,
  helmops: REPO,
  bundledeployments: /^metadata > labels > fleet\.cattle\.io\/commit$/,
  namespaces:
    /^metadata > annotations > (field\.cattle\.io\/allow-fleetworkspace-creation-for-existing-namespace|fleet-status\/set-workspace-annotation)$/,
};

function leaves(value, path = []) {
  return isObject(value)
    ? Object.entries(value).flatMap(([key, member]) => leaves(member, [...path, key]))
    : [path.join(" > ")];
}

/** What is wrong with a merge patch to this resource: fields that are not ours, or a missing lock. */
export function trespasses(plural, patch) {
  const lock = "metadata > resourceVersion";
  const paths = leaves(JSON.parse(JSON.stringify(patch)));
  const foreign = paths.filter((path) => path !== lock && !OWNED[plural]?.test(path));
  return paths.includes(lock) ? foreign : [...foreign, "no lock"];
}

/** RFC 7386. */
export function applyMergePatch(target, patch) {
  if (!isObject(patch)) return patch;
  const result = new Map(Object.entries(isObject(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) result.delete(key);
    else if (value !== undefined) result.set(key, applyMergePatch(result.get(key), value));
  }
  // In the order of keys that the API server gives.
  return Object.fromEntries([...result].sort(([a], [b]) => (a < b ? -1 : 1)));
}
