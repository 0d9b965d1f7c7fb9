import { describe, expect, test, vi } from "vitest";
import { Unreachable } from "../../functions/lib/kube/transport.ts";
import { pause } from "../../functions/lib/timing.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { scenario } from "./simulated.ts";

// Proxies that answer a watch with 200 and pass none of it on. The simulated server sends no bookmarks.

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const MINUTE = 60_000;
const repo = make.gitRepo("w", "web");
const deployment = make.bundleDeployment({ workspace: "w", cluster: "c", bundle: "app", repo: "web", resources: 3 });

const ENDINGS = {
  async "holds it open"({ deadlineMs, signal }) {
    await pause(deadlineMs, signal);
    throw new Unreachable("no answer");
  },
  "ends it on time": ({ path, signal }) => pause(/timeoutSeconds=(\d+)/.exec(path)[1] * 1000, signal),
  "ends it at once": async () => {},
};

/** While `swallowing`, it drops what comes on watches, those that are open already too. */
function proxyBefore(server, end) {
  const [proxy, send] = [{ swallowing: false }, server.send.bind(server)];
  async function* stream(request) {
    if (proxy.swallowing) return await end(request);
    let lost = false;
    for await (const chunk of (await send(request)).body) {
      lost ||= proxy.swallowing;
      if (!lost) yield chunk;
    }
  }
  server.send = async (request) =>
    request.path.includes("watch=true") ? { status: 200, body: stream(request) } : send(request);
  return proxy;
}

async function requestsIn(ms, { requests }, pattern) {
  const from = requests.length;
  await delay(ms);
  return requests.slice(from).filter((path) => pattern.test(path)).length;
}

const readyClusters = async (admin) => (await admin.get(repo)).status.readyClusters;

describe.each(Object.keys(ENDINGS))("a proxy that swallows a watch and %s", (ending) => {
  test.each([0, 20, 45, 70, 95])("is noticed within three minutes when it begins after %i s", (seconds) =>
    scenario("embedded", async (admin, installation, server) => {
      const proxy = proxyBefore(server, ENDINGS[ending]);
      await admin.create(repo, deployment);
      await installation.startProcess();
      await delay(seconds * 1000);
      await admin.patch(deployment, { spec: { paused: true } });
      await delay(1000);
      proxy.swallowing = true;
      await admin.patchStatus(deployment, { ready: false });
      await delay(3 * MINUTE);
      expect(await readyClusters(admin)).toBe(0);
      expect(await installation.metric('polling{resource="bundledeployments')).toBe(1);
    }),
  );

  test("is read around at a bounded cost, until watches work again", () =>
    scenario("embedded", async (admin, installation, server) => {
      const proxy = Object.assign(proxyBefore(server, ENDINGS[ending]), { swallowing: true });
      await installation.startProcess();
      await admin.create(repo, deployment);
      await delay(MINUTE);
      expect(await readyClusters(admin)).toBe(1);
      await admin.patchStatus(deployment, { ready: false });
      expect(await requestsIn(MINUTE, server, /bundledeployments\?limit/)).toBeLessThanOrEqual(13);
      expect(await readyClusters(admin)).toBe(0);

      proxy.swallowing = false;
      await delay(MINUTE);
      expect(await requestsIn(10 * MINUTE, server, /limit=/)).toBe(0);
      expect(await installation.metric("polling")).toBe(0);
    }));
});

test("a kind that takes too long to list is listed seldom, and is not synced", () =>
  scenario("embedded", async (admin, installation, server) => {
    const send = server.send.bind(server);
    server.send = (request) =>
      delay(/bundledeployments\?limit/.test(request.path) ? 30_000 : 0).then(() => send(request));
    const proxy = proxyBefore(server, ENDINGS["holds it open"]);
    await admin.create(repo, deployment);
    await installation.startProcess();
    proxy.swallowing = true;
    expect(await requestsIn(30 * MINUTE, server, /bundledeployments\?limit/)).toBeLessThanOrEqual(6);
    expect(await installation.metric("synced")).toBe(0);
  }));

test("without bookmarks, a quiet kind costs two watches a minute at most, an empty one three, and no list", () =>
  scenario("embedded", async (admin, installation, server) => {
    await admin.create(repo, deployment);
    await installation.startProcess();
    await delay(MINUTE);
    const counts = [/limit=/, /gitrepos\?/, /helmops\?/].map((pattern) => requestsIn(30 * MINUTE, server, pattern));
    const [lists, quiet, empty] = await Promise.all(counts);
    expect(lists).toBe(0);
    expect(quiet).toBeLessThanOrEqual(60);
    expect(empty).toBeLessThanOrEqual(90);
  }));

/** By what a server whose cache began with an empty etcd does answer: the version asked for, and after how long. */
const NEW_SERVERS = {
  "marks the end of a replay": ["0", () => 0],
  "sends a bookmark shortly before the end": ["1", (seconds) => (seconds - 1) * 1000],
};

test.each(Object.keys(NEW_SERVERS))(
  "where version 1 is not too old and the server %s, an empty kind is listed only while its watch is swallowed",
  (how) =>
    scenario("embedded", async (admin, installation, server) => {
      const [[answered, afterMs], send] = [NEW_SERVERS[how], server.send.bind(server)];
      async function* probe(search, signal) {
        const seconds = search.get("timeoutSeconds");
        if (search.get("resourceVersion") !== answered) return await pause(seconds * 1000, signal);
        await pause(afterMs(seconds), signal);
        yield `${JSON.stringify({ type: "BOOKMARK", object: { metadata: { resourceVersion: "2" } } })}\n`;
      }
      server.send = async (request) =>
        /helmops\?.*resourceVersion=[01]&/.test(request.path)
          ? { status: 200, body: probe(new URLSearchParams(request.path.split("?")[1]), request.signal) }
          : send(request);
      const proxy = proxyBefore(server, ENDINGS["holds it open"]);
      await admin.create(repo, deployment);
      await installation.startProcess();
      await delay(MINUTE);
      expect(await requestsIn(30 * MINUTE, server, /helmops\?limit/)).toBe(0);

      proxy.swallowing = true;
      expect(await requestsIn(3 * MINUTE, server, /helmops\?limit=500/)).toBeGreaterThan(0);
    }),
);
