{{- $monitoring := .Values.monitoring | default dict }}
{{- if $monitoring.enabled }}
{{- $name := include "fleet-status.name" . }}
{{- if not $monitoring.podMonitor }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
spec:
  selector: {{- include "fleet-status.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.port }}, targetPort: http }
---
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: {{ if $monitoring.podMonitor }}PodMonitor{{ else }}ServiceMonitor{{ end }}
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fleet-status.monitoringLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fleet-status.selector" . | nindent 6 }}
  {{ if $monitoring.podMonitor }}podMetricsEndpoints{{ else }}endpoints{{ end }}:
    - port: http
      path: /metrics
      # The alerts and the dashboard select this job, which the two kinds of monitor would name differently.
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ $name }} }
{{- end }}
