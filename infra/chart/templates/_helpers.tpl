{{- define "fleet-status.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end -}}
{{- end }}

{{/* An upgrade without --reuse-values forgets the mode. That must not give a monitor the right to write. */}}
{{- define "fleet-status.mode" -}}
{{- if .Values.mode }}{{ .Values.mode }}
{{- else if lookup "v1" "ServiceAccount" .Release.Namespace (printf "%s-monitor" (include "fleet-status.name" .)) }}monitor
{{- else }}embedded{{ end -}}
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

{{/* With the labels by which a Prometheus selects monitors and rules. */}}
{{- define "fleet-status.monitoringLabels" -}}
{{ merge (include "fleet-status.labels" . | fromYaml) (.Values.monitoring.labels | default dict) | toYaml }}
{{- end }}

{{/* PromQL label matchers for this release's series. */}}
{{- define "fleet-status.seriesSelector" -}}
namespace="{{ .Release.Namespace }}", job="{{ include "fleet-status.name" . }}"
{{- end }}

{{/* Not empty when Fleet's objects are only checked. */}}
{{- define "fleet-status.dryRun" -}}
{{- if or .Values.dryRun (eq (include "fleet-status.mode" .) "monitor") }}true{{ end -}}
{{- end }}

{{/* Not empty when records are kept. */}}
{{- define "fleet-status.records" -}}
{{- $wanted := ternary .Values.records (not (include "fleet-status.dryRun" .)) (kindIs "bool" .Values.records) }}
{{- if and $wanted (dig "rollout-record" true (.Values.slices | default dict)) }}true{{ end -}}
{{- end }}

{{/* The Secret with the destinations, if the pod sends notifications itself. */}}
{{- define "fleet-status.notifySecret" -}}
{{- if dig "notify" true (.Values.slices | default dict) }}{{ dig "secret" "" (.Values.notify | default dict) }}{{ end -}}
{{- end }}

{{/* Not empty when the pod sends something out: events to the functions, or notifications. */}}
{{- define "fleet-status.sends" -}}
{{- if or (eq (include "fleet-status.mode" .) "eventbridge") (include "fleet-status.notifySecret" .) }}true{{ end -}}
{{- end }}

{{/* The entries of slices.yaml that are not turned off. */}}
{{- define "fleet-status.slices" -}}
{{- $slices := .Files.Get "slices.yaml" | fromYaml }}
{{- $names := keys $slices | sortAlpha }}
{{- range $name, $on := .Values.slices }}
{{- if not (has $name $names) }}{{ fail (printf "slices.%s: no such slice; there are %s" $name (join ", " $names)) }}{{ end }}
{{- if not $on }}{{ $_ := unset $slices $name }}{{ end }}
{{- end }}
{{- range $name, $slice := $slices }}
{{- if and $slice.records (not (include "fleet-status.records" $)) }}{{ $_ := unset $slices $name }}{{ end }}
{{- end }}
{{- if not (include "fleet-status.sends" .) }}{{ $_ := unset $slices "notify" }}{{ end }}
{{- if not $slices }}{{ fail "every slice is off; turn on at least one under slices" }}{{ end }}
{{- toYaml $slices }}
{{- end }}

{{- define "fleet-status.podAccount" -}}
{{ include "fleet-status.name" . }}-{{ get (dict "monitor" "monitor" "embedded" "functions" "eventbridge" "forwarder") (include "fleet-status.mode" .) }}
{{- end }}

{{/* RBAC subjects, for a value that has `groups` and `users`. */}}
{{- define "fleet-status.groupsAndUsers" -}}
{{- range .groups }}
- { kind: Group, apiGroup: rbac.authorization.k8s.io, name: {{ toJson . }} }
{{- end }}
{{- range .users }}
- { kind: User, apiGroup: rbac.authorization.k8s.io, name: {{ toJson . }} }
{{- end }}
{{- end }}

{{/* The identity that writes. The role bindings and the admission policies all take it from here. */}}
{{- define "fleet-status.writers" -}}
- { kind: ServiceAccount, name: {{ include "fleet-status.name" . }}-functions, namespace: {{ .Release.Namespace | quote }} }
{{- if eq (include "fleet-status.mode" .) "eventbridge" }}
{{- include "fleet-status.groupsAndUsers" .Values.functions }}
{{- end }}
{{- end }}

{{/* RBAC rules to write FleetRollouts, where records are kept. */}}
{{- define "fleet-status.recordRules" -}}
{{- range include "fleet-status.slices" . | fromYaml }}
{{- with .records }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* RBAC rules to read what the slices read. Takes the root context and the verbs. */}}
{{- define "fleet-status.readRules" -}}
- { apiGroups: [""], resources: [namespaces], verbs: [get] }
{{- range include "fleet-status.slices" .root | fromYaml }}
{{- range .read }}
- {{ merge (dict "verbs" $.verbs) . | toJson }}
{{- end }}
{{- with .schemas }}
- {{ dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "resourceNames" . "verbs" (list "get") | toJson }}
{{- end }}
{{- end }}
{{- end }}
