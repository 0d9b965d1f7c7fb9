import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ROOT, succeed } from "../support/cli.ts";
import { scratch } from "../support/loopback.ts";
import { promtoolProgram } from "./prometheus.ts";
import { named, rendered } from "./tools.ts";

// The chart's rules under `promtool test rules`. A series has one value a minute, in promtool's notation:
// `1x9` is ten ones, `_x9` nine minutes without a sample, and `stale` ends a series as a scrape does.

const PROMTOOL = await promtoolProgram();
const rulesWith = async (monitoring) =>
  named(await rendered({ monitoring: { enabled: true, ...monitoring } }), "PrometheusRule").spec;
const RULES = await rulesWith({});

const OURS = 'namespace="fleet-status", job="fleet-status"';
const SHOP = 'kind="GitRepo", workspace="fleet-default", name="shop"';
const OSLO = 'workspace="fleet-default", name="oslo"';
const SLICE = 'slice="group-count"';
const OPS = 'destination="ops"';
const OWED = `fleet_status_notifications_oldest_owed_seconds{${OPS}}`;
const ALWAYS = "1x200";
const rollout = (verdict) => `fleet_status_rollout{${SHOP}, verdict="${verdict}"}`;
const CLUSTER = `kind="Cluster", ${OSLO}`;
const trouble = (type, of = SHOP) => `fleet_status_trouble{${of}, type="${type}"}`;
const SILENT = trouble("agent-silent", CLUSTER);
const SYNCED = "fleet_status_synced{}";
const STARTED = "process_start_time_seconds{}";

/** One pod's series. Unless they say otherwise, it started long ago and is synced throughout. */
function pod(name, series, release = OURS) {
  return Object.entries({ [SYNCED]: ALWAYS, [STARTED]: "-9999+0x200", ...series }).map(([metric, values]) => ({
    series: metric.replace("{", `{${release}, pod="${name}", `),
    values,
  }));
}

async function promtool(unitTest) {
  const tests = [{ interval: "1m", ...unitTest }];
  const cwd = scratch({
    "rules.yaml": JSON.stringify(RULES),
    "test.yaml": JSON.stringify({ rule_files: ["rules.yaml"], evaluation_interval: "1m", tests }),
  });
  expect(await succeed(PROMTOOL, ["test", "rules", "test.yaml"], { cwd })).toContain("SUCCESS");
}

/** By minute, every alert that fires then. */
function expectFiring(input_series, byMinute) {
  const promql_expr_test = Object.entries(byMinute).map(([minute, alerts]) => ({
    expr: `count without (alertstate, severity, namespace, job) (ALERTS{${OURS}, alertstate="firing"})`,
    eval_time: `${minute}m`,
    exp_samples: alerts.map((labels) => ({ labels, value: 1 })),
  }));
  return promtool({ input_series, promql_expr_test });
}
const alert = (name, labels = "") => `{alertname="${name}", ${labels}}`;
const throughout = (from, to, alerts) =>
  Object.fromEntries(Array.from({ length: to - from + 1 }, (_, index) => [from + index, alerts]));

const waiting = (stage) => `fleet_status_oldest_pending_seconds{stage="${stage}"}`;
const TROUBLES = [
  ["FleetRolloutFailed", 5, SHOP, { [rollout("failed")]: 1 }],
  ["FleetRolloutStuck", 60, SHOP, { [rollout("progressing")]: 1 }],
  ["FleetRolloutStuck", 60, SHOP, { [rollout("blocked")]: 1 }],
  ["FleetSourceTroubled", 15, `${SHOP}, type="poll-failed"`, { [rollout("live")]: 1, [trouble("poll-failed")]: 1 }],
  ["FleetAgentSilent", 15, OSLO, { [SILENT]: 1, [trouble("import-failed", CLUSTER)]: 1 }],
  ["FleetAgentSilent", 15, OSLO, { [SILENT]: 1, [rollout("live")]: 1, [trouble("agent-silent")]: 1 }],
  ["FleetClusterTroubled", 15, `${OSLO}, type="stalled"`, { [trouble("stalled", CLUSTER)]: 1 }],
  ["FleetStatusDriftStays", 30, SLICE, { [`fleet_status_drifted_targets{${SLICE}}`]: 3 }],
  ["FleetStatusTargetsFailing", 15, SLICE, { [`fleet_status_failed_targets{${SLICE}}`]: 1 }],
  ["FleetStatusScopeContested", 15, SLICE, { [`fleet_status_contested_scopes{${SLICE}}`]: 1 }],
  ["FleetStatusBehind", 5, 'stage="publishing"', { [waiting("publishing")]: 61 }],
  ["FleetStatusBehind", 5, 'stage="queue"', { [waiting("queue")]: 601 }],
  ["FleetStatusBehind", 5, 'stage="pacing"', { [waiting("pacing")]: 901 }],
  ["FleetStatusNotificationsLate", 5, OPS, { [OWED]: 601 }],
];
const over = (series, values) => Object.fromEntries(Object.entries(series).map(([name, one]) => [name, values(one)]));

test.each(TROUBLES)(
  "%s fires after %i minutes, once for two replicas, and ends with its cause",
  (name, wait, labels, series) => {
    const until99 = over(series, (value) => `${value}x99 stale`);
    return expectFiring([...pod("a", until99), ...pod("b", until99)], {
      [wait - 1]: [],
      ...throughout(wait, 99, [alert(name, labels)]),
      100: [],
    });
  },
);

test.each(TROUBLES)("%s fires on without a break while the pod is replaced", (name, wait, labels, series) => {
  // The first pod ends at minute 70. The next starts at 72, is synced at 74, and sees the trouble at 76.
  const first = over({ ...series, [SYNCED]: 1, [STARTED]: -9999 }, (value) => `${value}+0x69 stale`);
  const next = {
    ...over(series, (value) => `_x76 ${value}x99`),
    [SYNCED]: "_x72 0 0 1x99",
    [STARTED]: `_x72 ${72 * 60}x99`,
  };
  return expectFiring([...pod("a", first), ...pod("b", next)], throughout(wait, 120, [alert(name, labels)]));
});

test("an alert whose cause went during a restart ends once the new process can tell", () =>
  expectFiring(
    pod("a", { [rollout("failed")]: "1x19 stale", [rollout("live")]: "_x21 1x99", [STARTED]: "-9999+0x19 1200x99" }),
    { 25: [alert("FleetRolloutFailed", SHOP)], 26: [] },
  ));

test("a fleet in order raises nothing, with rollouts that end, passing drift and the brake's long waits", () =>
  expectFiring(
    pod("a", {
      [rollout("progressing")]: "1x49 stale _x9 1x49 stale",
      [rollout("live")]: "_x50 1x9 stale _x49 1x99",
      [`fleet_status_health{${SHOP}, health="healthy"}`]: ALWAYS,
      [`fleet_status_health{kind="Cluster", ${OSLO}, health="healthy"}`]: ALWAYS,
      [`fleet_status_drifted_targets{${SLICE}}`]: "5x19 0 5x19 0x199",
      [`fleet_status_failed_targets{${SLICE}}`]: "0x200",
      [`fleet_status_contested_scopes{${SLICE}}`]: "0x200",
      [waiting("pacing")]: "600x200",
      [OWED]: "0+60x10 0x200",
      [`fleet_status_notifications_total{${OPS}, outcome="failed"}`]: "0+1x200",
    }),
    throughout(0, 130, []),
  ));

test("what is suspended raises nothing, and a rollout's hour begins when the plan ends", () =>
  expectFiring(
    pod("a", {
      [rollout("blocked")]: ALWAYS,
      [`fleet_status_health{${SHOP}, health="suspended"}`]: "1x99 stale",
      [`fleet_status_health{${CLUSTER}, health="suspended"}`]: ALWAYS,
    }),
    { ...throughout(0, 159, []), 160: [alert("FleetRolloutStuck", SHOP)] },
  ));

test("a rollout that flips between failed and progressing counts as stuck", () =>
  expectFiring(
    pod("a", { [rollout("failed")]: "1 stale ".repeat(40), [rollout("progressing")]: "stale 1 ".repeat(40) }),
    { 59: [], 60: [alert("FleetRolloutStuck", SHOP)] },
  ));

test("another release's series raise nothing, and do not stand in for ours", () =>
  expectFiring(pod("a", { [rollout("failed")]: ALWAYS }, 'namespace="other", job="fleet-status"'), {
    30: [alert("FleetStatusDown")],
  }));

test.each([
  ["is gone", { [SYNCED]: "1x9 stale", [STARTED]: "-9999+0x9 stale" }],
  ["restarts every minute", { [STARTED]: "-9999+0x9 600+60x99" }],
])("FleetStatusDown fires when the only pod %s", async (_, series) => {
  await expectFiring(pod("a", series), { 19: [], 20: [alert("FleetStatusDown")] });
  await expectFiring([...pod("a", series), ...pod("b", {})], { 30: [] });
});

test("FleetStatusNotSynced fires when no pod is synced, and what fired before stays", async () => {
  const blind = pod("a", { [SYNCED]: "1x9 0x99", [rollout("failed")]: "1x9 stale" });
  const failed = alert("FleetRolloutFailed", SHOP);
  await expectFiring(blind, { 19: [failed], 20: [failed, alert("FleetStatusNotSynced")] });
  await expectFiring([...blind, ...pod("b", {})], { 30: [] });
});

test("FleetStatusNotificationsDropped fires for an hour after one was dropped", () =>
  expectFiring(pod("a", { [`fleet_status_notifications_total{${OPS}, outcome="dropped"}`]: "0x9 1x199" }), {
    9: [],
    ...throughout(11, 68, [alert("FleetStatusNotificationsDropped", OPS)]),
    71: [],
  }));

test("FleetStatusDestinationsInvalid fires while any pod has a file with a mistake", () =>
  expectFiring(
    [
      ...pod("a", { "fleet_status_destinations_valid{}": "0x19 1x99" }),
      ...pod("b", { "fleet_status_destinations_valid{}": ALWAYS }),
    ],
    { 4: [], 5: [alert("FleetStatusDestinationsInvalid")], 20: [] },
  ));

test("a notification names the source and the command to run", () =>
  promtool({
    input_series: pod("a", { [rollout("failed")]: ALWAYS }),
    alert_rule_test: [
      {
        alertname: "FleetRolloutFailed",
        eval_time: "5m",
        exp_alerts: [
          {
            exp_labels: {
              severity: "warning",
              namespace: "fleet-status",
              job: "fleet-status",
              kind: "GitRepo",
              workspace: "fleet-default",
              name: "shop",
            },
            exp_annotations: {
              summary: "The rollout of GitRepo fleet-default/shop has failed.",
              description:
                "Run `fleet-status show gitrepo/shop -n fleet-default` for the cause and the clusters, then push a fix or roll back.",
              runbook_url: "docs/monitoring.md#fleetrolloutfailed",
            },
          },
        ],
      },
    ],
  }));

test("each alert links to its own section of the manual", async () => {
  const runbookUrl = "https://git.example/fleet-status/docs/monitoring.md";
  const sections = [...readFileSync(`${ROOT}docs/monitoring.md`, "utf8").matchAll(/^### (Fleet\w+)$/gm)];
  const { rules } = (await rulesWith({ runbookUrl })).groups[0];
  expect(Object.fromEntries(rules.map((rule) => [rule.alert, rule.annotations.runbook_url]))).toEqual(
    Object.fromEntries(sections.map(([, name]) => [name, `${runbookUrl}#${name.toLowerCase()}`])),
  );
});

test("an alert can be changed, or left out", async () => {
  const alerts = { FleetRolloutStuck: { for: "4h", severity: "critical" }, FleetAgentSilent: { enabled: false } };
  const { rules } = (await rulesWith({ alerts })).groups[0];
  const find = (name) => rules.find((rule) => rule.alert === name);
  expect(find("FleetRolloutStuck")).toMatchObject({ for: "4h", labels: { severity: "critical" } });
  expect([find("FleetAgentSilent"), rules.length]).toEqual([undefined, RULES.groups[0].rules.length - 1]);
});
