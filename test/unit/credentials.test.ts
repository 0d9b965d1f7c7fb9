import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { HttpTransport } from "../../functions/lib/kube/http-transport.ts";
import { callForJson } from "../../functions/lib/kube/requests.ts";
import { secretKubeConfig } from "../../functions/lib/lambda/secret-kubeconfig.ts";
import { kubeconfigSource } from "../../infra/cli/kubeconfig.ts";
import { ISOLATED_ENV } from "../support/cli.ts";
import { fakeAws } from "../support/fake-aws.ts";
import { kubeconfigText, scratch, scratchFile, serveHttp } from "../support/loopback.ts";
import { base64, certificate, serveHttps } from "../support/tls.ts";

// A process keeps the cluster that it started with, and reloads credentials only.

const CERTIFICATE = certificate("server");
const OTHER_AUTHORITY = certificate("other");

/** Notes the tokens that it is sent, and refuses those in `revoked`. */
async function cluster() {
  const [tokens, revoked] = [[], []];
  const { cluster: entry, server } = await serveHttps(CERTIFICATE, (request, response) => {
    const token = request.headers.authorization?.replace("Bearer ", "");
    tokens.push(token);
    response.writeHead(revoked.includes(token) ? 401 : 200).end(JSON.stringify(token));
  });
  return { entry, server, tokens, revoked };
}

/** Gives a function that makes a request, and returns the token that it bore. */
function clientOf(source) {
  const transport = new HttpTransport(source);
  return (signal = new AbortController().signal) => callForJson(transport, { action: "get it", path: "/api", signal });
}

const later = (minutes) => vi.setSystemTime(Date.now() + minutes * 60_000);

/** A plugin that gives a new token each time it runs. */
function countingPlugin(expirationTimestamp) {
  const script = `const fs = require("node:fs"); fs.appendFileSync(__filename + ".runs", "x");
    const token = "token-" + fs.statSync(__filename + ".runs").size;
    console.log(JSON.stringify({ status: { token, expirationTimestamp: process.argv[2] } }));`;
  const args = [scratchFile(script, "plugin.cjs"), ...(expirationTimestamp ? [expirationTimestamp] : [])];
  return { exec: { command: process.execPath, args, interactiveMode: "Never" } };
}

let ours;
let theirs;
beforeEach(async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  [ours, theirs] = [await cluster(), await cluster()];
});
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

function started(user = { token: "ours" }) {
  const config = {
    "current-context": "a",
    clusters: [
      { name: "a", cluster: ours.entry },
      { name: "b", cluster: theirs.entry },
    ],
    users: [
      { name: "a", user },
      { name: "b", user: { token: "theirs" } },
    ],
    contexts: ["a", "b"].map((name) => ({ name, context: { cluster: name, user: name } })),
  };
  const folder = scratch({ earlier: "{}", config: JSON.stringify(config), token: "filed" });
  const file = join(folder, "config");
  vi.stubEnv("KUBECONFIG", [join(folder, "earlier"), file].join(delimiter));
  const edit = (change) => {
    const edited = JSON.parse(readFileSync(file, "utf8"));
    change(edited, folder);
    writeFileSync(file, JSON.stringify(edited));
  };
  return { get: clientOf(kubeconfigSource({})), edit, file, folder };
}

/** As when another cluster's kubeconfig with the same names takes the file's place. */
const replacedWith = (change) => (config) => {
  Object.assign(config.clusters[0].cluster, change());
  config.users[0].user.token = "theirs";
};

describe("when the kubeconfig changes", () => {
  test("use-context changes nothing, and the first context's new token is taken", async () => {
    const { get, edit } = started();
    await get();
    edit((config) => {
      config["current-context"] = "b";
      config.users[0].user.token = "renewed";
    });
    later(11);
    expect([await get(), theirs.tokens]).toEqual(["renewed", []]);
  });

  test.each([
    ["the server", replacedWith(() => theirs.entry), "another cluster"],
    [
      "the authority",
      replacedWith(() => ({ "certificate-authority-data": base64(OTHER_AUTHORITY.cert) })),
      "another cluster",
    ],
    ["the proxy", replacedWith(() => ({ "proxy-url": "http://127.0.0.1:1" })), "another cluster"],
    ["the TLS checks", replacedWith(() => ({ "insecure-skip-tls-verify": true })), "another cluster"],
    [
      "the context's cluster",
      ({ contexts }) => Object.assign(contexts[0].context, { cluster: "b" }),
      "another cluster",
    ],
    ["the context's user", ({ contexts }) => Object.assign(contexts[0].context, { user: "b" }), "another user"],
    [
      "an earlier file, to shadow the user",
      (_, folder) => writeFileSync(join(folder, "earlier"), "users: [{name: a, user: {token: theirs}}]"),
      "another user",
    ],
    ["the contexts, to lack ours", ({ contexts }) => contexts.shift(), 'has no context "a"'],
  ])("an edit of %s is not followed, and is named once the old credential is refused", async (_, change, cause) => {
    const { get, edit } = started();
    await get();
    edit(change);
    later(11);
    await get();
    ours.revoked.push("ours");
    await expect(get()).rejects.toThrow(cause);
    ours.revoked.pop();
    await get();
    expect([new Set(ours.tokens), theirs.tokens]).toEqual([new Set(["ours"]), []]);
  });

  test("a token file that now belongs to another cluster is not read", async () => {
    const { get, edit, folder } = started({ tokenFile: "token" });
    await get();
    edit(({ clusters }) => Object.assign(clusters[0].cluster, theirs.entry));
    writeFileSync(join(folder, "token"), "theirs");
    later(2);
    expect([await get(), theirs.tokens]).toEqual(["filed", []]);
  });

  test("a deleted file leaves its plugin in use, and never leads to the pod's own cluster", async () => {
    const { get, file } = started(countingPlugin());
    await get();
    rmSync(file);
    ours.revoked.push("token-1");
    expect(await get()).toBe("token-2");
  });

  test("an authority that is rotated by way of a bundle is the same cluster's", async () => {
    const { get, edit } = started();
    await get();
    for (const [token, ...bundle] of [
      ["both", OTHER_AUTHORITY, CERTIFICATE],
      ["new", OTHER_AUTHORITY],
    ]) {
      edit(({ clusters, users }) => {
        clusters[0].cluster["certificate-authority-data"] = base64(bundle.map(({ cert }) => cert).join(""));
        users[0].user.token = token;
      });
      later(2);
      expect(await get()).toBe(token);
      ours.server.setSecureContext(OTHER_AUTHORITY);
    }
  });
});

test("a secret's new token is taken, and its new server is not", async () => {
  const aws = await fakeAws();
  for (const [name, value] of Object.entries({ ...ISOLATED_ENV, AWS_ENDPOINT_URL: aws.url })) vi.stubEnv(name, value);
  const get = clientOf(secretKubeConfig("s"));
  for (const [{ entry }, token] of [
    [ours, "first"],
    [ours, "second"],
    [theirs, "theirs"],
  ]) {
    aws.secret = kubeconfigText({ cluster: entry, user: { token }, name: token });
    later(11);
    await get();
  }
  ours.revoked.push("second");
  await expect(get()).rejects.toThrow("now describes another cluster");
  expect([ours.tokens, theirs.tokens]).toEqual([["first", "second", "second", "second"], []]);
});

test.each([
  ["fleet/prod", "us-east-1"],
  ["arn:aws:secretsmanager:eu-north-1:444455556666:secret:fleet/prod-AbC123", "eu-north-1"],
])("the secret %s is asked for in %s", async (secret, region) => {
  const signatures = [];
  const { url } = await serveHttp((request, response) => {
    signatures.push(request.headers.authorization);
    response.end(JSON.stringify({ SecretString: kubeconfigText({ cluster: ours.entry, user: { token: "t" } }) }));
  });
  for (const [name, value] of Object.entries({ ...ISOLATED_ENV, AWS_ENDPOINT_URL: url })) vi.stubEnv(name, value);
  await secretKubeConfig(secret).read();
  expect(signatures).toEqual([expect.stringContaining(`/${region}/secretsmanager/`)]);
});

test("a token file is read again after a minute, and at once after a 401", async () => {
  const { get, folder } = started({ tokenFile: "token" });
  await get();
  writeFileSync(join(folder, "token"), "second");
  later(1.1);
  expect(await get()).toBe("second");
  writeFileSync(join(folder, "token"), "third");
  ours.revoked.push("second");
  expect(await get()).toBe("third");
});

test("in a pod with no kubeconfig, the service account's files are the credential", async () => {
  const pod = { KUBECONFIG: "", HOME: scratch(), KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "8080" };
  for (const [name, value] of Object.entries(pod)) vi.stubEnv(name, value);
  const account = "/var/run/secrets/kubernetes.io/serviceaccount";
  expect(await kubeconfigSource({}).read()).toMatchObject({
    cluster: { server: "https://[::1]:8080", "certificate-authority": `${account}/ca.crt` },
    user: { tokenFile: `${account}/token` },
  });
  await expect(kubeconfigSource({ context: "prod" }).read()).rejects.toThrow('has no context "prod"');
  vi.stubEnv("KUBECONFIG", "missing");
  await expect(kubeconfigSource({}).read()).rejects.toThrow("ENOENT");
});

describe("a plugin", () => {
  test("runs once for concurrent requests, and again after a 401", async () => {
    const { get } = started(countingPlugin());
    expect(await Promise.all([get(), get(), get()])).toEqual(Array(3).fill("token-1"));
    ours.revoked.push("token-1");
    expect(await Promise.all([get(), get(), get()])).toEqual(Array(3).fill("token-2"));
    ours.revoked.push("token-2", "token-3");
    await expect(get()).rejects.toThrow("refused our credential");
  });

  test("runs again as soon as its credential expires, and no sooner", async () => {
    const { get } = started(countingPlugin(new Date(Date.now() + 60 * 60_000).toISOString()));
    await get();
    later(59.9);
    expect(await get()).toBe("token-1");
    later(0.2);
    expect(await get()).toBe("token-2");
  });

  test("has its output kept out of the error", async () => {
    const { get } = started({ exec: { command: process.execPath, args: ["-p", "'secret-token'"] } });
    const { message } = await get().catch((thrown) => thrown);
    expect(message).toContain("credential plugin");
    expect(message).not.toContain("secret-token");
  });

  test("does not hold a request that is given up", async () => {
    const { get } = started(countingPlugin());
    const giveUp = new AbortController();
    const request = get(giveUp.signal);
    giveUp.abort(new Error("given up"));
    expect(await Promise.race([request.catch(({ message }) => message), new Promise(setImmediate)])).toBe("given up");
  });
});
