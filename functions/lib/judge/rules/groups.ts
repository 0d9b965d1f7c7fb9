import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import { type Cluster, displayName } from "../../fleet/cluster.ts";
import type { ClusterGroup } from "../../fleet/cluster-group.ts";
import { CLUSTER, CLUSTER_GROUP } from "../../fleet/kinds.ts";
import { namesGroups, type TargetRule } from "../../fleet/targets.ts";
import { matches, selectorFault } from "../../kube/selector.ts";
import type { Tables } from "../subject.ts";

export function isMember(cluster: Cluster, { namespace, selector }: ClusterGroup): boolean {
  return namespace === cluster.namespace && !!selector && matches(selector, cluster.labels) && !selectorFault(selector);
}

function matchesGroup({ clusterGroup, clusterGroupSelector }: TargetRule, group: ClusterGroup): boolean {
  return [group.name, ""].includes(clusterGroup) && matches(clusterGroupSelector ?? [], group.labels);
}

/** As Fleet matches a rule: against a cluster and one of its groups. A rule without criteria matches nothing. */
function matchesRule(rule: TargetRule, cluster: Cluster, group: ClusterGroup): boolean {
  const { clusterName, clusterSelector } = rule;
  return (
    (clusterName !== "" || clusterSelector !== undefined || namesGroups(rule)) &&
    [cluster.name, displayName(cluster), ""].includes(clusterName) &&
    matches(clusterSelector ?? [], cluster.labels) &&
    matchesGroup(rule, group)
  );
}

/**
 * Clusters that a Bundle targets through a group, and has no deployment on. Fleet does not process a Bundle again when
 * a group is widened, so its own count of targets lacks them. A cluster that any `doNotDeploy` rule matches is left out.
 */
export function overlookedMembers(
  { namespace, targeting }: Bundle,
  deployments: readonly BundleDeployment[],
  store: Tables,
): { cluster: Cluster; group: ClusterGroup }[] {
  if (!targeting) return [];
  const { targets, restrictions } = targeting;
  const deployed = new Set(deployments.map((deployment) => deployment.namespace));
  // A deployment in another workspace shows that a BundleNamespaceMapping takes the Bundle there.
  const workspaces = [...new Set([namespace, ...deployments.map(({ cluster }) => cluster.namespace)])];
  const groups = workspaces.flatMap((workspace) => store.table(CLUSTER_GROUP).inNamespace(workspace));
  const named = groups.filter((group) =>
    [...targets, ...restrictions].some((rule) => namesGroups(rule) && matchesGroup(rule, group)),
  );
  return workspaces
    .flatMap((workspace) => store.table(CLUSTER).inNamespace(workspace))
    .filter(
      ({ deploymentNamespace, deleting }) => deploymentNamespace && !deleting && !deployed.has(deploymentNamespace),
    )
    .flatMap((cluster) => {
      const anyMatches = (rules: readonly TargetRule[], group: ClusterGroup): boolean =>
        isMember(cluster, group) && rules.some((rule) => matchesRule(rule, cluster, group));
      const group = named.find(
        (one) => anyMatches(targets, one) && (restrictions.length === 0 || anyMatches(restrictions, one)),
      );
      const exclusions = targets.filter(({ doNotDeploy }) => doNotDeploy);
      return group && !groups.some((one) => anyMatches(exclusions, one)) ? [{ cluster, group }] : [];
    });
}
