{{- define "fleet-status.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end -}}
{{- end }}

{{- define "fleet-status.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fleet-status.labels" -}}
{{ include "fleet-status.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The entries of slices.yaml that are turned on. */}}
{{- define "fleet-status.slices" -}}
{{- $on := dict }}
{{- range $name, $slice := .Files.Get "slices.yaml" | fromYaml }}
{{- if get $.Values.slices $name }}{{ $_ := set $on $name $slice }}{{ end }}
{{- end }}
{{- if not $on }}{{ fail "every slice is off; turn on at least one under slices" }}{{ end }}
{{- toYaml $on }}
{{- end }}

{{/* The identity that writes. The role binding and the admission policy both take it from here. */}}
{{- define "fleet-status.writers" -}}
- { kind: ServiceAccount, name: {{ include "fleet-status.name" . }}-functions, namespace: {{ .Release.Namespace | quote }} }
{{- if eq .Values.mode "eventbridge" }}
{{- range .Values.functions.groups }}
- { kind: Group, apiGroup: rbac.authorization.k8s.io, name: {{ toJson . }} }
{{- end }}
{{- range .Values.functions.users }}
- { kind: User, apiGroup: rbac.authorization.k8s.io, name: {{ toJson . }} }
{{- end }}
{{- end }}
{{- end }}

{{/* RBAC rules to read what the slices read. Takes the root context and the verbs. */}}
{{- define "fleet-status.readRules" -}}
{{- range include "fleet-status.slices" .root | fromYaml }}
{{- range .read }}
- {{ merge (dict "verbs" $.verbs) . | toJson }}
{{- end }}
{{- with .schemas }}
- {{ dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "resourceNames" . "verbs" (list "get") | toJson }}
{{- end }}
{{- end }}
{{- end }}
