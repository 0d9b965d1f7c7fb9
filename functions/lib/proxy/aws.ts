import http from "node:http";
import https from "node:https";
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { Agent, type AgentConnectOpts } from "agent-base";
import { HttpProxyAgent, HttpsProxyAgent } from "hpagent";
import { SocksProxyAgent } from "socks-proxy-agent";
import { proxyFor } from "./environment.ts";

/** The SDK's own. */
const POOL = { keepAlive: true, maxSockets: 50 };

/** Chooses for each host, since NO_PROXY can name STS and not EventBridge, as with a VPC endpoint. */
class EnvironmentAgent extends Agent {
  readonly #agents = new Map<string, http.Agent>();

  override connect(request: http.ClientRequest, { secureEndpoint, port }: AgentConnectOpts): http.Agent {
    const target = new URL(`${secureEndpoint ? "https" : "http"}://${request.getHeader("host")}`);
    target.port = String(port);
    const agent = this.#agents.get(target.origin) ?? agentFor(proxyFor(target), secureEndpoint);
    this.#agents.set(target.origin, agent);
    return agent;
  }
}

function agentFor(proxy: URL | undefined, secure: boolean): http.Agent {
  if (!proxy) return new (secure ? https : http).Agent(POOL);
  if (proxy.protocol === "socks5h:") return new SocksProxyAgent(proxy, POOL);
  return new (secure ? HttpsProxyAgent : HttpProxyAgent)({ ...POOL, proxy });
}

interface AwsClientOptions {
  readonly requestHandler: { httpAgent: http.Agent; httpsAgent: http.Agent };
  readonly credentialDefaultProvider: typeof defaultProvider;
}

/** Has an AWS client, and the calls to STS and SSO that find its credentials, honour HTTPS_PROXY and NO_PROXY. */
export function throughProxy(): AwsClientOptions {
  const agent = new EnvironmentAgent(POOL);
  const requestHandler = { httpAgent: agent, httpsAgent: agent };
  return {
    requestHandler,
    credentialDefaultProvider: (init) => defaultProvider({ ...init, clientConfig: { requestHandler } }),
  };
}
