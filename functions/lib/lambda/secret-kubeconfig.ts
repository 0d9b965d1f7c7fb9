import { Problem } from "../errors.ts";
import {
  contextIn,
  type KubeContext,
  type Kubeconfig,
  type KubeconfigSource,
  parseKubeconfig,
} from "../kube/auth/kubeconfig.ts";
import { secretReader } from "./secret.ts";

const KEEP_MS = 10 * 60_000;

/** Whoever can write the secret must not thereby run code in the function, read its files or intercept its calls. */
function dangerIn({ users, clusters }: Kubeconfig): string | undefined {
  if (users.some(({ user }) => user.exec || user["auth-provider"]))
    return "would run a program (exec or auth-provider)";
  if (clusters.some(({ cluster }) => cluster["insecure-skip-tls-verify"] || !cluster.server.startsWith("https://"))) {
    return "would turn off TLS checks";
  }
  const readsFiles =
    users.some(
      ({ user }) => user["client-certificate"] || user["client-key"] || user.tokenFile || user["token-file"],
    ) || clusters.some(({ cluster }) => cluster["certificate-authority"]);
  return readsFiles ? "refers to files" : undefined;
}

export function vettedKubeConfig(secretId: string, source: string): KubeContext {
  const config = parseKubeconfig(`in the secret "${secretId}"`, source);
  const danger = dangerIn(config);
  if (danger) {
    throw new Problem(
      `the kubeconfig in the secret "${secretId}" ${danger}; store one with certificate-authority-data and an inline token or certificate`,
    );
  }
  if (!config.contexts.some(({ name }) => name === config["current-context"])) {
    throw new Problem(`the kubeconfig in the secret "${secretId}" has no current context; store one that has`);
  }
  return contextIn(config, config["current-context"]);
}

export function secretKubeConfig(secretId: string): KubeconfigSource {
  const read = secretReader(secretId);
  return { read: async () => vettedKubeConfig(secretId, (await read()).text), keepMs: KEEP_MS };
}
