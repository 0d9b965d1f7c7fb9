// What serverless.yml cannot say by itself. It is bundled to dist/aws/stack.cjs, which that file's variables load.
import { changeEvent } from "../../events/change-event.ts";
import { messageOf, Problem } from "../../functions/lib/errors.ts";
import type { JsonObject } from "../../functions/lib/json.ts";
import type { Environment } from "../../functions/lib/lambda/environment.ts";
import { SLICES } from "../../functions/slices.ts";
import { type Parameters, parseParameters } from "./parameters.ts";
import { functionRoles } from "./roles.ts";

/** What Serverless Framework hands to a function in a `file` variable. */
interface Resolver {
  readonly options: { readonly param?: readonly string[] };
  resolveVariable(variable: string): Promise<unknown>;
  resolveConfigurationProperty(path: readonly string[]): Promise<unknown>;
}

type ParametersByStage = Readonly<Record<string, Record<string, unknown> | undefined>> | null;

async function settingsOf(resolver: Resolver): Promise<{ stackName: string; parameters: Parameters }> {
  const stageName = String(await resolver.resolveVariable("sls:stage"));
  const stackName = `${await resolver.resolveConfigurationProperty(["service"])}-${stageName}`;
  const inFile = (await resolver.resolveConfigurationProperty(["params"])) as ParametersByStage;
  const onCommandLine = Object.fromEntries((resolver.options.param ?? []).map((pair) => pair.split(/=(.*)/s)));
  try {
    const parameters = parseParameters(inFile?.default, inFile?.[stageName], onCommandLine);
    if (process.env.npm_lifecycle_event === "deploy" && !parameters.eksCluster && !parameters.kubeconfigSecret) {
      throw new Problem("the stage names no cluster; give the parameter eksCluster or kubeconfigSecret");
    }
    return { stackName, parameters };
  } catch (error) {
    // The framework prints the stack, if there is one, in place of the message.
    throw Object.assign(new Problem(messageOf(error)), { stack: undefined });
  }
}

export async function stage(resolver: Resolver): Promise<JsonObject> {
  const { stackName, parameters } = await settingsOf(resolver);
  const { subnetIds, securityGroupIds } = parameters;
  const environment: Environment = {
    FLEET_STATUS_SLICES: parameters.slices.join(","),
    FLEET_STATUS_DRY_RUN: parameters.dryRun,
    FLEET_STATUS_NAMESPACE: parameters.namespace,
    FLEET_STATUS_CAPI_SELECTOR: parameters.capiSelector,
    FLEET_STATUS_FLEET_VERSION: parameters.fleetVersion,
    FLEET_STATUS_KUBECONFIG_SECRET: parameters.kubeconfigSecret,
    FLEET_STATUS_EKS_CLUSTER: parameters.eksCluster,
    FLEET_STATUS_EKS_ENDPOINT: parameters.eksEndpoint,
    FLEET_STATUS_EKS_CA: parameters.eksCa,
  };
  const bySlice = (value: (name: string) => unknown): unknown =>
    Object.fromEntries(SLICES.map(({ name }) => [name, value(name)]));
  const values = {
    environment: { ...environment, POWERTOOLS_METRICS_NAMESPACE: stackName },
    enabled: bySlice((name) => parameters.slices.includes(name)),
    sweep: bySlice((name) => changeEvent(name, {}, { reason: "schedule" })),
    sweepSchedule: parameters.sweepSchedule,
    concurrency: parameters.concurrency === "none" ? undefined : Number(parameters.concurrency),
    vpc: subnetIds && { subnetIds, securityGroupIds },
    alarmActions: parameters.alarmTopic ? [parameters.alarmTopic] : [],
    logRetentionDays: parameters.logRetentionDays,
  };
  // The framework refuses undefined values; JSON has none.
  return JSON.parse(JSON.stringify(values));
}

export async function roles(resolver: Resolver): Promise<JsonObject> {
  const { stackName, parameters } = await settingsOf(resolver);
  return { Resources: functionRoles(stackName, parameters) };
}
