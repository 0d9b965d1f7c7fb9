import * as z from "zod";
import { intern } from "../intern.ts";
import { isObject } from "../json.ts";
import { flag, listOf, struct, text } from "../kube/fields.ts";
import { type ResourceCounts, sumResourceCounts } from "./counts.ts";
import { safeMessage } from "./message.ts";

/** An agent cuts each of its two lists of unhealthy resources here. */
const LIST_LIMIT = 10;

/** A deployed resource that is not as it should be. */
export interface BadResource {
  readonly problem: "missing" | "orphaned" | "modified" | "not ready";
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /** Why it is not ready. */
  readonly message?: string;
  /** It is not ready because of an error, and is not merely on its way. */
  readonly error?: boolean;
}

const reference = { apiVersion: text, kind: text, namespace: text, name: text };

/** Patches are left out: they quote manifests. */
export const resourceListsShape = {
  modifiedStatus: z.array(z.object({ ...reference, missing: flag, delete: flag })).nullish(),
  nonReadyStatus: z
    .array(z.object({ ...reference, summary: struct({ error: flag, message: listOf(text) }) }))
    .nullish(),
};

type Lists = z.output<z.ZodObject<typeof resourceListsShape>>;

const NONE: readonly BadResource[] = [];

export function badResources({ modifiedStatus, nonReadyStatus }: Lists): readonly BadResource[] {
  if (!modifiedStatus?.length && !nonReadyStatus?.length) return NONE;
  const modified = (modifiedStatus ?? []).slice(0, LIST_LIMIT).map(
    ({ kind, namespace, name, missing, delete: orphaned }): BadResource => ({
      problem: (missing && "missing") || (orphaned && "orphaned") || "modified",
      kind,
      namespace,
      name,
    }),
  );
  const notReady = (nonReadyStatus ?? []).slice(0, LIST_LIMIT).map(
    ({ kind, namespace, name, summary }): BadResource => ({
      problem: "not ready",
      kind,
      namespace,
      name,
      message: safeMessage(summary.message.join(", ")),
      error: summary.error,
    }),
  );
  return intern([...modified, ...notReady].map(intern));
}

export interface ListedCounts {
  readonly counts: ResourceCounts;
  /** False when a list was cut: `ready` is then an upper bound. */
  readonly exact: boolean;
}

function keyOf(resource: unknown): string {
  return isObject(resource) ? [resource.apiVersion, resource.kind, resource.namespace, resource.name].join("/") : "";
}

/** Counts as an agent does from Fleet 0.12, for the agents of 0.8 to 0.11, which only list their resources. */
export function countListed(resources: readonly unknown[], lists: Lists): ListedCounts {
  const [modified, nonReady] = [lists.modifiedStatus ?? [], lists.nonReadyStatus ?? []];
  const healthy = new Set(resources.map(keyOf));
  const unlisted = modified.filter((one) => one.missing && !healthy.has(keyOf(one)));
  const desiredReady = healthy.size + unlisted.length;
  for (const one of modified) healthy.delete(keyOf(one));
  const notReady = nonReady.filter((one) => healthy.delete(keyOf(one))).length;
  const missing = modified.filter((one) => one.missing).length;
  const orphaned = modified.filter((one) => one.delete && !one.missing).length;
  return intern({
    counts: {
      ...sumResourceCounts([]),
      ready: healthy.size,
      desiredReady,
      notReady,
      missing,
      orphaned,
      modified: modified.length - missing - orphaned,
    },
    exact: modified.length < LIST_LIMIT && nonReady.length < LIST_LIMIT,
  });
}
