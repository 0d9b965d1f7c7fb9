import { hash } from "node:crypto";
import * as z from "zod";
import { storedIncidentSchema } from "../../../events/incident.ts";
import type { Memory } from "../../../events/memory.ts";
import {
  historyEntrySchema,
  type Journal,
  latestOf,
  RECORD_VERSION,
  type RecordStatus,
  recordStatusSchema,
  storedLastLiveSchema,
  transitionSchema,
  WORKSPACE,
  type WorkspaceRecord,
  workspaceRecordSchema,
} from "../../../events/record.ts";
import { namedScope, type Scope } from "../../../events/scope.ts";
import { describeIssue } from "../errors.ts";
import type { Source } from "../fleet/source.ts";
import { type Json, valueAt } from "../json.ts";
import { listOf, type Metadata, metadata, stored, text, time } from "../kube/fields.ts";
import type { ObjectRef } from "../kube/kind.ts";
import { identity, type KubeObject, type Model } from "../kube/model.ts";
import type { Store } from "../store/store.ts";
import { migrated } from "./migrate.ts";
import { msOf } from "./time.ts";

const MAX_NAME_LENGTH = 253;
const DIGEST_LENGTH = 16;

const WORKSPACE_RECORD = "workspace";
const CLOCK_SKEW_MS = 30_000;

/** The record of a GitRepo or HelmOp, which may no longer exist, or of a workspace. `owners` holds that, by the name. */
export interface FleetRollout extends KubeObject {
  readonly uid: string;
  /** It still has the owner reference that 0.3.0 gave it, so Kubernetes would delete it with its source. */
  readonly hasOwnerReference: boolean;
  /** A source's record has `status`, a workspace's has `workspace`, and `journal` is either. */
  readonly status: RecordStatus | undefined;
  readonly workspace: WorkspaceRecord | undefined;
  /** Undefined when it is malformed, or of a later version. */
  readonly journal: Journal | undefined;
  /** The fields that can still be read then. */
  readonly past: Pick<RecordStatus, "history" | "incidents" | "lastLive" | "transitions" | "deletedAt">;
  /** Its `updatedAt` is before its creation time, so it came from a backup. */
  readonly isRestored: boolean;
  /** A later release wrote it, so we must not. */
  readonly later: boolean;
  /** `status.notified`, as it is stored. */
  readonly notified: Json;
}

/** Objects that were read in the order that confirms a verdict, and the record as it was before that. */
export interface Evidence {
  readonly record: FleetRollout | undefined;
  readonly store: Pick<Store, "table">;
}

/** The items of a list that are well formed. */
function readable<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .array(z.unknown())
    .catch([])
    .transform((items) => items.flatMap((one) => item.safeParse(one).data ?? []));
}

const pastSchema = z
  .object({
    history: readable(historyEntrySchema),
    incidents: readable(storedIncidentSchema),
    lastLive: storedLastLiveSchema.catch(null),
    transitions: z.array(transitionSchema).catch([]),
    deletedAt: recordStatusSchema.shape.deletedAt.catch(undefined),
  })
  .catch({ history: [], incidents: [], lastLive: null, transitions: [] });

const SOURCE_KINDS = ["GitRepo", "HelmOp"] as const;

/** The record's source, from its namespace and name. The status is used only to complete a name that was truncated. */
function sourceOf({ namespace, name }: Metadata, status: Json): Scope[] {
  if (name === WORKSPACE_RECORD) return namedScope(WORKSPACE, namespace, namespace);
  const kind = SOURCE_KINDS.find((one) => name.startsWith(`${one.toLowerCase()}-`));
  const names = kind ? [name.slice(kind.length + 1), String(valueAt(status, ["name"]))] : [];
  return kind
    ? namedScope(
        kind,
        namespace,
        names.find((one) => recordName({ kind, name: one }) === name),
      )
    : [];
}

/** Overwrites the source named in the status, since whoever may edit a record could name another tenant's. */
function withSource<T extends Journal>(source: Scope, status: T): T {
  for (const one of [status, ...status.transitions.map((transition) => transition.status)]) Object.assign(one, source);
  return status;
}

const schema: z.ZodType<FleetRollout> = z
  .object({
    metadata: metadata.extend({
      uid: text,
      creationTimestamp: time,
      ownerReferences: listOf(z.object({ kind: text })),
    }),
    status: stored,
  })
  .transform(({ metadata, status: raw }) => {
    const owners = sourceOf(metadata, raw);
    const [owner] = owners;
    const { data, error } =
      owner?.kind === WORKSPACE ? workspaceRecordSchema.safeParse(raw) : recordStatusSchema.safeParse(migrated(raw));
    const journal = data && owner && withSource(owner, data);
    const [status, workspace] = journal?.kind === WORKSPACE ? [undefined, journal] : [journal, undefined];
    const version = valueAt(raw, ["version"]);
    const later = typeof version === "number" && version > RECORD_VERSION;
    return {
      uid: metadata.uid,
      hasOwnerReference: metadata.ownerReferences.some(({ kind }) => SOURCE_KINDS.some((one) => one === kind)),
      status,
      workspace,
      journal,
      past: status ?? pastSchema.parse(raw),
      isRestored: !!journal && msOf(journal.updatedAt) + CLOCK_SKEW_MS < (metadata.creationTimestamp ?? 0),
      later,
      notified: valueAt(raw, ["notified"]),
      problem: error && (later ? "a later release of fleet-status wrote it" : describeIssue(error)),
      ...identity(metadata, owners),
    };
  });

export const FLEET_ROLLOUT: Model<FleetRollout> = {
  kind: "FleetRollout",
  group: "fleet-status.internal",
  version: "v1",
  plural: "fleetrollouts",
  whenAbsent: "the FleetRollout CRD is not installed",
  schema,
};

/** Such as `gitrepo-shop`. Every name of the greatest length ends in a digest, so no two sources share one. */
export function recordName({ kind, name }: { readonly kind: string; readonly name: string }): string {
  if (kind === WORKSPACE) return WORKSPACE_RECORD;
  const plain = `${kind.toLowerCase()}-${name}`;
  if (plain.length < MAX_NAME_LENGTH) return plain;
  const start = plain.slice(0, MAX_NAME_LENGTH - DIGEST_LENGTH - 1).replace(/\.$/, "0");
  return `${start}-${hash("sha256", plain).slice(0, DIGEST_LENGTH)}`;
}

/** A source that has been made again has the record of the one before. */
export function recordAt(
  store: Pick<Store, "table">,
  source: ObjectRef & { readonly kind: string },
): FleetRollout | undefined {
  return store.table(FLEET_ROLLOUT).get({ namespace: source.namespace, name: recordName(source) });
}

/** Undefined if the record is missing or malformed, or still describes an earlier source of the same name. */
export function statusOf(store: Pick<Store, "table">, source: Source): RecordStatus | undefined {
  const status = recordAt(store, source)?.status;
  return status?.uid === source.uid ? status : undefined;
}

/** What the judge starts from. */
export function memoryIn({ revision, history: [newest], lastLive, memory }: RecordStatus): Memory {
  const wantedAt = newest && latestOf(newest) === revision ? newest.wantedAt : undefined;
  return {
    ...memory,
    revision: revision ?? "",
    wantedAt: wantedAt === undefined ? undefined : Date.parse(wantedAt),
    lastLive: lastLive ?? undefined,
  };
}
