import { existsSync, readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve, sep } from "node:path";
import { codeOf, Problem } from "../../functions/lib/errors.ts";
import {
  clusterSchema,
  contextIn,
  type KubeContext,
  type Kubeconfig,
  type KubeconfigSource,
  parseKubeconfig,
  unreadableKubeconfig,
  userSchema,
} from "../../functions/lib/kube/auth/kubeconfig.ts";
import type { ClusterFlags } from "./flags.ts";

/** As often as client-go rereads a rotating token file. */
const KEEP_MS = 60_000;
const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** Finds the cluster as kubectl does, once. A reload keeps that context, even if the current one has changed. */
export function kubeconfigSource(flags: ClusterFlags): KubeconfigSource {
  let read: (() => KubeContext) | undefined;
  return {
    keepMs: KEEP_MS,
    async read() {
      read ??= choose(flags);
      return read();
    },
  };
}

function choose({ kubeconfig, context }: ClusterFlags): () => KubeContext {
  const named = kubeconfig === undefined ? listedFiles() : [kubeconfig];
  const files = named.length > 0 ? named : [join(homedir(), ".kube", "config")].filter((file) => existsSync(file));
  const first = files.map(readKubeconfig);
  if (named.length === 0 && !context && first.every(({ contexts }) => contexts.length === 0)) return ofThisPod;

  const name = context || merged(first)["current-context"];
  const user = userOf(first, name);
  return () => {
    const configs = files.map(readKubeconfig);
    const found = contextIn(merged(configs), name);
    // Another user's credential may well be another cluster's.
    if (userOf(configs, name) === user) return found;
    throw new Problem(
      `the kubeconfig's context "${name}" now names another user; restore it, or restart to use that one`,
    );
  };
}

function listedFiles(): string[] {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  // kubectl passes over the missing ones. If all are, that is an error here, never a reason to use another cluster.
  return listed.some((file) => existsSync(file)) ? listed.filter((file) => existsSync(file)) : listed;
}

/** Identifies a context's user by its name, and by the first file that defines that name. */
function userOf(configs: readonly Kubeconfig[], context: string): string {
  const user = merged(configs).contexts.find(({ name }) => name === context)?.context.user;
  return `${configs.findIndex(({ users }) => users.some(({ name }) => name === user))} ${user}`;
}

/** The first file to set a value or define a name wins. */
function merged(configs: readonly Kubeconfig[]): Kubeconfig {
  return {
    "current-context": configs.map((config) => config["current-context"]).find(Boolean) ?? "",
    clusters: configs.flatMap(({ clusters }) => clusters),
    users: configs.flatMap(({ users }) => users),
    contexts: configs.flatMap(({ contexts }) => contexts),
  };
}

/** Its paths are relative to its own folder. */
function readKubeconfig(file: string): Kubeconfig {
  const config = parseKubeconfig(file, textOf(file));
  const absolute = (path: string): string => path && resolve(dirname(file), path);
  for (const { cluster } of config.clusters)
    cluster["certificate-authority"] = absolute(cluster["certificate-authority"]);
  for (const { user } of config.users) {
    for (const key of ["client-certificate", "client-key", "tokenFile"] as const) user[key] = absolute(user[key]);
    // A bare name is looked up in PATH.
    if (user.exec?.command.includes(sep)) user.exec.command = absolute(user.exec.command);
  }
  return config;
}

function textOf(file: string): string {
  try {
    const bytes = readFileSync(file);
    // Windows PowerShell's `>` writes UTF-16.
    return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
  } catch (error) {
    throw unreadableKubeconfig(file, codeOf(error));
  }
}

function ofThisPod(): KubeContext {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!host || !port) throw new Problem("no kubeconfig found; pass --kubeconfig or set KUBECONFIG");
  return {
    cluster: clusterSchema.parse({
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      "certificate-authority": `${SERVICE_ACCOUNT}/ca.crt`,
    }),
    user: userSchema.parse({ tokenFile: `${SERVICE_ACCOUNT}/token` }),
  };
}
