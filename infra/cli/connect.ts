import { HttpTransport } from "../../functions/lib/kube/http-transport.ts";
import { Cluster } from "../../functions/lib/pass/cluster.ts";
import type { ClusterFlags } from "./flags.ts";
import { kubeconfigSource } from "./kubeconfig.ts";

/** Fails, with the cause, unless the cluster answers. */
export async function connect(flags: ClusterFlags, signal: AbortSignal): Promise<Cluster> {
  const cluster = new Cluster(new HttpTransport(kubeconfigSource(flags)));
  await cluster.client.ping(signal);
  return cluster;
}
