{{- $monitoring := .Values.monitoring | default dict }}
{{- if $monitoring.enabled }}
{{- $ours := include "fleet-status.seriesSelector" . }}
{{- $alerts := .Files.Get "monitoring/alerts.yaml" | fromYaml }}
{{- $overrides := $monitoring.alerts | default dict }}
{{- range $name, $_ := $overrides }}
{{- if not (hasKey $alerts $name) }}{{ fail (printf "monitoring.alerts.%s: no such alert; there are %s" $name (keys $alerts | sortAlpha | join ", ")) }}{{ end }}
{{- end }}
{{- /* A new pod needs some minutes to judge as the last one did: it lists, then gives errors their grace. */}}
{{- $settledPod := printf "fleet_status_synced{%s} == 1 and time() - process_start_time_seconds{%s} > 300" $ours $ours }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "fleet-status.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fleet-status.monitoringLabels" . | nindent 4 }}
spec:
  groups:
    - name: fleet-status
      rules:
        {{- range $name, $alert := $alerts }}
        {{- $override := get $overrides $name | default dict }}
        {{- if dig "enabled" true $override }}
        {{- $expr := replace "$ours" $ours $alert.expr }}
        {{- with $alert.by }}
        {{- /* Without the pod's labels, replicas give one alert. While no pod can judge, one that fires goes on firing. */}}
        {{- $firing := printf `ALERTS{%s, alertname="%s", alertstate="firing"}` $ours $name }}
        {{- $expr = printf "max by (%s) (\n  (%s)\n  or (%s unless on () (%s))\n)" (join ", " .) $expr $firing $settledPod }}
        {{- end }}
        - alert: {{ $name }}
          expr: {{ toJson $expr }}
          for: {{ $override.for | default $alert.for }}
          labels:
            severity: {{ $override.severity | default "warning" | toJson }}
            namespace: {{ $.Release.Namespace | quote }}
            job: {{ include "fleet-status.name" $ }}
          annotations:
            summary: {{ toJson $alert.summary }}
            description: {{ $alert.description | replace "$pod" (printf "-n %s deployment/%s" $.Release.Namespace (include "fleet-status.name" $)) | toJson }}
            runbook_url: {{ printf "%s#%s" ($monitoring.runbookUrl | default "docs/monitoring.md") (lower $name) | toJson }}
        {{- end }}
        {{- end }}
{{- end }}
