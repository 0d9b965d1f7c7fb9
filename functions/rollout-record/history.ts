import { type HistoryEntry, latestOf, type State, wentLive } from "../../events/record.ts";
import type { RolloutStatus, Setback } from "../../events/status.ts";
import { isLiveEnough } from "../lib/judge/verdict.ts";

/** What an entry is made from, where a look shows a new rollout. */
export type Beginning = Pick<HistoryEntry, "revision" | "wantedAt" | "recordedAt" | "rollback" | "initial">;

/** The history with one more rollout. One that was under way is superseded. */
export function withNew(history: readonly HistoryEntry[], beginning: Beginning): HistoryEntry[] {
  const { wantedAt, recordedAt: at } = beginning;
  const closed = (entry: HistoryEntry): HistoryEntry =>
    entry.outcome === "progressing" || (entry.outcome === "suspended" && !wentLive(entry))
      ? { ...entry, outcome: "superseded", endedAt: wantedAt, updatedAt: at }
      : entry;
  return [
    { ...beginning, outcome: "progressing", updatedAt: at },
    ...history.slice(0, 1).map(closed),
    ...history.slice(1),
  ];
}

/** Stands for the content of a rollout whose Job failed, so that commits which fail alike are one rollout. */
export const FAILED_JOB = "job:";

/**
 * Gives its content to the newest entry of that revision, if it has none. Where the rollout before has the same, the
 * commit changed nothing and joins that one. So do those between them that were replaced before their Jobs ended.
 */
export function withContent(history: readonly HistoryEntry[], revision: string, content: string): HistoryEntry[] {
  const index = history.findIndex((entry) => latestOf(entry) === revision);
  const entry = history[index];
  if (!entry || entry.content !== undefined) return [...history];
  const before = history.findIndex(
    (one, at) => at > index && (one.content !== undefined || one.outcome !== "superseded"),
  );
  const earlier = history[before];
  if (earlier?.content !== content) return history.with(index, { ...entry, content });

  const reopened = index === 0 &&
    earlier.outcome === "superseded" && { outcome: "progressing" as const, endedAt: undefined };
  const laterCommits = (earlier.laterCommits ?? 0) + before - index;
  return history.toSpliced(index, before - index + 1, {
    ...earlier,
    ...reopened,
    latest: entry.revision,
    laterCommits,
  });
}

export interface Outlook {
  readonly state: State;
  readonly status: RolloutStatus;
  readonly setback: Setback | undefined;
  /** When it came to stand so, if that was seen. */
  readonly changedAt: string | undefined;
}

/** The newest entry, as it now stands. Once it has gone live, only whether it is degraded can change. */
export function inState(entry: HistoryEntry, outlook: Outlook): HistoryEntry {
  const { state, status, changedAt } = outlook;
  const { liveElsewhere, liveClusters, targetedClusters, troubleBeganWith, troubleMayHaveBegunWith } = status;
  if (isLiveEnough(status)) {
    if (state === "degraded") return entry;
    const isPartial = liveElsewhere && entry.outcome !== "live";
    return {
      ...entry,
      outcome: isPartial ? "suspended" : "live",
      endedAt: wentLive(entry) ? entry.endedAt : changedAt,
      liveClusters: isPartial ? Math.max(liveClusters ?? 0, entry.liveClusters ?? 0) : undefined,
      targetedClusters: isPartial ? targetedClusters : undefined,
      ...{ reason: undefined, orRevision: undefined, degraded: undefined, passedOver: undefined },
    };
  }

  const orRevision = (troubleBeganWith === entry.revision && troubleMayHaveBegunWith) || entry.orRevision;
  const reason = reasonOf(outlook) ?? entry.reason;
  if (!wentLive(entry)) {
    if (state === "progressing" || state === entry.outcome) return { ...entry, orRevision, reason };
    const outcome = state === "live" || state === "degraded" ? entry.outcome : state;
    return { ...entry, orRevision, reason, outcome, endedAt: state === "failed" ? changedAt : undefined };
  }
  if (!outlook.setback || outlook.setback === "absence") return entry;
  return { ...entry, orRevision, reason, degraded: true };
}

/** A trouble or a plan, and never a step that Fleet has yet to take. The words of a failure outlast the retry after it. */
function reasonOf({ state, status: { verdict, health, reason, warnings } }: Outlook): string | undefined {
  if (verdict === "failed") return reason;
  if (state === "failed" || (health !== "troubled" && health !== "suspended")) return undefined;
  return warnings.find((one) => one.health === health && !(state === "progressing" && one.predatesRevision))?.message;
}
