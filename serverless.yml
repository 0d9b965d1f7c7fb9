# One stage serves one management cluster. Use `npm run package` and `npm run deploy`, which build dist/ first.
service: fleet-status

plugins: [./dist/aws/stages-plugin.cjs]

# Parameters by stage; docs/install.md lists them. Kept here, they outlast a forgotten --param. For example:
# stages:
#   prod:
#     params:
#       kubeconfigSecret: fleet-status/prod
#       dryRun: true

custom:
  # The parameters, checked: see infra/aws/parameters.ts.
  stage: ${file(dist/aws/stack.cjs):stage}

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

# One for each slice, with its rule on the bus and its scheduled sweep: see infra/aws/functions.ts.
functions: ${file(dist/aws/stack.cjs):functions}

resources:
  - ${file(infra/aws/resources.yml)}
  # Each function's role and EKS access entry, and the alarms: see infra/aws/roles.ts and alarms.ts.
  - ${file(dist/aws/stack.cjs):resources}
