import { Problem } from "../../functions/lib/errors.ts";
import type { HealthReader } from "../../functions/lib/evidence/reader.ts";
import { HEALTH_MODELS } from "../../functions/lib/evidence/reads.ts";
import { BUNDLE, CLUSTER, CLUSTER_GROUP } from "../../functions/lib/fleet/kinds.ts";
import type { Criteria } from "../../functions/lib/judge/judge.ts";
import {
  type ClusterChoice,
  chosenClusters,
  type Name,
  refuseEmptyChoice,
  type Selection,
} from "../../functions/lib/judge/selection.ts";
import type { Subject } from "../../functions/lib/judge/subject.ts";
import type { KubeClient } from "../../functions/lib/kube/client.ts";
import type { Selector } from "../../functions/lib/kube/selector.ts";
import { confirmNamespace } from "../../functions/lib/reconcile/namespace.ts";
import { Store } from "../../functions/lib/store/store.ts";
import { savedTimeOf } from "../saved/saved-time.ts";
import type { ClusterFlags, FileFlags } from "./flags.ts";

/** The flags that `show` and `wait` share. */
export interface JudgingFlags extends Omit<ClusterFlags, "namespace">, FileFlags {
  readonly namespace?: readonly string[];
  readonly selector?: Selector;
  readonly clusterGroup?: string;
  readonly clusterSelector?: Selector;
  readonly checkInInterval?: number;
  readonly asOf?: number;
  readonly output?: "json" | "wide" | "markdown";
}

/** Objects, and how to judge them. */
export interface Evidence {
  readonly store: Store;
  readonly now: number;
  readonly criteria: Criteria;
  /** Notes on how `now` was chosen. */
  readonly notes: readonly string[];
}

export function selectionOf(names: readonly Name[], { namespace = [], selector }: JudgingFlags): Selection {
  return { namespaces: [...new Set(namespace)], names, labels: selector };
}

/** Whether the output is about one object. Any other selection gives a list, even of one. */
export function namesOne({ names, labels }: Selection): boolean {
  return names?.length === 1 && !labels;
}

export function criteriaOf({
  clusterGroup: group,
  clusterSelector: selector,
  checkInInterval,
  asOf,
}: JudgingFlags): Criteria {
  return { clusters: group || selector ? { group, selector } : undefined, checkInMs: checkInInterval, asOf };
}

export async function savedEvidence(paths: readonly string[], flags: JudgingFlags): Promise<Evidence> {
  const { loadSaved } = await import("./load.ts");
  const store = await loadSaved(paths, HEALTH_MODELS);
  if (
    HEALTH_MODELS.every(
      (model) => model.group !== BUNDLE.group || model === CLUSTER_GROUP || store.table(model).size === 0,
    )
  )
    throw new Problem("the input holds no GitRepo, HelmOp, Bundle or Cluster of Fleet's");
  // By the current time, every agent in last week's dump would look silent.
  const guess = flags.asOf === undefined ? savedTimeOf(store) : undefined;
  const criteria = { ...criteriaOf(flags), once: true, guessed: guess !== undefined };
  if (criteria.clusters) refuseEmptyChoice(store, criteria.clusters);
  return { store, criteria, now: flags.asOf ?? guess?.at ?? Date.now(), notes: guess?.notes ?? [] };
}

/** A mistyped namespace is empty, which would read as nothing being wrong. */
export async function confirmNamespaces(
  client: KubeClient,
  { namespaces }: Selection,
  found: readonly Subject[],
  signal: AbortSignal,
): Promise<void> {
  for (const namespace of namespaces)
    if (!found.some((subject) => subject.namespace === namespace))
      await confirmNamespace(client, { namespace }, signal);
}

/** Refuses a mistyped group or selector before anything else is read. */
export async function checkChoice(
  reader: HealthReader,
  choice: ClusterChoice,
  subjects: readonly Subject[],
): Promise<void> {
  const store = new Store();
  const read = async (namespace: string | undefined): Promise<void> => {
    for (const model of [CLUSTER, ...(choice.group ? [CLUSTER_GROUP] : [])])
      await reader.add(store, { model, query: { namespace }, optional: true });
  };
  for (const namespace of new Set(subjects.map((subject) => subject.namespace))) await read(namespace);
  // A BundleNamespaceMapping deploys to the clusters of other workspaces.
  if (chosenClusters(store, choice).length === 0) await read(undefined);
  refuseEmptyChoice(store, choice);
}
