import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { FLEET_CONFIG } from "../../functions/lib/fleet/fleet-config.ts";
import { JOB } from "../../functions/lib/fleet/job.ts";
import { CLUSTER_GROUP } from "../../functions/lib/fleet/kinds.ts";
import { KubeClient } from "../../functions/lib/kube/client.ts";
import { HttpTransport } from "../../functions/lib/kube/http-transport.ts";
import { watchesGetThrough } from "../../functions/lib/store/probe.ts";
import { Store } from "../../functions/lib/store/store.ts";
import { Watch } from "../../functions/lib/store/watch.ts";
import { kubeconfigSource } from "../../infra/cli/kubeconfig.ts";
import { FLEET_CRDS, untilServed } from "../../infra/sandbox/crds.ts";
import { until } from "../../infra/sandbox/until.ts";
import { throughProxy } from "../support/api-proxy.ts";
import { audit, startSandbox, transportTo } from "../support/control-plane.ts";
import * as make from "../support/objects.ts";
import { never } from "../support/reconcile.ts";

let sandbox;
let workspaces = 0;
beforeAll(async () => {
  sandbox = await startSandbox(FLEET_CRDS);
});
afterAll(() => sandbox?.stop());

/** Watches the groups of a new workspace, which starts with these. */
async function watching(transport, ...names) {
  const namespace = `w${++workspaces}`;
  const add = (name) => sandbox.admin.create(make.fleetObject("ClusterGroup", namespace, name, {}));
  await sandbox.admin.create(make.namespace(namespace));
  for (const name of names) await add(name);
  const [table, stopped, polling] = [new Store().table(CLUSTER_GROUP), new AbortController(), []];
  onTestFinished(() => stopped.abort());
  const options = { client: new KubeClient(transport), table, query: { namespace }, signal: stopped.signal };
  let requests;
  const onPolling = (now) => {
    polling.push(now);
    requests = audit(sandbox);
  };
  void new Watch({ ...options, onPolling }).run();
  await until("the table", () => table.state.name === "ready");
  const sees = (name) => add(name).then(() => until(`the group ${name}`, () => table.get({ namespace, name })));
  return { polling, sees, sincePollingChanged: () => requests() };
}

const PROXIES = {
  "holds it open in silence": (answer) => answer.resume(),
  "ends it empty when the server does": (answer, response) => answer.resume().on("end", () => response.end()),
  "ends it at once": (_, response) => response.end(),
};

test.for(Object.keys(PROXIES))("behind a proxy that takes a watch and %s, we list until it is mended", async (how) => {
  let swallowing = true;
  const kubeconfig = await throughProxy(sandbox, ({ url }, answer, response) => {
    if (swallowing && url.includes("watch=true")) PROXIES[how](answer, response);
    else answer.pipe(response);
  });
  const transport = new HttpTransport(kubeconfigSource({ kubeconfig }));
  const { polling, sees, sincePollingChanged } = await watching(transport, "first");
  await sees("listed");
  expect(polling).toEqual([true]);

  swallowing = false;
  await until("watches to work", () => polling.length === 2);
  await sees("watched");
  // A watch that was cut resumes after a check of the server's version, which is a list of one object.
  const lists = sincePollingChanged().filter(({ verb }) => verb === "list");
  expect(lists.map(({ requestURI }) => requestURI.split("?")[1])).toBeOneOf([[], ["limit=1"]]);
  expect(polling).toEqual([true, false]);
});

/** A probe that had brought nothing would have the watch report that, or list again, by the time it sees a group. */
async function expectNoPolling(...names) {
  const requests = audit(sandbox);
  const { polling, sees } = await watching(transportTo(sandbox), ...names);
  await sees("watched");
  expect([polling, requests().filter(({ verb }) => verb === "list").length]).toEqual([[], 1]);
}

const probeOfEmpty = (model) =>
  watchesGetThrough(new KubeClient(transportTo(sandbox)), new Store().table(model), { namespace: "default" }, never);

// A built-in kind's cache begins with the empty etcd, so until a restart no version is too old for it.
const EMPTY_KINDS = [CLUSTER_GROUP, JOB, FLEET_CONFIG];

test("a server that has never restarted answers the probe, whether or not we know an object", async () => {
  for (const model of EMPTY_KINDS) expect([model.kind, await probeOfEmpty(model)]).toEqual([model.kind, true]);
  await expectNoPolling("first");
});

/** Watches the Jobs of a new namespace, and counts the lists that it takes to see the first one. */
async function listsUntilFirstJob(transport) {
  const namespace = `w${++workspaces}`;
  await sandbox.admin.create(make.namespace(namespace));
  const [requests, table, stopped] = [audit(sandbox), new Store().table(JOB), new AbortController()];
  onTestFinished(() => stopped.abort());
  void new Watch({ client: new KubeClient(transport), table, query: { namespace }, signal: stopped.signal }).run();
  await until("the table", () => table.state.name === "ready");
  const pod = { restartPolicy: "Never", containers: [{ name: "c", image: "i" }] };
  const metadata = { namespace, name: "first" };
  await sandbox.admin.create({ apiVersion: "batch/v1", kind: "Job", metadata, spec: { template: { spec: pod } } });
  await until("the Job", () => table.get(metadata));
  return requests().filter(({ verb }) => verb === "list").length;
}

test("an empty built-in kind is listed once, and again only if its watch is swallowed", async () => {
  expect(await listsUntilFirstJob(transportTo(sandbox))).toBe(1);

  const kubeconfig = await throughProxy(sandbox, ({ url }, answer, response) =>
    url.includes("watch=true") ? answer.resume() : answer.pipe(response),
  );
  expect(await listsUntilFirstJob(new HttpTransport(kubeconfigSource({ kubeconfig })))).toBe(2);
});

test("a server without streaming lists answers the probe of an empty kind too", async () => {
  await sandbox.stopApiServer();
  await sandbox.startApiServer(["--feature-gates=WatchList=false"]);
  await untilServed(sandbox.admin, FLEET_CRDS);
  for (const model of EMPTY_KINDS) expect([model.kind, await probeOfEmpty(model)]).toEqual([model.kind, true]);
});

test("a server without a watch cache is watched, not polled", async () => {
  await sandbox.stopApiServer();
  await sandbox.startApiServer(["--watch-cache=false"]);
  await untilServed(sandbox.admin, FLEET_CRDS);
  await expectNoPolling("first");
  await expectNoPolling();
});
