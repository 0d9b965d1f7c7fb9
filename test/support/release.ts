import { judge } from "../../functions/lib/judge/judge.ts";
import { liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { waiter } from "./judging.ts";
import { changed } from "./objects.ts";
import { storeOf } from "./recordings.ts";
import { minutesAgo, NEW, NOW } from "./sites.ts";

// One GitRepo that is live on four clusters, and merge patches that spoil it.

export const release = { workspace: "w", repo: "web", commit: NEW, clusters: ["a", "b", "c", "d"] };
export const WEB = { kind: "GitRepo", namespace: "w", name: "web" };
const [repo, bundle, ...deployments] = liveRelease(release);
export const OBJECTS = {
  repo,
  bundle,
  ...Object.fromEntries(release.clusters.map((name, index) => [name, deployments[index]])),
  ...Object.fromEntries(release.clusters.map((name) => [`cluster ${name}`, registeredCluster("w", name, NOW)])),
};

/** The objects with these merge patches. `null` removes an object, and a new key adds one. */
export function objectsWith(patches = {}) {
  return Object.entries({ ...OBJECTS, ...patches })
    .filter(([, patch]) => patch !== null)
    .map(([key, patch]) => changed(OBJECTS[key] ?? {}, patch));
}

export const storeWith = ({ jobs = true, ...patches } = {}) => storeOf(objectsWith(patches), { jobs });
export const at = (seconds) => Date.parse(NOW) + seconds * 1000;
export const timeAt = (seconds) => new Date(at(seconds)).toISOString();
export const judged = (patches, criteria) => judge(undefined, storeWith(patches), WEB, at(0), criteria);
export const gate = (options) => waiter(WEB, options);

/** For each look, given as seconds and patches: the final verdict, or `waits`. */
export async function verdicts(waiting, ...looks) {
  const seen = [];
  for (const [seconds, patches] of looks) {
    const { verdict, final } = await waiting.look(storeWith(patches), at(seconds));
    seen.push(final ? verdict : "waits");
  }
  return seen;
}

export const condition = (type, message, more) => ({
  status: { conditions: [{ type, status: "False", message, ...more }] },
});
export const labelled = (commit) => ({ metadata: { labels: { "fleet.cattle.io/commit": commit } } });
export const oneBehind = { status: { summary: { ready: 3 } } };
export const unapplied = { status: { appliedDeploymentID: "s-before" } };
export const polled = (seconds, more) => ({ status: { lastPollingTriggered: timeAt(seconds), ...more } });
export const edited = (minutes) => ({
  metadata: { generation: 9, managedFields: [{ time: minutesAgo(minutes) }, { subresource: "status", time: NOW }] },
});
export const targeting = (count) => ({ status: { summary: { ready: count, desiredReady: count } } });
