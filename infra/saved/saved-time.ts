import ms from "ms";
import { addTo, type NonEmpty } from "../../functions/lib/collections.ts";
import { displayName } from "../../functions/lib/fleet/cluster.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER } from "../../functions/lib/fleet/kinds.ts";
import { latest } from "../../functions/lib/fleet/message.ts";
import { someOf } from "../../functions/lib/judge/causes.ts";
import { SOURCE_MODELS } from "../../functions/lib/judge/subject.ts";
import type { Store } from "../../functions/lib/store/store.ts";

/** Clock skew below this is ignored. */
const SKEW_MS = 60_000;

/**
 * Estimates when the objects were saved, as the latest time in them. An agent's clock may be ahead, so its time counts
 * only if a second agent has reached it too. The time of a poll is normally seconds old, so where there is one, it
 * takes a majority of the agents to overrule it.
 */
export function savedTimeOf(store: Store): { at: number; notes: string[] } | undefined {
  const sources = SOURCE_MODELS.flatMap((model) => store.table(model).all());
  const clusters = store.table(CLUSTER).all();
  const managed = latest([
    ...sources.map(({ updatedAt }) => updatedAt),
    ...store
      .table(BUNDLE)
      .all()
      .map(({ since }) => since),
  ]);

  const byAgent = new Map<string | undefined, NonEmpty<number | undefined>>();
  for (const { deploymentNamespace, name, lastSeen } of clusters) addTo(byAgent, deploymentNamespace || name, lastSeen);
  for (const { namespace, since } of store.table(BUNDLE_DEPLOYMENT).all()) addTo(byAgent, namespace, since);
  const times = [...byAgent.values()].flatMap((some) => latest(some) ?? []).sort((a, b) => b - a);
  const witnesses = sources.some(({ polledAt }) => polledAt)
    ? Math.floor(times.length / 2) + 1
    : Math.min(times.length, 2);
  const agreed = latest([managed, times[witnesses - 1]]);
  if (agreed === undefined) return undefined;

  const at = latest([agreed, ...times.filter((time) => time <= agreed + SKEW_MS)]) ?? agreed;
  const ahead = clusters.filter(({ lastSeen = 0 }) => lastSeen > at);
  const lead = ms((latest(ahead.map(({ lastSeen }) => lastSeen)) ?? at) - at, { long: true });
  const notes = [
    `As of ${new Date(at).toISOString().replace(".000", "")}, the latest time in the input; --as-of sets another.`,
    ...(ahead.length > 0
      ? [
          `The check-in of ${someOf(ahead.map(displayName).sort())} is ${lead} later still, and is taken for a clock that is ahead.`,
        ]
      : []),
  ];
  return { at, notes };
}
