# One stage serves one management cluster. Use `npm run package` and `npm run deploy`, which build dist/ first.
service: fleet-status

# Parameters by stage; docs/deployment.md lists them. Kept here, they outlast a forgotten --param. For example:
#   prod:
#     kubeconfigSecret: fleet-status/prod
#     dryRun: true
params: {}

custom:
  # The parameters, checked: see infra/aws/parameters.ts.
  stage: ${file(dist/aws/stack.cjs):stage}
  bus: !GetAtt Bus.Name
  undelivered: !GetAtt UndeliveredEvents.Arn
  destinations:
    onFailure:
      type: sqs
      arn: !GetAtt FailedInvocations.Arn

provider:
  name: aws
  region: ${opt:region, env:AWS_REGION, 'us-east-1'}
  runtime: nodejs24.x
  architecture: arm64
  memorySize: 1024
  timeout: 300
  versionFunctions: false
  logRetentionInDays: ${self:custom.stage.logRetentionDays}
  environment: ${self:custom.stage.environment}
  vpc: ${self:custom.stage.vpc, null}

package:
  individually: true
  excludeDevDependencies: false
  patterns: ["!**"]

functions:
  group-count:
    handler: dist/functions/group-count/index.handler
    package: { patterns: [dist/functions/group-count/*] }
    role: !Sub "${GroupCountRole.Arn}"
    reservedConcurrency: ${self:custom.stage.concurrency, null}
    destinations: ${self:custom.destinations}
    events:
      - eventBridge:
          eventBus: ${self:custom.bus}
          pattern: { source: [fleet-status], detail-type: [group-count] }
          enabled: ${self:custom.stage.enabled.group-count}
          deadLetterQueueArn: ${self:custom.undelivered}
      - eventBridge:
          schedule: ${self:custom.stage.sweepSchedule}
          input: ${self:custom.stage.sweep.group-count}
          enabled: ${self:custom.stage.enabled.group-count}
          deadLetterQueueArn: ${self:custom.undelivered}

  per-cluster-counts:
    handler: dist/functions/per-cluster-counts/index.handler
    package: { patterns: [dist/functions/per-cluster-counts/*] }
    role: !Sub "${PerClusterCountsRole.Arn}"
    reservedConcurrency: ${self:custom.stage.concurrency, null}
    destinations: ${self:custom.destinations}
    events:
      - eventBridge:
          eventBus: ${self:custom.bus}
          pattern: { source: [fleet-status], detail-type: [per-cluster-counts] }
          enabled: ${self:custom.stage.enabled.per-cluster-counts}
          deadLetterQueueArn: ${self:custom.undelivered}
      - eventBridge:
          schedule: ${self:custom.stage.sweepSchedule}
          input: ${self:custom.stage.sweep.per-cluster-counts}
          enabled: ${self:custom.stage.enabled.per-cluster-counts}
          deadLetterQueueArn: ${self:custom.undelivered}

  commit-label:
    handler: dist/functions/commit-label/index.handler
    package: { patterns: [dist/functions/commit-label/*] }
    role: !Sub "${CommitLabelRole.Arn}"
    reservedConcurrency: ${self:custom.stage.concurrency, null}
    destinations: ${self:custom.destinations}
    events:
      - eventBridge:
          eventBus: ${self:custom.bus}
          pattern: { source: [fleet-status], detail-type: [commit-label] }
          enabled: ${self:custom.stage.enabled.commit-label}
          deadLetterQueueArn: ${self:custom.undelivered}
      - eventBridge:
          schedule: ${self:custom.stage.sweepSchedule}
          input: ${self:custom.stage.sweep.commit-label}
          enabled: ${self:custom.stage.enabled.commit-label}
          deadLetterQueueArn: ${self:custom.undelivered}

  namespace-annotation:
    handler: dist/functions/namespace-annotation/index.handler
    package: { patterns: [dist/functions/namespace-annotation/*] }
    role: !Sub "${NamespaceAnnotationRole.Arn}"
    reservedConcurrency: ${self:custom.stage.concurrency, null}
    destinations: ${self:custom.destinations}
    events:
      - eventBridge:
          eventBus: ${self:custom.bus}
          pattern: { source: [fleet-status], detail-type: [namespace-annotation] }
          enabled: ${self:custom.stage.enabled.namespace-annotation}
          deadLetterQueueArn: ${self:custom.undelivered}
      - eventBridge:
          schedule: ${self:custom.stage.sweepSchedule}
          input: ${self:custom.stage.sweep.namespace-annotation}
          enabled: ${self:custom.stage.enabled.namespace-annotation}
          deadLetterQueueArn: ${self:custom.undelivered}

resources:
  - ${file(infra/aws/resources.yml)}
  # A role for each function, with its EKS access entry: see infra/aws/roles.ts.
  - ${file(dist/aws/stack.cjs):roles}
