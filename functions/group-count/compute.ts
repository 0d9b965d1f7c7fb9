import { storedSummary, sumResourceCounts, sumSummaries } from "../lib/fleet/counts.ts";
import { worstState } from "../lib/fleet/state.ts";
import { byBytes, type JsonObject } from "../lib/json.ts";
import { matches, selectorFault } from "../lib/kube/selector.ts";
import type { Decision } from "../lib/reconcile/repair-slice.ts";
import { holdForUnknown } from "../lib/reconcile/unknown.ts";
import type { Given, Group, Member } from "./fields.ts";

const MAX_LISTED = 10;

export function selects({ selector }: Group, { labels }: Member): boolean {
  return selector !== undefined && matches(selector, labels);
}

/** Up to Fleet 0.12 a check-in writes zeros over a cluster's counts, and leaves its display as it was. */
function isZeroed({ summary, readyBundles }: Member): boolean {
  return summary.desiredReady === 0 && readyBundles !== "" && readyBundles !== "0/0";
}

/** Fleet appends each member's whole list while there are fewer than ten, so the result can pass ten. */
function nonReadyResourcesOf(members: readonly Member[]): JsonObject[] {
  const resources: JsonObject[] = [];
  for (const { nonReadyResources } of members) {
    if (resources.length >= MAX_LISTED) break;
    resources.push(...nonReadyResources);
  }
  return resources;
}

export function compute(group: Group, given: Given): Decision {
  const fault = selectorFault(group.selector ?? []);
  if (fault) return { type: "hold", reason: `its selector is invalid: ${fault}` };

  const members = given.members.toSorted((a, b) => byBytes(a.name, b.name));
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
  const zeroed = members.find(isZeroed);
  if (zeroed) {
    const reason = `a check-in has zeroed the counts of ${zeroed.name}, and Fleet has yet to restore them`;
    return { type: "hold", reason, right: { status } };
  }
  return holdForUnknown(group, members) ?? { type: "write", right: { status } };
}
