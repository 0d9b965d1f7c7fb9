import * as z from "zod";
import { lastSequence, type RecordStatus, recordStatusSchema } from "../../events/record.ts";
import type { Source } from "../lib/fleet/source.ts";
import { isObject, type Json, type JsonObject } from "../lib/json.ts";
import type { KubeClient } from "../lib/kube/client.ts";
import type { Change } from "../lib/reconcile/owned.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { DROPPED_MEMORY } from "../lib/record/migrate.ts";
import { createRecord, ownedBy, patchRecord } from "../lib/record/write.ts";
import type { Plan } from "./compute.ts";
import { fitted } from "./fit.ts";

const REPORTED = ["revision", "verdict", "health", "state", "liveRevision", "clusters"] as const;

/** A merge patch cannot store null, even inside a list. */
function withoutNulls(value: Json): Json {
  return JSON.parse(JSON.stringify(value, (_, member) => member ?? undefined));
}

/** Null for each field of a schema, at any depth, so that a merge patch removes what `value` lacks. */
function withNulls(schema: z.ZodType, value: Json): Json {
  let inner = schema;
  while (inner instanceof z.ZodOptional || inner instanceof z.ZodNullable || inner instanceof z.ZodDefault)
    inner = inner.unwrap() as z.ZodType;
  if (!(inner instanceof z.ZodObject) || !isObject(value)) return value ?? null;
  return Object.fromEntries(Object.entries(inner.shape).map(([key, field]) => [key, withNulls(field, value[key])]));
}

/** A source that is being deleted gets no record, but one that it has must stop saying that it is live. */
export function isWritable(source: Source, record: FleetRollout | undefined): boolean {
  return !record?.deleting && (!source.deleting || record?.status?.uid === source.uid);
}

/** Sets every field of ours, so that it mends a malformed record too. */
export function write(
  client: KubeClient,
  source: Source,
  record: FleetRollout | undefined,
  { next, afresh }: Plan,
): Promise<FleetRollout> {
  const kept = afresh ? undefined : record;
  const status = withoutNulls(fitted(next, kept?.notified, lastSequence(kept?.past))) as JsonObject;
  if (!record) return createRecord(client, source, status);
  const patch = withNulls(recordStatusSchema, status) as JsonObject & { memory: JsonObject };
  const memory = { ...patch.memory, ...Object.fromEntries(DROPPED_MEMORY.map((key) => [key, null])) };
  return patchRecord(client, record, { ...patch, memory, ...(afresh && { notified: null }) }, ownedBy(source));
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
