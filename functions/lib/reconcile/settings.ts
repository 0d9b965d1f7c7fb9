import { Problem } from "../errors.ts";
import { type FleetVersion, parseFleetVersion } from "../fleet/version.ts";
import type { Selector } from "../kube/selector.ts";

/** What an operator tells the computations. */
export interface Settings {
  readonly capiSelector?: Selector | undefined;
  readonly fleetVersion?: FleetVersion | undefined;
}

export function statedFleetVersion(text: string): FleetVersion {
  const version = parseFleetVersion(text);
  if (version) return version;
  throw new Problem("not a Fleet version (Rancher's own is another); write one such as 0.16.1 or 107.0.5+up0.13.5");
}
