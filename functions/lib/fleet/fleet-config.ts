import * as z from "zod";
import { flag, metadata, struct, text } from "../kube/fields.ts";
import { identity, type KubeObject, type Model } from "../kube/model.ts";
import type { Store } from "../store/store.ts";
import { duration } from "./times.ts";

export const FLEET_CONFIG_NAME = "fleet-controller";
export const FLEET_NAMESPACE = "cattle-fleet-system";
export const DEFAULT_CHECK_IN_MS = 15 * 60_000;

/** What we read of the settings of Fleet's controller. */
export interface FleetSettings {
  readonly checkInMs: number;
  /** The workspace whose cluster `local` has been left without an agent. */
  readonly agentlessWorkspace: string | undefined;
}

export interface FleetConfig extends KubeObject {
  /** Undefined for any other ConfigMap. */
  readonly settings: FleetSettings | undefined;
}

const settingsSchema = z
  .object({ agentCheckinInterval: duration, bootstrap: struct({ namespace: text, localAgentDisabled: flag }) })
  .transform(({ agentCheckinInterval, bootstrap }) => ({
    checkInMs: agentCheckinInterval || DEFAULT_CHECK_IN_MS,
    agentlessWorkspace: bootstrap.localAgentDisabled ? bootstrap.namespace || "fleet-local" : undefined,
  }));

function settingsIn(config: string): FleetSettings | undefined {
  try {
    return settingsSchema.parse(JSON.parse(config));
  } catch {
    return undefined;
  }
}

export const FLEET_CONFIG: Model<FleetConfig> = {
  kind: "ConfigMap",
  group: "",
  version: "v1",
  plural: "configmaps",
  whenAbsent: "the server has no ConfigMaps",
  schema: z.object({ metadata, data: struct({ config: text }) }).transform(({ metadata, data }) => ({
    settings: metadata.name === FLEET_CONFIG_NAME ? settingsIn(data.config) : undefined,
    ...identity(metadata),
  })),
};

export function fleetSettings(store: Pick<Store, "table">): FleetSettings | undefined {
  const table = store.table(FLEET_CONFIG);
  const usual = table.get({ namespace: FLEET_NAMESPACE, name: FLEET_CONFIG_NAME });
  return (usual ?? table.all().find(({ settings }) => settings))?.settings;
}
