import * as z from "zod";
import { metadata, struct, text } from "../kube/fields.ts";
import { identity, type KubeObject, type Model } from "../kube/model.ts";
import type { Store } from "../store/store.ts";
import { duration } from "./source.ts";

export const FLEET_CONFIG_NAME = "fleet-controller";
export const FLEET_NAMESPACE = "cattle-fleet-system";
export const DEFAULT_CHECK_IN_MS = 15 * 60_000;

/** The ConfigMap with the settings of Fleet's controller. */
export interface FleetConfig extends KubeObject {
  /** Undefined for any other ConfigMap. */
  readonly checkInMs: number | undefined;
}

const settingsSchema = z.object({ agentCheckinInterval: duration });

function checkInIn(config: string): number | undefined {
  try {
    return settingsSchema.parse(JSON.parse(config)).agentCheckinInterval || DEFAULT_CHECK_IN_MS;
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
    checkInMs: metadata.name === FLEET_CONFIG_NAME ? checkInIn(data.config) : undefined,
    ...identity(metadata),
  })),
};

/** How often agents check in, if Fleet's settings are in the store. */
export function configuredCheckIn(store: Store): number | undefined {
  const table = store.table(FLEET_CONFIG);
  const usual = table.get({ namespace: FLEET_NAMESPACE, name: FLEET_CONFIG_NAME });
  return (usual ?? table.all().find(({ checkInMs }) => checkInMs !== undefined))?.checkInMs;
}
