import * as z from "zod";
import { lastSequence, type Observation, type RecordStatus, recordStatusSchema } from "../../events/record.ts";
import { isObject, type Json, type JsonObject } from "../lib/json.ts";
import type { KubeClient } from "../lib/kube/client.ts";
import type { Change } from "../lib/reconcile/owned.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { DROPPED_MEMORY } from "../lib/record/migrate.ts";
import { msOf, timeOf } from "../lib/record/time.ts";
import { createRecord, deleteRecord, patchRecord } from "../lib/record/write.ts";
import { compute, type Plan } from "./compute.ts";
import { GONE, withDeletion } from "./deletion.ts";
import { fitted, fittedWorkspace } from "./fit.ts";
import type { Look, View } from "./look.ts";
import { newsIn } from "./pace.ts";
import { computeWorkspace } from "./workspace/compute.ts";
import type { Survey } from "./workspace/survey.ts";

/** A record outlives its source by this long, for a source that is restored or made again. */
const KEEP_MS = 30 * 24 * 60 * 60_000;
const SKEW_MS = 60 * 60_000;
const REPORTED = ["revision", "verdict", "health", "state", "liveRevision", "clusters"] as const;

/** The one write that a record needs next. */
export interface Write {
  /** When it is due. */
  readonly at: number;
  /** Tells it from any other write that this record could need. */
  readonly digest: string;
  /** For reports and logs, which leave out messages. */
  readonly changes: Change[];
  /** Resolves to the record as stored, unless it deletes that. */
  send(client: KubeClient): Promise<FleetRollout | undefined>;
}

export interface Need {
  /** None where the record is right, is going, or is a later release's. */
  readonly write?: Write | undefined;
  /** When time alone will make it need another. */
  readonly recheckAt?: number;
}

/** What a record needs, by a look at its source or a survey of its workspace. Pure. */
export function needOf(view: Omit<View, "evidence">, now: number): Need {
  const { subject, record, look, observed, survey } = view;
  if (record?.deleting || record?.later) return {};
  if (survey) return workspaceNeed(record, subject.namespace, survey);
  if (!look) return record ? afterDeletion(record, now) : {};
  // A source that is being deleted gets no record, but one that it has must stop saying that it is live.
  if (look.source.deleting && !record?.status) return {};
  const need = sourceNeed(record, look, observed, now);
  return need.write || !record?.hasOwnerReference ? need : { write: release(record, now) };
}

function sourceNeed(
  record: FleetRollout | undefined,
  look: Look,
  observed: Observation | undefined,
  now: number,
): Need {
  const plan = compute(record, look, observed, now);
  const { writeAt: at, next, recheckAt } = plan;
  if (at === Number.POSITIVE_INFINITY) return { recheckAt };
  const digest = `${record?.status?.updatedAt} ${newsIn(next)}`;
  const send: Write["send"] = (client) => sendStatus(client, record, plan);
  return { recheckAt, write: { at, digest, changes: changesTo(record, next), send } };
}

function workspaceNeed(record: FleetRollout | undefined, namespace: string, survey: Survey): Need {
  const { writeAt: at, next, afresh, recheckAt } = computeWorkspace(record, namespace, survey);
  if (at === Number.POSITIVE_INFINITY) return { recheckAt };
  const [from, to] = [lastSequence(record?.workspace), lastSequence(next)];
  const send: Write["send"] = (client) => {
    const status = withoutNulls(fittedWorkspace(next, afresh ? undefined : record?.notified, from)) as JsonObject;
    if (!record) return createRecord(client, next, status);
    return patch(client, record, { ...status, ...(afresh && { notified: null }) });
  };
  const changes = from === to ? [] : [{ path: ["status", "transitions"], from, to }];
  return { recheckAt, write: { at, digest: `${record?.workspace?.updatedAt} ${to}`, changes, send } };
}

/** Removes the owner reference that a record of version 1 was made with. */
function release(record: FleetRollout, now: number): Write {
  const changes = [{ path: ["metadata", "ownerReferences"], from: record.owners[0]?.kind, to: null }];
  return { at: now, digest: "owned", changes, send: (client) => patch(client, record, {}) };
}

function afterDeletion(record: FleetRollout, now: number): Need {
  const { deletedAt } = record.past;
  if (deletedAt !== undefined && msOf(deletedAt) < now + SKEW_MS) {
    const [at, changes] = [msOf(deletedAt) + KEEP_MS, [{ path: ["metadata", "name"], from: record.name, to: null }]];
    const send: Write["send"] = (client) => deleteRecord(client, record);
    return at > now ? { recheckAt: at } : { write: { at, digest: "expired", changes, send } };
  }
  const gone = { ...GONE, deletedAt: timeOf(now), updatedAt: timeOf(now) };
  const changes = [{ path: ["status", "deletedAt"], from: deletedAt ?? null, to: gone.deletedAt }];
  const send: Write["send"] = (client) => {
    if (!record.status) return patch(client, record, { ...gone, liveRevision: null });
    const next = withDeletion({ ...record.status, ...gone, liveRevision: undefined }, record.isRestored, now);
    return sendStatus(client, record, { next, afresh: false });
  };
  return { write: { at: now, digest: "deleted", changes, send } };
}

function patch(client: KubeClient, record: FleetRollout, status: JsonObject): Promise<FleetRollout> {
  return patchRecord(client, record, status, record.hasOwnerReference ? { ownerReferences: null } : {});
}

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

/** Sets every field of ours, so that it mends a malformed record too. */
function sendStatus(
  client: KubeClient,
  record: FleetRollout | undefined,
  { next, afresh }: Pick<Plan, "next" | "afresh">,
): Promise<FleetRollout> {
  const kept = afresh ? undefined : record;
  const status = withoutNulls(fitted(next, kept?.notified, lastSequence(kept?.past))) as JsonObject;
  if (!record) return createRecord(client, next, status);
  const whole = withNulls(recordStatusSchema, status) as JsonObject & { memory: JsonObject };
  const memory = { ...whole.memory, ...Object.fromEntries(DROPPED_MEMORY.map((key) => [key, null])) };
  return patch(client, record, { ...whole, memory, ...(afresh && { notified: null }) });
}

function changesTo(record: FleetRollout | undefined, next: RecordStatus): Change[] {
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
