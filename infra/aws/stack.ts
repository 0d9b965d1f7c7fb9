// What serverless.yml cannot say by itself. It is bundled to dist/aws/stack.cjs, which that file's variables load.
import { messageOf, Problem } from "../../functions/lib/errors.ts";
import type { JsonObject } from "../../functions/lib/json.ts";
import type { Environment } from "../../functions/lib/lambda/environment.ts";
import { alarms } from "./alarms.ts";
import { ruleArns, sliceFunctions } from "./functions.ts";
import { stackNameOf } from "./names.ts";
import { type Parameters, parseParameters } from "./parameters.ts";
import { functionRoles } from "./roles.ts";

/** What Serverless Framework hands to a function in a `file` variable. */
interface Resolver {
  readonly options: { readonly param?: readonly string[] };
  resolveVariable(variable: string): Promise<unknown>;
  resolveConfigurationProperty(path: readonly string[]): Promise<unknown>;
}

type Given = Readonly<Record<string, unknown>> | null | undefined;

/** What serverless.yml has for every stage, and then for this one. */
async function parametersInFile(resolver: Resolver, stageName: string): Promise<Given[]> {
  const at = (...path: string[]): Promise<Given> => resolver.resolveConfigurationProperty(path) as Promise<Given>;
  const stages = await at("stages");
  if (stages && (await at("params"))) {
    throw new Problem("serverless.yml has both `stages` and `params`, which Serverless 4 refuses; keep one of them");
  }
  return Promise.all(
    ["default", stageName].map((name) => (stages ? at("stages", name, "params") : at("params", name))),
  );
}

/** osls checks the form of `--param` only where serverless.yml uses a `param` variable. */
function parametersOnCommandLine(pairs: readonly string[]): Given {
  const bare = pairs.find((pair) => !pair.includes("="));
  if (bare !== undefined) throw new Problem(`--param ${bare} has no value; write --param name=value`);
  return Object.fromEntries(pairs.map((pair) => pair.split(/=(.*)/s)));
}

/** The framework refuses undefined values; JSON has none. */
const asJson = (value: object): JsonObject => JSON.parse(JSON.stringify(value));

async function settingsOf(resolver: Resolver): Promise<{ stackName: string; parameters: Parameters }> {
  const stageName = String(await resolver.resolveVariable("sls:stage"));
  const service = String(await resolver.resolveConfigurationProperty(["service"]));
  try {
    const stackName = stackNameOf(service, stageName);
    const onCommandLine = parametersOnCommandLine(resolver.options.param ?? []);
    const parameters = parseParameters(...(await parametersInFile(resolver, stageName)), onCommandLine);
    if (process.env.npm_lifecycle_event === "deploy" && !parameters.eksCluster && !parameters.kubeconfigSecret) {
      throw new Problem("the stage names no cluster; give the parameter eksCluster or kubeconfigSecret");
    }
    return { stackName, parameters };
  } catch (error) {
    // The framework prints the stack trace, if there is one, in place of the message.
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
    FLEET_STATUS_NOTIFY_SECRET: parameters.notifySecret,
    FLEET_STATUS_EKS_CLUSTER: parameters.eksCluster,
    FLEET_STATUS_EKS_ENDPOINT: parameters.eksEndpoint,
    FLEET_STATUS_EKS_CA: parameters.eksCa,
  };
  return asJson({
    environment: { ...environment, POWERTOOLS_METRICS_NAMESPACE: stackName },
    vpc: subnetIds && { subnetIds, securityGroupIds },
    logRetentionDays: parameters.logRetentionDays,
    ruleArns: ruleArns(stackName),
  });
}

export async function functions(resolver: Resolver): Promise<JsonObject> {
  const { stackName, parameters } = await settingsOf(resolver);
  return asJson(sliceFunctions(stackName, parameters));
}

export async function resources(resolver: Resolver): Promise<JsonObject> {
  const { stackName, parameters } = await settingsOf(resolver);
  return { Resources: { ...functionRoles(stackName, parameters), ...alarms(stackName, parameters) } };
}
