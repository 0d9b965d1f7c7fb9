import type { Observation, RecordStatus } from "../../events/record.ts";
import type { Setback } from "../../events/status.ts";
import { msOf } from "../lib/record/time.ts";
import type { Look } from "./look.ts";

const RECENT_MS = 30_000;

/** A time is undefined where nobody saw the thing happen. */
export interface Times {
  readonly wantedAt: number | undefined;
  /** When the revision, verdict and health came to be what they are. */
  readonly changedAt: number | undefined;
  /** When its Bundles came to hold what they do. */
  readonly contentAt: number | undefined;
  readonly setback: Setback | undefined;
}

export function isRecent({ at }: Observation, now: number): boolean {
  return Math.abs(now - at) < RECENT_MS;
}

/** What the watcher saw, where that is still true. What has changed since a recent look happened just now. */
export function timesOf(
  { status, memory, setback }: Look,
  stored: RecordStatus | undefined,
  observed: Observation | undefined,
  now: number,
): Times {
  const recent = observed !== undefined && isRecent(observed, now);
  // An event that is very late may speak of an earlier rollout of the same revision.
  const seen = recent || (observed && observed.at > msOf(stored?.updatedAt)) ? observed : undefined;
  const justNow = recent ? now : undefined;
  const isSame = seen?.revision === status.revision && seen.verdict === status.verdict && seen.health === status.health;
  return {
    wantedAt: seen?.revision === status.revision ? seen.wantedAt : justNow,
    changedAt: isSame ? (seen.sawChange ? seen.since : undefined) : justNow,
    contentAt: memory.content?.changedAt ?? justNow,
    // The watcher has followed every deployment, and a record or an event holds only some.
    setback: recent && isSame && seen.setback !== undefined ? (seen.setback ?? undefined) : setback,
  };
}
