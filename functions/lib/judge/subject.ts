import type { Bundle } from "../fleet/bundle.ts";
import { BUNDLE, CLUSTER, GIT_REPO, HELM_OP } from "../fleet/kinds.ts";
import type { Source } from "../fleet/source.ts";
import type { ObjectRef } from "../kube/kind.ts";
import type { Model } from "../kube/model.ts";
import type { Store } from "../store/store.ts";

/** A GitRepo, HelmOp, Bundle or Cluster that is judged. */
export interface Subject {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

/** All that judging needs of a store. */
export type Tables = Pick<Store, "table">;

export const SOURCE_MODELS: readonly Model<Source>[] = [GIT_REPO, HELM_OP];

export function subjectOf(kind: string, { namespace = "", name }: ObjectRef): Subject {
  return { kind, namespace, name };
}

export function sourceOf(store: Tables, subject: Pick<Subject, "name"> & Partial<Subject>): Source | undefined {
  const model = SOURCE_MODELS.find(({ kind }) => kind === subject.kind);
  return model && store.table(model).get(subject);
}

export function sourcesIn(store: Tables): Source[] {
  return SOURCE_MODELS.flatMap((model) => store.table(model).all());
}

/** A Bundle is judged as part of its source, if that exists. */
export function hasSource(store: Tables, { owners }: Bundle): boolean {
  return owners.some(({ kind, namespace, name = "" }) => sourceOf(store, { kind, namespace, name }));
}

export function subjectsIn(store: Tables): Subject[] {
  const models: Model[] = [CLUSTER, ...SOURCE_MODELS, BUNDLE];
  return models.flatMap((model) =>
    store
      .table(model)
      .all()
      .map((object) => subjectOf(model.kind, object)),
  );
}

/** Why a kind cannot be read, or undefined if it can. */
export function absenceOf(store: Tables, model: Model): string | undefined {
  const { state } = store.table(model);
  return state.name === "unavailable" ? state.reason : undefined;
}

/** Why we may not read a kind, or undefined if we may. */
export function denialOf(store: Tables, model: Model): string | undefined {
  const { state } = store.table(model);
  return state.name === "unavailable" && state.denied ? state.reason : undefined;
}
