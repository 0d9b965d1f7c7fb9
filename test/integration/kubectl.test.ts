import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { controlPlaneBinaries } from "../../infra/sandbox/binaries.ts";
import { EXECUTABLE, launch, NODE } from "../support/cli.ts";
import { kubeconfigText, scratch, serveHttp } from "../support/loopback.ts";
import { base64, certificate, DOMAIN, httpProxy, serveHttps, socksProxy } from "../support/tls.ts";

// The real kubectl and we get the same files and environment. A server notes who came and by which way.

const KUBECTL = join(await controlPlaneBinaries(), "kubectl");
const SERVER = certificate("server");
const ALICE = certificate("alice");
const HOST = `kube.${DOMAIN}`;
const V1 = "client.authentication.k8s.io/v1";

function visitOf({ url, headersDistinct, socket }) {
  const headers = Object.entries(headersDistinct).filter(([name]) => /^(authorization|impersonate-)/.test(name));
  return {
    prefix: url.replace(/\/(api|version)(\?.*)?$/, ""),
    serverName: socket.servername || undefined,
    certificate: socket.getPeerCertificate?.().subject?.CN,
    gzip: "accept-encoding" in headersDistinct,
    ...Object.fromEntries(headers.map(([name, values]) => [name.toLowerCase(), values.join("|")])),
  };
}

/** Runs both programs on a row, and returns for each its first visit, or undefined if it never came. */
async function visits(row) {
  const seen = [];
  const handler = (request, response) => {
    seen.push(visitOf(request));
    response.writeHead(403).end();
  };
  const { port, cluster } = await serveHttps(row.serverCertificate ?? SERVER, handler);
  const plain = await serveHttp(handler);
  const proxies = { http: await httpProxy(port), other: await httpProxy(port), socks: await socksProxy(port) };
  const site = { port, plain: plain.url, ...Object.fromEntries(Object.entries(proxies).map(([k, v]) => [k, v.url])) };
  const given = (value) => (typeof value === "function" ? value(site) : value);

  const text = kubeconfigText({
    cluster: { ...cluster, ...given(row.cluster) },
    user: row.user ?? { token: "inline" },
  });
  const folder = scratch({ "kube/config": "", ...row.files });
  writeFileSync(join(folder, "kube/config"), row.edit ? row.edit(text) : text);
  const options = { cwd: folder, env: { KUBECONFIG: "kube/config", HOME: folder, ...given(row.env) } };

  const visit = async (...command) => {
    const words = [...command, ...(row.args ?? [])];
    const onTerminal = ["script", "-qec", words.map((word) => `'${word}'`).join(" "), "/dev/null"];
    const [program, ...args] = row.typed ? onTerminal : words;
    const { code, stdout, stderr } = await launch(program, args, { ...options, input: row.typed }).exited;
    const via = Object.entries(proxies).flatMap(([name, { tunnels }]) =>
      tunnels.splice(0).map((to) => `${name} ${to}`),
    );
    const [first] = seen.splice(0);
    return { code, output: stdout + stderr, visit: first && { ...first, via: via[0] } };
  };
  return { kubectl: await visit(KUBECTL, "version"), we: await visit(NODE, EXECUTABLE, "check") };
}

const bearer = (token) => ({ authorization: `Bearer ${token}` });
const editJson = (edit) => (text) => JSON.stringify(edit(JSON.parse(text)));
const withEntries = (entries) =>
  editJson((config) => ({
    ...config,
    ...Object.fromEntries(Object.entries(entries).map(([key, more]) => [key, [...more, ...config[key]]])),
  }));
const files = (...names) => ({ KUBECONFIG: names.join(delimiter) });

/** `status` is JavaScript, which can use `info`. */
function plugin(status, exec = {}, user = {}) {
  const script = `#!${process.execPath}
    const info = JSON.parse(process.env.KUBERNETES_EXEC_INFO ?? "{}");
    console.log(JSON.stringify({ apiVersion: info.apiVersion, kind: "ExecCredential", status: ${status} }));`;
  return {
    files: { "kube/bin/login": script },
    user: { exec: { apiVersion: V1, interactiveMode: "IfAvailable", command: "./bin/login", ...exec }, ...user },
  };
}
const PROMPTING = `{ token: (console.error("Password:"), info.spec.interactive + ((line) => line.toString("utf8", 0, require("fs").readSync(0, line)).trim())(Buffer.alloc(99))) }`;
const ALICE_DATA = { "client-certificate-data": base64(ALICE.cert), "client-key-data": base64(ALICE.key) };
const ID_TOKEN = ["{}", '{"exp":4102444800}', "x"].map((part) => Buffer.from(part).toString("base64url")).join(".");
const REMOTE = { server: `https://${HOST}:6443` };
const VIA_HTTP = { via: `http ${HOST}:6443` };

test.each([
  ["a token", {}, bearer("inline")],
  [
    "a server with a path",
    { cluster: ({ port }) => ({ server: `https://127.0.0.1:${port}/k8s/c-1/` }) },
    { prefix: "/k8s/c-1" },
  ],
  ["a relative tokenFile", { user: { tokenFile: "token" }, files: { "kube/token": "filed\n" } }, bearer("filed")],
  [
    "a tokenFile and a token",
    { user: { token: "inline", tokenFile: "t" }, files: { "kube/t": "filed" } },
    bearer("filed"),
  ],
  ["a missing tokenFile and a token", { user: { token: "inline", tokenFile: "missing" } }, bearer("inline")],
  [
    "a username and password",
    { user: { username: "u", password: "p:w" } },
    { authorization: `Basic ${btoa("u:p:w")}` },
  ],
  ["an inline certificate", { user: ALICE_DATA }, { certificate: "alice" }],
  [
    "relative certificate files",
    {
      cluster: { "certificate-authority-data": undefined, "certificate-authority": "../ca.crt" },
      user: { "client-certificate": "a.crt", "client-key": "keys/a.key" },
      files: { "ca.crt": SERVER.cert, "kube/a.crt": ALICE.cert, "kube/keys/a.key": ALICE.key },
    },
    { certificate: "alice" },
  ],
  [
    "an oidc auth-provider",
    {
      user: {
        "auth-provider": {
          name: "oidc",
          config: { "id-token": ID_TOKEN, "client-id": "c", "idp-issuer-url": "https://127.0.0.1:1" },
        },
      },
    },
    bearer(ID_TOKEN),
  ],
  [
    "every kind of impersonation",
    {
      user: {
        token: "t",
        as: "zoë",
        "as-uid": "7",
        "as-groups": ["a", "b,c"],
        "as-user-extra": { "acme.io/(scope)": ["x", "y"] },
      },
    },
    { "impersonate-uid": "7", "impersonate-group": "a|b,c", "impersonate-extra-acme.io%2f%28scope%29": "x|y" },
  ],
  ["an empty `as`", { user: { token: "t", as: "" } }, bearer("t")],
  [
    "tls-server-name",
    { serverCertificate: certificate("s", "DNS:inner"), cluster: { "tls-server-name": "inner" } },
    { serverName: "inner" },
  ],
  [
    "an address as tls-server-name",
    { serverCertificate: certificate("s", "IP:127.0.0.9"), cluster: { "tls-server-name": "127.0.0.9" } },
    { serverName: undefined },
  ],
  ["disable-compression", { cluster: { "disable-compression": true } }, { gzip: false }],
  [
    "an http:// server, which gets no credential",
    { cluster: ({ plain }) => ({ server: plain }) },
    expect.not.objectContaining(bearer("inline")),
  ],

  ["a plugin with a relative path", plugin("{ token: 'issued' }"), bearer("issued")],
  [
    "a plugin in PATH",
    {
      ...plugin("{ token: 'issued' }"),
      user: { exec: { apiVersion: `${V1}beta1`, command: "sh", args: ["-c", "kube/bin/login"] } },
    },
    bearer("issued"),
  ],
  [
    "a plugin's args and env",
    plugin("{ token: process.argv[2] + process.env.B }", { args: ["a b;"], env: [{ name: "B", value: "c" }] }),
    bearer("a b;c"),
  ],
  [
    "KUBERNETES_EXEC_INFO",
    plugin("{ token: JSON.stringify(info) }"),
    bearer(`{"kind":"ExecCredential","apiVersion":"${V1}","spec":{"interactive":false}}`),
  ],
  [
    "provideClusterInfo",
    {
      ...plugin("{ token: JSON.stringify(info) }", { provideClusterInfo: true }),
      cluster: {
        "tls-server-name": HOST,
        extensions: [{ name: "client.authentication.k8s.io/exec", extension: { audience: "x" } }],
      },
    },
    { authorization: expect.stringContaining('"config":{"audience":"x"}') },
  ],
  [
    "a plugin's certificate",
    plugin(JSON.stringify({ clientCertificateData: ALICE.cert, clientKeyData: ALICE.key })),
    { certificate: "alice" },
  ],
  ["a token beside a plugin", plugin("process.exit(1)", {}, { token: "inline" }), bearer("inline")],
  ["a certificate beside a plugin", plugin("process.exit(1)", {}, ALICE_DATA), { certificate: "alice" }],
  ["a plugin that prompts on a terminal", { ...plugin(PROMPTING), typed: "typed\n" }, bearer("truetyped")],
  [
    "a plugin that must not use the terminal",
    { ...plugin(PROMPTING, { interactiveMode: "Never" }), typed: "typed\n" },
    bearer("false"),
  ],

  [
    "empty and missing files in KUBECONFIG",
    { env: files("empty", "", "missing", "comment", "kube/config"), files: { empty: "", comment: "# none\n" } },
    bearer("inline"),
  ],
  [
    "a user from an earlier file, with its paths",
    {
      env: files("own/users", "kube/config"),
      files: { "own/users": "users: [{name: test, user: {tokenFile: t}}]", "own/t": "first" },
    },
    bearer("first"),
  ],
  [
    "a later file with the same names",
    {
      env: files("kube/config", "later"),
      files: { later: kubeconfigText({ cluster: { server: "https://127.0.0.1:1" } }) },
    },
    bearer("inline"),
  ],
  [
    "unused entries with empty fields",
    {
      edit: withEntries({
        contexts: [
          { name: "a", context: { cluster: "", user: "" } },
          { name: "b", context: null },
        ],
        clusters: [{ name: "a", cluster: { server: "" } }],
        users: [{ name: "a", user: { tokenFile: "missing", "token-file": "missing" } }, { name: "b" }],
      }),
    },
    bearer("inline"),
  ],
  [
    "--context",
    {
      args: ["--context", "b"],
      edit: withEntries({
        contexts: [{ name: "b", context: { cluster: "test", user: "b" } }],
        users: [{ name: "b", user: { token: "b" } }],
      }),
    },
    bearer("b"),
  ],
  [
    "--kubeconfig over KUBECONFIG",
    { args: ["--kubeconfig", "kube/config"], env: files("bad"), files: { bad: "[" } },
    bearer("inline"),
  ],
  ["UTF-16", { edit: (text) => Buffer.from(`\ufeff${text}`, "utf16le") }, bearer("inline")],
  [
    "YAML 1.1, a merge key and a repeated key",
    {
      edit: (text) => `current-context: old\ncurrent-context: c
clusters: [{name: c, cluster: {<<: {insecure-skip-tls-verify: yes}, server: "${JSON.parse(text).clusters[0].cluster.server}"}}]
contexts: [{name: c, context: {cluster: c, user: u}}]\nusers: [{name: u, user: {token: t}}]`,
    },
    bearer("t"),
  ],

  ["proxy HTTPS_PROXY", { cluster: REMOTE, env: ({ http }) => ({ HTTPS_PROXY: http }) }, VIA_HTTP],
  [
    "proxy https_proxy with no scheme",
    { cluster: REMOTE, env: ({ http }) => ({ https_proxy: http.slice(7) }) },
    VIA_HTTP,
  ],
  [
    "proxy in both cases",
    { cluster: REMOTE, env: ({ http, other }) => ({ HTTPS_PROXY: http, https_proxy: other, HTTP_PROXY: other }) },
    VIA_HTTP,
  ],
  [
    "proxy with a password",
    { cluster: REMOTE, env: ({ http }) => ({ HTTPS_PROXY: http.replace("//", "//u:p%40w@") }) },
    { via: `http u:p@w@${HOST}:6443` },
  ],
  [
    "proxy by SOCKS5",
    { cluster: REMOTE, user: ALICE_DATA, env: ({ socks }) => ({ HTTPS_PROXY: socks }) },
    { via: `socks ${HOST}:6443`, certificate: "alice" },
  ],
  [
    "proxy with a NO_PROXY of others",
    { cluster: REMOTE, env: ({ http }) => ({ HTTPS_PROXY: http, NO_PROXY: `${HOST}:443,.${HOST},be.${DOMAIN}` }) },
    VIA_HTTP,
  ],
  [
    "proxy-url over the environment",
    {
      cluster: ({ http }) => ({ ...REMOTE, "proxy-url": http }),
      env: ({ other }) => ({ HTTPS_PROXY: other, NO_PROXY: "*" }),
    },
    VIA_HTTP,
  ],
  ["loopback, which HTTPS_PROXY leaves alone", { env: ({ http }) => ({ HTTPS_PROXY: http }) }, { via: undefined }],
  [
    "loopback by a proxy-url",
    { cluster: ({ http }) => ({ "proxy-url": http }) },
    { via: expect.stringMatching(/^http 127/) },
  ],
])("we reach the same server as the same user: %s", async (_, row, expected) => {
  const { kubectl, we } = await visits(row);
  expect(kubectl.visit, kubectl.output).toMatchObject(expected);
  expect(we.visit, we.output).toEqual(kubectl.visit);
  expect(we.output.includes("Password:")).toBe(kubectl.output.includes("Password:"));
});

test.each([
  ["as-groups without as", { user: { token: "t", "as-groups": ["a"] } }, 'no "as"'],
  ["a token and a username", { user: { token: "t", username: "u", password: "p" } }, "both a token and a username"],
  ["a missing tokenFile", { user: { tokenFile: "missing" } }, "ENOENT"],
  ["a token with a line break", { user: { token: "secret-token\nx: y" } }, "ERR_INVALID_CHAR"],
  [
    "a key of another certificate",
    { user: { ...ALICE_DATA, "client-key-data": base64(SERVER.key) } },
    "KEY_VALUES_MISMATCH",
  ],
  ["another authority", { cluster: { "certificate-authority-data": base64(ALICE.cert) } }, "certificate authority"],
  ["a wrong address as tls-server-name", { cluster: { "tls-server-name": "127.0.0.9" } }, "ALTNAME_INVALID"],
  [
    "two users of one name",
    { edit: withEntries({ users: [{ name: "test", user: { token: "t" } }] }) },
    "the same name",
  ],
  [
    "a proxy-url that is none",
    { cluster: { "proxy-url": "ftp://u:secret-token@127.0.0.1:1" } },
    "not a proxy's address",
  ],
  ["a plugin that needs a terminal", plugin("{ token: 't' }", { interactiveMode: "Always" }), "run this on a terminal"],
  [
    "a plugin that is not installed",
    plugin("", { command: "./none", installHint: "Get it\nfrom IT" }),
    "Get it from IT",
  ],
  ["a plugin that fails", plugin("(console.error('secret-token'), process.exit(3))"), "exit code 3"],
  ["a plugin that gives nothing", plugin("{}"), "not an ExecCredential"],
])("neither of us sends a request: %s", async (_, row, cause) => {
  const { kubectl, we } = await visits(row);
  expect([kubectl.visit, we.visit, we.code]).toEqual([undefined, undefined, 2]);
  expect(we.output).toContain(cause);
  expect(we.output).not.toContain("secret-token");
});
