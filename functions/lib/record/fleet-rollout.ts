import { hash } from "node:crypto";
import * as z from "zod";
import type { Memory } from "../../../events/memory.ts";
import {
  historyEntrySchema,
  latestOf,
  RECORD_VERSION,
  type RecordStatus,
  recordStatusSchema,
  storedLastLiveSchema,
  transitionSchema,
} from "../../../events/record.ts";
import { namedScope, type Scope } from "../../../events/scope.ts";
import { describeIssue } from "../errors.ts";
import type { Source } from "../fleet/source.ts";
import { type Json, valueAt } from "../json.ts";
import { listOf, type Metadata, metadata, stored, text } from "../kube/fields.ts";
import type { ObjectRef } from "../kube/kind.ts";
import { identity, type KubeObject, type Model } from "../kube/model.ts";
import type { Store } from "../store/store.ts";
import { migrated } from "./migrate.ts";

const MAX_NAME_LENGTH = 253;
const DIGEST_LENGTH = 16;

/** The record of one GitRepo or HelmOp, which may no longer exist. `owners` holds that source, taken from the name. */
export interface FleetRollout extends KubeObject {
  readonly uid: string;
  /** It still has the owner reference that 0.3.0 gave it, so Kubernetes would delete it with its source. */
  readonly isOwned: boolean;
  /** Undefined when it is malformed, or of a later version. */
  readonly status: RecordStatus | undefined;
  /** The fields that can still be read when `status` is undefined. */
  readonly past: Pick<RecordStatus, "history" | "lastLive" | "transitions" | "deletedAt">;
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

const pastSchema = z
  .object({
    history: z
      .array(z.unknown())
      .catch([])
      .transform((entries) => entries.flatMap((entry) => historyEntrySchema.safeParse(entry).data ?? [])),
    lastLive: storedLastLiveSchema.catch(null),
    transitions: z.array(transitionSchema).catch([]),
    deletedAt: recordStatusSchema.shape.deletedAt.catch(undefined),
  })
  .catch({ history: [], lastLive: null, transitions: [] });

const SOURCE_KINDS = ["GitRepo", "HelmOp"] as const;

/** The record's source, from its namespace and name. The status is used only to complete a name that was truncated. */
function sourceOf({ namespace, name }: Metadata, status: Json): Scope[] {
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
function withSource(source: Scope, status: RecordStatus): RecordStatus {
  for (const one of [status, ...status.transitions.map((transition) => transition.status)]) Object.assign(one, source);
  return status;
}

const schema: z.ZodType<FleetRollout> = z
  .object({
    metadata: metadata.extend({ uid: text, ownerReferences: listOf(z.object({ kind: text })) }),
    status: stored,
  })
  .transform(({ metadata, status: raw }) => {
    const owners = sourceOf(metadata, raw);
    const { data, error } = recordStatusSchema.safeParse(migrated(raw));
    const status = data && owners[0] && withSource(owners[0], data);
    const version = valueAt(raw, ["version"]);
    const later = typeof version === "number" && version > RECORD_VERSION;
    return {
      uid: metadata.uid,
      isOwned: metadata.ownerReferences.some(({ kind }) => SOURCE_KINDS.some((one) => one === kind)),
      status,
      past: status ?? pastSchema.parse(raw),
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
