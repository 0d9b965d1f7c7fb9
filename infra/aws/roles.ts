import { NOTIFICATION_SOURCE } from "../../events/notification.ts";
import type { JsonObject } from "../../functions/lib/json.ts";
import { NOTIFY } from "../../functions/notify/slice.ts";
import { SLICES } from "../../functions/slices.ts";
import { arn, attribute, functionName, logicalId } from "./names.ts";
import type { Parameters } from "./parameters.ts";

/** The chart binds this Kubernetes group by default. */
export const FUNCTIONS_GROUP = "fleet-status-functions";

/** Lambda needs these on every resource to attach a function to a VPC. */
const VPC_ACTIONS = [
  "ec2:CreateNetworkInterface",
  "ec2:DescribeNetworkInterfaces",
  "ec2:DescribeSubnets",
  "ec2:DeleteNetworkInterface",
  "ec2:AssignPrivateIpAddresses",
  "ec2:UnassignPrivateIpAddresses",
];

/** Takes the secret's name, or its ARN in any region and account. */
function readSecret(secret: string): JsonObject[] {
  // Secrets Manager ends each ARN with six random characters.
  const secretArn = secret.startsWith("arn:") ? secret : arn("secretsmanager", `secret:${secret}-??????`);
  return [
    { Effect: "Allow", Action: "secretsmanager:GetSecretValue", Resource: secretArn },
    // A secret in another account needs a customer-managed KMS key. Its ARN is unknown, so the condition narrows this.
    {
      Effect: "Allow",
      Action: "kms:Decrypt",
      Resource: { "Fn::Join": [":", ["arn", { Ref: "AWS::Partition" }, "kms:*:*:key/*"]] },
      Condition: {
        StringLike: { "kms:ViaService": "secretsmanager.*", "kms:EncryptionContext:SecretARN": secretArn },
      },
    },
  ];
}

/** Only this function can read the destinations. Its events have a source that none of our own rules matches. */
function notifyStatements({ notifySecret, notifyBuses }: Parameters): JsonObject[] {
  const Resource = [attribute("Bus", "Arn"), ...notifyBuses];
  const Condition = { "ForAllValues:StringEquals": { "events:source": NOTIFICATION_SOURCE } };
  return [
    ...(notifySecret ? readSecret(notifySecret) : []),
    { Effect: "Allow", Action: "events:PutEvents", Resource, Condition },
    { Effect: "Allow", Action: "events:DescribeEventBus", Resource },
  ];
}

function statementsFor(name: string, reachesCluster: boolean, parameters: Parameters): JsonObject[] {
  const statements: JsonObject[] = [
    {
      Effect: "Allow",
      Action: ["logs:CreateLogStream", "logs:PutLogEvents"],
      Resource: arn("logs", `log-group:/aws/lambda/${name}:*`),
    },
    { Effect: "Allow", Action: "sqs:SendMessage", Resource: attribute("FailedInvocations", "Arn") },
  ];
  const secret = parameters.kubeconfigSecret;
  if (secret && reachesCluster) statements.push(...readSecret(secret));
  if (parameters.subnetIds) {
    // The condition holds for calls from the function's own code, and not for Lambda's on its behalf.
    const fromOurCode = { ArnEquals: { "lambda:SourceFunctionArn": arn("lambda", `function:${name}`) } };
    statements.push(
      { Effect: "Allow", Action: VPC_ACTIONS, Resource: "*" },
      { Effect: "Deny", Action: VPC_ACTIONS, Resource: "*", Condition: fromOurCode },
    );
  }
  return statements;
}

/** A role for each function. The role of a slice that is off has no way into the cluster. */
export function functionRoles(stackName: string, parameters: Parameters): Record<string, JsonObject> {
  const resources: Record<string, JsonObject> = {};
  for (const { name } of SLICES) {
    const role = logicalId(name, "Role");
    const enabled = parameters.slices.includes(name);
    resources[role] = {
      Type: "AWS::IAM::Role",
      Properties: {
        AssumeRolePolicyDocument: {
          Version: "2012-10-17",
          Statement: [{ Effect: "Allow", Principal: { Service: "lambda.amazonaws.com" }, Action: "sts:AssumeRole" }],
        },
        Policies: [
          {
            PolicyName: name,
            PolicyDocument: {
              Version: "2012-10-17",
              Statement: [
                ...statementsFor(functionName(stackName, name), enabled, parameters),
                ...(enabled && name === NOTIFY.name ? notifyStatements(parameters) : []),
              ],
            },
          },
        ],
      },
    };
    if (!parameters.eksCluster || !enabled) continue;
    resources[logicalId(name, "AccessEntry")] = {
      Type: "AWS::EKS::AccessEntry",
      Properties: {
        ClusterName: parameters.eksCluster,
        PrincipalArn: attribute(role, "Arn"),
        KubernetesGroups: [FUNCTIONS_GROUP],
      },
    };
  }
  return resources;
}
