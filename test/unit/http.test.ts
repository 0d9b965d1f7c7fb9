import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { BUNDLE } from "../../functions/lib/fleet/kinds.ts";
import { KubeClient } from "../../functions/lib/kube/client.ts";
import { HttpTransport } from "../../functions/lib/kube/http-transport.ts";
import { callForJson } from "../../functions/lib/kube/requests.ts";
import { kubeconfigSource } from "../../infra/cli/kubeconfig.ts";
import { kubeconfigText, scratchFile, serveHttp } from "../support/loopback.ts";
import { never } from "../support/reconcile.ts";

// What lies between us and an API server: proxies and broken connections.

async function behind(handler, { path = "", cluster } = {}) {
  const http = await serveHttp(handler);
  const text = kubeconfigText({
    cluster: { server: http.url + path, ...cluster },
  });
  const kubeconfig = scratchFile(text);
  const transport = new HttpTransport(kubeconfigSource({ kubeconfig }));
  const get = (options) => callForJson(transport, { action: "get it", path: "/api", signal: never, ...options });
  return { ...http, transport, get };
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

test.each([
  ["refuses", (socket) => socket.end("HTTP/1.1 407 Log in\r\n\r\n"), 60_000, "the proxy answered 407"],
  ["answers 404", (socket) => socket.end("HTTP/1.1 404 No\r\n\r\n"), 60_000, "the proxy answered 404"],
  ["redirects", (socket) => socket.end("HTTP/1.1 302 Go\r\n\r\n"), 60_000, "the proxy answered 302"],
  ["never answers", () => {}, 100, "no answer in 0.1 s"],
])("a proxy that %s is named, without its password", async (_, answer, deadlineMs, cause) => {
  const proxy = await serveHttp();
  proxy.server.on("connect", (_request, socket) => answer(socket));
  const { get } = await behind(() => {}, { cluster: { "proxy-url": proxy.url.replace("//", "//u:secret-token@") } });
  await expect(get({ deadlineMs })).rejects.toThrow(`through the proxy ${new URL(proxy.url).host} (${cause})`);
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

test.each([{}, { "insecure-skip-tls-verify": true }])("an http:// server with %j gets no token", async (cluster) => {
  const echo = (request, response) => response.end(JSON.stringify([request.headers.authorization]));
  expect(await (await behind(echo, { cluster })).get()).toEqual([null]);
});

test("a page that is too large to hold is asked for again, smaller, and the size grows back", async () => {
  const sizes = Array.from({ length: 1500 }, (_, index) => (index < 80 ? 100_000 : 100));
  const limits = [];
  const { transport } = await behind((request, response) => {
    const { searchParams } = new URL(request.url, "http://x");
    const [limit, from] = ["limit", "continue"].map((name) => Number(searchParams.get(name)));
    if (!limit) return response.end('{"resources":[{"name":"bundles"}]}');
    limits.push(limit);
    const metadata = { resourceVersion: "1", continue: from + limit < sizes.length ? `${from + limit}` : "" };
    return response.end(
      JSON.stringify({ metadata, items: sizes.slice(from, from + limit).map((size) => "x".repeat(size)) }),
    );
  });
  let objects = 0;
  await new KubeClient(transport).list(BUNDLE, {}, { add: () => objects++ }, never);
  expect({ first: limits.slice(0, 2), last: limits.at(-1), objects }).toEqual({
    first: [500, 50],
    last: 500,
    objects: 1500,
  });
});
