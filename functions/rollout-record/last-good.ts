import { type HistoryEntry, latestOf, wentLive } from "../../events/record.ts";
import type { LastLive } from "../../events/status.ts";
import { PROBATION_MS } from "../lib/judge/blame.ts";
import { msOf } from "../lib/record/time.ts";
import type { Look } from "./look.ts";

const LIVE = { outcome: "live", reason: undefined, liveClusters: undefined, targetedClusters: undefined } as const;

/** The latest commit of the newest rollout that went live, and is not passed over. */
export function lastGoodIn(history: readonly HistoryEntry[]): LastLive | undefined {
  const entry = history.find((one) => wentLive(one) && !one.passedOver);
  if (!entry) return undefined;
  const { endedAt = null, liveClusters, targetedClusters } = entry;
  return { revision: latestOf(entry), at: endedAt, liveClusters, targetedClusters };
}

/**
 * Marks the rollouts whose workloads have broken soon after they went live, and clears the mark on recovery. This goes
 * by what the Bundles hold, which is not the newest rollout while a Job runs or after one has failed.
 */
export function withCrashes(
  history: readonly HistoryEntry[],
  { held, crash, status }: Look,
  keepsBreaking: boolean,
): HistoryEntry[] {
  const index = history.findIndex(
    (one) => latestOf(one) === held?.revision && (one.content ?? held.content) === held.content,
  );
  const entry = history[index];
  if (!entry) return [...history];
  if (!crash) {
    // It can also go live after the next commit is wanted, before that has reached the Bundles.
    const late = index > 0 && held?.isLive && entry.outcome !== "live" ? LIVE : {};
    const hasRecovered = !keepsBreaking && !status.warnings.some(({ type }) => type === "not-ready");
    return history.with(index, { ...entry, ...late, passedOver: hasRecovered ? undefined : entry.passedOver });
  }

  // Later rollouts that left the broken Bundle alone have it too. In version 1, so had commits that changed nothing.
  let oldest = Math.max(
    history.findIndex((one, at) => at >= index && one.revision === crash.revision),
    index,
  );
  while (history[oldest]?.unchanged) oldest++;
  const isEarly = ({ endedAt, recordedAt, initial }: HistoryEntry): boolean =>
    crash.since <= msOf(endedAt ?? (initial ? undefined : recordedAt)) + PROBATION_MS;
  return history.map((one, at) =>
    at >= index && at <= oldest && wentLive(one) && isEarly(one) ? { ...one, passedOver: true } : one,
  );
}
