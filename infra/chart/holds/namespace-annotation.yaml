# The slice's holds, as far as one write can show them. They are added to its admission policy.
variables:
  - name: annotation
    expression: "'field.cattle.io/allow-fleetworkspace-creation-for-existing-namespace'"
  - name: marker
    expression: "'fleet-status/set-workspace-annotation'"
  - name: before
    expression: oldObject.metadata.?annotations.orValue({})
  - name: after
    expression: object.metadata.?annotations.orValue({})
validations:
  - message: fleet-status may not annotate a system namespace
    expression: "!object.metadata.name.matches('^(kube-.*|cattle-.*|cluster-fleet-.*|fleet-system)$')"
  - message: fleet-status may only add its annotation with its marker, or remove one that it has marked
    expression: >-
      !(variables.annotation in variables.before) && variables.annotation in variables.after
      ? variables.after[variables.annotation] == 'true' && variables.after[?variables.marker].orValue('') == 'true'
      : variables.before[?variables.marker].orValue('') == 'true' && !(variables.marker in variables.after) && (
        variables.annotation in variables.after
        ? variables.after[variables.annotation] == variables.before[variables.annotation]
        : variables.before[?variables.annotation].orValue('true') == 'true')
