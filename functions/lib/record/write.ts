import type { JsonObject } from "../json.ts";
import type { Subject } from "../judge/subject.ts";
import type { KubeClient } from "../kube/client.ts";
import { parseObject } from "../kube/model.ts";
import { FLEET_ROLLOUT, type FleetRollout, recordName } from "./fleet-rollout.ts";

// Each fails with a conflict if someone has changed or created the record since we read it.

/** A write in flight is never aborted, so that we can report what was written. */
const { signal: NEVER } = new AbortController();

export async function createRecord(client: KubeClient, source: Subject, status: JsonObject): Promise<FleetRollout> {
  const { group, version, kind } = FLEET_ROLLOUT;
  const object = { apiVersion: `${group}/${version}`, kind, metadata: { name: recordName(source) }, status };
  return parseObject(FLEET_ROLLOUT, await client.create(FLEET_ROLLOUT, source.namespace, object, NEVER));
}

export async function patchRecord(
  client: KubeClient,
  record: FleetRollout,
  status: JsonObject,
  metadata: JsonObject = {},
): Promise<FleetRollout> {
  const patch = { metadata: { ...metadata, resourceVersion: record.resourceVersion }, status };
  return parseObject(FLEET_ROLLOUT, await client.patch(FLEET_ROLLOUT, record, undefined, patch, NEVER));
}

export async function deleteRecord(client: KubeClient, record: FleetRollout): Promise<undefined> {
  await client.delete(FLEET_ROLLOUT, record, record.resourceVersion, NEVER);
}
