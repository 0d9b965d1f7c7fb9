import type { Backoff } from "../../../functions/lib/timing.ts";

// When a key is due. Patches are what costs the API server, so the aim is few of them, and none very late.

/** A key of more objects than this is large: its write is costly, and Fleet is given time to make it. */
const MAX_SMALL_SIZE = 40;
const SMALL = { quietMs: 500, gapMs: 200, workers: 8 };
const LARGE = { quietMs: 3000, gapMs: 5000, workers: 4 };
const MAX_WAIT_MS = 60_000;
/** The shares of one core of the API server that a lane's budget allows, and that one key may take. */
const LANE_SHARE = 0.025;
const KEY_SHARE = 0.05;
/** An idle lane saves up this much time's budget. */
const BURST_MS = 20_000;
/** By the key's own failures alone, so keys that always fail delay no other. */
export const RETRIES: Backoff = { firstMs: 1000, factor: 4, maxMs: 5 * 60_000 };

export interface Key {
  readonly group: string;
  /** How many objects it has. */
  readonly size: number;
  /** Milliseconds of the API server's CPU for one job. */
  readonly costMs: number;
  /** Nothing is done for it before this time. */
  readonly notBefore: number;
}

export interface KeyState {
  /** The first change that no job has covered, if there is one. */
  since: number | undefined;
  changedAt: number;
  /** Someone else is likely to do the work, and is given this long. */
  yieldMs: number;
  /** When its last job began. */
  ranAt: number;
  /** It is due by this time, whatever else holds. */
  againAt: number;
}

/** A lane is the small keys of a group, or its large ones. Lanes share neither workers nor budget. */
export interface LaneState {
  readonly large: boolean;
  changedAt: number;
  writtenByOthersAt: number;
  /** When its budget will have paid for the jobs so far. */
  paidAt: number;
}

export function isLarge({ size }: Key): boolean {
  return size > MAX_SMALL_SIZE;
}

export function workersOf({ large }: LaneState): number {
  return (large ? LARGE : SMALL).workers;
}

/** Infinity for a key that waits for nothing. */
export function dueAt(key: Key, state: Readonly<KeyState>, lane: Readonly<LaneState>): number {
  const { since, changedAt, yieldMs, ranAt, againAt } = state;
  if (since === undefined) return Math.max(againAt, key.notBefore);

  const rules = lane.large ? LARGE : SMALL;
  const quietMs = Math.max(yieldMs, rules.quietMs);
  const affordableAt = lane.paidAt - BURST_MS;
  // One write a minute is free. Another needs budget, or the end of all changes in the lane.
  const allowedAt = Math.min(ranAt + MAX_WAIT_MS, affordableAt, lane.changedAt + quietMs);
  const quietAt = Math.max(changedAt + quietMs, allowedAt);

  let readyAt = quietAt;
  if (yieldMs > 0) readyAt = Math.max(quietAt, lane.writtenByOthersAt + yieldMs);
  else if (!lane.large) readyAt = Math.min(quietAt, affordableAt);

  const restedAt = ranAt + Math.max(rules.gapMs, key.costMs / KEY_SHARE);
  return Math.max(Math.min(Math.max(readyAt, restedAt), since + MAX_WAIT_MS, againAt), key.notBefore);
}

/** A lane's `paidAt` after one more job. Debt is capped, so that a rollout is not paid for long after its end. */
export function paidAtAfter({ costMs }: Key, { paidAt }: LaneState, now: number): number {
  return Math.min(Math.max(paidAt, now), now + BURST_MS) + costMs / LANE_SHARE;
}
