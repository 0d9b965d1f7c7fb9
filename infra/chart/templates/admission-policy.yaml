{{- /* RBAC cannot narrow a patch to fields, and `patch` on BundleDeployments can deploy anything to every cluster. */}}
{{- if not (or (eq (include "fleet-status.mode" .) "monitor") .Values.waiveAdmissionPolicy) }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "the admission policy needs Kubernetes 1.30. Without it, a leaked credential can deploy anything to every cluster; to accept that, set waiveAdmissionPolicy=true. mode=monitor writes nothing, and needs no policy" }}
{{- end }}

{{- $isWriter := list }}
{{- range include "fleet-status.writers" . | fromYamlArray }}
{{- if eq .kind "Group" }}
{{- $isWriter = append $isWriter (printf "%s in request.userInfo.?groups.orValue([])" (toJson .name)) }}
{{- else }}
{{- $user := ternary .name (printf "system:serviceaccount:%s:%s" .namespace .name) (eq .kind "User") }}
{{- $isWriter = append $isWriter (printf "request.userInfo.username == %s" (toJson $user)) }}
{{- end }}
{{- end }}

{{- range $sliceName, $slice := include "fleet-status.slices" . | fromYaml }}
{{- if $slice.patch }}
{{- $name := printf "%s-%s" (include "fleet-status.name" $) $sliceName }}
{{- $holds := printf "holds/%s.yaml" $sliceName | $.Files.Get | fromYaml }}
{{- /* The server itself changes these two on every write. */}}
{{- $mayChange := deepCopy $slice.mayChange }}
{{- $_ := set $mayChange "" (append (get $mayChange "") "metadata" | uniq) }}
{{- $_ := set $mayChange "metadata" (concat (default list $mayChange.metadata) (list "resourceVersion" "managedFields")) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {{ merge (dict "operations" (list "UPDATE") "apiVersions" (list "*")) $slice.patch | toJson }}
  matchConditions:
    - name: is-fleet-status
      expression: {{ join " || " $isWriter | toJson }}
  {{- with $holds.variables }}
  variables: {{- toYaml . | nindent 4 }}
  {{- end }}
  validations:
    {{- range $path, $keys := $mayChange }}
    {{- $select := ternary "" (printf ".?%s.orValue({})" (replace "." ".?" $path)) (eq $path "") }}
    {{- $new := printf "dyn(object)%s" $select }}
    {{- $old := printf "dyn(oldObject)%s" $select }}
    - message: fleet-status may change only its own fields{{ with $path }} in {{ . }}{{ end }}
      reason: Forbidden
      expression: >-
        {{ $new }}.all(key, key in {{ toJson $keys }} || (key in {{ $old }} && {{ $old }}[key] == {{ $new }}[key]))
        && {{ $old }}.all(key, key in {{ toJson $keys }} || key in {{ $new }})
    {{- end }}
    {{- range $holds.validations }}
    - {{ merge (dict "reason" "Forbidden") . | toJson }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "fleet-status.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
{{- end }}
