import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { proxyFor } from "../../functions/lib/proxy/environment.ts";
import { launch } from "../support/cli.ts";
import { scratch, scratchFile } from "../support/loopback.ts";
import { certificate, DOMAIN, httpProxy, serveHttps, socksProxy } from "../support/tls.ts";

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
const CHECK_BUS = `const { EventBridgePublisher } = await import("./infra/daemon/forwarder/eventbridge.ts");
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
  const { code, stderr } = await launch(process.execPath, args, { env }).exited;
  expect(code, stderr).toBe(0);
  expect([proxy.tunnels, signers]).toEqual([proxied.map((name) => `${name}.${DOMAIN}:443`), ["dummy-role"]]);
});
