import { Registry } from "prom-client";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { HEALTH_MODELS } from "../../functions/lib/evidence/reads.ts";
import { JOB } from "../../functions/lib/fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_GROUP, GIT_REPO } from "../../functions/lib/fleet/kinds.ts";
import { judge } from "../../functions/lib/judge/judge.ts";
import { parseObject } from "../../functions/lib/kube/model.ts";
import { trackHealth } from "../../infra/daemon/health/tracking.ts";
import { gitJob, jobFailure, liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { changed } from "../support/objects.ts";
import { storeOf } from "../support/recordings.ts";
import { fleetConfig, minutesAgo, NEW, NOW, OLD } from "../support/sites.ts";

const at = (commit) => liveRelease({ workspace: "w", repo: "web", commit, clusters: ["a", "b"] });
const [repo, bundle, deployment] = at(OLD);
const WEB = 'kind="GitRepo",workspace="w",name="web"';

beforeEach(() => vi.useFakeTimers({ toFake: ["Date"], now: Date.parse(NOW) }));
afterEach(() => vi.useRealTimers());

async function monitor(namespace) {
  const store = storeOf([
    ...at(OLD),
    ...["a", "b"].map((name) => registeredCluster("w", name, NOW)),
    fleetConfig("1m"),
  ]);
  const [registry, log] = [new Registry(), vi.fn()];
  const tracker = trackHealth(store, namespace, { registry, log });
  await tracker.refresh();
  let version = 0;
  const scrape = async (name) =>
    (await registry.metrics())
      .split("\n")
      .flatMap((line) => line.match(`^fleet_status_${name}([{ ].*)`)?.[1].trim() ?? []);
  return {
    store,
    log,
    scrape,
    put(...objects) {
      for (const object of objects) {
        const model = HEALTH_MODELS.find(({ kind }) => kind === object.kind);
        store.table(model).put(parseObject(model, changed(object, { metadata: { resourceVersion: `${++version}` } })));
      }
    },
    /** Lets time pass, and gives each item's health and each verdict. */
    async after(seconds = 1) {
      vi.setSystemTime(Date.now() + seconds * 1000);
      await tracker.refresh();
      const lines = [...(await scrape("health")), ...(await scrape("rollout"))];
      return lines
        .map((line) =>
          line
            .match(/name="(.*)",\w+="(.*)"\} 1/)
            .slice(1)
            .join(" "),
        )
        .sort();
    },
  };
}

const ALL_WELL = ["a healthy", "b healthy", "web healthy", "web live"];

test("there are series for each source and cluster, and none for a deployment", async () => {
  const { scrape, after } = await monitor();
  expect(await after(30)).toEqual(ALL_WELL);
  expect(await scrape("live_clusters")).toEqual([`{${WEB}} 2`]);
  expect(await scrape("targeted_clusters")).toEqual([`{${WEB}} 2`]);
  expect(await scrape("check_in_age_seconds")).toEqual(['{workspace="w",name="a"} 30', '{workspace="w",name="b"} 30']);
  expect(await scrape("check_in_interval_seconds")).toEqual(["60"]);
});

test("an agent falls silent without an event, and its check-in mends its sources", async () => {
  const { put, after } = await monitor();
  await after(100);
  put(registeredCluster("w", "a"));
  expect(await after(78)).toEqual(ALL_WELL);
  expect(await after(3)).toEqual(["a healthy", "b troubled", "web live", "web troubled"]);
  put(registeredCluster("w", "b"));
  expect(await after()).toEqual(ALL_WELL);
});

test("with a namespace, a cluster of another workspace has no series, but bears on what is deployed to it", async () => {
  const { store, put, after } = await monitor("w");
  const mapped = (time) => changed(registeredCluster("w", "b", time), { metadata: { namespace: "other" } });
  store.table(CLUSTER).delete({ namespace: "w", name: "b" });
  put(mapped(NOW));
  expect(await after(100)).toEqual(["a healthy", "web healthy", "web live"]);
  put(registeredCluster("w", "a"));
  expect(await after(81)).toEqual(["a healthy", "web live", "web troubled"]);
  put(mapped());
  expect(await after()).toEqual(["a healthy", "web healthy", "web live"]);
});

test("a retried error becomes a failure without an event", async () => {
  const { put, after } = await monitor();
  put(changed(deployment, { status: { conditions: [{ type: "Deployed", status: "False", message: "refused" }] } }));
  expect(await after()).toEqual(["a healthy", "b healthy", "web progressing", "web troubled"]);
  expect(await after(61)).toContain("web failed");
});

test("while a watch is not synced nothing is healthy or live, and what was troubled stays so", async () => {
  const { store, put, after, scrape } = await monitor();
  put(changed(registeredCluster("w", "c"), { status: { agent: null } }));
  await after();
  store.table(BUNDLE_DEPLOYMENT).markSynced(false);
  expect(await scrape("health")).toHaveLength(1);
  expect([await after(), await scrape("live_clusters")]).toEqual([["c troubled"], []]);
  store.table(BUNDLE_DEPLOYMENT).markSynced(true);
  expect(await after()).toEqual([...ALL_WELL, "c troubled"].sort());
});

test.each([
  [CLUSTER_GROUP, ALL_WELL, "health is judged without a kind"],
  [CLUSTER, [], "health is not reported"],
])("without the right to read $kind", async (model, expected, message) => {
  const { store, after, log } = await monitor();
  store.table(model).markUnavailable("403", true);
  expect(await after()).toEqual(expected);
  expect(log).toHaveBeenCalledWith("warn", message, expect.anything());
});

test("a rollout's duration is observed once, and only if its start was seen", async () => {
  const { put, after, scrape } = await monitor();
  put(at(NEW)[0]);
  await after();
  put(...at(NEW));
  await after(42);
  put(...at(NEW));
  await after(5);
  expect(await scrape("rollout_duration_seconds_count")).toContain('{kind="GitRepo"} 1');
  expect(await scrape("rollout_duration_seconds_sum")).toContain('{kind="GitRepo"} 42');
});

test("a rollout of which a lost watch hid either end has no duration", async () => {
  const { store, put, after, scrape } = await monitor();
  const unseen = async (...objects) => {
    store.table(BUNDLE).markSynced(false);
    put(...objects);
    await after(30);
    store.table(BUNDLE).markSynced(true);
  };
  await unseen(...at(NEW));
  expect(await after()).toEqual(ALL_WELL);
  put(at(OLD)[0]);
  await after();
  await unseen(...at(OLD));
  expect([await after(), await after(5)]).toEqual([ALL_WELL, ALL_WELL]);
  put(...at(OLD));
  await after();
  expect(await scrape("rollout_duration_seconds_count")).toContain('{kind="GitRepo"} 0');
});

test("with Jobs denied, live is withheld for the grace, as `wait` withholds it", async () => {
  const { store, after } = await monitor();
  store.table(JOB).markUnavailable("403", true);
  expect(await after()).toContain("web progressing");
  expect(await after(60)).toEqual(ALL_WELL);
});

test("an error that is 25 minutes old has failed at the first look, as in `show`", async () => {
  const conditions = [{ type: "Deployed", status: "False", message: "refused", lastUpdateTime: minutesAgo(25) }];
  const { store, put, after } = await monitor();
  store.table(BUNDLE_DEPLOYMENT).markSynced(false);
  put(changed(deployment, { status: { appliedDeploymentID: "s-before", conditions } }));
  store.table(BUNDLE_DEPLOYMENT).markSynced(true);
  expect(await after()).toContain("web failed");
  expect(judge(undefined, store, { kind: "GitRepo", namespace: "w", name: "web" }, Date.now()).status.verdict).toBe(
    "failed",
  );
});

test("an agent that comes back mends a source that has no deployment there yet", async () => {
  const { put, after, scrape } = await monitor();
  const summary = { desiredReady: 3, nonReadyResources: [{ name: "w/c", bundleState: "Pending" }] };
  put(registeredCluster("w", "c", minutesAgo(60)), changed(bundle, { status: { summary, partitions: null } }));
  expect(await after()).toContain("web troubled");
  expect(await scrape("trouble")).toEqual([
    `{${WEB},type="agent-silent"} 1`,
    '{kind="Cluster",workspace="w",name="c",type="agent-silent"} 1',
  ]);
  put(registeredCluster("w", "c"));
  expect(await after()).not.toContain("web troubled");
  expect(await scrape("trouble")).toEqual([]);
});

test("a dark store is suspended until its allowance ends, with no event", async () => {
  const { put, after, scrape } = await monitor();
  const annotations = { "fleet-status/may-be-offline": "1h" };
  put(...["a", "b"].map((name) => changed(registeredCluster("w", name, NOW), { metadata: { annotations } })));
  expect(await after(1800)).toEqual(["a suspended", "b suspended", "web live", "web suspended"]);
  expect(await scrape("trouble")).toEqual([]);
  expect(await after(1801)).toEqual(["a troubled", "b troubled", "web live", "web troubled"]);
});

test("each transition is logged once, with its cause", async () => {
  const { put, after, log } = await monitor();
  const failure = jobFailure(NEW, "bad fleet.yaml");
  put(changed(repo, { status: failure.repo }), {
    ...gitJob({ workspace: "w", repo: "web", commit: NEW }),
    status: failure.job,
  });
  await after();
  put(changed(repo, { status: failure.repo }));
  await after();
  expect(log.mock.calls).toMatchObject([
    [
      "warn",
      "rollout changed",
      {
        name: "web",
        revision: NEW,
        verdict: "failed",
        type: "job-failed",
        reason: "the git Job failed: bad fleet.yaml",
      },
    ],
  ]);
});

test("series go with their objects, and a Bundle has its own only while it has no source", async () => {
  const { store, put, after, scrape } = await monitor();
  store.table(GIT_REPO).delete(repo.metadata);
  expect(await after()).toEqual(["a healthy", "b healthy", "web-app healthy", "web-app live"]);
  put(repo);
  expect(await after()).toEqual(ALL_WELL);
  store.table(GIT_REPO).delete(repo.metadata);
  store.table(BUNDLE).delete(bundle.metadata);
  store.table(CLUSTER).delete({ namespace: "w", name: "b" });
  expect([await after(), await scrape("targeted_clusters")]).toEqual([["a healthy"], []]);
});
