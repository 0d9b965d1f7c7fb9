import { storedSummary, sumResourceCounts, sumSummaries } from "../lib/fleet/counts.ts";
import { worstState } from "../lib/fleet/state.ts";
import { byBytes, type JsonObject } from "../lib/json.ts";
import type { Labels } from "../lib/kube/fields.ts";
import { matches, selectorFault } from "../lib/kube/selector.ts";
import type { Seen, Verdict } from "../lib/slice/slice.ts";
import type { Cluster, Group } from "./fields.ts";

const MAX_LISTED = 10;

export function selects({ selector }: Group, labels: Labels): boolean {
  return selector !== undefined && matches(selector, labels);
}

/** Fleet appends each member's whole list while there are fewer than ten, so the result can pass ten. */
function nonReadyResourcesOf(members: readonly Cluster[]): JsonObject[] {
  const resources: JsonObject[] = [];
  for (const { summary } of members) {
    if (resources.length >= MAX_LISTED) break;
    resources.push(...summary.nonReadyResources);
  }
  return resources;
}

export function compute(group: Seen<Group>, clusters: readonly Seen<Cluster>[]): Verdict {
  const fault = selectorFault(group.fields.selector ?? []);
  if (fault) return { type: "hold", reason: `its selector is invalid: ${fault}` };

  const members = clusters
    .filter(({ fields }) => selects(group.fields, fields.labels))
    .sort((a, b) => byBytes(a.name, b.name))
    .map(({ name, fields }) => ({ name, ...fields }));
  const nonReady = members.filter(({ summary }) => summary.ready !== summary.desiredReady);
  const listed = nonReady.slice(0, MAX_LISTED).map(({ name }) => name);
  const summary = sumSummaries(members.map((member) => member.summary));
  const resources = nonReadyResourcesOf(members);
  const readyClusters = `${members.length - nonReady.length}/${members.length}`;

  const status = {
    clusterCount: members.length,
    nonReadyClusterCount: nonReady.length,
    nonReadyClusters: listed.length > 0 ? listed : undefined,
    resourceCounts: sumResourceCounts(members.map((member) => member.resourceCounts)),
    summary: { ...storedSummary(summary), nonReadyResources: resources.length > 0 ? resources : undefined },
    display: {
      readyClusters: listed.length > 0 ? `${readyClusters} (${listed.join(",")})` : readyClusters,
      readyBundles: `${summary.ready}/${summary.desiredReady}`,
      state: worstState(resources.map((resource) => resource.bundleState)),
    },
  };
  return { type: "write", right: { status } };
}
