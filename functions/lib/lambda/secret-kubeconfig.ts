import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { codeOf, Problem } from "../errors.ts";
import {
  contextIn,
  type KubeContext,
  type Kubeconfig,
  type KubeconfigSource,
  parseKubeconfig,
} from "../kube/auth/kubeconfig.ts";
import { throughProxy } from "../proxy/aws.ts";

const REQUEST_DEADLINE_MS = 10_000;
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
  // Only its own region has a secret, and the SDK does not look at the ARN.
  const region = secretId.startsWith("arn:") ? secretId.split(":")[3] : undefined;
  const client = new SecretsManagerClient({ ...throughProxy(), ...(region && { region }) });
  const read = async (): Promise<KubeContext> => {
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
  return { read, keepMs: KEEP_MS };
}
