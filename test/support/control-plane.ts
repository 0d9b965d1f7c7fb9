import { existsSync, readFileSync } from "node:fs";
import { loadAll } from "js-yaml";
import pMap from "p-map";
import { HttpTransport } from "../../functions/lib/kube/http-transport.ts";
import { kubeconfigSource } from "../../infra/cli/kubeconfig.ts";
import { capiCrd, FLEET_CRDS, installCrds } from "../../infra/sandbox/crds.ts";
import { Sandbox } from "../../infra/sandbox/sandbox.ts";
import { play } from "../../infra/sandbox/story.ts";
import { ROOT } from "./cli.ts";

const REAL_CRDS = process.env.REAL_CRDS ?? `${ROOT}../shared/crds`;

export const hasRealCrds = existsSync(REAL_CRDS);

function realCrds(name) {
  return loadAll(readFileSync(`${REAL_CRDS}/${name}.yaml`, "utf8")).filter(
    (one) => one?.kind === "CustomResourceDefinition",
  );
}

/** Our CRDs, less what an older Fleet lacks. */
function ourFleetCrds(version) {
  const minor = Number(version.split(".")[1]);
  const crds = structuredClone(FLEET_CRDS.filter(({ spec }) => minor >= 13 || spec.names.kind !== "HelmOp"));
  if (minor < 12)
    for (const { spec } of crds) spec.versions[0].schema.openAPIV3Schema.properties.status.properties = {};
  return crds;
}

export const fleetCrds = (version = "0.16.1") => (hasRealCrds ? realCrds(`fleet-v${version}`) : ourFleetCrds(version));

/** With the counter that Fleet's pull request 5549 adds. */
export function fleetCrdsThatCountWaiting() {
  if (hasRealCrds) return realCrds("fleet-pr5549");
  const crds = structuredClone(FLEET_CRDS);
  const summary = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  for (const { spec } of crds) {
    const { properties } = spec.versions[0].schema.openAPIV3Schema.properties.status;
    properties.summary = { ...summary, properties: { waitingForDependency: { type: "integer" } } };
  }
  return crds;
}

export function capiCrds(version = "v1beta2") {
  return hasRealCrds ? realCrds(`cluster-api-${version === "v1beta2" ? "v1.13.5" : "v1.10.10"}`) : [capiCrd(version)];
}

export async function startSandbox(crds = [...fleetCrds(), ...capiCrds()]) {
  const sandbox = await Sandbox.start();
  await installCrds(sandbox.admin, crds);
  return sandbox;
}

export function transportTo(sandbox, token) {
  const kubeconfig = sandbox.kubeconfig(token);
  return new HttpTransport(kubeconfigSource({ kubeconfig }));
}

/** Namespaces first, then the rest. */
export async function createAll(admin, objects) {
  for (const batch of [
    objects.filter(({ kind }) => kind === "Namespace"),
    objects.filter(({ kind }) => kind !== "Namespace"),
  ]) {
    await pMap(batch, (object) => admin.create(object), { concurrency: 8 });
  }
}

export async function tokenFor(admin, namespace, account) {
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
  return (await admin.request("POST", path, { spec: {} })).status.token;
}

/** Returns a function that gives a user's requests from now on. A request is logged before it is served. */
export function audit(sandbox, user = "fleet-status", stage = "RequestReceived") {
  let offset = readFileSync(sandbox.auditLog).lastIndexOf("\n") + 1;
  let events = [];
  return () => {
    const log = readFileSync(sandbox.auditLog);
    const end = log.lastIndexOf("\n") + 1;
    const lines = log.toString("utf8", offset, end).split("\n").slice(0, -1);
    offset = end;
    events = events.concat(
      lines.map((line) => JSON.parse(line)).filter((event) => event.stage === stage && event.user.username === user),
    );
    return events;
  };
}

export const isWrite = ({ verb }) => !["get", "list", "watch"].includes(verb);

/** Plays a story, and returns the values that the server showed after each step. */
export async function valuesIn(admin, story) {
  const values = [];
  for await (const { after } of play(admin, story)) values.push(after);
  return values;
}

export const expectedIn = (story) => story.steps.map(({ expected }) => expected);
