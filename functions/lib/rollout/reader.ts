import pMap from "p-map";
import { namespaceName, objectName } from "../../../events/scope.ts";
import { groupBy } from "../collections.ts";
import { configuredCheckIn, FLEET_CONFIG, FLEET_CONFIG_NAME, FLEET_NAMESPACE } from "../fleet/fleet-config.ts";
import { JOB } from "../fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, GIT_REPO, HELM_OP } from "../fleet/kinds.ts";
import { deploymentsIn, ownerSelector } from "../fleet/labels.ts";
import { isFailure } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { type Kind, type ObjectRef, refKey } from "../kube/kind.ts";
import { type Model, parseObject } from "../kube/model.ts";
import { fill, type Read } from "../store/listing.ts";
import { Store } from "../store/store.ts";
import { matches, modelsFor, type Wanted } from "./find.ts";
import type { GateOptions } from "./gate.ts";
import { healthReads } from "./reads.ts";
import { absenceOf, type Subject } from "./rules/rollout.ts";

/** Up to this many objects, one GET for each costs less than a list of all that lie beside them. */
const FEW = 50;
const PARALLEL_GETS = 8;
/** As a `notOlderThan`, whatever the server's cache holds. */
export const CACHED = "0";

/** What one source or Bundle needs, in the order in which it must be read. */
export function rolloutReads(subject: Subject): Read[] {
  const { kind, namespace, name } = subject;
  const bundles = kind === BUNDLE.kind ? { namespace, name } : { namespace, labelSelector: ownerSelector(subject) };
  return [
    ...[GIT_REPO, HELM_OP]
      .filter((model) => model.kind === kind)
      .map((model) => ({ model, query: { namespace, name } })),
    // Nothing but its owner ties a Job to its GitRepo.
    ...(kind === GIT_REPO.kind ? [{ model: JOB, query: { namespace }, optional: true }] : []),
    { model: BUNDLE, query: bundles },
    { model: BUNDLE_DEPLOYMENT, query: deploymentsIn(subject) },
  ];
}

/** Reads a live cluster into stores, once, and no more of it than a question needs. */
export class HealthReader {
  readonly client: KubeClient;
  readonly #signal: AbortSignal;
  readonly #onRead: ((kind: Kind, objects: number) => void) | undefined;

  constructor(client: KubeClient, signal: AbortSignal, onRead?: (kind: Kind, objects: number) => void) {
    this.client = client;
    this.#signal = signal;
    this.#onRead = onRead;
  }

  async fleet(namespace: string | undefined): Promise<Store> {
    const store = new Store();
    const reads = healthReads(namespace).filter(({ model }) => model !== FLEET_CONFIG);
    const inOrder = async (some: readonly Read[]): Promise<void> => {
      for (const read of some) await this.#fill(store, read);
    };
    // No proof rests on when the Clusters were read.
    await Promise.all([...groupBy(reads, ({ model }) => model === CLUSTER).values()].map(inOrder));
    // A BundleNamespaceMapping deploys to the clusters of other workspaces.
    const elsewhere = namespace ? clustersNamedIn(store).filter((cluster) => cluster.namespace !== namespace) : [];
    if (elsewhere.length > 0) await this.#addClusters(store, elsewhere);
    return store;
  }

  /** Adds to the store whatever could answer to the name. */
  async candidates(store: Store, wanted: Wanted): Promise<void> {
    const { namespace, name } = wanted;
    if (objectName.safeParse(name).success)
      await Promise.all(
        modelsFor(wanted).map((model) =>
          this.#fill(store, { model, query: { namespace, name }, optional: model === HELM_OP && !wanted.kind }),
        ),
      );
    if (wanted.kind === CLUSTER.kind && matches(store, wanted).length === 0)
      await this.#fill(store, { model: CLUSTER, query: { namespace } });
  }

  /**
   * One source or Bundle, without its Clusters. Each kind is at least as new as the one before, but for many
   * deployments: on etcd 3.4 a consistent list of them would scan the whole site's, so they come from the server's
   * cache. Whoever rests a verdict on one of those must `reread` it.
   */
  async rollout(subject: Subject): Promise<{ store: Store; ordered: boolean }> {
    const store = new Store();
    for (const read of rolloutReads(subject))
      await this.#fill(store, read, read.model === BUNDLE_DEPLOYMENT ? CACHED : undefined);
    const deployments = store.table(BUNDLE_DEPLOYMENT);
    const ordered = deployments.size <= FEW;
    if (ordered) await this.reread(store, BUNDLE_DEPLOYMENT, deployments.all());
    return { store, ordered };
  }

  async reread(store: Store, model: Model, refs: readonly ObjectRef[]): Promise<void> {
    const table = store.table(model);
    const get = async (ref: ObjectRef): Promise<void> => {
      const object = await this.client.get(model, ref, this.#signal);
      if (object === undefined) table.delete(ref);
      else table.put(parseObject(model, object));
    };
    await pMap(refs, get, { concurrency: PARALLEL_GETS });
  }

  /** Adds the Clusters that the store's deployments and Bundles name. */
  async clusters(store: Store, { namespace }: Subject): Promise<void> {
    // Before Fleet 0.8 a deployment does not name its cluster.
    const unnamed = store
      .table(BUNDLE_DEPLOYMENT)
      .all()
      .some(({ cluster }) => cluster.name === "");
    if (unnamed) await this.#fill(store, { model: CLUSTER, query: { namespace }, optional: true });
    else await this.#addClusters(store, clustersNamedIn(store));
  }

  async deploymentsOn(store: Store, subject: Subject): Promise<void> {
    const namespace = store.table(CLUSTER).get(subject)?.deploymentNamespace;
    if (namespace) await this.#fill(store, { model: BUNDLE_DEPLOYMENT, query: { namespace } });
  }

  /** Looks where Fleet usually is before it looks everywhere. */
  async checkInInterval(): Promise<number | undefined> {
    const store = new Store();
    for (const namespace of [FLEET_NAMESPACE, undefined]) {
      if (configuredCheckIn(store) !== undefined) break;
      await this.#fill(store, { model: FLEET_CONFIG, query: { namespace, name: FLEET_CONFIG_NAME }, optional: true });
    }
    return configuredCheckIn(store);
  }

  /** What the GitRepo CRD tells of an old Fleet. Without the right to read it, only the objects can tell. */
  async release(): Promise<GateOptions["release"]> {
    const has = (field: string): Promise<boolean> => this.client.declares(GIT_REPO, ["status", field], this.#signal);
    try {
      if ((await has("webhookCommit")) || !(await has("commit"))) return undefined;
      return (await has("updateGeneration")) ? "0.10.3 or earlier" : "0.9 or earlier";
    } catch (error) {
      if (!isFailure(error, "denied")) throw error;
      return undefined;
    }
  }

  async #addClusters(store: Store, refs: readonly ObjectRef[]): Promise<void> {
    const table = store.table(CLUSTER);
    try {
      if (refs.length <= FEW) return await this.reread(store, CLUSTER, refs);
      for (const namespace of new Set(refs.map((ref) => ref.namespace))) {
        const part = new Store();
        await this.#fill(part, { model: CLUSTER, query: { namespace } });
        for (const cluster of part.table(CLUSTER).all()) table.put(cluster);
      }
    } catch (error) {
      if (!isFailure(error, "denied")) throw error;
      if (table.size === 0) table.markUnavailable(error.message, true);
    } finally {
      if (absenceOf(store, CLUSTER) === undefined) table.markSynced(true);
    }
  }

  #fill(store: Store, read: Read, notOlderThan?: string): Promise<void> {
    const onRead = (objects: number): void => this.#onRead?.(read.model, objects);
    return fill(this.client, store.table(read.model), read, { signal: this.#signal, notOlderThan, onRead });
  }
}

function clustersNamedIn(store: Store): ObjectRef[] {
  const labelled = new Set(
    store
      .table(BUNDLE_DEPLOYMENT)
      .all()
      .map(({ cluster }) => cluster),
  );
  const targets = store
    .table(BUNDLE)
    .all()
    .flatMap(({ nonReadyTargets }) => nonReadyTargets);
  return [...new Set([...[...labelled].map(refKey), ...targets.map(({ cluster }) => cluster)])]
    .map((key) => key.split("/"))
    .map(([namespace = "", name = ""]) => ({ namespace, name }))
    .filter(({ namespace, name }) => namespaceName.safeParse(namespace).success && objectName.safeParse(name).success);
}
