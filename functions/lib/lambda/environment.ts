import * as z from "zod";
import { namespaceName, type Scope } from "../../../events/scope.ts";
import { Problem, parseOrRefuse } from "../errors.ts";
import { parseSelector } from "../kube/selector.ts";
import { type Settings, statedFleetVersion } from "../reconcile/settings.ts";

const environmentSchema = z.object({
  FLEET_STATUS_SLICES: z.string(),
  FLEET_STATUS_DRY_RUN: z.enum(["true", "false"]),
  FLEET_STATUS_NAMESPACE: namespaceName.optional(),
  FLEET_STATUS_CAPI_SELECTOR: z.string().optional(),
  FLEET_STATUS_FLEET_VERSION: z.string().optional(),
  FLEET_STATUS_KUBECONFIG_SECRET: z.string().optional(),
  FLEET_STATUS_NOTIFY_SECRET: z.string().optional(),
  FLEET_STATUS_EKS_CLUSTER: z.string().optional(),
  FLEET_STATUS_EKS_ENDPOINT: z.string().optional(),
  FLEET_STATUS_EKS_CA: z.string().optional(),
});

/** What the stack sets on each function. */
export type Environment = z.output<typeof environmentSchema>;

export interface EksCluster {
  readonly name: string;
  readonly endpoint: string;
  readonly caData: string;
}

export type Access =
  { readonly type: "eks"; readonly cluster: EksCluster } | { readonly type: "secret"; readonly id: string };

/** The stage's parameters, which bind every invocation. */
export interface Stage {
  readonly slices: readonly string[];
  readonly scope: Scope;
  readonly dryRun: boolean;
  readonly settings: Settings;
  readonly access: Access;
  /** The secret that holds the destinations. */
  readonly notifySecret?: string | undefined;
}

export function stageFrom(variables: NodeJS.ProcessEnv): Stage {
  const environment = parseOrRefuse(environmentSchema, variables, "the function's environment is wrong");
  const { FLEET_STATUS_CAPI_SELECTOR: selector, FLEET_STATUS_FLEET_VERSION: version } = environment;
  return {
    slices: environment.FLEET_STATUS_SLICES.split(","),
    scope: { namespace: environment.FLEET_STATUS_NAMESPACE },
    dryRun: environment.FLEET_STATUS_DRY_RUN === "true",
    settings: {
      capiSelector: selector === undefined ? undefined : parseSelector(selector),
      fleetVersion: version === undefined ? undefined : statedFleetVersion(version),
    },
    access: accessFrom(environment),
    notifySecret: environment.FLEET_STATUS_NOTIFY_SECRET,
  };
}

function accessFrom(environment: Environment): Access {
  const {
    FLEET_STATUS_EKS_CLUSTER: name,
    FLEET_STATUS_EKS_ENDPOINT: endpoint,
    FLEET_STATUS_EKS_CA: caData,
  } = environment;
  if (name && endpoint && caData) return { type: "eks", cluster: { name, endpoint, caData } };
  if (environment.FLEET_STATUS_KUBECONFIG_SECRET)
    return { type: "secret", id: environment.FLEET_STATUS_KUBECONFIG_SECRET };
  throw new Problem("the stage names no cluster; deploy it with the parameter eksCluster or kubeconfigSecret");
}
