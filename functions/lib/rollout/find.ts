import type { Scope } from "../../../events/scope.ts";
import { Problem } from "../errors.ts";
import { BUNDLE, CLUSTER, GIT_REPO, HELM_OP } from "../fleet/kinds.ts";
import type { Model } from "../kube/model.ts";
import type { Store } from "../store/store.ts";
import { subjectOf } from "./items.ts";
import { displayName } from "./rules/agent.ts";
import type { Subject } from "./rules/rollout.ts";

const MAX_CHOICES = 10;

/** What someone typed. Without a kind it means a source. */
export interface Wanted extends Scope {
  readonly name: string;
}

export function modelsFor({ kind }: Wanted): Model[] {
  return kind === undefined
    ? [GIT_REPO, HELM_OP]
    : [GIT_REPO, HELM_OP, BUNDLE, CLUSTER].filter((one) => one.kind === kind);
}

/** A cluster also answers to its display name, unless another has that as its name. */
export function matches(store: Store, wanted: Wanted): Subject[] {
  const inScope = ({ namespace }: { namespace?: string | undefined }): boolean =>
    wanted.namespace === undefined || namespace === wanted.namespace;
  const named = modelsFor(wanted).flatMap((model) =>
    store
      .table(model)
      .all()
      .filter((object) => object.name === wanted.name && inScope(object))
      .map((object) => subjectOf(model.kind, object)),
  );
  if (named.length > 0 || wanted.kind !== CLUSTER.kind) return named;
  return store
    .table(CLUSTER)
    .all()
    .filter((cluster) => displayName(cluster) === wanted.name && inScope(cluster))
    .map((cluster) => subjectOf(CLUSTER.kind, cluster));
}

export function theOnly(store: Store, wanted: Wanted, [first, ...others] = matches(store, wanted)): Subject {
  if (!first) {
    const where = wanted.namespace === undefined ? "any namespace" : `the namespace ${wanted.namespace}`;
    const states = modelsFor(wanted).map((model) => store.table(model).state);
    const absences = states.filter((state) => state.name === "unavailable");
    const telling = absences.length === states.length ? absences[0] : absences.find(({ denied }) => denied);
    const hint = telling ? ` (${telling.reason})` : "";
    throw new Problem(`no ${wanted.kind ?? "GitRepo or HelmOp"} named ${wanted.name} in ${where}${hint}`);
  }
  if (others.length === 0) return first;
  const choices = [first, ...others].map(
    ({ kind, namespace, name }) => `${kind.toLowerCase()}/${name} -n ${namespace}`,
  );
  throw new Problem(
    `several objects are named ${wanted.name}; choose one: ${choices.slice(0, MAX_CHOICES).join(", ")}`,
  );
}
