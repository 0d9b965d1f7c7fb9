# Grafana's dashboard model, which templates/dashboard.yaml completes and turns into JSON.
#   $ours: the label matchers of this release's series
#   modes: the chart's modes in which a panel is shown; all by default
# Each query takes the maximum over replicas before it counts or sums, so that two pods do not double a figure.
schemaVersion: 36
tags: [fleet]
refresh: 1m
time: { from: now-6h, to: now }
templating:
  list:
    - { name: datasource, label: Data source, type: datasource, query: prometheus }
    - name: workspace
      label: Workspace
      type: query
      datasource: { type: prometheus, uid: "${datasource}" }
      query: label_values(fleet_status_health{$ours}, workspace)
      refresh: 2
      multi: true
      includeAll: true
      allValue: .*
      current: { text: All, value: $__all }

panels:
  - title: Watching
    description: While this is not "Synced", the other panels say nothing of the fleet's present state.
    type: stat
    gridPos: { x: 0, "y": 0, w: 4, h: 4 }
    targets:
      - { refId: A, instant: true, expr: "max(fleet_status_synced{$ours})" }
    fieldConfig:
      defaults:
        noValue: Down
        color: { mode: fixed, fixedColor: red }
        mappings:
          - type: value
            options: { "0": { text: Not synced, color: red }, "1": { text: Synced, color: green } }

  - title: Rollouts
    type: stat
    gridPos: { x: 4, "y": 0, w: 11, h: 4 }
    options: { textMode: value_and_name }
    targets:
      - refId: A
        instant: true
        legendFormat: "{{verdict}}"
        expr: &verdicts >-
          count by (verdict) (max by (kind, workspace, name, verdict) (fleet_status_rollout{$ours, workspace=~"$workspace"}))
    fieldConfig: &colours
      defaults: { decimals: 0, min: 0 }
      overrides:
        - matcher: { id: byRegexp, options: live|healthy }
          properties: [{ id: color, value: { mode: fixed, fixedColor: green } }]
        - matcher: { id: byName, options: progressing }
          properties: [{ id: color, value: { mode: fixed, fixedColor: blue } }]
        - matcher: { id: byName, options: suspended }
          properties: [{ id: color, value: { mode: fixed, fixedColor: purple } }]
        - matcher: { id: byName, options: blocked }
          properties: [{ id: color, value: { mode: fixed, fixedColor: orange } }]
        - matcher: { id: byRegexp, options: failed|troubled }
          properties: [{ id: color, value: { mode: fixed, fixedColor: red } }]

  - title: Clusters' agents
    type: stat
    gridPos: { x: 15, "y": 0, w: 9, h: 4 }
    options: { textMode: value_and_name }
    targets:
      - refId: A
        instant: true
        legendFormat: "{{health}}"
        expr: >-
          count by (health) (max by (workspace, name, health) (fleet_status_health{$ours, kind="Cluster", workspace=~"$workspace"}))
    fieldConfig: *colours

  - title: In trouble
    description: "`fleet-status show KIND/NAME -n WORKSPACE` gives the cause."
    type: table
    gridPos: { x: 0, "y": 4, w: 8, h: 9 }
    targets:
      - refId: A
        instant: true
        format: table
        expr: max by (kind, workspace, name, type) (fleet_status_trouble{$ours, workspace=~"$workspace"})
    transformations:
      - { id: organize, options: { excludeByName: { Time: true, Value: true } } }

  - title: Rollouts that are not live
    description: How many targeted clusters do not provably run the wanted revision.
    type: table
    gridPos: { x: 8, "y": 4, w: 10, h: 9 }
    options: { sortBy: [{ displayName: clusters behind, desc: true }] }
    targets:
      - refId: A
        instant: true
        format: table
        expr: >-
          max by (kind, workspace, name, verdict) (
          fleet_status_rollout{$ours, verdict!="live", workspace=~"$workspace"}
          * ignoring (verdict) group_left () (fleet_status_targeted_clusters{$ours} - fleet_status_live_clusters{$ours}))
    transformations:
      - { id: organize, options: { excludeByName: { Time: true }, renameByName: { Value: clusters behind } } }

  - title: Overdue check-ins
    description: The twenty agents that are longest past Fleet's check-in interval.
    type: table
    gridPos: { x: 18, "y": 4, w: 6, h: 9 }
    options: { sortBy: [{ displayName: last seen, desc: true }] }
    targets:
      - refId: A
        instant: true
        format: table
        expr: >-
          topk(20, min by (workspace, name) (fleet_status_check_in_age_seconds{$ours, workspace=~"$workspace"})
          > scalar(max(fleet_status_check_in_interval_seconds{$ours})))
    transformations:
      - { id: organize, options: { excludeByName: { Time: true }, renameByName: { Value: last seen } } }
    fieldConfig: { defaults: { unit: s } }

  - title: Rollouts by verdict
    type: timeseries
    gridPos: { x: 0, "y": 13, w: 12, h: 8 }
    targets:
      - { refId: A, legendFormat: "{{verdict}}", expr: *verdicts }
    fieldConfig: *colours

  - title: Time to go live
    description: From a new wanted revision until it is live, for the rollouts that ended in the hour before.
    type: timeseries
    gridPos: { x: 12, "y": 13, w: 12, h: 8 }
    targets:
      - refId: A
        legendFormat: median
        expr: histogram_quantile(0.5, sum by (le) (rate(fleet_status_rollout_duration_seconds_bucket{$ours}[1h])))
      - refId: B
        legendFormat: 95th percentile
        expr: histogram_quantile(0.95, sum by (le) (rate(fleet_status_rollout_duration_seconds_bucket{$ours}[1h])))
    fieldConfig: { defaults: { unit: s, min: 0 } }

  - title: Outcomes of rollouts
    description: In the chosen time range, by each rollout's first outcome. It needs records.
    type: stat
    gridPos: { x: 0, "y": 21, w: 12, h: 5 }
    interval: 1m
    maxDataPoints: 5000
    options: { textMode: value_and_name }
    targets:
      - refId: A
        instant: true
        legendFormat: "{{outcome}}"
        # Each replica counts every rollout, and pods come and go, so this adds up their average gain in each step.
        expr: >-
          round(sum by (outcome) (sum_over_time(avg by (workspace, outcome) (clamp_min(
          fleet_status_rollouts_total{$ours, workspace=~"$workspace"}
          - fleet_status_rollouts_total{$ours} offset $__interval, 0))[$__range:$__interval])))
    fieldConfig: *colours

  - title: Median time to recover
    description: For the incidents that ended in the chosen time range, in all workspaces. It needs records.
    type: stat
    gridPos: { x: 12, "y": 21, w: 12, h: 5 }
    options: { textMode: value_and_name }
    targets:
      - refId: A
        instant: true
        legendFormat: "{{kind}}"
        expr: histogram_quantile(0.5, sum by (kind, le) (increase(fleet_status_recovery_seconds_bucket{$ours}[$__range]))) >= 0
    fieldConfig: { defaults: { unit: s, min: 0 } }

  - title: Objects with a wrong status
    type: timeseries
    gridPos: { x: 0, "y": 26, w: 8, h: 8 }
    targets:
      - { refId: A, legendFormat: "{{slice}}", expr: "max by (slice) (fleet_status_drifted_targets{$ours})" }
    fieldConfig: &counts { defaults: { decimals: 0, min: 0 } }

  - title: Failing objects and contested scopes
    type: timeseries
    gridPos: { x: 8, "y": 26, w: 8, h: 8 }
    targets:
      - { refId: A, legendFormat: "{{slice}} failing", expr: "max by (slice) (fleet_status_failed_targets{$ours})" }
      - { refId: B, legendFormat: "{{slice}} contested", expr: "max by (slice) (fleet_status_contested_scopes{$ours})" }
    fieldConfig: *counts

  - title: Outcomes a minute
    type: timeseries
    modes: [monitor, embedded]
    gridPos: { x: 16, "y": 26, w: 8, h: 8 }
    targets:
      - refId: A
        legendFormat: "{{outcome}}"
        expr: 60 * max by (outcome) (sum without (slice) (rate(fleet_status_outcomes_total{$ours}[$__rate_interval])))

  - title: Events a minute
    type: timeseries
    modes: [eventbridge]
    gridPos: { x: 16, "y": 26, w: 8, h: 8 }
    targets:
      - refId: A
        legendFormat: "{{slice}}"
        expr: 60 * max by (slice) (rate(fleet_status_events_published_total{$ours}[$__rate_interval]))
      - refId: B
        legendFormat: not accepted
        expr: 60 * max(rate(fleet_status_publish_failures_total{$ours}[$__rate_interval]))

  - title: Longest wait
    type: timeseries
    gridPos: { x: 0, "y": 34, w: 8, h: 8 }
    targets:
      - { refId: A, legendFormat: "{{stage}}", expr: "max by (stage) (fleet_status_oldest_pending_seconds{$ours})" }
    fieldConfig: { defaults: { unit: s, min: 0 } }

  - title: Memory
    type: timeseries
    gridPos: { x: 8, "y": 34, w: 8, h: 8 }
    targets:
      - { refId: A, legendFormat: "{{pod}}", expr: "process_resident_memory_bytes{$ours}" }
    fieldConfig: { defaults: { unit: bytes, min: 0 } }

  - title: CPU cores
    type: timeseries
    gridPos: { x: 16, "y": 34, w: 8, h: 8 }
    targets:
      - { refId: A, legendFormat: "{{pod}}", expr: "rate(process_cpu_seconds_total{$ours}[$__rate_interval])" }
