import * as z from "zod";
import { DEPLOYMENT } from "../../../functions/lib/fleet/controller-deployment.ts";
import { someOf } from "../../../functions/lib/judge/causes.ts";
import type { KubeClient } from "../../../functions/lib/kube/client.ts";
import { count, labels, listOf, metadata, struct, text } from "../../../functions/lib/kube/fields.ts";
import { type Kind, refKey } from "../../../functions/lib/kube/kind.ts";
import { identity, type KubeObject, type Model } from "../../../functions/lib/kube/model.ts";
import { type RepairSlice, subresourceOf } from "../../../functions/lib/reconcile/repair-slice.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import { fill } from "../../../functions/lib/store/listing.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { rolloutRecord } from "../../../functions/rollout-record/slice.ts";
import { REPAIR_SLICES } from "../../../functions/slices.ts";
import { type Check, failed, ok, skipped } from "./check.ts";
import { type Access, isAllowed } from "./rights.ts";

export const [POD, WRITES] = ["pod", "writes"];
const WAIVED = "fleet-status/admission-policy-waived";

/** One release of the chart, as its Deployment shows it. */
export interface Installation extends KubeObject {
  readonly version: string;
  readonly replicas: number;
  readonly ready: number;
  readonly isRollingOut: boolean;
  readonly account: string;
  readonly forwards: boolean;
  /** The one workspace that it serves, if it does not serve all. */
  readonly workspace: string | undefined;
  readonly repairs: readonly RepairSlice[];
  readonly keepsRecords: boolean;
  /** False where it is known to have no destinations. Those of the functions do not show here. */
  readonly mayNotify: boolean;
  readonly waivesPolicies: boolean;
}

const INSTALLATION: Model<Installation> = {
  ...DEPLOYMENT,
  schema: z
    .object({
      metadata: metadata.extend({ annotations: labels }),
      spec: struct({
        replicas: count,
        template: struct({
          spec: struct({ serviceAccountName: text, containers: listOf(z.object({ args: listOf(text) })) }),
        }),
      }),
      status: struct({ replicas: count, readyReplicas: count, updatedReplicas: count }),
    })
    .transform(({ metadata, spec, status }) => {
      const args = spec.template.spec.containers[0]?.args ?? [];
      const has = (slice: string): boolean => args.includes(`--slice=${slice}`);
      return {
        version: metadata.labels["app.kubernetes.io/version"] ?? "",
        replicas: spec.replicas,
        ready: status.readyReplicas,
        isRollingOut: status.updatedReplicas > 0 && status.replicas > status.updatedReplicas,
        account: spec.template.spec.serviceAccountName,
        forwards: args[0] === "forward",
        workspace: args.find((arg) => arg.startsWith("--namespace="))?.split("=")[1],
        repairs: args.includes("--dry-run") ? [] : REPAIR_SLICES.filter(({ name }) => has(name)),
        keepsRecords: has(rolloutRecord.name),
        mayNotify: has("notify"),
        waivesPolicies: WAIVED in metadata.annotations,
        ...identity(metadata),
      };
    }),
};

const admissionKind = (kind: string, plural: string): Kind => ({
  ...{ kind, plural, group: "admissionregistration.k8s.io", version: "v1", clusterScoped: true },
  whenAbsent: "the server has no admission policies",
});
const ADMISSION_KINDS = [
  admissionKind("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
  admissionKind("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
];

export function servesWorkspace(installation: Installation, workspace: string | undefined): boolean {
  return (installation.workspace ?? workspace) === workspace;
}

/** Those that serve the workspace, or all. */
export async function installationsIn(
  client: KubeClient,
  workspace: string | undefined,
  signal: AbortSignal,
): Promise<Installation[]> {
  const table = new Store().table(INSTALLATION);
  await fill(client, table, { query: { labelSelector: "app.kubernetes.io/name=fleet-status" } }, { signal });
  return table.all().filter((one) => !workspace || servesWorkspace(one, workspace));
}

export function logsOf({ namespace, name }: Installation): string {
  return `kubectl logs deployment/${name} -n ${namespace}`;
}

export function checkPod(installation: Installation): Check {
  const { namespace, version, replicas, ready, isRollingOut, forwards, repairs, keepsRecords, workspace } =
    installation;
  const who = refKey(installation);
  if (replicas === 0) return failed(POD, `${who} is scaled to 0`, "Set the chart's replicas to 1.");
  if (ready < replicas || isRollingOut)
    return failed(
      POD,
      isRollingOut ? `${who} has not finished its upgrade` : `${who} has ${ready} of ${replicas} pods ready`,
      `See why in the pod's events, and then in its log: kubectl describe pods -n ${namespace} -l app.kubernetes.io/name=fleet-status`,
    );
  const jobs = [repairs.length > 0 && "repairs", keepsRecords && "keeps records"].filter((job) => job !== false);
  const does = `${jobs.length > 0 ? someOf(jobs) : "only monitors"}${forwards ? " through Lambda" : ""}`;
  return ok(POD, `${who} ${version} is ready, and ${does}${workspace ? ` in ${workspace}` : ""}`);
}

/** It must be able to write what it is set to, and must not be able to patch anything that no policy confines. */
export async function checkWrites(client: KubeClient, installation: Installation, signal: AbortSignal): Promise<Check> {
  const { namespace, name, account, forwards, repairs, keepsRecords, waivesPolicies } = installation;
  // The functions' own identities share this account's binding.
  const writer = forwards ? `${name}-functions` : account;
  const user = {
    user: `system:serviceaccount:${namespace}:${writer}`,
    groups: ["system:serviceaccounts", `system:serviceaccounts:${namespace}`, "system:authenticated"],
  };
  const may = (access: Access): Promise<boolean> => isAllowed(client, access, signal, user);
  const exists = async (kind: Kind, slice: RepairSlice): Promise<boolean> =>
    (await client.serves(kind, signal)) &&
    (await client.get(kind, { name: `${name}-${slice.name}` }, signal)) !== undefined;

  const [denied, unconfined, confined]: [string[], string[], string[]] = [[], [], []];
  for (const slice of REPAIR_SLICES) {
    const subresource = subresourceOf(slice.targets);
    const allowed = await Promise.all(slice.targets.models.map((kind) => may({ verb: "patch", kind, subresource })));
    if (repairs.includes(slice) && !allowed.every(Boolean)) denied.push(slice.name);
    if (!allowed.some(Boolean)) continue;
    const present = await Promise.all(ADMISSION_KINDS.map((kind) => exists(kind, slice)));
    (present.every(Boolean) ? confined : unconfined).push(slice.name);
  }
  if (keepsRecords && !(await may({ verb: "create", kind: FLEET_ROLLOUT }))) denied.push(rolloutRecord.name);

  const next = "Install the chart again with all of your values, as after a restore from backup.";
  const listed = (slices: readonly string[]): string => someOf(slices, Infinity);
  if (unconfined.length > 0 && !waivesPolicies)
    return failed(WRITES, `${writer} may patch for ${listed(unconfined)}, and no admission policy confines that`, next);
  if (denied.length > 0) return failed(WRITES, `${writer} may not write for ${listed(denied)}`, next);
  if (unconfined.length > 0) return skipped(WRITES, `the admission policies are waived, so nothing confines ${writer}`);
  return ok(
    WRITES,
    confined.length > 0
      ? `admission policies confine ${writer} to our fields`
      : `${writer} may patch nothing of Fleet's`,
  );
}
