import type { FleetSettings } from "../../fleet/fleet-config.ts";
import type { Clock } from "../clock.ts";
import type { Tables } from "../subject.ts";

/** What every rule may look at. */
export interface Context {
  readonly store: Tables;
  readonly clock: Clock;
  readonly settings: FleetSettings;
}
