# The chart installs this. Without the chart: kubectl apply -f infra/chart/fleetrollout-crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetrollouts.fleet-status.internal
  annotations:
    # Deleting a CRD deletes its objects, and records outlive the chart.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: fleet-status.internal
  scope: Namespaced
  names: { kind: FleetRollout, listKind: FleetRolloutList, plural: fleetrollouts, singular: fleetrollout }
  versions:
    # There is no status subresource: a record has no spec, and is made whole in one write.
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Revision, type: string, jsonPath: .status.revision }
        - { name: Verdict, type: string, jsonPath: .status.verdict }
        - { name: Live, type: string, jsonPath: .status.clusters }
        - { name: Last-Good, type: string, jsonPath: .status.lastLive.revision }
        - { name: Since, type: date, jsonPath: .status.stateSince }
        - { name: Health, type: string, jsonPath: .status.health, priority: 1 }
        - { name: Reason, type: string, jsonPath: .status.reason, priority: 1 }
      schema:
        openAPIV3Schema:
          type: object
          description: What fleet-status remembers of the rollouts of one GitRepo or HelmOp, or of the incidents of a workspace's clusters.
          properties:
            status:
              type: object
              description: The source's item of `fleet-status show -o json`, cut short, and its past. A workspace's has only the past.
              # The functions can be a release ahead of the chart.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                version:
                  type: integer
                  description: The format of this status. A release leaves a later format alone.
                revision:
                  type: string
                  description: The commit or chart version that the source wants.
                verdict:
                  type: string
                  description: Whether that revision is live, progressing, blocked or failed.
                health:
                  type: string
                  description: Whether the source is healthy, suspended, progressing or troubled.
                reason:
                  type: string
                  description: Why the revision is not live. For a workspace, its newest open incident.
                liveRevision:
                  type: string
                  description: The wanted revision. Present only while it is proven live on every targeted cluster.
                clusters:
                  type: string
                  description: On how many of the targeted clusters the revision is live.
                lastLive:
                  type: object
                  description: The last good revision, when it went live, and on how many clusters if some were suspended.
                  properties:
                    revision: { type: string }
                    at: { type: string, format: date-time }
                    liveClusters: { type: integer }
                    targetedClusters: { type: integer }
                state:
                  type: string
                  description: Where the last transition left it. As the verdict, or suspended or degraded.
                stateSince:
                  type: string
                  format: date-time
                  description: When the state or the revision last changed, if that was seen.
                updatedAt:
                  type: string
                  format: date-time
                  description: When the record was last written. Nothing is written while nothing changes.
                deletedAt:
                  type: string
                  format: date-time
                  description: When the source was found to be gone. The record is deleted 30 days later.
                history:
                  type: array
                  description: The last 50 rollouts, as far as they fit, newest first.
                  items: { type: object, x-kubernetes-preserve-unknown-fields: true }
                incidents:
                  type: array
                  description: The troubles that have lasted, open or ended, newest first.
                  items: { type: object, x-kubernetes-preserve-unknown-fields: true }
                transitions:
                  type: array
                  description: The latest transitions, oldest first, from which notifications are sent.
                  items: { type: object, x-kubernetes-preserve-unknown-fields: true }
                notified:
                  type: object
                  description: How far the notifications have come.
                  x-kubernetes-preserve-unknown-fields: true
