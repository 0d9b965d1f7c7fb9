import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { isIPv6, type Socket } from "node:net";
import { Agent, type AgentConnectOpts } from "agent-base";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";
import { proxyFor } from "./environment.ts";

/** The timeout closes idle connections, and ends a wait for a proxy's answer. It never ends a request. */
const POOL = { keepAlive: true, timeout: 30_000 };

/** The proxy would not open a tunnel, so the server was not asked. */
export class ProxyRefusal extends Error {
  override readonly name = "ProxyRefusal";
}

class TunnelAgent extends HttpsProxyAgent<string> {
  override async connect(request: http.ClientRequest, options: AgentConnectOpts): Promise<Socket> {
    let status = 200;
    request.once("proxyConnect", ({ statusCode }: { statusCode: number }) => {
      status = statusCode;
    });
    const socket = await super.connect(request, options).finally(() => {
      // The library would pass this off as the server's answer, where a 403 or 404 means something else.
      if (status !== 200) throw new ProxyRefusal(`the proxy answered ${status}`);
    });
    return options.secureEndpoint ? afterHandshake(socket) : socket;
  }
}

class SocksAgent extends SocksProxyAgent {
  override async connect(request: http.ClientRequest, options: AgentConnectOpts): Promise<Socket> {
    const socket = await super.connect(request, options);
    return options.secureEndpoint ? afterHandshake(socket) : socket;
  }
}

/** Node 24.24 drops a socket that has unread bytes as a request gets it, even if they are the server's TLS greeting. */
async function afterHandshake(socket: Socket): Promise<Socket> {
  const giveUp = (): void => {
    socket.destroy(Object.assign(new Error("the TLS handshake timed out"), { code: "ETIMEDOUT" }));
  };
  await once(socket.setTimeout(POOL.timeout, giveUp), "secureConnect");
  return socket.off("timeout", giveUp);
}

/** A keep-alive agent for one server. `options` hold for that server, and not for a proxy that has TLS of its own. */
export function agentFor(server: URL, proxy: URL | undefined, options: https.AgentOptions = {}): http.Agent {
  if (!proxy) return new (server.protocol === "https:" ? https : http).Agent({ ...POOL, ...options });
  // Given a timeout of its own, the SOCKS library would end a quiet watch.
  const agent =
    proxy.protocol === "socks5h:" ? new SocksAgent(proxy, { keepAlive: true }) : new TunnelAgent(proxy, POOL);
  Object.assign(agent.options, POOL, options);
  agent.protocol = server.protocol;
  return agent;
}

/** Chooses for each host, since NO_PROXY can name STS and not EventBridge, as with a VPC endpoint. */
class EnvironmentAgent extends Agent {
  readonly #agents = new Map<string, http.Agent>();

  override connect(_request: http.ClientRequest, { secureEndpoint, host = "", port }: AgentConnectOpts): http.Agent {
    const server = new URL(`${secureEndpoint ? "https" : "http"}://${isIPv6(host) ? `[${host}]` : host}:${port}`);
    const agent = this.#agents.get(server.origin) ?? agentFor(server, proxyFor(server));
    this.#agents.set(server.origin, agent);
    return agent;
  }
}

/** A keep-alive agent for `node:http` and `node:https` alike, which honours HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
export function environmentAgent(): http.Agent {
  return new EnvironmentAgent({ keepAlive: true });
}
