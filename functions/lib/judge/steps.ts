import type { Bundle } from "../fleet/bundle.ts";
import type { Cluster } from "../fleet/cluster.ts";
import { FLEET_NAMESPACE } from "../fleet/fleet-config.ts";
import type { BadResource } from "../fleet/resources.ts";
import type { Source } from "../fleet/source.ts";
import type { ObjectRef } from "../kube/kind.ts";
import type { Finding } from "./finding.ts";

// What to do about each type of trouble. A step is one sentence, which may end in a command. None deletes anything.

/** The source that has the trouble, or the Bundle where there is no source. */
export type Owner = Source | Bundle;
export type Step = (finding: Finding, owner: Owner | undefined) => string;

const COMMAND_START = ": kubectl ";
/** No shell reads anything into such a name, and kubectl takes it for no flag. */
const PLAIN_NAME = /^[A-Za-z\d][\w.:-]{0,252}$/;
const CLUSTERS = "clusters.fleet.cattle.io";

/** A step's sentence, and its command if it has one. */
export function partsOf(step: string): [sentence: string, command?: string] {
  const at = step.indexOf(COMMAND_START);
  return at < 0 ? [step] : [step.slice(0, at + 1), step.slice(at + 2)];
}

/** A template of kubectl's arguments. There is no command if a name is missing or is not plain. */
function kubectl(words: TemplateStringsArray, ...names: readonly (string | undefined)[]): string | undefined {
  return names.every((name) => PLAIN_NAME.test(name ?? "")) ? String.raw(words, ...names) : undefined;
}

function step(sentence: string, command?: string): string {
  return command ? `${sentence}${COMMAND_START}${command}` : `${sentence}.`;
}

function typeOf(owner: Owner | undefined): string {
  return owner && "kind" in owner ? owner.kind.toLowerCase() : "bundles.fleet.cattle.io";
}

function raise(type: string, object: ObjectRef | undefined, field: string, value = 0): string | undefined {
  return kubectl`patch ${type}/${object?.name} -n ${object?.namespace} --type merge -p '{"spec":{"${field}":${String(value + 1)}}}'`;
}

const force = (owner: Owner | undefined): string | undefined =>
  raise(typeOf(owner), owner, "forceSyncGeneration", owner?.forceSyncGeneration);
const edit = (owner: Owner | undefined): string | undefined =>
  kubectl`edit ${typeOf(owner)}/${owner?.name} -n ${owner?.namespace}`;

/** kubectl's arguments that name a deployed resource. Two groups can have kinds of one name. */
function nameOf({ apiVersion, kind, namespace, name }: BadResource): string | undefined {
  const type = [kind.toLowerCase(), ...apiVersion.split("/").slice(0, -1)].join(".");
  return namespace ? kubectl`${type}/${name} -n ${namespace}` : kubectl`${type}/${name}`;
}

export function isAgentBundle(name: string | undefined): boolean {
  return name?.startsWith("fleet-agent-") ?? false;
}

export const failedJob: Step = ({ about, cause }, owner) =>
  about?.job && cause === undefined
    ? step(
        "Read the Job's log",
        kubectl`logs job/${about.job.name} -n ${about.job.namespace} --all-containers --ignore-errors`,
      )
    : step("Fleet will not retry, so push a fix or force an update", force(owner));

export const notAccepted: Step = (_, owner) => step("Correct its spec, or create what the error names", edit(owner));

export const ignoredRevision: Step = (_, owner) =>
  step(
    typeOf(owner) === "gitrepo" ? "Keep one of spec.branch and spec.revision" : "Give it an exact chart version",
    edit(owner),
  );

export const bundleError: Step = ({ about }, owner) =>
  step(
    "Correct the Bundle's options or targets, by its whole error",
    kubectl`get bundles.fleet.cattle.io/${about?.bundle} -n ${owner?.namespace} -o 'jsonpath={.status.conditions}'`,
  );

export const deployError: Step = (_, owner) =>
  step("Push a fix, or mend the cause outside git and force an update", force(owner));

export const failedPoll: Step = ({ message }, owner) =>
  message.includes("executable file not found")
    ? step("Fleet's own image probably lacks that program, so upgrade Fleet")
    : step("Fleet keeps trying, so check the address, the branch or version, and the credentials", edit(owner));

export const stoppedPolling: Step = () =>
  step("Read the log of Fleet's git controller", kubectl`logs deployment/gitjob -n ${FLEET_NAMESPACE}`);

export const notReady: Step = ({ about }) => {
  const resource = about?.resource;
  // That is the message for a resource that has nothing wrong with it.
  if (resource?.error && resource.message === "Resource is current")
    return step(
      "Fleet probably misreads a condition such as Failed=False, so upgrade it, or add that to ignore.conditions in fleet.yaml",
    );
  const name = resource && nameOf(resource);
  return step("Look at it on the cluster, and force an update if it is ready there", name && `describe ${name}`);
};

export const modified: Step = ({ about: { resource, bundle } = {} }, owner) => {
  if (resource?.problem === "missing") return step("Force an update to create it again", force(owner));
  const name = resource && nameOf(resource);
  const remedy = isAgentBundle(bundle)
    ? "This is Fleet's own agent, whose lasting changes belong in the Cluster's spec"
    : resource?.problem === "modified"
      ? "Put it in git or comparePatches"
      : "Probably another tool or Bundle manages it";
  return step(`${remedy}; see on the cluster who wrote it`, name && `get ${name} -o 'jsonpath={..manager}'`);
};

export const failedImport: Step = ({ about }) =>
  step(
    "Check that the kubeconfig in spec.kubeConfigSecret works from the management cluster",
    kubectl`describe ${CLUSTERS}/${about?.cluster?.name} -n ${about?.cluster?.namespace}`,
  );

function agentLog({ agentNamespace }: Cluster): string | undefined {
  return kubectl`logs -l app=fleet-agent -n ${agentNamespace || FLEET_NAMESPACE} --tail 100`;
}

export const silentAgent: Step = ({ about: { cluster } = {} }) => {
  if (!cluster) return step("Switch the agent on in Fleet's settings, or stop targeting its cluster");
  // Fleet can install an agent only where it has the cluster's kubeconfig, and that helps only one that has worked.
  return cluster.isImported && cluster.lastSeen !== undefined
    ? step(
        "If the cluster is up, redeploy its agent",
        raise(CLUSTERS, cluster, "redeployAgentGeneration", cluster.redeployAgentGeneration),
      )
    : step("See on its cluster whether the agent can reach Fleet", agentLog(cluster));
};

export const stalled: Step = ({ about }, owner) => {
  if (about?.job)
    return step(
      "See why the Job's pod does not start or end",
      kubectl`describe pods -l job-name=${about.job.name} -n ${about.job.namespace}`,
    );
  return about?.deletion
    ? step("Check that Fleet's controllers are running", kubectl`get pods -n ${FLEET_NAMESPACE}`)
    : step("Force an update, and if nothing moves, read the logs of Fleet's controllers and agent", force(owner));
};

export const heldRollout: Step = () => step("Mend the unavailable clusters, or change rolloutStrategy");

export const dependency: Step = (_, owner) =>
  step(
    "Mend the Bundle that it waits for, or correct dependsOn in fleet.yaml",
    kubectl`get bundles.fleet.cattle.io -n ${owner?.namespace} --show-labels`,
  );

export const noTargets: Step = (_, owner) =>
  step(
    "Compare its targets with the clusters' names and labels",
    kubectl`get ${CLUSTERS} -n ${owner?.namespace} --show-labels`,
  );

export const missingJob: Step = (_, owner) =>
  step("Check that its paths and the Secrets that it names exist, and then force an update", force(owner));

export const largeStatus: Step = () => step("Split it into several, each with fewer clusters or resources");

export const malformed: Step = () => step("Correct the object, or upgrade fleet-status if Fleet is newer than it");
