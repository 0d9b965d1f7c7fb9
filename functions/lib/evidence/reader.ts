import pMap from "p-map";
import { namespaceName, objectName, scopeKey } from "../../../events/scope.ts";
import { groupBy } from "../collections.ts";
import { FLEET_CONFIG, FLEET_CONFIG_NAME, FLEET_NAMESPACE, fleetSettings } from "../fleet/fleet-config.ts";
import { JOB } from "../fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_GROUP, GIT_REPO, HELM_OP } from "../fleet/kinds.ts";
import { deploymentsIn, MAX_NAMES } from "../fleet/labels.ts";
import { clusterIn } from "../fleet/resources.ts";
import type { Judgement } from "../judge/judge.ts";
import { hasStopped } from "../judge/rules/bundle.ts";
import type { OldFleet } from "../judge/rules/doubts.ts";
import { answering, modelsFor, type Selection } from "../judge/selection.ts";
import { denialOf, SOURCE_MODELS, type Subject, sourceOf, subjectOf, type Tables } from "../judge/subject.ts";
import { isFailure } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { type Kind, type ObjectRef, refKey } from "../kube/kind.ts";
import { type Model, parseObject } from "../kube/model.ts";
import { formatSelector } from "../kube/selector.ts";
import { FLEET_ROLLOUT, type FleetRollout, recordName } from "../record/fleet-rollout.ts";
import { fill, type Read } from "../store/listing.ts";
import { Store } from "../store/store.ts";
import { BACKGROUND_MODELS, HEALTH_MODELS, healthReads, rolloutReads } from "./reads.ts";

/** Up to this many objects, one GET for each costs less than a list of all that lie beside them. */
export const FEW = 50;
const PARALLEL_READS = 8;
/** A list from the server's cache is not paged, so one of this many deployments takes in no more subjects. */
const FULL_LIST = 500;
/** As a `notOlderThan`, whatever the server's cache holds. */
export const CACHED = "0";

/** The records that have been read already. Undefined for a subject that has none. */
export type Records = ReadonlyMap<Subject, FleetRollout | undefined>;

export interface ReaderOptions {
  /** The kinds that we can do without where we may not read them, besides those that nobody needs. */
  readonly optional?: readonly Model[];
  onRead?(kind: Kind, objects: number): void;
}

/** Reads a live cluster into stores, once, and no more of it than a question needs. */
export class HealthReader {
  readonly client: KubeClient;
  readonly #signal: AbortSignal;
  readonly #options: ReaderOptions;

  constructor(client: KubeClient, signal: AbortSignal, options: ReaderOptions = {}) {
    this.client = client;
    this.#signal = signal;
    this.#options = options;
  }

  isOptional({ model, optional }: Read): boolean {
    return optional === true || (this.#options.optional?.includes(model) ?? false);
  }

  /** Everything in these workspaces, or in all. */
  async fleet(namespaces: readonly string[]): Promise<Store> {
    const store = new Store();
    const reads = eachOrAll(namespaces)
      .flatMap(healthReads)
      .filter(({ model }) => model !== FLEET_CONFIG);
    const lanes = groupBy(reads, ({ model }) => BACKGROUND_MODELS.includes(model)).values();
    await Promise.all([...[...lanes].map((lane) => this.inOrder(store, lane)), this.settings(store)]);
    // A BundleNamespaceMapping deploys to the clusters of other workspaces.
    const elsewhere = clustersNamedIn(store).filter(
      ({ namespace = "" }) => namespaces.length > 0 && !namespaces.includes(namespace),
    );
    await Promise.all([CLUSTER, CLUSTER_GROUP].map((model) => this.#workspaces(store, model, elsewhere)));
    return store;
  }

  /** Whatever could answer to the selection's names, labels or branch. */
  async candidates(selection: Selection, store = new Store()): Promise<Store> {
    const { names = [], labels, follows } = selection;
    const inEach = (reads: readonly Read[]): Promise<unknown> =>
      pMap(
        eachOrAll(selection.namespaces),
        (namespace) =>
          Promise.all(reads.map((read) => this.add(store, { ...read, query: { ...read.query, namespace } }))),
        { concurrency: PARALLEL_READS },
      );
    const listed = follows ? [GIT_REPO] : labels ? SOURCE_MODELS : [];
    await inEach([
      ...listed.map((model) => ({ model, query: { labelSelector: labels && formatSelector(labels) } })),
      ...names
        .filter(({ name }) => objectName.safeParse(name).success)
        .flatMap((wanted) =>
          modelsFor(wanted).map((model) => ({
            model,
            query: { name: wanted.name },
            optional: model === HELM_OP && !wanted.kind,
          })),
        ),
    ]);
    // A cluster may go by its display name.
    const unknown = names.filter((wanted) => answering(store, selection, wanted).length === 0);
    if (unknown.some(({ kind }) => kind === CLUSTER.kind)) await inEach([{ model: CLUSTER, query: {} }]);
    return store;
  }

  /** Sources or Bundles, each kind at least as new as the one before, and their background. */
  async rollouts(subjects: readonly Subject[], everyCluster: boolean, store = new Store()): Promise<Store> {
    for (const some of groupBy(subjects, ({ namespace }) => namespace).values())
      await this.inOrder(store, rolloutReads(some));
    await this.background(store, subjects, everyCluster);
    return store;
  }

  /**
   * Sources or Bundles of one workspace, without their background. They share one list of Jobs and one of Bundles.
   * Where one has many deployments, those are only as new as the `watched` ones, or as the server's cache.
   */
  async ownObjects(store: Store, subjects: readonly Subject[], watched?: Tables, notOlderThan = CACHED): Promise<void> {
    const each = (reads: readonly Read[], version?: string): Promise<unknown> =>
      pMap(reads, (read) => this.add(store, read, version), { concurrency: PARALLEL_READS });
    const readsOf = (some: readonly Subject[], ...models: readonly Model[]): Read[] =>
      rolloutReads(some).filter(({ model }) => models.includes(model));

    await each(subjects.flatMap((subject) => readsOf([subject], ...SOURCE_MODELS)));
    await this.inOrder(store, readsOf(subjects, JOB, BUNDLE));
    const deployments = store.table(BUNDLE_DEPLOYMENT);
    const denial = watched && denialOf(watched, BUNDLE_DEPLOYMENT);
    if (denial) deployments.markUnavailable(denial, true);
    else if (watched)
      for (const one of subjects.flatMap((subject) => watched.table(BUNDLE_DEPLOYMENT).ownedBy(subject)))
        deployments.put(one);
    else
      await each(
        sharingLists(store, subjects).flatMap((some) => readsOf(some, BUNDLE_DEPLOYMENT)),
        notOlderThan,
      );
    const few = subjects.map((subject) => deployments.ownedBy(subject)).filter(({ length }) => length <= FEW);
    await this.reread(store, BUNDLE_DEPLOYMENT, few.flat());
  }

  /**
   * Judges, adds the sources that this shows to be deployed by others, and judges again. They are read after their
   * parents' deployments, so each has the edit that its parent applied. One that may not be read stays unseen.
   */
  async withChildren<T extends Pick<Judgement, "unseen"> | undefined>(store: Store, judgeIn: () => T): Promise<T> {
    for (const asked = new Set<string>(); ; ) {
      const judgement = judgeIn();
      const unread = (judgement?.unseen ?? []).filter((one) => !asked.has(scopeKey(one)) && !sourceOf(store, one));
      if (unread.length === 0) return judgement;
      for (const child of unread) asked.add(scopeKey(child));
      const read = new Store();
      for (const some of groupBy(unread, ({ namespace }) => namespace).values())
        await this.#children(read, some).catch((error: unknown) => {
          if (!isFailure(error, "denied")) throw error;
          for (const model of SOURCE_MODELS) for (const child of some) read.table(model).delete(child);
        });
      for (const model of HEALTH_MODELS) {
        const table = store.table(model);
        // What the store has was read for the parent, in the order that its own verdict needs.
        for (const object of read.table(model).all()) if (!table.get(object)) table.put(object);
        if (table.state.name === "syncing" && read.table(model).state.name === "ready") table.markSynced(true);
      }
    }
  }

  async #children(store: Store, children: readonly Subject[]): Promise<void> {
    const isSource = ({ model }: Read): boolean => SOURCE_MODELS.some((one: Model) => one === model);
    await this.inOrder(store, rolloutReads(children).filter(isSource));
    // A list brings their neighbours too, whose other objects are not read.
    const wanted = new Set(children.map(scopeKey));
    for (const table of SOURCE_MODELS.map((model) => store.table(model)))
      for (const source of table.inNamespace(children[0]?.namespace))
        if (!wanted.has(scopeKey(subjectOf(source.kind, source)))) table.delete(source);
    const found = children.filter((child) => sourceOf(store, child));
    if (found.length === 0) return;
    await this.inOrder(
      store,
      rolloutReads(found).filter((one) => !isSource(one)),
    );
    await this.background(store, found, false);
  }

  /** Adds Fleet's settings, the subjects' records, and the Clusters that the store's objects name, with their groups. */
  async background(store: Store, subjects: readonly Subject[], everyCluster: boolean, known?: Records): Promise<void> {
    for (const record of subjects.flatMap((subject) => known?.get(subject) ?? []))
      store.table(FLEET_ROLLOUT).put(record);
    const unread = subjects.filter((subject) => !known?.has(subject));
    const named = clustersNamedIn(store);
    // Before Fleet 0.8 a deployment does not name its cluster, and a group's members are found by their labels.
    const needsAll =
      everyCluster ||
      store
        .table(BUNDLE)
        .all()
        .some(({ targeting }) => targeting) ||
      store
        .table(BUNDLE_DEPLOYMENT)
        .all()
        .some(({ cluster }) => cluster.name === "");
    await Promise.all([
      needsAll ? this.#workspaces(store, CLUSTER, [...subjects, ...named]) : this.#some(store, CLUSTER, named),
      this.#workspaces(store, CLUSTER_GROUP, [...subjects, ...named]),
      this.records(store, unread),
      this.settings(store),
    ]);
  }

  /** Adds a cluster's deployments and groups, and their Bundles. Only a held Bundle's other deployments bear on them. */
  async cluster(store: Store, subject: Subject): Promise<void> {
    const namespace = store.table(CLUSTER).get(subject)?.deploymentNamespace;
    if (namespace) await this.add(store, { model: BUNDLE_DEPLOYMENT, query: { namespace } });
    const owners = store
      .table(BUNDLE_DEPLOYMENT)
      .all()
      .flatMap((deployment) => deployment.owners);
    const bundles = owners.flatMap(({ kind, namespace, name }) =>
      kind === BUNDLE.kind && name ? { namespace, name } : [],
    );
    await Promise.all([
      this.#some(store, BUNDLE, bundles),
      this.#workspaces(store, CLUSTER_GROUP, [subject]),
      this.settings(store),
    ]);
    for (const bundle of store.table(BUNDLE).all().filter(hasStopped))
      await this.add(store, { model: BUNDLE_DEPLOYMENT, query: deploymentsIn(subjectOf(BUNDLE.kind, bundle)) }, CACHED);
  }

  async records(store: Store, subjects: readonly Subject[]): Promise<void> {
    const sources = subjects.filter(({ kind }) => kind !== BUNDLE.kind);
    await this.#some(
      store,
      FLEET_ROLLOUT,
      sources.map((source) => ({ namespace: source.namespace, name: recordName(source) })),
    );
  }

  /** Looks where Fleet usually is before it looks everywhere. */
  async settings(store: Store): Promise<void> {
    for (const namespace of [FLEET_NAMESPACE, undefined])
      if (!fleetSettings(store))
        await this.add(store, { model: FLEET_CONFIG, query: { namespace, name: FLEET_CONFIG_NAME }, optional: true });
  }

  /** What the GitRepo CRD tells of an old Fleet. Without the right to read it, only the objects can tell. */
  async oldFleet(): Promise<OldFleet | undefined> {
    const has = (field: string): Promise<boolean> => this.client.declares(GIT_REPO, ["status", field], this.#signal);
    try {
      if ((await has("webhookCommit")) || !(await has("commit"))) return undefined;
      return (await has("updateGeneration")) ? "0.10.3 or earlier" : "0.9 or earlier";
    } catch (error) {
      if (!isFailure(error, "denied")) throw error;
      return undefined;
    }
  }

  async inOrder(store: Store, reads: readonly Read[]): Promise<void> {
    for (const read of reads) await this.add(store, read);
  }

  /** Adds what a read finds to what the store has of that kind. */
  async add(store: Store, read: Read, notOlderThan?: string): Promise<void> {
    const [table, part] = [store.table(read.model), new Store().table(read.model)];
    const onRead = (objects: number): void => this.#options.onRead?.(read.model, objects);
    await fill(
      this.client,
      part,
      { ...read, optional: this.isOptional(read) },
      { signal: this.#signal, notOlderThan, onRead },
    );
    for (const object of part.all()) table.put(object);
    if (part.state.name !== "unavailable") table.markSynced(true);
    else if (table.state.name !== "ready") table.markUnavailable(part.state.reason, part.state.denied);
  }

  /** Replaces these objects of the store with what the server has now. */
  async reread(store: Store, model: Model, refs: readonly ObjectRef[]): Promise<void> {
    const table = store.table(model);
    const get = async (ref: ObjectRef): Promise<void> => {
      const object = await this.client.get(model, ref, this.#signal);
      if (object === undefined) table.delete(ref);
      else table.put(parseObject(model, object));
    };
    await pMap(refs, get, { concurrency: PARALLEL_READS });
  }

  async #some(store: Store, model: Model, refs: readonly ObjectRef[]): Promise<void> {
    if (refs.length > FEW) return this.#workspaces(store, model, refs);
    await pMap(refs, ({ namespace, name }) => this.add(store, { model, query: { namespace, name }, optional: true }), {
      concurrency: PARALLEL_READS,
    });
  }

  async #workspaces(store: Store, model: Model, refs: readonly ObjectRef[]): Promise<void> {
    for (const namespace of new Set(refs.map((ref) => ref.namespace)))
      await this.add(store, { model, query: { namespace }, optional: true });
  }
}

/** A list searches all of the site's deployments, so subjects share one as far as its selector and its size allow. */
function sharingLists(store: Tables, subjects: readonly Subject[]): Subject[][] {
  const lists: Subject[][] = [];
  for (const alike of groupBy(subjects, ({ kind }) => kind).values()) {
    let [list, size]: [Subject[], number] = [[], 0];
    for (const subject of alike) {
      if (list.length === 0) lists.push(list);
      list.push(subject);
      for (const bundle of store.table(BUNDLE).ownedBy(subject)) size += bundle.desiredReady;
      if (list.length === MAX_NAMES || size >= FULL_LIST) [list, size] = [[], 0];
    }
  }
  return lists;
}

function eachOrAll(namespaces: readonly string[]): readonly (string | undefined)[] {
  return namespaces.length > 0 ? namespaces : [undefined];
}

export function clustersNamedIn(store: Pick<Store, "table">): ObjectRef[] {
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
  return [...new Set([...[...labelled].map(refKey), ...targets.map(({ name }) => name)])]
    .map(clusterIn)
    .filter(({ namespace, name }) => namespaceName.safeParse(namespace).success && objectName.safeParse(name).success);
}
