# `helm upgrade --reuse-values` leaves out a value that is new in this file, so absent must mean the same as its default.

# monitor: the pod watches and serves metrics, and has no right to write, unless you turn records on.
# embedded: it also repairs status.
# eventbridge: it watches and serves metrics, and Lambda functions repair, record and notify.
# Empty means embedded, except that a release that is a monitor stays one. Only Helm itself can see that:
# with Argo CD or `helm template`, always name the mode.
mode: ""

# Keeps the history in FleetRollouts, one for each GitRepo and HelmOp and one for a workspace's clusters, and installs
# their CRD. Null means on, except in mode monitor and in a dry run. With it, a monitor may create, patch and
# delete FleetRollouts, and write nothing else.
records: null
# Leaves the CRD to someone else, such as another release of this chart.
skipCrd: false

notify:
  # A Secret in this namespace whose key destinations.yaml says who is told about rollouts. It needs records.
  # Not for mode eventbridge, where the stage parameter notifySecret does this.
  secret: ""

image:
  # The project publishes no image: build the Dockerfile beside this file and push it to your registry.
  repository: fleet-status
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Every slice is on unless it is set to false here, as in `cluster-counts: false`. slices.yaml has their names.
# A slice that is off is not watched, and nobody is given its rights.
slices: {}

monitoring:
  # Installs a Service and ServiceMonitor, a PrometheusRule and a Grafana dashboard. Needs Prometheus Operator's CRDs.
  enabled: false
  # A PodMonitor in place of the Service and ServiceMonitor.
  podMonitor: false
  # For the monitor and the rule. kube-prometheus-stack needs `release: <its release's name>`.
  labels: {}
  # Empty: cattle-dashboards where that exists, else the release's namespace. Argo CD and `helm template` cannot tell.
  dashboardNamespace: ""
  # Where your copy of docs/monitoring.md can be read. Each alert links to its own section there.
  runbookUrl: ""
  # Changes to single alerts, as in `FleetRolloutStuck: { for: 4h, severity: critical }` or `{ enabled: false }`.
  alerts: {}

# Who may run `wait` and `show`, such as a pipeline. They get the ClusterRole fleet-status-reader, which reads every
# workspace. For one workspace, make a RoleBinding there to fleet-status-workspace-reader instead.
readers:
  # Each as `{ namespace: ci, name: deployer }`.
  serviceAccounts: []
  groups: []
  users: []

# One workspace, or all when empty.
namespace: ""

# For modes monitor and embedded. In mode eventbridge, the stage parameters of the same names do this.
dryRun: false
capiSelector: ""
fleetVersion: ""
sweepInterval: 1h

# For mode eventbridge. In the others, all but `bus` serve a destination of the type eventbridge.
aws:
  bus: ""
  region: ""
  # IAM role for the pod's service account (IRSA).
  roleArn: ""
  # Or a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  credentialsSecret: ""

# For mode eventbridge: who the functions are, besides the service account that the chart makes for them.
# They get the ClusterRoles fleet-status-functions, to read, and write-fleet-status.
functions:
  # The stack's EKS access entries put its roles in this group.
  groups: [fleet-status-functions]
  users: []

# Not for mode monitor, which has no policy.
# The policy needs Kubernetes 1.30. Without it, the functions' credential can deploy anything to every cluster.
waiveAdmissionPolicy: false

# More than one needs no leader, and doubles the events.
replicas: 1

resources:
  requests: { cpu: 50m, memory: 192Mi }
  limits: { memory: 768Mi }

port: 8080
extraEnv: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
