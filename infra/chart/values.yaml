# embedded: this pod watches and repairs. eventbridge: it only watches, and the Lambda functions repair.
mode: embedded

image:
  # The project publishes no image: build the Dockerfile beside this file and push it to your registry.
  repository: fleet-status
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A slice that is off is not watched, and nobody is given its rights.
slices:
  group-count: true
  per-cluster-counts: true
  commit-label: true
  namespace-annotation: true

# One workspace, or all when empty.
namespace: ""

# For mode embedded. In mode eventbridge, the stage parameters of the same names do this.
dryRun: false
capiSelector: ""
fleetVersion: ""
sweepInterval: 1h

# For mode eventbridge.
aws:
  bus: ""
  region: ""
  # IAM role for the forwarder's service account (IRSA).
  roleArn: ""
  # Or a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  credentialsSecret: ""

# For mode eventbridge: who the functions are, besides the service account that the chart makes for them.
functions:
  # The stack's EKS access entries put its roles in this group.
  groups: [fleet-status-functions]
  users: []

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
