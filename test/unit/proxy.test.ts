import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { agentFor, environmentAgent } from "../../functions/lib/kube/proxy/agent.ts";
import { parseProxy, proxyFor } from "../../functions/lib/kube/proxy/environment.ts";
import { cli, DIST, launch, NODE } from "../support/cli.ts";
import { kubeconfigText, scratch, scratchFile, serveHttp } from "../support/loopback.ts";
import { base64, certificate, DOMAIN, httpProxy, serveHttps, socksProxy } from "../support/tls.ts";

// No request is made for these. Each answer is that of Go's http.ProxyFromEnvironment, which kubectl uses.
test.each([
  ["a.example", "", "proxy"],
  ["a.example", "*", "direct"],
  ["a.example", "b.example, A.Example ,", "direct"],
  ["x.a.example", "a.example", "direct"],
  ["xa.example", "a.example", "proxy"],
  ["x.a.example", ".a.example", "direct"],
  ["a.example", ".a.example", "proxy"],
  ["x.a.example", "*.a.example", "direct"],
  ["a.example", "*.a.example", "proxy"],
  ["a.example", "a.example:443", "direct"],
  ["a.example:6443", "a.example:443", "proxy"],
  ["a.example", "b.example a.example", "proxy"],
  ["a.example", "192.0.2.0/24,:443", "proxy"],
  ["192.0.2.7", "192.0.2.0/24", "direct"],
  ["192.0.2.7", "192.0.2.99/24", "direct"],
  ["192.0.2.7", "192.0.2.8/29,192.0.2.0/99,x/8,.2.7,::/0", "proxy"],
  ["192.0.2.7:6443", "192.0.2.7:6443", "direct"],
  ["192.0.2.7:6443", "192.0.2.7:443", "proxy"],
  ["[2001:db8::1]", "2001:db8::/32", "direct"],
  ["[2001:db8::1]", "2001:db8:0::1", "direct"],
  ["[2001:db8::1]:6443", "[2001:db8::1]:6443", "direct"],
  ["[2001:db8::1]", "[2001:db8::1]:6443,0.0.0.0/0", "proxy"],
  ["localhost:6443", "", "direct"],
  ["127.8.0.1", "", "direct"],
  ["[::1]", "", "direct"],
])("https://%s with NO_PROXY=%j: %s", (host, exempt, way) => {
  for (const name of ["NO_PROXY", "no_proxy"]) {
    const proxy = proxyFor(new URL(`https://${host}`), { HTTPS_PROXY: "127.0.0.1:1", [name]: exempt });
    expect(proxy?.href).toBe(way === "proxy" ? "http://127.0.0.1:1/" : undefined);
  }
});

test("HTTP_PROXY is for http:// alone, and HTTPS_PROXY for https://", () => {
  expect(proxyFor(new URL("https://a.example"), { HTTP_PROXY: "http://p" })).toBeUndefined();
  expect(proxyFor(new URL("http://a.example"), { HTTPS_PROXY: "http://s", http_proxy: "http://p" }).host).toBe("p");
});

const AWS = certificate("aws");
const ROLE = { accessKeyId: "dummy-role", secretAccessKey: "dummy", sessionToken: "dummy", expiration: 4102444800000 };
const STS_ANSWER = `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
  <AccessKeyId>dummy-role</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey><SessionToken>dummy</SessionToken>
  <Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`;

const IRSA = { AWS_ROLE_ARN: "arn:aws:iam::123456789012:role/r", AWS_WEB_IDENTITY_TOKEN_FILE: scratchFile("dummy") };
const SSO = {
  HOME: scratch({
    ".aws/config": "[default]\nsso_start_url=start\nsso_region=us-east-1\nsso_account_id=123456789012\nsso_role_name=r",
    // The SHA-1 of the start URL.
    ".aws/sso/cache/2b020927d3c6eb407223a1baa3d6ce3597a3f88d.json":
      '{"accessToken":"dummy","expiresAt":"2100-01-01T00:00:00Z"}',
  }),
};
const CHECK_BUS = `const { EventBridgePublisher } = await import("./infra/daemon/bus.ts");
  await new EventBridgePublisher("bus").checkBus(new AbortController().signal);`;
const READ_SECRET = `const { secretKubeConfig } = await import("./functions/lib/lambda/secret-kubeconfig.ts");
  await secretKubeConfig("s").read().catch((error) => { if (!/no current context/.test(error.message)) throw error; });`;

test.each([
  ["EventBridge and STS", CHECK_BUS, IRSA, httpProxy, ["login", "service"]],
  ["EventBridge and SSO", CHECK_BUS, SSO, httpProxy, ["login", "service"]],
  ["Secrets Manager and STS, by SOCKS5", READ_SECRET, IRSA, socksProxy, ["login", "service"]],
  ["EventBridge, and not an STS that is exempt", CHECK_BUS, IRSA, httpProxy, ["service"]],
])("HTTPS_PROXY holds for %s", async (_, script, identity, startProxy, proxied) => {
  const signers = [];
  const { port } = await serveHttps(AWS, async (request, response) => {
    if ((await text(request)).includes("AssumeRoleWithWebIdentity")) return response.end(STS_ANSWER);
    if (request.url.startsWith("/federation")) return response.end(JSON.stringify({ roleCredentials: ROLE }));
    signers.push(/Credential=([\w-]+)/.exec(request.headers.authorization)[1]);
    return response.end("{}");
  });
  const proxy = await startProxy(port);
  const login = proxied.includes("login") ? `https://login.${DOMAIN}` : `https://127.0.0.1:${port}`;
  const env = {
    ...identity,
    AWS_ACCESS_KEY_ID: "",
    AWS_SECRET_ACCESS_KEY: "",
    AWS_ENDPOINT_URL: `https://service.${DOMAIN}`,
    AWS_ENDPOINT_URL_STS: login,
    AWS_ENDPOINT_URL_SSO: login,
    HTTPS_PROXY: proxy.url,
    NODE_EXTRA_CA_CERTS: AWS.certFile,
  };
  const args = ["--import", "tsx", "--input-type=module", "-e", script];
  const { code, stderr } = await launch(NODE, args, { env }).exited;
  expect(code, stderr).toBe(0);
  expect([proxy.tunnels, signers]).toEqual([proxied.map((name) => `${name}.${DOMAIN}:443`), ["dummy-role"]]);
});

describe("through a proxy", () => {
  const SERVER = certificate("server", `IP:127.0.0.1,IP:::1,DNS:*.${DOMAIN}`);
  const PROXY = certificate("proxy", "IP:127.0.0.1,IP:::1");
  const authorities = scratchFile(SERVER.cert + PROXY.cert);

  /** Each makes one request of `server`. HTTPS_PROXY would leave loopback out, so the kubeconfig names the proxy. */
  const CLIENTS = {
    Kubernetes(server, proxy, env) {
      const cluster = { server, "proxy-url": proxy, "certificate-authority-data": base64(SERVER.cert) };
      return cli(["check", "--kubeconfig", scratchFile(kubeconfigText({ cluster }))], { env });
    },
    AWS: (server, proxy, env) =>
      launch(NODE, ["--import", "tsx", "--input-type=module", "-e", CHECK_BUS], {
        env: { ...env, AWS_ENDPOINT_URL: server, HTTPS_PROXY: proxy },
      }).exited,
  };

  async function reached(client, host, startProxy, place, env) {
    let requests = 0;
    const { port } = await serveHttps(SERVER, (_, response) => {
      requests++;
      response.writeHead(403).end("{}");
    });
    const proxy = await startProxy(port, place);
    const { stderr } = await CLIENTS[client](`https://${host}:${port}`, proxy.url, {
      NODE_EXTRA_CA_CERTS: authorities,
      ...env,
    });
    expect(requests, stderr).toBeGreaterThan(0);
    return proxy.tunnels[0].replace(`:${port}`, "");
  }

  test.each(["[::1]", "127.0.0.1"])("a server at %s is reached", async (host) => {
    expect(await reached("Kubernetes", host, httpProxy)).toBe(host);
  });

  test.each(
    Object.keys(CLIENTS).flatMap((client) => [
      [client, "at an IPv6 address", httpProxy, { host: "::1" }],
      [client, "for SOCKS5 at an IPv6 address", socksProxy, { host: "::1" }],
      [client, "with TLS at an IPv4 address", httpProxy, { tls: PROXY }],
      [client, "with TLS at an IPv6 address", httpProxy, { tls: PROXY, host: "::1" }],
    ]),
  )("the %s client can use one %s", async (client, _, startProxy, place) => {
    expect(await reached(client, `api.${DOMAIN}`, startProxy, place)).toBe(`api.${DOMAIN}`);
  });

  // The server's greeting, and later its session tickets, arrive while the client stands still.
  const BUSY = scratchFile(
    `const tls = require("node:tls"), { connect } = tls;
    const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    tls.connect = (...args) => {
      const socket = connect(...args).once("secureConnect", () => process.nextTick(stall));
      stall();
      return socket;
    };
    require("node:module").syncBuiltinESMExports();`,
    "busy.cjs",
  );

  test.each(
    Object.keys(CLIENTS).flatMap((client) => [
      [client, "HTTP", httpProxy, {}],
      [client, "HTTPS", httpProxy, { tls: PROXY }],
      [client, "SOCKS5", socksProxy, {}],
    ]),
  )("a busy %s client keeps its fresh tunnel by %s", async (client, _, startProxy, place) => {
    const env = { NODE_OPTIONS: `--require ${BUSY}` };
    expect(await reached(client, `api.${DOMAIN}`, startProxy, place, env)).toBe(`api.${DOMAIN}`);
  });

  test.each([
    ["HTTP", httpProxy],
    ["SOCKS5", socksProxy],
  ])("by %s, a certificate for another name is refused", async (_, startProxy) => {
    const proxy = await startProxy((await serveHttps(SERVER)).port);
    const { stderr } = await CLIENTS.Kubernetes("https://other.invalid", proxy.url);
    expect(stderr).toContain("ERR_TLS_CERT_ALTNAME_INVALID");
  });

  const get = async (url, options) => {
    const [response] = await once((url.startsWith("https:") ? https : http).get(url, options), "response");
    return text(response);
  };

  test.each([
    ["HTTP", httpProxy],
    ["SOCKS5", socksProxy],
  ])("by %s, an answer may take longer than an idle connection lasts", async (_, startProxy) => {
    const { server, port } = await serveHttps(SERVER);
    const url = new URL(`https://api.${DOMAIN}`);
    const agent = agentFor(url, parseProxy("it", (await startProxy(port)).url), { ca: SERVER.cert });
    const request = https.get(url, { agent });
    const [[{ socket: tunnel }], [, response]] = await Promise.all([once(request, "proxy"), once(server, "request")]);
    for (const socket of [tunnel, request.socket]) socket.emit("timeout");
    response.end("late");
    expect(await text((await once(request, "response"))[0])).toBe("late");
  });

  test("environmentAgent chooses for each request, keeps its connections, and fails on a refusal", async () => {
    const { port } = await serveHttps(SERVER, (_, response) => response.end("secure"));
    const plain = await serveHttp((_, response) => response.end("plain"));
    const [proxy, refusing] = [await httpProxy(port), await serveHttp()];
    refusing.server.on("connect", (_, socket) => socket.end("HTTP/1.1 403 Forbidden\r\n\r\n"));
    for (const [name, value] of Object.entries({ HTTPS_PROXY: proxy.url, HTTP_PROXY: refusing.url, NO_PROXY: "," })) {
      vi.stubEnv(name, value);
    }
    onTestFinished(() => vi.unstubAllEnvs());
    const options = { agent: environmentAgent(), ca: SERVER.cert };

    for (const url of [`https://a.${DOMAIN}`, `https://a.${DOMAIN}`, `https://127.0.0.1:${port}`]) {
      expect(await get(url, options)).toBe("secure");
    }
    expect(await get(plain.url, options)).toBe("plain");
    expect(proxy.tunnels).toEqual([`a.${DOMAIN}:443`]);
    await expect(get(`http://a.${DOMAIN}`, options)).rejects.toThrow("the proxy answered 403");
  });
});

test("no bundle holds hpagent, which the Kubernetes client imports", () => {
  const bundles = readdirSync(DIST, { recursive: true }).filter((file) => file.endsWith(".js"));
  const holding = (words) => bundles.filter((file) => readFileSync(join(DIST, file), "utf8").includes(words));
  expect(holding("the proxy answered")).toContain("fleet-status.js");
  expect(holding("Bad response: ")).toEqual([]);
});
