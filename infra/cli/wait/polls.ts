import type { Source } from "../../../functions/lib/fleet/source.ts";

/** An edit and the poll that it sets off are dated to the second. */
const SAME_MOMENT_MS = 2000;
const JUST_NOW_MS = 10 * 60_000;
/** A poll that is due this soon is worth waiting for in any case. */
const SOON_MS = 60_000;

/** A source as it was at one look. */
export interface Sight {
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
function wasJustEdited({ source: { generation, editedAt = 0, polledAt = 0 }, live }: Sight, now: number): boolean {
  return editedAt >= polledAt - SAME_MOMENT_MS && (!live || (generation > 1 && editedAt > now - JUST_NOW_MS));
}

/**
 * Nothing shows that a pinned tag has moved until Fleet reads it again. Tells whether it has done so for this wait,
 * `will` before the deadline, will do so too `late`, or `never` says when.
 */
export function tagReading(
  first: Sight,
  { source, revision }: Sight,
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
