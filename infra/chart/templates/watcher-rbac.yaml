{{- /* The identity of a pod that writes nothing of Fleet's: the monitor or the forwarder. */}}
{{- if ne (include "fleet-status.mode" .) "embedded" }}
{{- $name := include "fleet-status.podAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
  {{- with and (include "fleet-status.sends" .) .Values.aws.roleArn }}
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
  {{- include "fleet-status.readRules" (dict "root" . "verbs" (list "get" "list" "watch")) | trim | nindent 2 }}
  {{- if eq (include "fleet-status.mode" .) "monitor" }}
  {{- include "fleet-status.recordRules" . | trim | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
{{- end }}
