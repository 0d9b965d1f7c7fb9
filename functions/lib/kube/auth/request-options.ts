import http from "node:http";
import type https from "node:https";
import { isIP } from "node:net";
import { checkServerIdentity, createSecureContext } from "node:tls";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { codeOf, Problem } from "../../errors.ts";
import { agentFor } from "../proxy/agent.ts";
import { type KubeContext, takesCredential, type UserEntry } from "./kubeconfig.ts";

export interface RequestOptions {
  readonly headers: http.OutgoingHttpHeaders;
  readonly auth?: string;
  readonly agent: http.Agent;
}

/** The headers and a new keep-alive agent for a context whose files are read in and whose plugin has run. */
export async function requestOptions({ cluster, user }: KubeContext, proxy: URL | undefined): Promise<RequestOptions> {
  const server = new URL(cluster.server);
  const serverName = cluster["tls-server-name"];
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name: "cluster",
      server: server.href,
      caData: cluster["certificate-authority-data"],
      skipTLSVerify: cluster["insecure-skip-tls-verify"] || server.protocol === "http:",
      tlsServerName: isIP(serverName) ? undefined : serverName,
    },
    {
      name: "user",
      ...(takesCredential(cluster) && {
        token: user.token,
        username: user.username,
        password: user.password,
        certData: user["client-certificate-data"],
        keyData: user["client-key-data"],
        authProvider: user["auth-provider"],
      }),
    },
  );

  const headers = { ...impersonation(user), ...(!cluster["disable-compression"] && { "accept-encoding": "gzip" }) };
  const options: https.RequestOptions = { headers };
  try {
    await config.applyToHTTPSOptions(options);
    // Validate now, to blame the kubeconfig. Thrown from a request, the same errors would look like our bugs.
    for (const [name, value] of Object.entries(headers)) http.validateHeaderValue(name, String(value));
    if (options.cert) createSecureContext({ cert: options.cert, key: options.key });
  } catch (error) {
    // The library's own messages can quote a token.
    throw new Problem(
      `cannot load the kubeconfig's credentials (${codeOf(error) ?? "its auth-provider failed"}); ` +
        'check that "kubectl get namespaces" works with this kubeconfig',
    );
  }

  const { ca, cert, key, rejectUnauthorized = true, servername } = options;
  const agent = agentFor(server, proxy, {
    ca,
    cert,
    key,
    rejectUnauthorized,
    servername,
    // TLS cannot send an address as a server name, but the certificate can still be checked against it.
    ...(isIP(serverName) && { checkServerIdentity: (_, peer) => checkServerIdentity(serverName, peer) }),
  });
  return { headers, agent, ...(options.auth && { auth: options.auth }) };
}

function impersonation(user: UserEntry): http.OutgoingHttpHeaders {
  const extras = Object.entries(user["as-user-extra"] ?? {});
  const headers: [string, string[]][] = [
    ["impersonate-user", [user.as]],
    ["impersonate-uid", [user["as-uid"]]],
    ["impersonate-group", user["as-groups"]],
    ...extras.map(([key, values]): [string, string[]] => [`impersonate-extra-${headerSafe(key)}`, values]),
  ];
  // Node sends each character of a header as one byte, and the server reads them as UTF-8.
  const bytes = (value: string): string => Buffer.from(value).toString("latin1");
  return Object.fromEntries(
    headers.filter(([, values]) => values.some(Boolean)).map(([name, values]) => [name, values.map(bytes)]),
  );
}

function headerSafe(key: string): string {
  return encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
}
