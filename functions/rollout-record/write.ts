import { type RecordStatus, recordStatusSchema } from "../../events/record.ts";
import type { Source } from "../lib/fleet/source.ts";
import { isObject, type Json, type JsonObject } from "../lib/json.ts";
import type { KubeClient } from "../lib/kube/client.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { createRecord, ownedBy, patchRecord } from "../lib/record/write.ts";
import type { Change } from "../lib/slice/owned.ts";
import type { Plan } from "./compute.ts";

const REPORTED = ["revision", "verdict", "health", "state", "liveRevision", "clusters"] as const;

/** What has no value is sent as `absent`, but is left out inside a list, which is replaced whole. */
function sent(value: Json, absent: null | undefined): Json {
  if (Array.isArray(value)) return value.map((item) => sent(item, undefined));
  if (!isObject(value)) return value ?? absent;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, sent(member, absent)]));
}

const NO_FIELDS = Object.fromEntries(Object.keys(recordStatusSchema.shape).map((key) => [key, null]));

/** Sets every field of ours, so that it mends a malformed record too. */
export function write(
  client: KubeClient,
  source: Source,
  record: FleetRollout | undefined,
  { next, afresh }: Plan,
): Promise<FleetRollout> {
  if (!record) return createRecord(client, source, sent(next, undefined) as JsonObject);
  const status = { ...NO_FIELDS, ...(sent(next, null) as JsonObject), ...(afresh && { notified: null }) };
  return patchRecord(client, record, status, ownedBy(source));
}

/** For reports and logs, which leave out messages. */
export function changesTo(record: FleetRollout | undefined, next: RecordStatus): Change[] {
  const changes = REPORTED.map((key) => ({
    path: ["status", key],
    from: record?.status?.[key] ?? null,
    to: next[key] ?? null,
  }));
  const mended = record?.problem
    ? [{ path: ["status", "version"], from: `malformed: ${record.problem}`, to: next.version }]
    : [];
  return [...mended, ...changes.filter(({ from, to }) => from !== to)];
}
