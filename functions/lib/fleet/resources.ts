import * as z from "zod";
import { namespaceName, objectName } from "../../../events/scope.ts";
import { intern } from "../intern.ts";
import { isObject, type Path, valueAt } from "../json.ts";
import { flag, listOf, struct, text, time } from "../kube/fields.ts";
import { type ResourceCounts, sumResourceCounts } from "./counts.ts";
import { safeMessage } from "./message.ts";

/** An agent cuts each of its two lists of unhealthy resources here. */
export const LIST_LIMIT = 10;
const FLEET_API = "fleet.cattle.io/v1alpha1";
const MAX_FIELDS = 50;
const MAX_DEPTH = 8;
const FIELD_NAME = /^[\w./-]{1,253}$/;

/** A deployed resource that is not as it should be. */
export interface BadResource {
  readonly problem: "missing" | "not owned" | "orphaned" | "modified" | "not ready";
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /** The paths of the fields that were modified. */
  readonly fields?: readonly Path[];
  /** Why it is not ready. */
  readonly message?: string;
  /** It is not ready because of an error, and is not merely on its way. */
  readonly error?: boolean;
}

const reference = { apiVersion: text, kind: text, namespace: text, name: text };

export const resourceListsShape = {
  modifiedStatus: z.array(z.object({ ...reference, missing: flag, exist: flag, delete: flag, patch: text })).nullish(),
  nonReadyStatus: z
    .array(z.object({ ...reference, summary: struct({ error: flag, message: listOf(text) }) }))
    .nullish(),
};

type Lists = z.output<z.ZodObject<typeof resourceListsShape>>;

const NONE: readonly BadResource[] = [];

function pathsIn(patch: unknown, path: Path): Path[] {
  const keys = isObject(patch) && path.length < MAX_DEPTH ? Object.keys(patch) : [];
  const named = keys.filter((key) => FIELD_NAME.test(key)).slice(0, MAX_FIELDS);
  if (named.length === 0) return path.length > 0 ? [path] : [];
  return named.flatMap((key) => pathsIn(valueAt(patch, [key]), [...path, key]));
}

/** Only the keys of a patch are kept: its values are users' own. */
function fieldsIn(patch: string): Path[] {
  try {
    return patch === "" ? [] : pathsIn(JSON.parse(patch), []).slice(0, MAX_FIELDS);
  } catch {
    return [];
  }
}

export function badResources({ modifiedStatus, nonReadyStatus }: Lists): readonly BadResource[] {
  if (!modifiedStatus?.length && !nonReadyStatus?.length) return NONE;
  const modified = (modifiedStatus ?? []).slice(0, LIST_LIMIT).map(
    ({ apiVersion, kind, namespace, name, missing, exist, delete: orphaned, patch }): BadResource => ({
      problem: (missing && (exist ? "not owned" : "missing")) || (orphaned && "orphaned") || "modified",
      apiVersion,
      kind,
      namespace,
      name,
      fields: fieldsIn(patch),
    }),
  );
  const notReady = (nonReadyStatus ?? []).slice(0, LIST_LIMIT).map(
    ({ apiVersion, kind, namespace, name, summary }): BadResource => ({
      problem: "not ready",
      apiVersion,
      kind,
      namespace,
      name,
      message: safeMessage(summary.message.join(", ")),
      error: summary.error,
    }),
  );
  return intern([...modified, ...notReady].map(intern));
}

const NO_JOBS: readonly string[] = [];

/** The Jobs among a deployment's resources, each as `namespace/name`. */
export function jobsAmong(resources: readonly unknown[]): readonly string[] {
  const jobs = resources.filter(isObject).filter(({ kind, apiVersion }) => kind === "Job" && apiVersion === "batch/v1");
  return jobs.length === 0 ? NO_JOBS : intern(jobs.map(({ namespace, name }) => `${namespace}/${name}`));
}

/**
 * A GitRepo or HelmOp among a deployment's resources. It is on that deployment's cluster, which may not be the
 * management cluster.
 */
export interface DeployedSource {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly createdAt: number | undefined;
}

const NO_SOURCES: readonly DeployedSource[] = [];
const deployedSourceSchema = z.object({ kind: text, namespace: namespaceName, name: objectName, createdAt: time });

export function sourcesAmong(resources: readonly unknown[]): readonly DeployedSource[] {
  const sources = resources
    .filter(isObject)
    .filter(({ kind, apiVersion }) => (kind === "GitRepo" || kind === "HelmOp") && apiVersion === FLEET_API)
    .flatMap((resource) => deployedSourceSchema.safeParse(resource).data ?? []);
  return sources.length === 0 ? NO_SOURCES : intern(sources);
}

export function isMissingJob({ problem, kind }: BadResource): boolean {
  return problem === "missing" && kind === "Job";
}

/** What the summary of a Bundle says of one cluster, or that of a source of one Bundle. */
export interface SummaryEntry {
  /** A cluster is named like `fleet-default/oslo`. */
  readonly name: string;
  readonly state: string;
  readonly message: string;
  readonly dependency: boolean;
  readonly badResources: readonly BadResource[];
}

export function clusterIn(entryName: string): { namespace: string; name: string } {
  const [namespace = "", name = ""] = entryName.split("/");
  return { namespace, name };
}

/** Whether an apply error only says that another Bundle is not ready, or not there yet. */
export function isAboutDependency(message: string): boolean {
  return /^(?:waiting for )?dependent bundle\(s\)|^(?:list bundledeployments: )?no bundles matching labels/.test(
    message,
  );
}

export const summaryEntrySchema: z.ZodType<SummaryEntry> = z
  .object({ name: text, bundleState: text, message: text, ...resourceListsShape })
  .transform((raw) => ({
    name: raw.name,
    state: raw.bundleState,
    message: safeMessage(raw.message),
    dependency: raw.bundleState === "WaitingForDependency" || isAboutDependency(raw.message),
    badResources: badResources(raw),
  }));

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
