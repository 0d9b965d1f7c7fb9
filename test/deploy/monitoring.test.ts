import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { COMMIT_LABEL, REPO_LABEL } from "../../functions/lib/fleet/labels.ts";
import { httpsExchange } from "../../infra/sandbox/admin.ts";
import { CRD_TYPE, installCrds } from "../../infra/sandbox/crds.ts";
import { Program } from "../../infra/sandbox/program.ts";
import { gitJob, jobFailure } from "../../infra/sandbox/rollouts.ts";
import { freePort } from "../../infra/sandbox/sandbox.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cliJson, daemon, ISOLATED_ENV } from "../support/cli.ts";
import { audit, createAll, isWrite, startSandbox, tokenFor } from "../support/control-plane.ts";
import { fakeAws } from "../support/fake-aws.ts";
import { scratch } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { commit, playRepo, statusOf } from "../support/records.ts";
import { prometheusProgram } from "./prometheus.ts";
import { installChart, NODE_24, RELEASE_NAMESPACE } from "./tools.ts";

// The installed chart's rules and dashboard, on a real Prometheus that scrapes two replicas under the chart's account.

const PROMETHEUS = await prometheusProgram();
const WORKSPACE = "fleet-default";
const COMMIT = "1".repeat(40);
const LONG_AGO = "2020-01-01T00:00:00Z";
const SOON = { timeout: 60_000, interval: 250 };

/** Stand-ins for Prometheus Operator's and Rancher's, which take any content. */
const OTHER_CRDS = [
  ["ServiceMonitor", "monitoring.coreos.com", "v1", "Namespaced"],
  ["PrometheusRule", "monitoring.coreos.com", "v1", "Namespaced"],
  ["FleetWorkspace", "management.cattle.io", "v3", "Cluster"],
  ["Setting", "management.cattle.io", "v3", "Cluster"],
].map(([kind, group, version, scope]) => {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: version, served: true, storage: true, schema }];
  return {
    ...CRD_TYPE,
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope, names: { kind, plural }, versions },
  };
});

function cluster(name, lastSeen) {
  const namespace = make.clusterNamespace(WORKSPACE, name);
  return [
    make.namespace(namespace),
    make.fleetObject("Cluster", WORKSPACE, name, { status: { namespace, agent: { lastSeen } } }),
  ];
}

/** A repo with one Bundle on one cluster. It is live unless a change says otherwise. */
function repo(name, changes = {}) {
  const summary = { ready: 1, desiredReady: 1 };
  const parts = {
    repo: { ...make.gitRepo(WORKSPACE, name), status: { commit: COMMIT, observedGeneration: 1 } },
    bundle: make.fleetObject("Bundle", WORKSPACE, `${name}-app`, {
      labels: { [COMMIT_LABEL]: COMMIT, [REPO_LABEL]: name },
      status: { observedGeneration: 1, summary, partitions: [{ name: "All", count: 1, summary }] },
    }),
    deployment: make.bundleDeployment({
      workspace: WORKSPACE,
      cluster: "oslo",
      bundle: `${name}-app`,
      repo: name,
      commit: COMMIT,
      resources: 1,
    }),
  };
  return Object.entries(parts).map(([part, object]) => make.changed(object, changes[part] ?? {}));
}

const isFalse = (type) => ({ status: { conditions: [{ type, status: "False", message: "no" }] } });
const shop = repo("shop");
const SITE = [
  ...[WORKSPACE, "cattle-dashboards", "cattle-fleet-system", "ci"].map((name) => make.namespace(name)),
  { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace: "ci", name: "deployer" } },
  {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { namespace: "cattle-fleet-system", name: "fleet-controller" },
    data: { config: '{"agentCheckinInterval":"20m"}' },
  },
  ...cluster("oslo", new Date().toISOString()),
  ...cluster("bergen", LONG_AGO),
  ...shop,
  ...repo("broken", { deployment: isFalse("Installed") }),
  ...repo("slow", { deployment: { status: { appliedDeploymentID: "s-0" } } }),
  ...repo("unpolled", { repo: isFalse("GitPolling") }),
  ...repo("paused", {
    repo: { spec: { paused: true } },
    bundle: { spec: { paused: true } },
    deployment: { status: { appliedDeploymentID: "s-0" } },
  }),
  make.fleetObject("ClusterGroup", WORKSPACE, "all", { spec: { selector: {} } }),
];

async function startPrometheus(rules, replicas) {
  const address = `127.0.0.1:${await freePort()}`;
  const static_configs = replicas.map((replica, index) => ({
    targets: [`127.0.0.1:${replica.logs("listening")[0].address.port}`],
    labels: { namespace: RELEASE_NAMESPACE, pod: `fleet-status-${index}` },
  }));
  const folder = scratch({
    "rules.yaml": JSON.stringify(rules),
    "prometheus.yaml": JSON.stringify({
      global: { scrape_interval: "1s", evaluation_interval: "1s" },
      rule_files: ["rules.yaml"],
      scrape_configs: [{ job_name: "fleet-status", static_configs }],
    }),
  });
  const args = [
    `--config.file=${join(folder, "prometheus.yaml")}`,
    `--storage.tsdb.path=${join(folder, "data")}`,
    `--web.listen-address=${address}`,
  ];
  const program = new Program(PROMETHEUS, args, ISOLATED_ENV);
  await program.ready(async () => (await fetch(`http://${address}/-/ready`)).ok);
  return {
    stop: () => program.stop(),
    async query(query) {
      const answer = await (await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)).json();
      if (answer.error) throw new Error(`${query}: ${answer.error}`);
      return answer.data.result.map(({ metric, value }) => ({ ...metric, value: Number(value[1]) }));
    },
  };
}

let sandbox;
let aws;
beforeAll(async () => {
  [sandbox, aws] = await Promise.all([startSandbox(), fakeAws()]);
  await installCrds(sandbox.admin, OTHER_CRDS);
  await createAll(sandbox.admin, SITE);
});
afterAll(async () => {
  aws?.close();
  await sandbox?.stop();
});

const GRAFANA = { $workspace: ".*", $__rate_interval: "1m", $__interval: "2s", $__range: "1h" };
const asGrafanaWould = (query) => query.replace(/\$\w+/g, (name) => GRAFANA[name]);

/** Installs the chart, and starts two replicas and a Prometheus with its rules. */
async function install(values) {
  const { admin } = sandbox;
  const readers = { serviceAccounts: [{ namespace: "ci", name: "deployer" }] };
  const { podArgs } = await installChart(sandbox, { ...values, "monitoring.enabled": true, readers });
  const [{ spec: rules }] = await admin.list({ apiVersion: "monitoring.coreos.com/v1", kind: "PrometheusRule" });
  const [{ data }] = await admin.list(
    { apiVersion: "v1", kind: "ConfigMap" },
    "cattle-dashboards",
    "?labelSelector=grafana_dashboard=1",
  );
  const dashboard = JSON.parse(Object.values(data)[0]);
  const replicas = await Promise.all(
    [0, 1].map(() => daemon(podArgs, { node: NODE_24, env: { AWS_ENDPOINT_URL: aws.url } })),
  );
  const prometheus = await startPrometheus(rules, replicas);
  return {
    rules,
    dashboard,
    prometheus,
    panel: (title) =>
      prometheus.query(asGrafanaWould(dashboard.panels.find((one) => one.title === title).targets[0].expr)),
    stop: () => Promise.all([prometheus, ...replicas].map((one) => one.stop())),
  };
}

describe.each([
  ["monitor", {}, "2".repeat(40)],
  // Without commit-label, only Rancher's Deployment may be read.
  ["eventbridge", { "aws.bus": "b", "aws.region": "us-east-1", "slices.commit-label": false }, "3".repeat(40)],
])("in mode %s", (mode, values, nextCommit) => {
  let [rules, dashboard, prometheus, panel, stop] = [];
  let requests;

  async function withoutAnswer(queries) {
    const answers = await Promise.all(queries.map(prometheus.query));
    return queries.filter((_, index) => !answers[index].some(({ value }) => Number.isFinite(value)));
  }

  beforeAll(async () => {
    const { admin } = sandbox;
    requests = audit(
      sandbox,
      `system:serviceaccount:${RELEASE_NAMESPACE}:fleet-status-${mode === "monitor" ? mode : "forwarder"}`,
      "ResponseComplete",
    );
    ({ rules, dashboard, prometheus, panel, stop } = await install({ mode, ...values }));

    // One rollout, for the histogram.
    const bothSay = (verdict) =>
      until(
        `shop to be ${verdict}`,
        async () => (await prometheus.query(`fleet_status_rollout{name="shop", verdict="${verdict}"}`)).length === 2,
      );
    await bothSay("live");
    await admin.patchStatus(shop[0], { commit: nextCommit });
    await bothSay("progressing");
    for (const object of shop.slice(1)) await admin.label(object, { [COMMIT_LABEL]: nextCommit });
    await bothSay("live");
  });
  afterAll(() => stop?.());

  test("every query of the dashboard that needs no records has an answer", async () => {
    const queries = dashboard.panels
      .filter(({ description }) => !description?.includes("It needs records."))
      .flatMap(({ targets }) => targets.map(({ expr }) => asGrafanaWould(expr)));
    expect(queries.length).toBeGreaterThan(10);
    await expect.poll(() => withoutAnswer(queries), SOON).toEqual([]);
    const [, series, label] = /^label_values\((.+), (\w+)\)$/.exec(dashboard.templating.list[1].query);
    expect(await prometheus.query(`group by (${label}) (${series})`)).toEqual([{ workspace: WORKSPACE, value: 1 }]);
  });

  test("the dashboard counts each thing once", async () => {
    const sorted = async (title) => (await panel(title)).map((row) => Object.values(row).join(" ")).sort();
    expect(await sorted("Rollouts")).toEqual(["blocked 1", "failed 1", "live 2", "progressing 1"]);
    expect(await sorted("Clusters' agents")).toEqual(["healthy 1", "troubled 1"]);
    expect(await sorted("Rollouts that are not live")).toEqual([
      `GitRepo broken failed ${WORKSPACE} 1`,
      `GitRepo paused blocked ${WORKSPACE} 1`,
      `GitRepo slow progressing ${WORKSPACE} 1`,
    ]);
    expect(await panel("Overdue check-ins")).toMatchObject([{ name: "bergen" }]);
  });

  test("every series that a rule selects exists", async () => {
    const selectors = rules.groups[0].rules.flatMap(({ expr }) => expr.match(/\b[a-z_]+\{.*?\}/g));
    // Work waits for a worker in `run`, and for the bus in `forward`.
    // Where nobody has set notifications up, nothing is owed, and so nothing can be late.
    const absent = new RegExp(`${mode === "monitor" ? "publishing" : "queue"}|_notifications_|_destinations_`);
    const expected = selectors.filter((selector) => absent.test(selector));
    expect(await withoutAnswer(selectors)).toEqual(expected);
  });

  test("each trouble of the site starts one alert", async () => {
    const pending = async () =>
      (await prometheus.query("ALERTS"))
        .map(({ alertname, name, slice }) => `${alertname} ${name ?? slice ?? ""}`.trim())
        .sort();
    await expect.poll(pending, SOON).toEqual([
      "FleetAgentSilent bergen",
      "FleetRolloutFailed broken",
      "FleetRolloutStuck broken",
      "FleetRolloutStuck slow",
      "FleetSourceTroubled unpolled",
      // It waits for the pods to be five minutes old.
      "FleetStatusDown",
      "FleetStatusDriftStays cluster-counts",
      "FleetStatusDriftStays group-count",
      "FleetStatusDriftStays per-cluster-counts",
      // No function runs here.
      ...(mode === "monitor" ? [] : ["FleetStatusDriftStays rollout-record"]),
    ]);
  });

  test("the pod is denied nothing that it reads, and writes nothing", async () => {
    expect(await prometheus.query("max(fleet_status_check_in_interval_seconds)")).toEqual([{ value: 1200 }]);
    expect(requests().map(({ objectRef }) => objectRef?.resource)).toEqual(
      expect.arrayContaining(["jobs", "configmaps", "deployments", "settings", "fleetworkspaces"]),
    );
    expect(requests().filter((one) => isWrite(one) || one.responseStatus.code === 403)).toEqual([]);
  });
});

test("a pipeline can run `wait` and `show` under the reader's role, and can do no more", async () => {
  const token = await tokenFor(sandbox.admin, "ci", "deployer");
  const requests = audit(sandbox, "system:serviceaccount:ci:deployer", "ResponseComplete");
  const run = (...args) => cliJson([...args, "-n", WORKSPACE, "--kubeconfig", sandbox.kubeconfig(token)]);
  expect(await run("wait", "shop", "--timeout", "30s")).toMatchObject({ code: 0, verdict: "live" });
  expect(await run("wait", "broken", "--timeout", "30s")).toMatchObject({ code: 1, verdict: "failed" });
  expect((await run("show")).items).toHaveLength(7);
  expect(requests()).not.toEqual([]);
  expect(requests().filter(({ responseStatus }) => responseStatus.code === 403)).toEqual([]);

  const ask = httpsExchange(sandbox.server, sandbox.ca, token);
  const refused = [
    ask("GET", "/api/v1/secrets"),
    ask("GET", "/api/v1/configmaps"),
    ask("PATCH", `/apis/fleet.cattle.io/v1alpha1/namespaces/${WORKSPACE}/gitrepos/shop/status`, {}),
  ];
  expect(await Promise.all(refused)).toMatchObject(Array(3).fill({ status: 403 }));
});

test("with records, the dashboard counts each outcome once between two replicas, and times a recovery", async () => {
  const { admin } = sandbox;
  const [good, bad, mended] = ["a", "b", "c"].map(commit);
  const release = { workspace: WORKSPACE, repo: "report", clusters: ["oslo"] };
  const report = playRepo(admin, { ...release, commit: good });
  await report.create();
  const { prometheus, panel, stop } = await install({ mode: "monitor", records: true });
  onTestFinished(stop);
  const recorded = (fields) => expect.poll(() => statusOf(admin, report.repo), SOON).toMatchObject(fields);
  await recorded({ liveRevision: good });
  await expect
    .poll(() => prometheus.query('fleet_status_rollouts_total{outcome="live"} offset 2s'), SOON)
    .toHaveLength(2);

  const [job, failure] = [gitJob({ ...release, commit: bad }), jobFailure(bad, "bad yaml")];
  await admin.create({ ...job, status: failure.job });
  await admin.patchStatus(report.repo, failure.repo);
  await recorded({ verdict: "failed" });
  await admin.patchStatus(report.repo, { commit: mended, gitJobStatus: null, conditions: null });
  await report.rollOut(mended);

  await expect.poll(() => panel("Median time to recover"), SOON).toEqual([{ kind: "GitRepo", value: 30 }]);
  const outcomes = async () =>
    Object.fromEntries((await panel("Outcomes of rollouts")).map(({ outcome, value }) => [outcome, value]));
  await expect
    .poll(() => prometheus.query('fleet_status_rollouts_total{outcome="live"} offset 2s > 0'), SOON)
    .toHaveLength(2);
  expect(await outcomes()).toMatchObject({ live: 1, superseded: 0, failed: 1 });
});
