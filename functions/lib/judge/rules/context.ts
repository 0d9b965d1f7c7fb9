import type { Memory } from "../../../../events/memory.ts";
import type { ClusterGroup } from "../../fleet/cluster-group.ts";
import type { FleetSettings } from "../../fleet/fleet-config.ts";
import type { Clock } from "../clock.ts";
import type { Parts } from "../parts.ts";
import type { Tables } from "../subject.ts";
import type { Timers } from "../timers.ts";

/** What every rule may look at. */
export interface Context {
  readonly store: Tables;
  readonly clock: Clock;
  readonly settings: FleetSettings;
  readonly graceMs: number;
  /** The groups whose members may be offline. */
  readonly offlineGroups: readonly ClusterGroup[];
  /** This is the only evaluation, as with saved objects. */
  readonly once: boolean;
  /** No change was missed since the previous evaluation. */
  readonly watched: boolean;
  readonly before: Memory | undefined;
  readonly timers: Timers;
  readonly parts: Parts;
}
