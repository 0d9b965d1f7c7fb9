import type { Observation, RecordStatus } from "../../events/record.ts";
import type { RolloutStatus } from "../../events/status.ts";
import { msOf } from "../lib/record/time.ts";

const RECENT_MS = 30_000;

/** A time is undefined where nobody saw the thing happen. */
export interface Times {
  readonly wantedAt: number | undefined;
  /** When the revision, verdict and health came to be what they are. */
  readonly changedAt: number | undefined;
  /** They have been so since this time, at least. */
  readonly stoodSince: number;
}

type Standing = Pick<RolloutStatus, "revision" | "verdict" | "health">;

export function isRecent({ at }: Observation, now: number): boolean {
  return Math.abs(now - at) < RECENT_MS;
}

/** What the watcher saw, where that is still true. What has changed since a recent look happened just now. */
export function timesOf(
  status: Standing,
  stored: RecordStatus | undefined,
  observed: Observation | undefined,
  now: number,
): Times {
  const isSame = (other: Standing): boolean =>
    other.revision === status.revision && other.verdict === status.verdict && other.health === status.health;
  const recent = observed !== undefined && isRecent(observed, now);
  // An event that is very late may speak of an earlier rollout of the same revision.
  const seen = recent || (observed && observed.at > msOf(stored?.updatedAt)) ? observed : undefined;
  const justNow = recent ? now : undefined;
  const wantedAt = seen?.revision === status.revision ? seen.wantedAt : justNow;
  if (seen && isSame(seen)) {
    return { wantedAt, changedAt: seen.sawChange ? seen.since : undefined, stoodSince: recent ? seen.since : now };
  }
  return {
    wantedAt,
    changedAt: justNow,
    stoodSince: !recent && stored && isSame(stored) ? msOf(stored.updatedAt) : now,
  };
}
