import { Problem } from "../../../functions/lib/errors.ts";
import { configuredCheckIn, DEFAULT_CHECK_IN_MS } from "../../../functions/lib/fleet/fleet-config.ts";
import { Clock } from "../../../functions/lib/rollout/clock.ts";
import { theOnly, type Wanted } from "../../../functions/lib/rollout/find.ts";
import { latestTimeIn } from "../../../functions/lib/rollout/items.ts";
import type { HealthReader } from "../../../functions/lib/rollout/reader.ts";
import { HEALTH_MODELS } from "../../../functions/lib/rollout/reads.ts";
import type { Subject } from "../../../functions/lib/rollout/rules/rollout.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import type { ClusterFlags, FileFlags, OutputFlags } from "../flags.ts";

/** The flags that `show` and `wait` share. */
export interface JudgingFlags extends ClusterFlags, FileFlags, OutputFlags {
  readonly checkInInterval?: number;
  readonly asOf?: number;
}

/** Objects, and the time to judge them at. */
export interface Evidence {
  readonly store: Store;
  readonly clock: Clock;
  /** Neither Fleet's settings nor a flag gave the check-in interval. */
  readonly checkInAssumed: boolean;
}

export function evidenceOf(
  store: Store,
  checkInMs: number | undefined,
  asOf: number | undefined,
  savedAt?: number,
): Evidence {
  const clock = new Clock(
    asOf ?? savedAt ?? Date.now(),
    checkInMs ?? DEFAULT_CHECK_IN_MS,
    asOf === undefined && savedAt !== undefined,
  );
  return { store, clock, checkInAssumed: checkInMs === undefined };
}

export async function savedEvidence(paths: readonly string[], flags: JudgingFlags): Promise<Evidence> {
  const { loadSaved } = await import("../load.ts");
  const store = await loadSaved(paths, HEALTH_MODELS);
  if (HEALTH_MODELS.every((model) => !model.group.startsWith("fleet") || store.table(model).size === 0))
    throw new Problem("the input holds no GitRepo, HelmOp, Bundle or Cluster of Fleet's");
  // Against the clock, every agent in last week's dump would look silent.
  return evidenceOf(store, flags.checkInInterval ?? configuredCheckIn(store), flags.asOf, latestTimeIn(store));
}

/** Finds the one object of a live cluster that answers to the name. The store holds what was read for that. */
export async function findLive(reader: HealthReader, wanted: Wanted): Promise<{ subject: Subject; store: Store }> {
  const store = new Store();
  await reader.candidates(store, wanted);
  return { subject: theOnly(store, wanted), store };
}
