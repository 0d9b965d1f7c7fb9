import type { Followed } from "../../../events/memory.ts";
import { groupBy } from "../collections.ts";
import { digest } from "../digest.ts";
import type { Rollout } from "./rules/rollout.ts";

/**
 * Sets `runs` on each cluster, and returns the memory for next time. Clusters that have applied the same
 * content run the same revision, so this grows only with the clusters that have values of their own.
 */
export function noteRuns({ clusters, carried }: Rollout, before: Followed["runs"] = []): Followed["runs"] {
  const known = new Map(before.flatMap(({ revision, applied }) => applied.map((one) => [one, revision] as const)));
  const [digests, found] = [new Map<string, string>(), new Map<string, string>()];
  for (const placement of clusters) {
    // A Bundle that a later commit adds is not part of what the cluster runs until it is applied.
    const ids = placement.deployments.reduce((all, { ids }) => all + ids.applied, "");
    if (ids === "") continue;
    const applied = digests.get(ids) ?? digest(ids);
    digests.set(ids, applied);
    const revision = (placement.has === "wanted" && carried) || known.get(applied);
    if (revision) found.set(applied, revision);
    placement.runs = placement.has === "mix" ? undefined : revision;
  }
  // Old revisions come first: a record may cut the list, and the objects do not show them.
  return [...groupBy(found, ([, revision]) => revision)]
    .map(([revision, all]) => ({ revision, applied: all.map(([applied]) => applied) }))
    .sort((a, b) => Number(a.revision === carried) - Number(b.revision === carried));
}
