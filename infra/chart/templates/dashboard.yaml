{{- $monitoring := .Values.monitoring | default dict }}
{{- if $monitoring.enabled }}
{{- $name := include "fleet-status.name" . }}
{{- $release := printf "%s-%s" .Release.Namespace $name }}
{{- $dashboard := .Files.Get "monitoring/dashboard.yaml" | fromYaml }}
{{- $ours := include "fleet-status.seriesSelector" . | replace `"` `\"` }}
{{- $panels := list }}
{{- range $index, $panel := $dashboard.panels }}
{{- if has (include "fleet-status.mode" $) ($panel.modes | default (list (include "fleet-status.mode" $))) }}
{{- $panels = append $panels (merge (omit $panel "modes") (dict "id" (add1 $index) "datasource" (dict "type" "prometheus" "uid" "${datasource}"))) }}
{{- end }}
{{- end }}
{{- $_ := set $dashboard "panels" $panels }}
{{- $_ := set $dashboard "uid" (printf "fleet-status-%s" (sha256sum $release | trunc 8)) }}
{{- $_ := set $dashboard "title" (printf "Fleet status (%s/%s)" .Release.Namespace .Release.Name) }}
{{- /* The rancher-monitoring chart's Grafana looks in this namespace alone; kube-prometheus-stack's looks in all. */}}
{{- $namespace := $monitoring.dashboardNamespace | default "" }}
{{- if not $namespace }}
{{- $namespace = lookup "v1" "Namespace" "" "cattle-dashboards" | dig "metadata" "name" .Release.Namespace }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  # Releases of different namespaces can share the dashboards' namespace, and Grafana's one folder.
  name: {{ $release }}-dashboard
  namespace: {{ quote $namespace }}
  labels:
    {{- include "fleet-status.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  {{ $release }}.json: {{ toJson $dashboard | replace "$ours" $ours | quote }}
{{- end }}
