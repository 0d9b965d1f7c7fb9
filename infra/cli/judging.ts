import { Problem } from "../../functions/lib/errors.ts";
import { HealthReader, type ReaderOptions } from "../../functions/lib/evidence/reader.ts";
import { HEALTH_MODELS } from "../../functions/lib/evidence/reads.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_GROUP } from "../../functions/lib/fleet/kinds.ts";
import type { Criteria } from "../../functions/lib/judge/judge.ts";
import {
  type ClusterChoice,
  chosenClusters,
  type Name,
  refuseEmptyChoice,
  type Selection,
} from "../../functions/lib/judge/selection.ts";
import { absenceOf, type Subject, type Tables } from "../../functions/lib/judge/subject.ts";
import { isFailure } from "../../functions/lib/kube/api-error.ts";
import type { KubeClient } from "../../functions/lib/kube/client.ts";
import type { Selector } from "../../functions/lib/kube/selector.ts";
import { confirmNamespace } from "../../functions/lib/reconcile/namespace.ts";
import { FLEET_ROLLOUT } from "../../functions/lib/record/fleet-rollout.ts";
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
  filename,
}: JudgingFlags): Criteria {
  const clusters = group || selector ? { group, selector } : undefined;
  return { clusters, checkInMs: checkInInterval, asOf, byRecord: filename === undefined };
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

/** For `show` and `wait`. A team with rights in one workspace cannot read deployments, which lie outside it. */
export function readerFor(client: KubeClient, signal: AbortSignal, onRead?: ReaderOptions["onRead"]): HealthReader {
  return new HealthReader(client, signal, { optional: [BUNDLE_DEPLOYMENT, CLUSTER], ...(onRead && { onRead }) });
}

/** Such a team is refused a list across workspaces, and the usual advice would have it ask for too much. */
export function withHint(error: unknown, { namespaces }: Selection): unknown {
  if (namespaces.length > 0 || !isFailure(error, "denied")) return error;
  return new Problem(`${error.message}. If you have rights in one workspace only, name it with -n`);
}

/** Waiting would not bring an answer. */
export class Unanswerable extends Problem {}

/** Which clusters run a revision shows only in the deployments. */
export function refuseBlindChoice(denial: string | undefined, { clusters }: Criteria): void {
  if (denial && clusters) throw new Unanswerable(`${denial}; a record cannot answer for chosen clusters`);
}

/** Without deployments, only a record can prove that a revision is live. */
export function refuseWithoutRecord(denial: string | undefined, store: Tables, subjects: readonly Subject[]): void {
  const hasBundle = subjects.some(({ kind }) => kind === BUNDLE.kind);
  const absence = hasBundle ? "a Bundle has none" : absenceOf(store, FLEET_ROLLOUT);
  if (denial && absence) throw new Unanswerable(`${denial}; nor can we go by a record: ${absence}`);
}
