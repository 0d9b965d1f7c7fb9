{{- $forwards := eq (include "fleet-status.mode" .) "eventbridge" }}
{{- if and $forwards (or .Values.dryRun .Values.capiSelector .Values.fleetVersion) }}
{{- fail "in mode eventbridge, dryRun, capiSelector and fleetVersion are stage parameters: set them on the stack" }}
{{- end }}
{{- $sends := include "fleet-status.sends" . }}
{{- $destinations := include "fleet-status.notifySecret" . }}
{{- if and $destinations $forwards }}
{{- fail "in mode eventbridge a function sends notifications: set the stage parameter notifySecret, and not notify.secret" }}
{{- end }}
{{- if and $destinations (not (include "fleet-status.records" .)) }}
{{- fail "notifications are sent from the records: set records=true" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fleet-status.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fleet-status.labels" . | nindent 4 }}
  {{- if .Values.waiveAdmissionPolicy }}
  # So that `doctor` does not take the missing policies for a fault.
  annotations: { fleet-status/admission-policy-waived: "true" }
  {{- end }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "fleet-status.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fleet-status.labels" . | nindent 8 }}
      {{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.port) }}
      {{- /* EKS gives a pod its role only as it is created, so a new role must change the pod's template. */}}
      {{- with and $sends .Values.aws.roleArn }}
      {{- $_ := set $annotations "fleet-status/role-arn" . }}
      {{- end }}
      annotations: {{- merge (deepCopy .Values.podAnnotations) $annotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "fleet-status.podAccount" . }}
      terminationGracePeriodSeconds: 30
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      {{- with $destinations }}
      volumes:
        - name: destinations
          secret:
            secretName: {{ quote . }}
            items: [{ key: destinations.yaml, path: destinations.yaml }]
      {{- end }}
      containers:
        - name: fleet-status
          image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- if not $forwards }}
            - run
            - {{ printf "--sweep-interval=%v" .Values.sweepInterval | quote }}
            {{- if include "fleet-status.dryRun" . }}
            - --dry-run
            {{- if include "fleet-status.records" . }}
            - --records
            {{- end }}
            {{- end }}
            {{- if $destinations }}
            - --notify=/etc/fleet-status/destinations.yaml
            {{- end }}
            {{- with .Values.capiSelector }}
            - {{ printf "--capi-selector=%s" . | quote }}
            {{- end }}
            {{- with .Values.fleetVersion }}
            - {{ printf "--fleet-version=%s" . | quote }}
            {{- end }}
            {{- else }}
            - forward
            - {{ printf "--bus=%s" (required "mode eventbridge needs aws.bus, the stack's output BusName" .Values.aws.bus) | quote }}
            {{- end }}
            {{- range $name, $_ := include "fleet-status.slices" . | fromYaml }}
            - --slice={{ $name }}
            {{- end }}
            {{- with .Values.namespace }}
            - --namespace={{ . }}
            {{- end }}
            # The pod's own addresses, and its loopback, which `kubectl port-forward` dials.
            - --listen=:{{ .Values.port }}
          {{- $env := .Values.extraEnv }}
          {{- if or $forwards (and $sends .Values.aws.region) }}
          {{- $env = prepend $env (dict "name" "AWS_REGION" "value" (required "mode eventbridge needs aws.region" .Values.aws.region)) }}
          {{- end }}
          env: {{ toJson $env }}
          {{- if and $sends .Values.aws.credentialsSecret }}
          envFrom:
            - secretRef: { name: {{ quote .Values.aws.credentialsSecret }} }
          {{- end }}
          {{- if $destinations }}
          # The whole folder, since Kubernetes does not update a subPath.
          volumeMounts:
            - { name: destinations, mountPath: /etc/fleet-status, readOnly: true }
          {{- end }}
          ports:
            - { name: http, containerPort: {{ .Values.port }} }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
