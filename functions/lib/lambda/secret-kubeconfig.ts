import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { codeOf, Problem } from "../errors.ts";
import type { KubeConfigSource } from "../kube/credentials.ts";
import { type KubeConfig, loadKubeConfig } from "../kube/kubeconfig.ts";

const REQUEST_DEADLINE_MS = 10_000;

/** Whoever can write the secret must not thereby run code in the function, read its files or intercept its calls. */
function dangerIn(config: KubeConfig, source: string): string | undefined {
  const { users, clusters } = config;
  if (users.some((user) => user.exec || user.authProvider)) return "would run a program (exec or auth-provider)";
  if (clusters.some((cluster) => cluster.skipTLSVerify || !cluster.server.startsWith("https://"))) {
    return "would turn off TLS checks";
  }
  // A token that is not in the text came from a file.
  const readsFiles =
    users.some((user) => user.certFile || user.keyFile || (user.token && !source.includes(user.token))) ||
    clusters.some((cluster) => cluster.caFile);
  return readsFiles ? "refers to files" : undefined;
}

export function vettedKubeConfig(secretId: string, source: string): KubeConfig {
  const config = loadKubeConfig(`in the secret "${secretId}"`, (empty) => empty.loadFromString(source));
  const danger = dangerIn(config, source);
  if (danger) {
    throw new Problem(
      `the kubeconfig in the secret "${secretId}" ${danger}; store one with certificate-authority-data and an inline token or certificate`,
    );
  }
  return config;
}

/** The caller keeps what this returns, and asks again after a 401. */
export function secretKubeConfig(secretId: string): KubeConfigSource {
  const client = new SecretsManagerClient();
  return async () => {
    const { SecretString, SecretBinary } = await client
      .send(new GetSecretValueCommand({ SecretId: secretId }), {
        abortSignal: AbortSignal.timeout(REQUEST_DEADLINE_MS),
      })
      .catch((error: Error) => {
        throw new Problem(
          `cannot read the secret "${secretId}" (${codeOf(error) ?? error.name}); check its name, and the network path to Secrets Manager`,
        );
      });
    return vettedKubeConfig(secretId, SecretString ?? new TextDecoder().decode(SecretBinary));
  };
}
