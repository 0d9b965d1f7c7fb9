{{- /* What `wait`, `show`, `history` and the health metrics read. */}}
{{- $name := printf "%s-reader" (include "fleet-status.name" .) }}
{{- $readers := .Values.readers | default dict }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
rules:
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos, helmops, bundles, bundledeployments, clusters, clustergroups]
    verbs: [get, list, watch]
  - { apiGroups: [fleet-status.internal], resources: [fleetrollouts], verbs: [get, list, watch] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get, list, watch] }
  # It holds the agents' check-in interval.
  - { apiGroups: [""], resources: [configmaps], resourceNames: [fleet-controller], verbs: [get, list, watch] }
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - gitrepos.fleet.cattle.io
      - helmops.fleet.cattle.io
      - bundles.fleet.cattle.io
      - bundledeployments.fleet.cattle.io
      - clusters.fleet.cattle.io
      - clustergroups.fleet.cattle.io
    verbs: [get]
  - { apiGroups: [""], resources: [namespaces], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "fleet-status.podAccount" . }}, namespace: {{ .Release.Namespace | quote }} }
  {{- range $readers.serviceAccounts }}
  - { kind: ServiceAccount, name: {{ toJson .name }}, namespace: {{ toJson .namespace }} }
  {{- end }}
  {{- include "fleet-status.groupsAndUsers" $readers | nindent 2 }}
---
# For a team, through a RoleBinding in its workspace. With it, `wait` and `show` go by the records.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "fleet-status.name" . }}-workspace-reader
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
rules:
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos, helmops, bundles, clusters, clustergroups]
    verbs: [get, list, watch]
  - { apiGroups: [fleet-status.internal], resources: [fleetrollouts], verbs: [get, list, watch] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [namespaces], verbs: [get] }
