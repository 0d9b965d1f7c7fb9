{{- /* The identity that writes, and what it may read. write-rbac.yaml has the rest. */}}
{{- if ne (include "fleet-status.mode" .) "monitor" }}
{{- $name := printf "%s-functions" (include "fleet-status.name" .) }}
{{- $embedded := eq (include "fleet-status.mode" .) "embedded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
  {{- with and $embedded (include "fleet-status.sends" .) .Values.aws.roleArn }}
  annotations:
    eks.amazonaws.com/role-arn: {{ quote . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
rules:
  {{- include "fleet-status.readRules" (dict "root" . "verbs" (ternary (list "get" "list" "watch") (list "get" "list") $embedded)) | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects: {{- include "fleet-status.writers" . | nindent 2 }}
{{- end }}
