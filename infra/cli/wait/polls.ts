import type { Source } from "../../../functions/lib/fleet/source.ts";

/** The timestamps of an edit, and of the poll that it triggers, are in whole seconds. */
const SAME_MOMENT_MS = 2000;
const JUST_NOW_MS = 10 * 60_000;
/** A poll that is due this soon is worth waiting for in any case. */
const SOON_MS = 60_000;

/** A source as it was at one evaluation. */
export interface Snapshot {
  readonly source: Source;
  readonly revision: string;
  readonly live: boolean;
}

export function nextPollAt({ polledAt, pollIntervalMs }: Source, now: number): number {
  return polledAt && pollIntervalMs ? Math.max(polledAt + pollIntervalMs, now) : Number.POSITIVE_INFINITY;
}

export function hasPolledSince({ polledAt, pollFault }: Source, then: Pick<Source, "polledAt">): boolean {
  return polledAt !== undefined && polledAt !== then.polledAt && !pollFault;
}

/** An edit makes a Job clone the tag at once. */
function wasJustEdited({ source: { generation, editedAt = 0, polledAt = 0 }, live }: Snapshot, now: number): boolean {
  return editedAt >= polledAt - SAME_MOMENT_MS && (!live || (generation > 1 && editedAt > now - JUST_NOW_MS));
}

/**
 * A moved tag shows only once Fleet resolves it again. For this wait, that is `done`, `will` happen before the
 * deadline, comes too `late`, or is `never` scheduled.
 */
export function tagPollState(
  first: Snapshot,
  { source, revision }: Snapshot,
  now: number,
  deadline = now,
): "done" | "will" | "late" | "never" {
  const changed =
    first.source.unprocessed || source.generation !== first.source.generation || revision !== first.revision;
  if (changed || hasPolledSince(source, first.source)) return "done";
  const pollAt = nextPollAt(source, now);
  if (pollAt < Math.min(deadline, now + SOON_MS)) return "will";
  if (wasJustEdited(first, now)) return "done";
  if (pollAt < deadline) return "will";
  return Number.isFinite(pollAt) && deadline > now ? "late" : "never";
}
