{{- /* A template, since Helm never upgrades what is in a chart's crds/ folder. */}}
{{- if and (include "fleet-status.records" .) (not .Values.skipCrd) }}
{{ .Files.Get "fleetrollout-crd.yaml" }}
{{- end }}
