import { cpSync } from "node:fs";
import { join } from "node:path";
import { loadAll } from "js-yaml";
import { THIS_MACHINE } from "../../infra/sandbox/binaries.ts";
import { condaPrograms } from "../../infra/sandbox/conda.ts";
import { until } from "../../infra/sandbox/until.ts";
import { launch, ROOT, succeed } from "../support/cli.ts";
import { tokenFor } from "../support/control-plane.ts";
import { scratch } from "../support/loopback.ts";
import * as make from "../support/objects.ts";

const PACKAGES = [
  "kubernetes-helm=4.2.0",
  "nodejs=24",
  "moto=5.1.22",
  "flask",
  "flask-cors",
  "jsonpath-ng",
  "cfn-lint",
];
const bin = await condaPrograms(PACKAGES, THIS_MACHINE);

export const [HELM, NODE_24, MOTO] = ["helm", "node", "moto_server"].map((name) => join(bin, name));
export const CHART = `${ROOT}infra/chart`;
export const RELEASE_NAMESPACE = "fleet-status";

const HOME = scratch();
const settings = (values) => Object.entries(values).map(([key, value]) => `--set-json=${key}=${JSON.stringify(value)}`);

export function helmTemplate(values = {}, ...args) {
  return launch(HELM, ["template", "fleet-status", CHART, "-n", RELEASE_NAMESPACE, ...settings(values), ...args], {
    env: { HOME },
  }).exited;
}

export async function rendered(values, ...args) {
  const { code, stdout, stderr } = await helmTemplate(values, ...args);
  if (code !== 0) throw new Error(stderr);
  return loadAll(stdout).filter(Boolean);
}

export const named = (objects, kind, name = "") =>
  objects.find((one) => one.kind === kind && one.metadata.name.endsWith(name));

/** Installs a chart, or upgrades its release. Returns what its pod would be started with, and its identities' tokens. */
export async function installChart(sandbox, values, { chart = CHART, flags = [] } = {}) {
  const { admin } = sandbox;
  // The pod must pass the strictest Pod Security level; a warning is all that a server without controllers can give.
  const labels = { "pod-security.kubernetes.io/warn": "restricted" };
  await admin.exchange("POST", "/api/v1/namespaces", { metadata: { name: RELEASE_NAMESPACE, labels } });
  const place = ["-n", RELEASE_NAMESPACE, "--kubeconfig", sandbox.kubeconfig(sandbox.tokens.admin)];
  const args = ["upgrade", "--install", "fleet-status", chart, ...place, ...flags, ...settings(values)];
  const { code, stderr } = await launch(HELM, args, { env: { HOME } }).exited;
  if (code !== 0 || stderr !== "") throw new Error(`helm: ${stderr}`);

  const deployment = await admin.request(
    "GET",
    `/apis/apps/v1/namespaces/${RELEASE_NAMESPACE}/deployments/fleet-status`,
  );
  const { serviceAccountName, containers } = deployment.spec.template.spec;
  const podToken = await tokenFor(admin, RELEASE_NAMESPACE, serviceAccountName);
  const podArgs = [
    // Outside a pod, its address would be every one of this machine's.
    ...containers[0].args.filter((arg) => !arg.startsWith("--listen")),
    "--kubeconfig",
    sandbox.kubeconfig(podToken),
  ];
  const writes = !serviceAccountName.endsWith("-monitor");
  const functionsToken = writes ? await tokenFor(admin, RELEASE_NAMESPACE, "fleet-status-functions") : undefined;
  return { podArgs, podToken, functionsToken, image: containers[0].image };
}

/** The server loads a new policy within a second or so. */
export function untilPolicyHolds(functions) {
  const path = "/api/v1/namespaces/default?dryRun=All";
  return until("the policy", async () =>
    JSON.stringify(await functions("PATCH", path, { metadata: { labels: { a: "b" } } })).includes("denied request"),
  );
}

/** A Cluster whose status says that its one deployment is not ready, though it is. */
export function staleCluster(workspace, name) {
  const namespace = make.clusterNamespace(workspace, name);
  const status = { namespace, display: { readyBundles: "0/1" }, summary: { desiredReady: 1, modified: 1 } };
  const cluster = make.fleetObject("Cluster", workspace, name, { status });
  return {
    objects: [
      make.namespace(namespace),
      make.bundleDeployment({ workspace, cluster: name, bundle: `${name}-app`, resources: 1 }),
      cluster,
    ],
    readyBundles: async (admin) => (await admin.get(cluster)).status.display.readyBundles,
  };
}

/** Runs `osls` on a copy of the service, so that tests do not share its output folder. */
export function serviceCopy() {
  const cwd = scratch();
  for (const path of ["serverless.yml", "infra/aws", "dist"]) cpSync(ROOT + path, join(cwd, path), { recursive: true });
  const options = (env) => ({ cwd, env: { HOME, ...env } });
  const osls = `${ROOT}node_modules/.bin/osls`;
  return {
    output: join(cwd, ".serverless"),
    folder: cwd,
    succeed: (args, env) => succeed(osls, args, options(env)),
    attempt: (args, env) => launch(osls, args, options(env)).exited,
  };
}

export const params = (values) => Object.entries(values).map(([name, value]) => `--param=${name}=${value}`);

/** What CloudFormation makes of a value, given the text of each reference. */
export function evaluated(value, references) {
  const lookUp = (name) => {
    if (!(name in references)) throw new Error(`no value for ${name}`);
    return references[name];
  };
  if (typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map((one) => evaluated(one, references));
  if (value.Ref) return lookUp(value.Ref);
  if (value["Fn::GetAtt"]) return lookUp(value["Fn::GetAtt"].join("."));
  if (value["Fn::Sub"]) return value["Fn::Sub"].replace(/\$\{(.+?)\}/g, (_, name) => lookUp(name));
  if (value["Fn::Join"]) return evaluated(value["Fn::Join"][1], references).join(value["Fn::Join"][0]);
  return Object.fromEntries(Object.entries(value).map(([key, one]) => [key, evaluated(one, references)]));
}
