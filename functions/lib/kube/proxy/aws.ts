import type http from "node:http";
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { environmentAgent } from "./agent.ts";

interface AwsClientOptions {
  readonly requestHandler: { httpAgent: http.Agent; httpsAgent: http.Agent };
  readonly credentialDefaultProvider: typeof defaultProvider;
}

/** Has an AWS client, and the calls to STS and SSO that find its credentials, honour HTTPS_PROXY and NO_PROXY. */
export function throughProxy(): AwsClientOptions {
  const agent = environmentAgent();
  const requestHandler = { httpAgent: agent, httpsAgent: agent };
  return {
    requestHandler,
    credentialDefaultProvider: (init) => defaultProvider({ ...init, clientConfig: { requestHandler } }),
  };
}
