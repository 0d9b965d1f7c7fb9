import { describe, expect, test } from "vitest";
import { safeMessage } from "../../functions/lib/fleet/message.ts";
import { Clock } from "../../functions/lib/rollout/clock.ts";
import { clusterRows } from "../../functions/lib/rollout/detail.ts";
import { Gate } from "../../functions/lib/rollout/gate.ts";
import { rolloutItem } from "../../functions/lib/rollout/items.ts";
import { rolloutOf } from "../../functions/lib/rollout/rules/rollout.ts";
import { gitJob, jobFailure, liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { changed } from "../support/objects.ts";
import { storeOf } from "../support/recordings.ts";
import { minutesAgo, NEW, NOW, OLD } from "../support/sites.ts";

const release = { workspace: "w", repo: "web", commit: NEW, clusters: ["a", "b", "c", "d"] };
const [repo, bundle, ...deployments] = liveRelease(release);
const OBJECTS = {
  repo,
  bundle,
  ...Object.fromEntries(release.clusters.map((name, index) => [name, deployments[index]])),
  ...Object.fromEntries(release.clusters.map((name) => [`cluster ${name}`, registeredCluster("w", name, NOW)])),
};

/** The live release with these merge patches. `null` removes an object, and a new key adds one. */
function rollout({ jobs = true, ...patches } = {}) {
  const objects = Object.entries({ ...OBJECTS, ...patches })
    .filter(([, patch]) => patch !== null)
    .map(([key, patch]) => changed(OBJECTS[key] ?? {}, patch));
  const subject = { kind: "GitRepo", namespace: "w", name: "web" };
  return rolloutOf(storeOf(objects, { jobs }), subject, new Clock(Date.parse(NOW), 900_000));
}

const gate = (options) => new Gate({ graceMs: 60_000, once: false, ...options });
const condition = (type, message, more) => ({ status: { conditions: [{ type, status: "False", message, ...more }] } });
const labelled = (commit) => ({ metadata: { labels: { "fleet.cattle.io/commit": commit } } });
const oneBehind = { status: { summary: { ready: 3 } } };
const unapplied = { status: { appliedDeploymentID: "s-before" } };
const polled = (seconds, more) => ({
  status: { lastPollingTriggered: new Date(Date.parse(NOW) + seconds * 1000).toISOString(), ...more },
});
const edited = (minutes) => ({
  metadata: { generation: 9, managedFields: [{ time: minutesAgo(minutes) }, { subresource: "status", time: NOW }] },
});
const targeting = (count) => ({ status: { summary: { ready: count, desiredReady: count } } });
const partition = (name, ready) => ({ name, count: 2, maxUnavailable: 1, summary: { desiredReady: 2, ready } });
const failedJob = { ...gitJob(release), status: jobFailure(NEW, "").job };

test.each([
  ["nothing is wrong", {}, "live", "healthy", []],
  [
    "a webhook is ahead of the status",
    { repo: { status: { webhookCommit: OLD } } },
    "progressing",
    "progressing",
    ["bundle-behind"],
  ],
  [
    "a webhook's commit that no poll found",
    { repo: { status: { webhookCommit: OLD, lastWebhookTime: NOW } } },
    "live",
    "healthy",
    [],
  ],
  [
    "a poll from before polling was disabled",
    { repo: { spec: { disablePolling: true }, status: { pollingCommit: OLD } } },
    "live",
    "healthy",
    [],
  ],
  [
    "it was just pinned to another commit",
    { repo: { spec: { revision: OLD } } },
    "progressing",
    "progressing",
    ["bundle-behind"],
  ],
  ["an older commit's Job runs on", { job: gitJob({ ...release, commit: OLD }) }, "progressing", "progressing", []],
  [
    "a Job never ends",
    { job: changed(gitJob(release), { metadata: { creationTimestamp: minutesAgo(20) } }) },
    "progressing",
    "troubled",
    ["stalled"],
  ],
  [
    "an older commit's Job failed",
    { job: changed(failedJob, { metadata: { annotations: { commit: OLD } } }) },
    "live",
    "healthy",
    [],
  ],
  [
    "a Failed status and Jobs unseen",
    { jobs: false, repo: { status: { gitJobStatus: "Failed" } } },
    "failed",
    "troubled",
    ["job-failed"],
  ],
  [
    "a Failed status and no Job",
    { repo: { status: { gitJobStatus: "Failed" } } },
    "progressing",
    "troubled",
    ["job-failed"],
  ],
  ["it has no spec.repo", { repo: { spec: { repo: null } } }, "progressing", "troubled", ["not-accepted"]],
  [
    "a good poll left Stalled behind",
    {
      repo: {
        status: {
          conditions: [
            { type: "Stalled", status: "True" },
            { type: "GitPolling", status: "True" },
          ],
        },
      },
    },
    "live",
    "healthy",
    [],
  ],
  [
    "a poll fails before Fleet 0.10",
    { repo: { status: { conditions: [{ type: "Stalled", status: "True" }] } } },
    "live",
    "troubled",
    ["poll-failed"],
  ],
  ["polling is late", { repo: polled(-100) }, "live", "healthy", []],
  ["polling has stopped", { repo: polled(-110) }, "live", "troubled", ["polling-stopped"]],
  [
    "a Bundle's error has passed",
    { bundle: condition("Ready", "NotReady(1) [Cluster w/a]", { reason: "Error" }) },
    "live",
    "healthy",
    [],
  ],
  ["a Bundle is being deleted", { bundle: { metadata: { deletionTimestamp: NOW } } }, "progressing", "progressing", []],
  [
    "a target is in no partition",
    { bundle: { status: { partitions: [{ count: 3 }] } } },
    "blocked",
    "troubled",
    ["rollout-held"],
  ],
  ["a target has no deployment", { d: null }, "progressing", "progressing", []],
  [
    "a deployment outlives its targeting",
    { bundle: targeting(3), d: { status: { ready: false } } },
    "live",
    "troubled",
    ["not-ready"],
  ],
  ["a label lags under a clean Bundle", { a: labelled(OLD) }, "live", "healthy", []],
  [
    "a Bundle was counted before its deployments were written",
    { bundle: { status: { resourcesSha256Sum: "0".repeat(64) } } },
    "progressing",
    "progressing",
    [],
  ],
  ["the chart cannot be installed", { a: condition("Installed", "no") }, "failed", "troubled", ["deploy-error"]],
  [
    "that was the content before",
    { a: changed(condition("Installed", "no"), unapplied) },
    "progressing",
    "progressing",
    ["commit-not-applied"],
  ],
  ["monitoring fails", { a: condition("Monitored", "no") }, "progressing", "troubled", ["deploy-error"]],
  ["it is off schedule, and done", { a: { spec: { offSchedule: true } } }, "live", "troubled", ["off-schedule"]],
  [
    "it is off schedule, and not done",
    { a: { spec: { offSchedule: true }, ...unapplied } },
    "blocked",
    "troubled",
    ["off-schedule", "commit-not-applied"],
  ],
  [
    "it has just become unready",
    { a: changed(condition("Ready", "", { lastUpdateTime: NOW }), { status: { ready: false } }) },
    "progressing",
    "progressing",
    ["not-ready"],
  ],
  [
    "nothing has moved for long",
    {
      a: unapplied,
      bundle: changed(
        oneBehind,
        condition("Ready", "WaitApplied(1) [Cluster w/a]", { lastUpdateTime: minutesAgo(20) }),
      ),
    },
    "progressing",
    "troubled",
    ["stalled", "commit-not-applied"],
  ],
  ["a Bundle was just edited", { bundle: edited(1) }, "progressing", "progressing", []],
  ["Fleet leaves an edited Bundle alone", { bundle: edited(20) }, "progressing", "troubled", ["stalled"]],
  ["a deployment is malformed", { a: { status: { ready: "yes" } } }, "progressing", "troubled", ["incomplete"]],
])("%s", (_, patches, verdict, health, types) => {
  const item = rolloutItem(rollout(patches));
  expect([item.progress.verdict, item.health, item.causes.map(({ type }) => type)]).toEqual([verdict, health, types]);
});

test("a targeted cluster with no deployment yet is listed", () => {
  const nonReadyResources = [{ name: "w/d", bundleState: "Pending" }];
  const rows = clusterRows(rollout({ d: null, bundle: { status: { summary: { ready: 3, nonReadyResources } } } }));
  expect(rows.map(({ placement, state }) => [placement.name, state, placement.live])).toEqual([
    ["d", "Pending", false],
    ...["a", "b", "c"].map((name) => [name, "Ready", true]),
  ]);
});

test.each([
  ["before Fleet 0.16", [partition("canary", 2), partition("prod", 2)], 4],
  ["from Fleet 0.16", [partition("canary", 0), partition("prod", 0)], 0],
])("a held partition is not live when only options change, %s", (_, partitions, ready) => {
  const { clusters } = rollout({
    a: unapplied,
    bundle: { status: { unavailablePartitions: 1, partitions, summary: { ready } } },
  });
  expect(clusters.filter(({ live }) => live)).toEqual([]);
});

test("resources are counted where an old agent only lists them", () => {
  const named = (...names) => names.map((name) => ({ apiVersion: "v1", kind: "ConfigMap", name }));
  const [a, b, c, d, e] = named(..."abcde");
  const lists = { modifiedStatus: [a, { ...e, missing: true }], nonReadyStatus: [a, b] };
  const ten = named(..."klmnopqrst");
  const rows = clusterRows(
    rollout({
      a: { status: { resourceCounts: null, resources: [a, b, c, d], ...lists } },
      b: { status: { resourceCounts: null, resources: [...ten, a], nonReadyStatus: ten } },
    }),
  );
  expect(rows.slice(0, 2)).toMatchObject([
    { counts: { desiredReady: 5, ready: 2, modified: 1, missing: 1, notReady: 1 }, countsExact: true },
    { counts: { desiredReady: 11, ready: 1, notReady: 10 }, countsExact: false },
  ]);
});

describe("a waiter", () => {
  const retried = { a: changed(condition("Deployed", "refused"), unapplied), bundle: oneBehind };
  const verdicts = (waiter, ...looks) =>
    looks.map(([seconds, patches]) => {
      const { verdict, final } = waiter.look(rollout(patches), seconds * 1000);
      return final ? verdict : "waits";
    });

  test("fails on a retried error once it has stood for the grace", () => {
    expect(verdicts(gate(), [0, retried], [59, retried], [60, retried])).toEqual(["waits", "waits", "failed"]);
    expect(verdicts(gate(), [0, retried], [30, { a: unapplied }], [61, retried])).toEqual(["waits", "waits", "waits"]);
  });

  test("does not count the time in which it could not look", () => {
    const waiter = gate();
    verdicts(waiter, [0, retried]);
    waiter.interrupt();
    expect(verdicts(waiter, [61, retried], [121, retried])).toEqual(["waits", "failed"]);
  });

  test.each([
    ["a dependency", { a: changed(condition("Deployed", "dependent bundle(s) are not ready"), unapplied) }],
    ["an error on a paused cluster", { ...retried, "cluster a": { spec: { paused: true } } }],
    ["an error on a silent cluster", { ...retried, "cluster a": { status: { agent: { lastSeen: minutesAgo(60) } } } }],
  ])("sits out %s", (_, patches) => {
    expect(verdicts(gate(), [0, patches], [3600, patches])).toEqual(["waits", "waits"]);
  });

  test("gives a failed Job a moment to tell its cause", () => {
    const told = { job: failedJob, repo: { status: jobFailure(NEW, "bad yaml").repo } };
    expect(verdicts(gate(), [0, { job: failedJob }], [1, told])).toEqual(["waits", "failed"]);
    expect(verdicts(gate(), [0, { job: failedJob }], [5, { job: failedJob }])).toEqual(["waits", "failed"]);
  });

  test("wants live to stand where Jobs are not seen, or Fleet is old", () => {
    const blind = { jobs: false };
    expect(verdicts(gate(), [0, blind], [59, blind], [60, blind])).toEqual(["waits", "waits", "live"]);
    expect(verdicts(gate({ release: "0.9 or earlier" }), [0], [10])).toEqual(["waits", "live"]);
    expect(gate({ once: true }).look(rollout(blind), 0)).toMatchObject({
      verdict: "live",
      notes: [expect.stringContaining("Job not seen")],
    });
  });

  test("is superseded at once when the head moves on", () => {
    const moved = { repo: { status: { pollingCommit: OLD } } };
    expect(verdicts(gate(), [0, { a: unapplied }], [1, moved])).toEqual(["waits", "superseded"]);
  });

  test("lets one poll pass before it calls an earlier commit superseded", () => {
    const at = (seconds, pollingCommit) => [seconds, { repo: polled(seconds, { pollingCommit }) }];
    expect(verdicts(gate({ revision: NEW }), at(0, OLD), at(15, OLD))).toEqual(["waits", "superseded"]);
    expect(verdicts(gate({ revision: NEW }), at(0, OLD), at(15, NEW))).toEqual(["waits", "live"]);
  });

  test("can ask for a poll after the rollout", () => {
    const at = (seconds) => [seconds, { repo: polled(seconds) }];
    expect(verdicts(gate({ afterPoll: true }), at(0), at(0), at(15))).toEqual(["waits", "waits", "live"]);
  });

  test.each([
    [{ clusters: 2 }, "live"],
    [{ percent: 50 }, "live"],
    [{ percent: 51 }, "progressing"],
    [{ clusters: 3 }, "progressing"],
    [{ clusters: 4 }, "failed"],
  ])("with %j of two live, one failed and one on its way, says %s", (quorum, verdict) => {
    const mixed = rollout({ a: condition("Installed", "no"), b: unapplied, bundle: oneBehind });
    expect(gate({ quorum }).look(mixed, 0).verdict).toBe(verdict);
  });

  test.each([
    ["none is targeted", { bundle: targeting(0) }, { clusters: 1 }, "blocked"],
    ["none is targeted", { bundle: targeting(0) }, { percent: 50 }, "blocked"],
    ["one is not", { bundle: targeting(3) }, { clusters: 4 }, "blocked"],
    ["one is not", { bundle: targeting(3) }, { clusters: 3 }, "live"],
    ["one is not, and is behind", { bundle: targeting(3), d: labelled(OLD) }, { clusters: 4 }, "blocked"],
    ["one is not, and is behind", { bundle: targeting(3), d: labelled(OLD) }, { percent: 100 }, "live"],
  ])("counts only targeted clusters when %s: %#", (_, patches, quorum, verdict) => {
    expect(gate({ quorum }).look(rollout(patches), 0).verdict).toBe(verdict);
  });

  test("never reaches a quorum above the number of targets", () => {
    expect(gate({ quorum: { clusters: 5 } }).look(rollout(), 0)).toMatchObject({
      verdict: "blocked",
      reason: "it needs 5 clusters, and targets 4",
    });
  });
});

test.each([
  ['secret.v1 a/b modified {"data":{"k":"hunter2"}}', "secret.v1 a/b modified"],
  [
    'Secret "b" is invalid: data: Invalid value: "hunter2 \\" x": too long',
    'Secret "b" is invalid: data: Invalid value: (value): too long',
  ],
  [
    'spec.selector: Invalid value: v1.LabelSelector{A:map[string]string{"k":"hunter2"}}: field is immutable',
    "spec.selector: Invalid value: (value): field is immutable",
  ],
  ['cannot apply {"data":{"k":"hunter2"}}: denied', "cannot apply (value): denied"],
  [`cannot apply {"a":{"b":1},"k":"hunter2${"x".repeat(5000)}"}`, "cannot apply (value)"],
  ["cannot unmarshal !!str `hunter2` into int", "cannot unmarshal !!str (value) into int"],
  ["app:\n- at '/password': 'hunter2' does not match pattern '^a'", "app: - at '/password': (value)"],
  ["yaml: unknown anchor 'hunter2' referenced", "yaml: unknown anchor (value) referenced"],
  ["expected string, got &value.valueUnstructured{Value:1234}", "expected string, got (value)"],
  ['Get "https://me:hunter2@git.example/a?token=hunter2": refused', 'Get "https://git.example/a": refused'],
  ['level=info msg="updated"\nlevel=fatal msg="bad \\"x\\""\n', 'bad "x"'],
])("a message loses what it quotes: %#", (message, expected) => {
  expect(safeMessage(message)).toBe(expected);
});
