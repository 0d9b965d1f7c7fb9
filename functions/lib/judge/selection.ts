import { scopeKey } from "../../../events/scope.ts";
import { Problem } from "../errors.ts";
import { type Cluster, displayName } from "../fleet/cluster.ts";
import { BUNDLE, CLUSTER, CLUSTER_GROUP } from "../fleet/kinds.ts";
import { formatRepository, isSameRepository, parseRepository, type Repository } from "../fleet/repository.ts";
import type { Source } from "../fleet/source.ts";
import type { Model } from "../kube/model.ts";
import { formatSelector, matches, type Selector } from "../kube/selector.ts";
import { isMember } from "./rules/groups.ts";
import { hasSource, SOURCE_MODELS, type Subject, sourceOf, subjectOf, subjectsIn, type Tables } from "./subject.ts";

const MAX_CHOICES = 10;
/** What Fleet follows where a GitRepo names no branch. */
const DEFAULT_BRANCH = "master";

/** A name as someone typed it. Without a kind it means a source. */
export interface Name {
  readonly kind?: string | undefined;
  readonly name: string;
}

/** Which objects to judge. With no names, labels or branch: every source, every Bundle without one, and every cluster. */
export interface Selection {
  /** None means all. */
  readonly namespaces: readonly string[];
  readonly names?: readonly Name[] | undefined;
  readonly labels?: Selector | undefined;
  readonly follows?: { readonly repository: Repository; readonly branch: string } | undefined;
}

/** Which of the targeted clusters count: those that meet all of this. */
export interface ClusterChoice {
  readonly group?: string | undefined;
  readonly selector?: Selector | undefined;
}

/** Nothing matches the selection. The caller may retry, as the object may be about to be created. */
export class NoMatch extends Problem {}

export function isEverything({ names, labels, follows }: Selection): boolean {
  return !names?.length && !labels && !follows;
}

export function covers({ namespaces }: Selection, { namespace = "" }: { namespace?: string | undefined }): boolean {
  return namespaces.length === 0 || namespaces.includes(namespace);
}

export function modelsFor({ kind }: Name): readonly Model[] {
  return kind === undefined ? SOURCE_MODELS : [...SOURCE_MODELS, BUNDLE, CLUSTER].filter((one) => one.kind === kind);
}

/** The objects with this name. A cluster also matches by display name, unless another has that as its name. */
export function answering(store: Tables, selection: Selection, wanted: Name): Subject[] {
  const among = <T extends { name: string }>(model: Model, objects: T[], nameOf: (object: T) => string): Subject[] =>
    objects
      .filter((object) => nameOf(object) === wanted.name)
      .map((object) => subjectOf(model.kind, object))
      .filter((subject) => covers(selection, subject));
  const named = modelsFor(wanted).flatMap((model) => among(model, store.table(model).all(), ({ name }) => name));
  return named.length > 0 || wanted.kind !== CLUSTER.kind
    ? named
    : among(CLUSTER, store.table(CLUSTER).all(), displayName);
}

/** `spec.revision` can name a branch too. Beside `spec.branch`, Fleet clones the branch. */
function isFollowing({ kind, repo, branch, pin }: Source, follows: NonNullable<Selection["follows"]>): boolean {
  const repository = kind === "GitRepo" ? parseRepository(repo) : undefined;
  const followed = (branch || pin || DEFAULT_BRANCH).replace(/^refs\/heads\//, "");
  return !!repository && isSameRepository(repository, follows.repository) && followed === follows.branch;
}

/** Whether an object is selected, leaving `names` aside. */
export function isSelected(store: Tables, selection: Selection, subject: Subject): boolean {
  const { labels, follows } = selection;
  const source = sourceOf(store, subject);
  if (!covers(selection, subject)) return false;
  if (source && (labels || follows))
    return matches(labels ?? [], source.labels) && (!follows || isFollowing(source, follows));
  const bundle = subject.kind === BUNDLE.kind ? store.table(BUNDLE).get(subject) : undefined;
  return (
    isEverything(selection) && (!!source || subject.kind === CLUSTER.kind || (!!bundle && !hasSource(store, bundle)))
  );
}

/** The objects of a selection, each once. Throws if a name fits none or several, or nothing fits a selector. */
export function select(store: Tables, selection: Selection): Subject[] {
  const { names = [], labels, follows } = selection;
  const matching = subjectsIn(store).filter((subject) => isSelected(store, selection, subject));
  if (matching.length === 0 && (labels || follows)) {
    const repository = follows?.repository.secretPath ? { ...follows.repository, path: "..." } : follows?.repository;
    const what = repository
      ? `GitRepo follows the branch ${follows?.branch} of ${formatRepository(repository)}`
      : `GitRepo or HelmOp matches the selector ${formatSelector(labels ?? [])}`;
    throw new NoMatch(`no ${what} in ${placeOf(selection)}`);
  }
  const subjects = [...names.map((name) => findOne(store, selection, name)), ...matching];
  return [...new Map(subjects.map((subject) => [scopeKey(subject), subject])).values()];
}

function placeOf({ namespaces }: Selection): string {
  if (namespaces.length === 0) return "any namespace";
  return `the namespace${namespaces.length > 1 ? "s" : ""} ${namespaces.join(", ")}`;
}

function findOne(store: Tables, selection: Selection, wanted: Name): Subject {
  const [first, ...others] = answering(store, selection, wanted);
  if (!first) {
    const states = modelsFor(wanted).map((model) => store.table(model).state);
    const absences = states.filter((state) => state.name === "unavailable");
    const absence = absences.length === states.length ? absences[0] : absences.find(({ denied }) => denied);
    const otherKind = wanted.kind
      ? undefined
      : [CLUSTER, BUNDLE].find(({ kind }) => answering(store, selection, { ...wanted, kind }).length > 0);
    const hint = otherKind
      ? `; did you mean ${otherKind.kind.toLowerCase()}/${wanted.name}?`
      : absence
        ? ` (${absence.reason})`
        : "";
    throw new NoMatch(`no ${wanted.kind ?? "GitRepo or HelmOp"} named ${wanted.name} in ${placeOf(selection)}${hint}`);
  }
  if (others.length === 0) return first;
  const choices = [first, ...others].map(
    ({ kind, namespace, name }) => `${kind.toLowerCase()}/${name} -n ${namespace}`,
  );
  throw new Problem(
    `several objects are named ${wanted.name}; choose one: ${choices.slice(0, MAX_CHOICES).join(", ")}`,
  );
}

/** A group is the one of that name in each cluster's own workspace. */
export function chosenClusters(store: Tables, { group, selector = [] }: ClusterChoice): Cluster[] {
  const isInGroup = (cluster: Cluster): boolean => {
    const found = store.table(CLUSTER_GROUP).get({ namespace: cluster.namespace, name: group ?? "" });
    return found !== undefined && isMember(cluster, found);
  };
  return store
    .table(CLUSTER)
    .all()
    .filter((cluster) => matches(selector, cluster.labels) && (group === undefined || isInGroup(cluster)));
}

/** Selecting no cluster is a mistake, and must not be reported as healthy. */
export function refuseEmptyChoice(store: Tables, choice: ClusterChoice): void {
  if (chosenClusters(store, choice).length > 0) return;
  const { group, selector } = choice;
  const unread = [CLUSTER, ...(group ? [CLUSTER_GROUP] : [])]
    .map((model: Model) => store.table(model).state)
    .find((state) => state.name === "unavailable");
  if (unread) throw new Problem(`cannot tell which clusters count: ${unread.reason}`);
  if (
    group &&
    !store
      .table(CLUSTER_GROUP)
      .all()
      .some(({ name }) => name === group)
  )
    throw new Problem(`there is no ClusterGroup named ${group}`);
  const criteria = [
    group && `is in the group ${group}`,
    selector && `matches the selector ${formatSelector(selector)}`,
  ];
  throw new Problem(`no cluster ${criteria.filter(Boolean).join(" and ")}`);
}
