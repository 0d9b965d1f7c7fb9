import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { Problem } from "../../functions/lib/errors.ts";
import type { KubeConfigSource } from "../../functions/lib/kube/credentials.ts";
import { KubeConfig, loadKubeConfig } from "../../functions/lib/kube/kubeconfig.ts";
import type { ClusterFlags } from "./flags.ts";

function kubeconfigFiles({ kubeconfig }: ClusterFlags): string[] {
  if (kubeconfig !== undefined) return [kubeconfig];
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  if (listed.length === 0) return [join(homedir(), ".kube", "config")].filter((file) => existsSync(file));
  // kubectl passes over the missing ones. If all are, that is an error here, never a reason to use another cluster.
  return listed.some((file) => existsSync(file)) ? listed.filter((file) => existsSync(file)) : listed;
}

/** Merges as kubectl does, where the first file wins. The library lets the last win, which could pick another cluster. */
export function resolveKubeConfig(flags: ClusterFlags): KubeConfig {
  const configs = kubeconfigFiles(flags).map((file) => loadKubeConfig(file, (config) => config.loadFromFile(file)));
  if (configs.length === 0) {
    if (!process.env.KUBERNETES_SERVICE_HOST)
      throw new Problem("no kubeconfig found; pass --kubeconfig or set KUBECONFIG");
    configs.push(loadKubeConfig("of this pod", (config) => config.loadFromCluster()));
  }

  const merged = new KubeConfig();
  merged.loadFromOptions({
    clusters: configs.flatMap(({ clusters }) => clusters),
    users: configs.flatMap(({ users }) => users),
    contexts: configs.flatMap(({ contexts }) => contexts),
    currentContext: flags.context ?? configs.find(({ currentContext }) => currentContext)?.currentContext,
  });
  if (merged.getContextObject(merged.currentContext)) return merged;
  const cause = merged.currentContext ? `has no context "${merged.currentContext}"` : "has no current context";
  const names = merged.contexts.map(({ name }) => name).join(", ");
  throw new Problem(`the kubeconfig ${cause}; ${names ? `pass --context with one of: ${names}` : "it defines none"}`);
}

export function kubeconfigSource(flags: ClusterFlags): KubeConfigSource {
  return async () => resolveKubeConfig(flags);
}
