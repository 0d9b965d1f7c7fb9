import { KubeClient } from "../../functions/lib/kube/client.ts";
import { HttpTransport } from "../../functions/lib/kube/http-transport.ts";
import type { ClusterFlags } from "./flags.ts";
import { kubeconfigSource } from "./kubeconfig.ts";

/** Fails, with the cause, unless the cluster answers. */
export async function connect(flags: Omit<ClusterFlags, "namespace">, signal: AbortSignal): Promise<KubeClient> {
  const client = new KubeClient(new HttpTransport(kubeconfigSource(flags)));
  await client.ping(signal);
  return client;
}
