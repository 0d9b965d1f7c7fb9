import { namedScope, type Scope } from "../../../events/scope.ts";
import type { Metadata } from "../kube/fields.ts";
import type { Query } from "../kube/kind.ts";
import { isLabelValue } from "../kube/selector.ts";

export const COMMIT_LABEL = "fleet.cattle.io/commit";
export const CLUSTER_LABEL = "fleet.cattle.io/cluster";
export const CLUSTER_NAMESPACE_LABEL = "fleet.cattle.io/cluster-namespace";
export const BUNDLE_LABEL = "fleet.cattle.io/bundle-name";
export const BUNDLE_NAMESPACE_LABEL = "fleet.cattle.io/bundle-namespace";
export const REPO_LABEL = "fleet.cattle.io/repo-name";
export const DISPLAY_NAME_LABEL = "management.cattle.io/cluster-display-name";
export const UNMANAGED_AGENT_LABEL = "fleet.cattle.io/non-managed-agent";
export const HELM_OP_LABEL = "fleet.cattle.io/fleet-helm-name";

/** By the kind of an owner, the label that holds its name on a Bundle or BundleDeployment. */
const OWNER_LABELS = new Map([
  ["Bundle", BUNDLE_LABEL],
  ["GitRepo", REPO_LABEL],
  ["HelmOp", HELM_OP_LABEL],
]);

export function bundleOf({ labels }: Metadata): Scope[] {
  return namedScope("Bundle", labels[BUNDLE_NAMESPACE_LABEL], labels[BUNDLE_LABEL]);
}

/** The GitRepo and HelmOp that an object's labels name. */
export function reposOf({ labels }: Metadata, namespace = labels[BUNDLE_NAMESPACE_LABEL]): Scope[] {
  return [
    ...namedScope("GitRepo", namespace, labels[REPO_LABEL]),
    ...namedScope("HelmOp", namespace, labels[HELM_OP_LABEL]),
  ];
}

/** A longer list of names could be too long for a URL. */
export const MAX_NAMES = 50;

/** Selects the objects labelled with any of these owners. Undefined, which selects all, if no selector can express that. */
export function ownedByAny(owners: readonly Scope[]): string | undefined {
  const [label, ...others] = new Set(owners.map(({ kind = "" }) => OWNER_LABELS.get(kind)));
  const names = [...new Set(owners.map(({ name }) => name))];
  const fits = names.length <= MAX_NAMES && names.every((name) => name !== undefined && isLabelValue(name));
  if (!label || others.length > 0 || !fits) return undefined;
  return names.length === 1 ? `${label}=${names[0]}` : `${label} in (${names.join(",")})`;
}

/** BundleDeployments live in their clusters' namespaces, so only labels can find a scope's. */
export function deploymentsIn(scope: Scope): Query {
  if (scope.namespace === undefined) return {};
  return {
    labelSelector: [`${BUNDLE_NAMESPACE_LABEL}=${scope.namespace}`, ownedByAny([scope])].filter(Boolean).join(","),
  };
}
