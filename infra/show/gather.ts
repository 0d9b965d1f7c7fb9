import { namespaceName, overlaps, type Scope } from "../../events/scope.ts";
import { Problem } from "../../functions/lib/errors.ts";
import { refKey } from "../../functions/lib/kube/kind.ts";
import { type Reader, readOne } from "../../functions/lib/pass/reader.ts";
import type { View, WellFormed } from "../../functions/lib/slice/view.ts";
import {
  type Bundle,
  bundleView,
  type Cluster,
  clusterView,
  type Deployment,
  deploymentView,
  type Repo,
  repoViews,
} from "./views.ts";

export interface RepoObjects {
  readonly kind: string;
  readonly repo: WellFormed<Repo>;
  readonly deployments: readonly WellFormed<Deployment>[];
  readonly bundles: readonly WellFormed<Bundle>[];
  readonly clusters: readonly WellFormed<Cluster>[];
  /** What could not be taken into account. */
  readonly gaps: readonly string[];
}

/** Reads one GitRepo or HelmOp and what belongs to it. `wanted` has a name, and may lack the kind and namespace. */
export async function gather(reader: Reader, wanted: Scope): Promise<RepoObjects> {
  const gaps = new Set<string>();
  const read = async <Fields>(view: View<Fields>, scope: Scope): Promise<WellFormed<Fields>[]> => {
    const absence = await reader.absence(view.kind);
    if (absence) gaps.add(absence);
    const all = absence ? [] : await readOne(reader, view, scope);
    const inScope = all.filter(({ scopes }) => scopes.some((one) => overlaps(one, scope)));
    for (const one of inScope)
      if (one.problem) gaps.add(`${view.kind.kind} ${refKey(one)} is malformed: ${one.problem}`);
    return inScope.filter((one) => one.problem === undefined);
  };

  const views = repoViews.filter(({ kind }) => wanted.kind === undefined || kind.kind === wanted.kind);
  const found = await Promise.all(
    views.map(async (view) => (await read(view, wanted)).map((repo) => ({ kind: view.kind.kind, repo }))),
  );
  const { kind, repo } = theOnly(found.flat(), wanted, [...gaps]);
  gaps.clear();

  const scope = { namespace: repo.namespace, kind, name: repo.name };
  const deployments = await read(deploymentView, scope);
  const bundles = await read(bundleView, scope);
  const namespaces = [...new Set(deployments.map(({ fields }) => fields.clusterNamespace))].filter(
    (namespace) => namespaceName.safeParse(namespace).success,
  );
  const clusters = await Promise.all(namespaces.map((namespace) => read(clusterView, { namespace })));
  return { kind, repo, deployments, bundles, clusters: clusters.flat(), gaps: [...gaps] };
}

type Candidate = Pick<RepoObjects, "kind" | "repo">;

function theOnly([first, ...others]: readonly Candidate[], wanted: Scope, gaps: readonly string[]): Candidate {
  if (!first) {
    const where = wanted.namespace === undefined ? "any namespace" : `the namespace ${wanted.namespace}`;
    const hint = gaps.length > 0 ? ` (${gaps.join("; ")})` : "";
    throw new Problem(`no ${wanted.kind ?? "GitRepo or HelmOp"} named ${wanted.name} in ${where}${hint}`);
  }
  if (others.length === 0) return first;
  const choices = [first, ...others].map(({ kind, repo }) => `${kind.toLowerCase()}/${repo.name} -n ${repo.namespace}`);
  throw new Problem(`several objects are named ${wanted.name}; choose one: ${choices.slice(0, 10).join(", ")}`);
}
