import type { ClusterName, Memory, RolloutStatus } from "../../../events/status.ts";

const MAX_WARNINGS = 3;
const MAX_CLUSTERS = 10;
const MAX_NOTES = 3;
const MAX_TIMERS = 5;
const MAX_TEXT = 300;

function cut(text: string): string {
  // Half of a surrogate pair would not come back from the server as it was sent.
  return text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT - 1).replace(/[\ud800-\udbff]$/, "")}…` : text;
}

function firstOf(clusters: readonly ClusterName[]): ClusterName[] {
  return clusters
    .slice(0, MAX_CLUSTERS)
    .map(({ namespace, name, displayName }) => ({ namespace, name, displayName: cut(displayName) }));
}

/** A status whose size is bounded, whatever the site. */
export function abridgedStatus(status: RolloutStatus): RolloutStatus {
  return {
    ...status,
    revision: status.revision && cut(status.revision),
    reason: cut(status.reason),
    behind: firstOf(status.behind),
    notes: status.notes.slice(0, MAX_NOTES).map(cut),
    warnings: status.warnings.slice(0, MAX_WARNINGS).map((warning) => ({
      ...warning,
      message: cut(warning.message),
      detail: cut(warning.detail),
      cause: cut(warning.cause),
      clusters: firstOf(warning.clusters),
    })),
  };
}

/** The oldest decide, since they run out first. */
export function abridgedTimers({ timers }: Pick<Memory, "timers">): Memory["timers"] {
  return timers.slice(0, MAX_TIMERS);
}
