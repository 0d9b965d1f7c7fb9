# What each slice may do. `npm run chart` writes this file from the declarations in functions/.
#   read:      what it gets, lists and watches
#   schemas:   the CRDs whose schemas it reads
#   patch:     what it patches
#   mayChange: for each map on the way to an owned field, the keys that a patch may change
#   records:   for a slice that writes FleetRollouts and nothing of Fleet's, its verbs on them
group-count:
  read:
    - {apiGroups: [fleet.cattle.io], resources: [clustergroups]}
    - {apiGroups: [fleet.cattle.io], resources: [clusters]}
  schemas: []
  patch:
    apiGroups: [fleet.cattle.io]
    resources: [clustergroups/status]
  mayChange:
    '': [status]
    status: [clusterCount, nonReadyClusterCount, nonReadyClusters, display, summary, resourceCounts]
    status.display: [readyClusters, readyBundles, state]
    status.summary: [ready, desiredReady, notReady, waitApplied, errApplied, outOfSync, modified, pending, waitingForDependency, nonReadyResources]
    status.resourceCounts: [ready, desiredReady, waitApplied, modified, orphaned, missing, unknown, notReady]

per-cluster-counts:
  read:
    - {apiGroups: [fleet.cattle.io], resources: [gitrepos]}
    - {apiGroups: [fleet.cattle.io], resources: [helmops]}
    - {apiGroups: [fleet.cattle.io], resources: [bundledeployments]}
  schemas:
    - gitrepos.fleet.cattle.io
    - bundledeployments.fleet.cattle.io
  patch:
    apiGroups: [fleet.cattle.io]
    resources: [gitrepos/status, helmops/status]
  mayChange:
    '': [status]
    status: [readyClusters, desiredReadyClusters, display, summary, resourceCounts, perClusterResourceCounts]
    status.display: [readyBundleDeployments]
    status.summary: [ready, desiredReady, notReady, waitApplied, errApplied, outOfSync, modified, pending, waitingForDependency]
    status.resourceCounts: [ready, desiredReady, waitApplied, modified, orphaned, missing, unknown, notReady]

commit-label:
  read:
    - {apiGroups: [fleet.cattle.io], resources: [bundledeployments]}
    - {apiGroups: [fleet.cattle.io], resources: [bundles]}
    - {apiGroups: [apps], resources: [deployments]}
  schemas: []
  patch:
    apiGroups: [fleet.cattle.io]
    resources: [bundledeployments]
  mayChange:
    '': [metadata]
    metadata: [labels]
    metadata.labels: [fleet.cattle.io/commit]

namespace-annotation:
  read:
    - {apiGroups: [''], resources: [namespaces]}
    - {apiGroups: [cluster.x-k8s.io], resources: [clusters]}
    - {apiGroups: [management.cattle.io], resources: [fleetworkspaces]}
    - {apiGroups: [management.cattle.io], resources: [settings], resourceNames: [server-version]}
    - {apiGroups: [apps], resources: [deployments], resourceNames: [rancher]}
  schemas: []
  patch:
    apiGroups: ['']
    resources: [namespaces]
  mayChange:
    '': [metadata]
    metadata: [annotations]
    metadata.annotations: [field.cattle.io/allow-fleetworkspace-creation-for-existing-namespace, fleet-status/set-workspace-annotation]

cluster-counts:
  read:
    - {apiGroups: [fleet.cattle.io], resources: [clusters]}
    - {apiGroups: [fleet.cattle.io], resources: [bundledeployments]}
  schemas:
    - clusters.fleet.cattle.io
  patch:
    apiGroups: [fleet.cattle.io]
    resources: [clusters/status]
  mayChange:
    '': [status]
    status: [display, summary, resourceCounts]
    status.display: [readyBundles]
    status.summary: [ready, desiredReady, notReady, waitApplied, errApplied, outOfSync, modified, pending, waitingForDependency]
    status.resourceCounts: [ready, desiredReady, waitApplied, modified, orphaned, missing, unknown, notReady]

rollout-record:
  read:
    - {apiGroups: [fleet.cattle.io], resources: [gitrepos]}
    - {apiGroups: [fleet.cattle.io], resources: [helmops]}
    - {apiGroups: [batch], resources: [jobs]}
    - {apiGroups: [fleet.cattle.io], resources: [bundles]}
    - {apiGroups: [fleet.cattle.io], resources: [bundledeployments]}
    - {apiGroups: [fleet.cattle.io], resources: [clusters]}
    - {apiGroups: [fleet.cattle.io], resources: [clustergroups]}
    - {apiGroups: [''], resources: [configmaps], resourceNames: [fleet-controller]}
    - {apiGroups: [fleet-status.internal], resources: [fleetrollouts]}
  schemas:
    - gitrepos.fleet.cattle.io
  records:
    apiGroups: [fleet-status.internal]
    resources: [fleetrollouts]
    verbs: [create, patch, delete]

notify:
  read:
    - {apiGroups: [fleet-status.internal], resources: [fleetrollouts]}
    - {apiGroups: [fleet.cattle.io], resources: [gitrepos]}
    - {apiGroups: [fleet.cattle.io], resources: [helmops]}
  schemas: []
  records:
    apiGroups: [fleet-status.internal]
    resources: [fleetrollouts]
    verbs: [watch, patch]
