import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { codeOf, Problem } from "../errors.ts";
import { throughProxy } from "../kube/proxy/aws.ts";

const REQUEST_DEADLINE_MS = 10_000;

export interface Secret {
  readonly text: string;
  /** When this version was stored. */
  readonly writtenAt: number;
}

/** Takes the name or ARN of a secret in Secrets Manager. */
export function secretReader(secretId: string): () => Promise<Secret> {
  // A secret must be read from its own region, and the SDK does not take that from the ARN.
  const region = secretId.startsWith("arn:") ? secretId.split(":")[3] : undefined;
  const client = new SecretsManagerClient({ ...throughProxy(), ...(region && { region }) });
  return async () => {
    const { SecretString, SecretBinary, CreatedDate } = await client
      .send(new GetSecretValueCommand({ SecretId: secretId }), {
        abortSignal: AbortSignal.timeout(REQUEST_DEADLINE_MS),
      })
      .catch((error: Error) => {
        throw new Problem(
          `cannot read the secret "${secretId}" (${codeOf(error) ?? error.name}); check its name, and the network path to Secrets Manager`,
        );
      });
    return { text: SecretString ?? new TextDecoder().decode(SecretBinary), writtenAt: CreatedDate?.getTime() ?? 0 };
  };
}
