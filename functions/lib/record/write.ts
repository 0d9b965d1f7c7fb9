import type { Source } from "../fleet/source.ts";
import type { JsonObject } from "../json.ts";
import type { KubeClient } from "../kube/client.ts";
import { parseObject } from "../kube/model.ts";
import { FLEET_ROLLOUT, type FleetRollout, recordName } from "./fleet-rollout.ts";

/** A write that has started ends, so that we can tell what was written. */
const { signal: NEVER } = new AbortController();

/** The garbage collector deletes a record with its source. */
export function ownedBy({ kind, name, uid }: Source): JsonObject {
  return { ownerReferences: [{ apiVersion: "fleet.cattle.io/v1alpha1", kind, name, uid }] };
}

/** Fails with a conflict if there is one already. */
export async function createRecord(client: KubeClient, source: Source, status: JsonObject): Promise<FleetRollout> {
  const { group, version, kind } = FLEET_ROLLOUT;
  const metadata = { name: recordName(source), ...ownedBy(source) };
  const object = { apiVersion: `${group}/${version}`, kind, metadata, status };
  return parseObject(FLEET_ROLLOUT, await client.create(FLEET_ROLLOUT, source.namespace, object, NEVER));
}

/** A merge patch that fails with a conflict if the record has changed since it was read. */
export async function patchRecord(
  client: KubeClient,
  record: FleetRollout,
  status: JsonObject,
  metadata: JsonObject = {},
): Promise<FleetRollout> {
  const patch = { metadata: { ...metadata, resourceVersion: record.resourceVersion }, status };
  return parseObject(FLEET_ROLLOUT, await client.patch(FLEET_ROLLOUT, record, undefined, patch, NEVER));
}
