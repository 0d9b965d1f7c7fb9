# templates/alerts.yaml makes a rule of each. docs/monitoring.md has a section for each, which its runbook_url names.
#   by:    the labels that tell one alert from another
#   $ours: the label matchers of this release's series
#   $pod:  how kubectl names this release's pod
# A description says what to do, for a reader who has only the notification.

FleetRolloutFailed:
  expr: fleet_status_rollout{$ours, verdict="failed"}
  by: [kind, workspace, name]
  for: 5m
  summary: The rollout of {{ $labels.kind }} {{ $labels.workspace }}/{{ $labels.name }} has failed.
  description: >-
    Run `fleet-status show {{ $labels.kind | toLower }}/{{ $labels.name }} -n {{ $labels.workspace }}` for the cause
    and the clusters, then push a fix or roll back.

FleetRolloutStuck:
  expr: >-
    fleet_status_rollout{$ours, verdict!="live"}
    unless ignoring (health, verdict) fleet_status_health{$ours, health="suspended"}
    unless on (kind, workspace, name) ALERTS{$ours, alertname="FleetRolloutFailed", alertstate="firing"}
  by: [kind, workspace, name]
  for: 1h
  summary: The rollout of {{ $labels.kind }} {{ $labels.workspace }}/{{ $labels.name }} is not finishing.
  description: >-
    Run `fleet-status show {{ $labels.kind | toLower }}/{{ $labels.name }} -n {{ $labels.workspace }}` to see which
    clusters are behind, and whether a partition or a silent agent holds them.

FleetSourceTroubled:
  # A silent agent has one alert of its own, not one more for each of its sources.
  expr: >-
    fleet_status_trouble{$ours, kind!="Cluster", type!="agent-silent"}
    and ignoring (type, verdict) fleet_status_rollout{$ours, verdict="live"}
  by: [kind, workspace, name, type]
  for: 15m
  summary: "{{ $labels.kind }} {{ $labels.workspace }}/{{ $labels.name }} is live, but the next change may not arrive."
  description: >-
    Run `fleet-status show {{ $labels.kind | toLower }}/{{ $labels.name }} -n {{ $labels.workspace }}` for the cause.
    If Fleet cannot poll, check the repository's address and credentials.

FleetAgentSilent:
  expr: fleet_status_trouble{$ours, kind="Cluster", type="agent-silent"}
  by: [workspace, name]
  for: 15m
  summary: The agent of cluster {{ $labels.workspace }}/{{ $labels.name }} is not checking in.
  description: >-
    Run `fleet-status show cluster/{{ $labels.name }} -n {{ $labels.workspace }}` for its last check-in. On that
    cluster, read the log of the fleet-agent pod, and check that it can reach the management cluster.

FleetClusterTroubled:
  expr: >-
    fleet_status_trouble{$ours, kind="Cluster"}
    unless ignoring (type) fleet_status_trouble{$ours, kind="Cluster", type="agent-silent"}
  by: [workspace, name, type]
  for: 15m
  summary: Cluster {{ $labels.workspace }}/{{ $labels.name }} has a trouble of the type {{ $labels.type }}.
  description: Run `fleet-status show cluster/{{ $labels.name }} -n {{ $labels.workspace }}` for the cause.

FleetStatusDriftStays:
  expr: fleet_status_drifted_targets{$ours} > 0
  by: [slice]
  for: 30m
  summary: Status fields of the slice {{ $labels.slice }} stay wrong.
  description: >-
    Run `fleet-status check --slice {{ $labels.slice }}` to list them. If this install only monitors, repair them with
    `fleet-status backfill`. Otherwise look for `held` and `failed` in the log.

FleetStatusTargetsFailing:
  expr: fleet_status_failed_targets{$ours} > 0
  by: [slice]
  for: 15m
  summary: The slice {{ $labels.slice }} cannot judge or repair some objects.
  description: >-
    Run `kubectl logs $pod`. Each `failed` or `notifications wait for a record` line names an object and the reason.

FleetStatusScopeContested:
  expr: fleet_status_contested_scopes{$ours} > 0
  by: [slice]
  for: 15m
  summary: Another writer keeps reverting what the slice {{ $labels.slice }} writes.
  description: >-
    The `contested` line of `kubectl logs $pod` names the object, and `kubectl get -o yaml --show-managed-fields` on it
    names the writer. If that is Fleet, turn the slice off.

FleetStatusBehind:
  # The brake may keep a scope in pacing for ten minutes.
  expr: >-
    fleet_status_oldest_pending_seconds{$ours, stage="publishing"} > 60
    or fleet_status_oldest_pending_seconds{$ours, stage="queue"} > 600
    or fleet_status_oldest_pending_seconds{$ours, stage="pacing"} > 900
  by: [stage]
  for: 5m
  summary: Work waits too long in fleet-status, at the stage {{ $labels.stage }}.
  description: >-
    Run `kubectl logs $pod` for the reason. For publishing, check the AWS credentials and the bus. Otherwise check the
    load on the API server and the pod's CPU.

FleetStatusNotificationsLate:
  expr: fleet_status_notifications_oldest_owed_seconds{$ours} > 600
  by: [destination]
  for: 5m
  summary: Notifications for the destination {{ $labels.destination }} are not getting through.
  description: >-
    Look for `notification failed` in `kubectl logs $pod`, or in the log of the function notify, for what the
    destination answers. The notifications are kept for a day, and go out once it takes them.

FleetStatusNotificationsDropped:
  expr: increase(fleet_status_notifications_total{$ours, outcome="dropped"}[1h]) > 0
  by: [destination]
  for: 1m
  summary: A notification for the destination {{ $labels.destination }} will never be sent.
  description: Run `kubectl logs $pod`. Each `notification dropped` line names the source and the reason.

FleetStatusDestinationsInvalid:
  expr: min(fleet_status_destinations_valid{$ours}) == 0
  for: 5m
  summary: The file of destinations has a mistake, so fleet-status uses the one before, and a new pod would not start.
  description: Run `kubectl logs $pod`. The line `keeping the earlier destinations` names the key to mend.

FleetStatusNotSynced:
  expr: max(fleet_status_synced{$ours}) == 0
  for: 10m
  summary: fleet-status cannot read Fleet's objects, so it can raise no new alert about them.
  description: Run `kubectl logs $pod` for the watch that fails. Check the API server, and the chart's role bindings.

FleetStatusDown:
  # By age, so that a pod in a crash loop counts as down even when some scrapes reach it.
  expr: absent(time() - process_start_time_seconds{$ours} > 300)
  for: 10m
  summary: fleet-status is down or keeps restarting, so it can raise no new alert.
  description: >-
    Run `kubectl describe $pod` and `kubectl logs $pod --previous`. If the pod runs, check that Prometheus lists it as a
    target.
