{{- /*
Rancher Backup saves roles and bindings by how their names begin, as with `fleet-`, and saves no admission policy.
This name begins the same for every release, and fits none of its patterns, so a restore brings back no right to write.
*/}}
{{- $name := printf "write-%s" (include "fleet-status.name" .) }}
{{- $rules := include "fleet-status.recordRules" . | fromYamlArray }}
{{- range include "fleet-status.slices" . | fromYaml }}
{{- if and .patch (not $.Values.dryRun) }}
{{- $rules = append $rules (merge (dict "verbs" (list "patch")) .patch) }}
{{- end }}
{{- end }}
{{- if and $rules (ne (include "fleet-status.mode" .) "monitor") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects: {{- include "fleet-status.writers" . | nindent 2 }}
{{- end }}
