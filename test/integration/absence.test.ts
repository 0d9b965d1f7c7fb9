import { request as httpsRequest } from "node:https";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { BUNDLE } from "../../functions/lib/fleet/kinds.ts";
import { KubeClient } from "../../functions/lib/kube/client.ts";
import { HttpTransport } from "../../functions/lib/kube/http-transport.ts";
import { kubeconfigSource } from "../../infra/cli/kubeconfig.ts";
import { cli } from "../support/cli.ts";
import { startSandbox } from "../support/control-plane.ts";
import { kubeconfigText, scratchFile, serveHttp } from "../support/loopback.ts";

// Only the API server can say that something is gone, not installed, in conflict or expired.

const signal = new AbortController().signal;
const ref = { namespace: "default", name: "missing" };
const collector = { add() {}, reset() {} };
const CALLS = {
  get: (client, kind) => client.get(kind, ref, signal),
  list: (client, kind) => client.list(kind, {}, collector, signal),
  watch: (client, kind) => client.watch(kind, {}, { version: "1", seconds: 1 }, signal),
  patch: (client, kind) => client.patch(kind, ref, "status", {}, signal),
};

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox();
});
afterAll(() => sandbox.stop());

/** A client behind a proxy that answers the paths that match by itself. */
async function behindProxy(paths = /^$/, status = 404, body = "") {
  const { url } = await serveHttp((request, response) => {
    if (paths.test(request.url)) return response.writeHead(status).end(body);
    const headers = { ...request.headers, authorization: `Bearer ${sandbox.tokens["fleet-status"]}` };
    const options = { method: request.method, headers, ca: sandbox.ca };
    request.pipe(
      httpsRequest(sandbox.server + request.url, options, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
      ),
    );
  });
  const kubeconfig = scratchFile(kubeconfigText({ cluster: { server: url, "insecure-skip-tls-verify": true } }));
  return { kubeconfig, client: new KubeClient(new HttpTransport(kubeconfigSource({ kubeconfig }))) };
}

const BY_PROXY = { failure: "transient", message: expect.stringContaining("a proxy on the way likely sent it") };

describe.each([
  ["HTML", "<html><h1>404 Not Found</h1></html>"],
  ["the very text of the API server", "404 page not found\n"],
  ["other JSON", '{"message":"no Route matched","code":404}'],
  ["nothing", ""],
])("a proxy that answers with %s", (_, body) => {
  test.each([/^\/apis\/fleet/, /^\/apis/])("does not uninstall Fleet by a 404 for %s", async (paths) => {
    const { client } = await behindProxy(paths, 404, body);
    await expect(client.serves(BUNDLE, signal)).rejects.toMatchObject(BY_PROXY);
  });

  test.each(Object.keys(CALLS).flatMap((verb) => [404, 409, 410, 400].map((status) => [verb, status])))(
    "fails a %s with %i, to be tried again",
    async (verb, status) => {
      const { client } = await behindProxy(/\/bundles/, status, body);
      await expect(CALLS[verb](client, BUNDLE)).rejects.toMatchObject(BY_PROXY);
    },
  );
});

test("other JSON with a 200 is not a server without resources", async () => {
  const { client } = await behindProxy(/v1alpha1$/, 200, "{}");
  await expect(client.serves(BUNDLE, signal)).rejects.toThrow("cannot discover bundles.fleet.cattle.io");
});

test("check exits 2 when a proxy hides Cluster API", async () => {
  const { kubeconfig } = await behindProxy(/^\/apis\/cluster/, 404, "<html>");
  const { code, stdout, stderr } = await cli(["check", "--kubeconfig", kubeconfig]);
  expect(stdout + stderr).toContain("a proxy on the way");
  expect(code).toBe(2);
});

test("the API server's word holds for a missing object, group, version and resource", async () => {
  const { client } = await behindProxy();
  expect(await CALLS.get(client, BUNDLE)).toBeUndefined();
  await expect(CALLS.patch(client, BUNDLE)).rejects.toMatchObject({ failure: "gone" });
  for (const other of [{ group: "no.io" }, { group: "no.io", version: undefined }, { version: "v9" }, { plural: "no" }])
    expect(await client.serves({ ...BUNDLE, ...other }, signal)).toBe(false);
});

test.each([
  ["one of its group", BUNDLE],
  ["the last of its group", { group: "cluster.x-k8s.io", plural: "clusters" }],
])("a CRD that is removed under a client is gone: %s", async (_, kind) => {
  const { client } = await behindProxy();
  expect(await client.serves(kind, signal)).toBe(true);
  const crd = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${kind.plural}.${kind.group}`;
  await sandbox.admin.request("DELETE", crd);
  const failureOf = (verb) => CALLS[verb](client, kind).catch((error) => error.failure);
  await expect.poll(() => failureOf("watch"), { timeout: 30_000 }).toBe("gone");
  expect([await failureOf("patch"), await failureOf("get"), await failureOf("list")]).toEqual([
    "gone",
    undefined,
    "gone",
  ]);
  expect(await client.serves(kind, signal)).toBe(false);
});
