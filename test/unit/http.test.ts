import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { delimiter, join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterEach, expect, test, vi } from "vitest";
import { BUNDLE } from "../../functions/lib/fleet/kinds.ts";
import { KubeClient } from "../../functions/lib/kube/client.ts";
import { HttpTransport } from "../../functions/lib/kube/http-transport.ts";
import { callForJson } from "../../functions/lib/kube/requests.ts";
import { resolveKubeConfig } from "../../infra/cli/kubeconfig.ts";
import { kubeconfigText, scratch, scratchFile, serveHttp } from "../support/loopback.ts";
import { never } from "../support/reconcile.ts";

// What lies between us and an API server: proxies, plugins and broken connections.

afterEach(() => vi.unstubAllEnvs());

async function behind(handler, { path = "", user, cluster } = {}) {
  const http = await serveHttp(handler);
  const text = kubeconfigText({
    cluster: { server: http.url + path, "insecure-skip-tls-verify": true, ...cluster },
    user,
  });
  const kubeconfig = scratchFile(text);
  const transport = new HttpTransport(async () => resolveKubeConfig({ kubeconfig }));
  const get = (options) => callForJson(transport, { action: "get it", path: "/api", signal: never, ...options });
  return { ...http, transport, get };
}

/** A credential plugin that gives a new token each time it runs. */
function countingPlugin() {
  const script = `const fs = require("node:fs"); fs.appendFileSync(__filename + ".runs", "x");
    console.log(JSON.stringify({ status: { token: "token-" + fs.statSync(__filename + ".runs").size, expirationTimestamp: "2100-01-01T00:00:00Z" } }));`;
  const file = scratchFile(script, "plugin.cjs");
  return {
    user: { exec: { command: process.execPath, args: [file] } },
    runs: () => readFileSync(`${file}.runs`).length,
  };
}

test("a server URL keeps its path, answers may be gzipped, and one connection serves all", async () => {
  const { get, server } = await behind(
    (request, response) =>
      response
        .writeHead(200, { "content-encoding": "gzip" })
        .end(gzipSync(JSON.stringify([request.url, request.headers["accept-encoding"]]))),
    { path: "/k8s/clusters/local/" },
  );
  let connections = 0;
  server.on("connection", () => connections++);
  for (let count = 0; count < 5; count++) expect(await get()).toEqual(["/k8s/clusters/local/api", "gzip"]);
  expect(connections).toBe(1);
});

test("a proxy-url is used", async () => {
  const proxy = await serveHttp();
  const tunnels = [];
  proxy.server.on("connect", async (request, socket) => {
    tunnels.push(request.url);
    const upstream = connect(Number(request.url.split(":")[1]), "127.0.0.1");
    await once(upstream, "connect");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(upstream).pipe(socket);
  });
  const { get, url } = await behind((_, response) => response.end("1"), { cluster: { "proxy-url": proxy.url } });
  expect([await get(), await get()]).toEqual([1, 1]);
  expect(tunnels).toEqual([new URL(url).host]);
});

test("concurrent first requests run the plugin once, and a 401 runs it again", async () => {
  const plugin = countingPlugin();
  let valid = "token-1";
  const { get } = await behind(
    (request, response) => response.writeHead(request.headers.authorization === `Bearer ${valid}` ? 200 : 401).end("1"),
    plugin,
  );
  await Promise.all([get(), get(), get()]);
  expect(plugin.runs()).toBe(1);
  valid = "token-2";
  expect(await Promise.all([get(), get(), get()])).toEqual([1, 1, 1]);
  expect(plugin.runs()).toBe(2);
  valid = "none";
  await expect(get()).rejects.toThrow("refused our credential");
});

test("a plugin's output stays out of the error", async () => {
  const user = { exec: { command: process.execPath, args: ["-p", "'secret-token'"] } };
  const error = await (await behind(() => {}, { user })).get().catch((thrown) => thrown);
  expect(error.message).toContain("credential plugin");
  expect(error.message).not.toContain("secret-token");
});

test("Retry-After is waited out", async () => {
  const times = [];
  const { get } = await behind((_, response) =>
    response.writeHead(times.push(performance.now()) === 1 ? 429 : 200, { "retry-after": "1" }).end("1"),
  );
  expect(await get()).toBe(1);
  expect(times[1] - times[0]).toBeGreaterThan(990);
});

test.each([
  ["never answers", () => {}],
  ["stops in the middle of the body", (_, response) => response.write("{")],
])("the deadline ends a request to a server that %s", async (_, handler) => {
  await expect((await behind(handler)).get({ deadlineMs: 100 })).rejects.toThrow("no answer in 0.1 s");
});

test("a request on a connection that the server has dropped is sent again", async () => {
  let requests = 0;
  const { get } = await behind((request, response) =>
    ++requests === 2 ? request.socket.resetAndDestroy() : response.end("1"),
  );
  expect([await get(), await get()]).toEqual([1, 1]);
});

test("a page that is too large to hold is asked for again, smaller", async () => {
  const limits = [];
  const { transport } = await behind((request, response) => {
    const limit = Number(new URL(request.url, "http://x").searchParams.get("limit"));
    if (!limit) return response.end('{"resources":[{"name":"bundles"}]}');
    limits.push(limit);
    return response.end(
      JSON.stringify({ metadata: { resourceVersion: "1" }, items: Array(limit).fill("x".repeat(100_000)) }),
    );
  });
  let objects = 0;
  await new KubeClient(transport).list(BUNDLE, {}, { add: () => objects++ }, never);
  expect({ limits, objects }).toEqual({ limits: [500, 50], objects: 50 });
});

test("of the files in KUBECONFIG the first wins, as in kubectl, and a missing one is passed over", () => {
  const config = (name, server) => kubeconfigText({ name, cluster: { server } });
  const folder = scratch({
    a: config("prod", "https://a"),
    b: config("dev", "https://b"),
    c: config("prod", "https://c"),
  });
  vi.stubEnv("KUBECONFIG", ["missing", "a", "b", "c"].map((name) => join(folder, name)).join(delimiter));
  expect(resolveKubeConfig({}).getCurrentCluster().server).toBe("https://a");
  expect(resolveKubeConfig({ context: "dev" }).getCurrentCluster().server).toBe("https://b");
});
