import { describe, expect, test, vi } from "vitest";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { liveRelease } from "../../infra/sandbox/rollouts.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { slicesNamed } from "../support/reconcile.ts";
import { MODES } from "./installation.ts";
import { scenario } from "./simulated.ts";

// What we ask of the API server and the bus, counted over minutes of the paused clock.

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const MINUTE = 60_000;
const range = (length) => [...Array(length).keys()];
const repo = make.gitRepo("w", "web");
const deploymentOn = (cluster, more) =>
  make.bundleDeployment({ workspace: "w", cluster, bundle: "app", repo: "web", resources: 3, ...more });
const groupOf = (env) => make.fleetObject("ClusterGroup", "w", env, { spec: { selector: { matchLabels: { env } } } });
const clusterIn = (env, name = env, status = { summary: { ready: 1, desiredReady: 1 } }) =>
  make.fleetObject("Cluster", "w", name, { labels: { env }, status });

/** Returns a function that gives the lists from now on, but for those of one object, which only ask for a version. */
function listsOn({ requests }) {
  const from = requests.length;
  return () => requests.slice(from).filter((path) => /limit=(?!1\b)|resourceVersionMatch/.test(path));
}

async function settled(admin, installation, objects, options) {
  await admin.create(...objects);
  await installation.startProcess(options);
  await delay(2 * MINUTE);
  installation.writes.length = 0;
  installation.events.length = 0;
}

test("a rollout makes `run` list nothing, and moves a large repo once a minute", () =>
  scenario("embedded", async (admin, installation, server) => {
    const deployments = range(150).map((index) => deploymentOn(`c${index}`));
    await settled(admin, installation, [repo, ...deployments]);
    const from = server.requests.length;
    const lists = () => server.requests.slice(from).filter((path) => /limit=|resourceVersionMatch/.test(path));
    for (const one of deployments) {
      await admin.patchStatus(one, { resourceCounts: { ready: 4 } });
      await delay(1000);
    }
    await delay(2100);
    expect((await admin.get(repo)).status.resourceCounts.ready).toBe(600);
    expect([installation.writes.length, lists()]).toEqual([3, []]);
  }));

describe("`forward`", () => {
  const deployment = deploymentOn("c");

  test("sends no event for a change that leaves nothing wrong, and one for a repair", () =>
    scenario("bus", async (admin, installation) => {
      await settled(admin, installation, [repo, deployment]);
      await admin.patch(deployment, { spec: { paused: true } });
      await admin.patch(repo, { spec: { repo: "https://git.example/moved" } });
      await admin.create(make.bundle("w", "app"), clusterIn("prod"));
      await delay(10 * MINUTE);
      expect(installation.events).toEqual([]);
      await admin.patchStatus(deployment, { ready: false });
      await delay(10 * MINUTE);
      expect([installation.events.length, installation.writes.length]).toEqual([1, 1]);
    }));

  test("announces a drift that stays again after a minute, and then ever more slowly", () =>
    scenario("bus", async (admin, installation) => {
      await settled(admin, installation, [repo, deployment]);
      installation.functionsTransport.refuses = () => 503;
      await admin.patchStatus(deployment, { ready: false });
      await delay(16 * MINUTE);
      expect(installation.events.map(({ detail }) => detail.cause.reason)).toEqual([
        "changed",
        ...Array(4).fill("still-drifted"),
      ]);
      expect(await installation.metric("drifted_targets")).toBe(1);
    }));
});

test.each(MODES)("%s: a thousand Bundles that drift at once are repaired with a few reads", (mode) =>
  scenario(mode, async (admin, installation, server) => {
    const bundles = range(1000).map((index) => make.bundle("w", `b${index}`, "v1"));
    const deployments = bundles.map(({ metadata }) => deploymentOn("c", { bundle: metadata.name, commit: "v1" }));
    await settled(admin, installation, [...bundles, ...deployments], { slices: slicesNamed("commit-label") });
    const lists = listsOn(server);
    for (const bundle of bundles) await admin.label(bundle, { [COMMIT_LABEL]: "v2" });
    await delay(30_000);
    expect(installation.writes).toHaveLength(1000);
    expect(lists().filter((path) => !path.includes("continue")).length).toBeLessThan(10);
    expect(installation.mostInvocations).toBeLessThanOrEqual(8);
  }),
);

test("groups that drift together share one list of their workspace's many Clusters", () =>
  scenario("bus", async (admin, installation) => {
    const groups = range(20).map((index) => groupOf(`g${index}`));
    await admin.create(...groups, ...range(200).map((index) => clusterIn(`g${index % 20}`, `c${index}`)));
    await installation.startProcess({ slices: slicesNamed("group-count") });
    await delay(MINUTE);
    expect([installation.events.length, installation.writes.length]).toEqual([1, 20]);
  }));

test("a kind that is installed later and denied to us makes `run` unready, and is named", () =>
  scenario("embedded", async (_, installation, server) => {
    const send = server.send.bind(server);
    server.send = async (request) => {
      const { body, ...response } = await send(request);
      return { ...response, body: Array.isArray(body) ? [body[0].replace(',{"name":"helmops"}', "")] : body };
    };
    await installation.startProcess();
    const [{ transport, running }] = installation.processes;
    expect(running.service.trouble).toBeUndefined();
    server.send = send;
    transport.refuses = ({ path }) => path.includes("/helmops") && 403;
    await delay(11 * MINUTE);
    expect(running.service.trouble).toBe("watches are not synced");
    expect(installation.logs("watch lost; trying again")[0].reason).toContain("helmops.fleet.cattle.io: 403");
  }));

test("about eight functions of a slice run at a time when many scopes drift one after another", () =>
  scenario("bus", async (admin, installation) => {
    const names = range(300).map((index) => `r${index}`);
    const deployments = names.map((name) => deploymentOn("c", { bundle: name, repo: name }));
    await settled(admin, installation, [...names.map((name) => make.gitRepo("w", name)), ...deployments]);
    installation.functionsTransport.beforeWrite = () => delay(1000);
    installation.mostInvocations = 0;
    for (const one of deployments) {
      await admin.patchStatus(one, { ready: false });
      await delay(20);
    }
    await delay(2 * MINUTE);
    expect(installation.writes.filter(({ version }) => version)).toHaveLength(300);
    // One for a backlog can still be at work on scopes that have drifted since.
    expect(installation.mostInvocations).toBeLessThanOrEqual(10);
  }));

test("targets that cannot be written are retried without a list and ever more slowly, and `run` is not ready meanwhile", () =>
  scenario("embedded", async (admin, installation, server) => {
    await admin.create(...range(300).map((index) => groupOf(`g${index}`)));
    const starting = installation.startProcess();
    const [{ transport, running }] = installation.processes;
    let refused = 0;
    transport.refuses = ({ method }) => method === "PATCH" && ++refused && 403;
    await starting;
    await delay(1000);
    const lists = listsOn(server);
    await delay(2 * MINUTE);
    expect(refused).toBeLessThanOrEqual(5 * 300);
    expect(lists().filter((path) => path.includes("clustergroups"))).toEqual([]);
    expect([running.service.trouble, await installation.metric("failed_targets")]).toEqual([
      "repairs keep failing (group-count)",
      300,
    ]);

    transport.refuses = () => undefined;
    await delay(5 * MINUTE);
    expect([running.service.trouble, await installation.metric("failed_targets")]).toEqual([undefined, 0]);
  }));

test("beside 59 targets that are always forbidden, another's single 503 is retried within seconds", () =>
  scenario("embedded", async (admin, installation) => {
    await settled(admin, installation, []);
    const [{ transport }] = installation.processes;
    const answers = [503];
    transport.refuses = ({ method, path }) => method === "PATCH" && (path.includes("/other/") ? answers.pop() : 403);
    await admin.create(...range(59).map((index) => groupOf(`g${index}`)));
    await delay(10 * MINUTE);
    await admin.create(groupOf("other"));
    await delay(5000);
    expect([answers, (await admin.get(groupOf("other"))).status.clusterCount]).toEqual([[], 0]);
  }));

test("conflicts are no failure, however many there are", () =>
  scenario("embedded", async (admin, installation) => {
    await settled(admin, installation, [repo, deploymentOn("c")]);
    const [{ transport, running }] = installation.processes;
    let conflicts = 0;
    transport.refuses = ({ method }) => method === "PATCH" && ++conflicts && 409;
    await admin.patchStatus(deploymentOn("c"), { ready: false });
    for (const _ of range(60)) {
      await delay(500);
      expect([running.service.trouble, await installation.metric("failed_targets")]).toEqual([undefined, 0]);
    }
    expect(conflicts).toBeGreaterThan(10);
    transport.refuses = () => undefined;
    await delay(5000);
    expect((await admin.get(repo)).status.readyClusters).toBe(0);
  }));

describe("`forward`, when", () => {
  const options = { slices: slicesNamed("per-cluster-counts") };
  const repos = range(200).map((index) => make.gitRepo("w", `r${index}`));
  const deployments = repos.map(({ metadata: { name } }) => deploymentOn("c", { bundle: name, repo: name }));
  const wrong = async (admin, some = repos) =>
    (await Promise.all(some.map((one) => admin.get(one)))).filter(({ status }) => status.readyClusters !== 0).length;
  async function spoil(admin, some, apartMs) {
    for (const one of some) {
      await admin.patchStatus(one, { ready: false });
      await delay(apartMs);
    }
  }

  test.each([5, 10, 30, 45, 100, 280])(
    "functions take %i s, runs 32 of a slice at most and leaves nothing wrong",
    (seconds) =>
      scenario("bus", async (admin, installation) => {
        await settled(admin, installation, [...repos, ...deployments], options);
        Object.assign(installation, { mostInvocations: 0, functionMs: seconds * 1000 });
        await spoil(admin, deployments, 250);
        await delay(2 * MINUTE + 2 * seconds * 1000);
        expect(installation.mostInvocations).toBeLessThanOrEqual(32);
        expect(await wrong(admin)).toBe(0);
      }),
  );

  test("functions have failed for many scopes, repairs the next within about a minute", () =>
    scenario("bus", async (admin, installation) => {
      await settled(admin, installation, [...repos, ...deployments], options);
      installation.functionsTransport.refuses = ({ method, path }) =>
        method === "PATCH" && !path.includes("/r0/") && 403;
      await spoil(admin, deployments.slice(1, 60), 1000);
      await spoil(admin, deployments.slice(0, 1), 65_000);
      expect(await wrong(admin, repos.slice(0, 1))).toBe(0);
    }));

  test("one scope keeps changing and cannot be written, repairs another at once", () =>
    scenario("bus", async (admin, installation) => {
      await settled(admin, installation, [...repos, ...deployments], options);
      installation.functionsTransport.refuses = ({ method, path }) =>
        method === "PATCH" && path.includes("/r1/") && 403;
      for (const ready of range(200)) {
        await admin.patchStatus(deployments[1], { resourceCounts: { ready } });
        await delay(1000);
      }
      await spoil(admin, deployments.slice(0, 1), 1000);
      expect(await wrong(admin, repos.slice(0, 1))).toBe(0);
    }));

  test("the bus delivers events and does not answer, goes on to the other scopes", () =>
    scenario("bus", async (admin, installation) => {
      await settled(admin, installation, [...repos, ...deployments], options);
      installation.afterPublish = () => delay(5000).then(() => Promise.reject(new Error("no answer")));
      await spoil(admin, deployments.slice(0, 40), 100);
      await delay(2 * MINUTE);
      expect([await wrong(admin, repos.slice(0, 40)), installation.events.length <= 40]).toEqual([0, true]);
    }));

  test("the bus takes nothing, counts every drifted target, queued or not", () =>
    scenario("bus", async (admin, installation) => {
      await settled(admin, installation, [...repos, ...deployments], options);
      installation.beforePublish = () => Promise.reject(new Error("throttled"));
      await spoil(admin, deployments, 100);
      await delay(5000);
      expect(await installation.metric("drifted_targets")).toBe(200);
    }));
});

test.each(MODES)("%s: the zeros of an old agent's check-in never reach the group", (mode) =>
  scenario(mode, async (admin, installation) => {
    const cluster = clusterIn("prod");
    await settled(admin, installation, [groupOf("prod"), cluster]);
    await admin.patchStatus(cluster, { summary: { ready: 0, desiredReady: 0 } });
    await delay(2000);
    await admin.patchStatus(cluster, cluster.status);
    await delay(MINUTE);
    expect([installation.writes, installation.events]).toEqual([[], []]);
  }),
);

test.each(MODES)("%s: a flapping cluster does not delay another group", (mode) =>
  scenario(mode, async (admin, installation) => {
    const [flapping, other] = [clusterIn("edge"), clusterIn("prod")];
    const crowd = range(500).map((index) => clusterIn("edge", `c${index}`));
    await settled(admin, installation, [groupOf("edge"), groupOf("prod"), flapping, other, ...crowd]);
    for (const flap of range(100)) {
      await admin.patchStatus(flapping, { summary: { ready: flap % 2 } });
      await delay(200);
    }
    await admin.label(other, { env: null });
    await delay(100);
    expect((await admin.get(groupOf("prod"))).status.clusterCount).toBe(0);
  }),
);

describe("behind a proxy", () => {
  const deployment = deploymentOn("c");
  const repaired = async (admin) => {
    await admin.patchStatus(deployment, { ready: false });
    await delay(15_000);
    return (await admin.get(repo)).status.readyClusters === 0;
  };

  test("that answers watches with 502, we list nothing, and go on from where we were", () =>
    scenario("embedded", async (admin, installation, server) => {
      await settled(admin, installation, [repo, deployment]);
      const [lists, [{ transport, running }]] = [listsOn(server), installation.processes];
      transport.refuses = ({ path }) => path.includes("watch=true") && 502;
      await delay(20 * MINUTE);
      expect(running.service.trouble).toBe("watches are not synced");
      transport.refuses = () => undefined;
      await delay(MINUTE);
      expect([await repaired(admin), lists()]).toEqual([true, []]);
    }));

  test("that closes idle watches, we ask for a kind's version once a minute at most", () =>
    scenario("embedded", async (admin, installation, server) => {
      const send = server.send.bind(server);
      server.send = (request) =>
        send({ ...request, path: request.path.replace(/timeoutSeconds=\d+/, "timeoutSeconds=2") });
      await settled(admin, installation, [repo, deployment]);
      const [lists, from] = [listsOn(server), server.requests.length];
      await delay(10 * MINUTE);
      expect(server.requests.slice(from).filter((path) => /gitrepos\?limit/.test(path)).length).toBeLessThanOrEqual(10);
      expect([await repaired(admin), lists()]).toEqual([true, []]);
    }));
});

describe.each(MODES)("%s: cluster-counts", (mode) => {
  const clusters = range(20).map((index) => clusterIn("prod", `c${index}`, { namespace: `cluster-w-c${index}` }));
  const deployments = range(20).map((index) => deploymentOn(`c${index}`));
  const options = { slices: slicesNamed("cluster-counts", "group-count") };
  const toClusters = ({ writes }) => writes.filter(({ path }) => path.includes("/clusters/"));

  test("leaves to Fleet what Fleet follows up, also when Fleet is far behind", () =>
    scenario(mode, async (admin, installation) => {
      await settled(admin, installation, [...clusters, ...deployments], options);
      for (const one of deployments)
        await admin.patch(one, { spec: { deploymentID: "s-2", stagedDeploymentID: "s-2" } });
      for (const cluster of clusters) {
        await delay(2000);
        await admin.patchStatus(cluster, { summary: { ready: 0, waitApplied: 1 }, display: { readyBundles: "0/1" } });
      }
      await delay(MINUTE);
      expect(toClusters(installation)).toEqual([]);
    }));

  test("takes drift to the Cluster and its group at once", () =>
    scenario(mode, async (admin, installation) => {
      await settled(admin, installation, [groupOf("prod"), ...clusters, ...deployments], options);
      await admin.patchStatus(deployments[0], { nonModified: false });
      await delay(100);
      expect((await admin.get(groupOf("prod"))).status.summary).toEqual({ ready: 19, desiredReady: 20, modified: 1 });
      expect(toClusters(installation)).toHaveLength(1);
    }));
});

test("the periodic sweep finds what a watch has missed, though other watches get through", () =>
  scenario("embedded", async (admin, installation, server) => {
    const send = server.send.bind(server);
    server.send = (request) =>
      send({ ...request, path: request.path.replace("?watch=true", "?watch=true&labelSelector=no=one") });
    await settled(admin, installation, [repo, deploymentOn("c")], { sweepEveryMs: 30 * MINUTE });
    await admin.patchStatus(deploymentOn("c"), { ready: false });
    const readyAfter = async (ms) => delay(ms).then(async () => (await admin.get(repo)).status.readyClusters);
    expect([await readyAfter(20 * MINUTE), await readyAfter(10 * MINUTE)]).toEqual([1, 0]);
  }));

test("a monitor logs a drift that lasts, once, and none that Fleet mends within half a minute", () =>
  scenario("embedded", async (admin, installation) => {
    const cluster = make.fleetObject("Cluster", "w", "c");
    const group = make.fleetObject("ClusterGroup", "w", "g", { spec: { selector: { matchLabels: { env: "prod" } } } });
    await admin.create(cluster, group);
    await installation.startProcess();
    await delay(60_000);
    await installation.killProcess();
    await installation.startProcess({ dryRun: true });

    for (const env of ["prod", null, "prod", null]) await Promise.all([admin.label(cluster, { env }), delay(20_000)]);
    expect(installation.logs("drifted")).toEqual([]);
    await admin.label(cluster, { env: "prod" });
    await delay(10 * 60_000);
    expect(installation.logs("drifted")).toMatchObject([{ kind: "ClusterGroup", name: "g" }]);
  }));

test("behind a silent watch, a cached list is never older than our own patch", () =>
  scenario("embedded", async (admin, installation, server) => {
    const [, bundle, deployment] = liveRelease({ workspace: "w", repo: "shop", commit: "a", clusters: ["c"] });
    await admin.create(make.fleetController("rancher/fleet:v0.16.1"), bundle, deployment);
    await admin.patchStatus(bundle, { observedGeneration: 1 });
    await installation.startProcess({ slices: slicesNamed("commit-label") });
    await admin.label(deployment, { seen: "by the watch" });
    await delay(1000);
    // From here on, only the watch of Bundles keeps up.
    installation.faults.someMs = () => 50_000;
    installation.faults.strikes = (fault) =>
      fault === "lagging watch" && server.history().at(-1).stamped.kind !== "Bundle";
    for (const commit of ["b", "a"]) {
      await admin.label(bundle, { "fleet.cattle.io/commit": commit });
      await delay(10_000);
    }
    const patched = installation.writes[0].version;
    const lists = server.requests.filter((path) => /bundledeployments\?labelSelector.*resourceVersion=/.test(path));
    expect(Number(/resourceVersion=(\d+)/.exec(lists.at(-1))[1])).toBeGreaterThanOrEqual(patched);
    expect((await admin.get(deployment)).metadata.labels["fleet.cattle.io/commit"]).toBe("a");
  }));
