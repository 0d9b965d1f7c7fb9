import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { rolloutStatusSchema } from "../../events/status.ts";
import { CLUSTER } from "../../functions/lib/fleet/kinds.ts";
import { contextOf, judge, judgeCluster } from "../../functions/lib/judge/judge.ts";
import { parseSelector } from "../../functions/lib/kube/selector.ts";
import { gitJob, jobFailure, liveRelease } from "../../infra/sandbox/rollouts.ts";
import { ROOT } from "../support/cli.ts";
import { waiter } from "../support/judging.ts";
import * as make from "../support/objects.ts";
import { storeOf } from "../support/recordings.ts";
import {
  at,
  condition,
  edited,
  gate,
  judged,
  OBJECTS,
  oneBehind,
  polled,
  release,
  storeWith,
  targeting,
  timeAt,
  unapplied,
  verdicts,
  WEB,
} from "../support/release.ts";
import { fleetConfig, minutesAgo, NEW, NOW, OLD } from "../support/sites.ts";

const { changed } = make;
const summary = (patches, criteria) => {
  const { verdict, health, warnings } = rolloutStatusSchema.parse(judged(patches, criteria).status);
  return [verdict, health, ...warnings.map(({ type }) => type)];
};
const annotated = (name, value) => ({ metadata: { annotations: { [`fleet-status/${name}`]: value } } });
const lastSeen = (minutes) => ({ status: { agent: { lastSeen: minutesAgo(minutes) } } });
const dark = (minutes, allowance = "14h") => changed(lastSeen(minutes), annotated("may-be-offline", allowance));
const deleted = (minutes) => ({
  metadata: { deletionTimestamp: minutesAgo(minutes), finalizers: ["example.com/hold"] },
});
const group = (name, matchLabels, more = {}) =>
  changed(make.fleetObject("ClusterGroup", "w", name, { spec: { selector: { matchLabels } } }), more);
const env = (value) => ({ metadata: { labels: { env: value } } });
const behind = { a: unapplied, bundle: oneBehind };
const refused = (seconds, message = "refused") =>
  changed(condition("Deployed", message, { lastUpdateTime: timeAt(seconds) }), unapplied);
const resources = (modifiedStatus) => ({ status: { nonModified: false, modifiedStatus } });
const orphans = (count) =>
  resources(Array.from({ length: count }, (_, index) => ({ kind: "ConfigMap", name: `old-${index}`, delete: true })));
const oneModified = { status: { summary: { ready: 3, modified: 1 } } };

test.each([
  [
    "a branch beside a pin",
    { repo: { spec: { branch: "main", revision: NEW } } },
    "blocked",
    "troubled",
    "revision-ignored",
  ],
  [
    "a branch beside a tag",
    { repo: { spec: { branch: "main", revision: "v1" } } },
    "blocked",
    "troubled",
    "revision-ignored",
  ],
  ["a revision that names the branch", { repo: { spec: { branch: "main", revision: "main" } } }, "live", "healthy"],
  [
    "a pin that was edited between polls",
    { repo: { spec: { revision: OLD }, status: { pollingCommit: NEW } } },
    "live",
    "healthy",
  ],
  [
    "that edit before Fleet has seen it",
    { repo: { metadata: { generation: 2 }, spec: { revision: OLD }, status: { pollingCommit: NEW } } },
    "progressing",
    "progressing",
  ],
  [
    "that edit while its Job runs",
    { repo: { spec: { revision: OLD }, status: { pollingCommit: NEW } }, job: gitJob(release) },
    "progressing",
    "progressing",
  ],
  ["an edit that no controller takes", { repo: edited(20) }, "progressing", "troubled", "stalled"],
  ["a source that is stuck in deletion", { repo: deleted(20) }, "failed", "troubled", "stalled"],
  ["a Bundle that is stuck in deletion", { bundle: deleted(20) }, "progressing", "troubled", "stalled"],
  ["a deployment that is stuck in deletion", { bundle: targeting(3), a: deleted(20) }, "live", "troubled", "stalled"],
  ["a deployment that is being deleted", { bundle: targeting(3), a: deleted(1) }, "live", "healthy"],
  [
    "changed downstreamResources",
    { a: { spec: { downstreamResourcesGeneration: 2 }, status: { downstreamResourcesGeneration: 1 } } },
    "progressing",
    "progressing",
  ],
  ["a resource that Helm keeps", { a: orphans(9), bundle: oneModified }, "live", "healthy"],
  [
    "so many orphans that the list may hide more",
    { a: orphans(10), bundle: oneModified },
    "progressing",
    "troubled",
    "modified",
  ],
  [
    "a missing resource beside an orphan",
    {
      a: resources([
        { name: "x", delete: true },
        { name: "y", missing: true },
      ]),
      bundle: oneModified,
    },
    "progressing",
    "troubled",
    "modified",
  ],
  [
    "a paused source",
    { repo: { spec: { paused: true } }, bundle: changed(oneBehind, { spec: { paused: true } }), a: unapplied },
    "blocked",
    "suspended",
    "paused",
    "commit-not-applied",
  ],
  [
    "a paused cluster",
    { ...behind, "cluster a": { spec: { paused: true } } },
    "blocked",
    "suspended",
    "paused",
    "commit-not-applied",
  ],
  ["a dark store", { ...behind, "cluster a": dark(600) }, "blocked", "suspended", "agent-silent", "commit-not-applied"],
  [
    "a dark store beside one on its way",
    { ...behind, b: unapplied, "cluster a": dark(600) },
    "progressing",
    "progressing",
    "agent-silent",
    "commit-not-applied",
  ],
  [
    "a store that stays dark",
    { ...behind, "cluster a": dark(900) },
    "blocked",
    "troubled",
    "agent-silent",
    "commit-not-applied",
  ],
  ["an allowance that is no duration", { "cluster a": dark(600, "all night") }, "live", "troubled", "agent-silent"],
  [
    "a group's allowance",
    {
      "cluster a": changed(lastSeen(600), env("store")),
      group: group("stores", { env: "store" }, annotated("may-be-offline", "1d")),
    },
    "live",
    "suspended",
    "agent-silent",
  ],
  [
    "another group's allowance",
    { "cluster a": lastSeen(600), group: group("stores", { env: "store" }, annotated("may-be-offline", "1d")) },
    "live",
    "troubled",
    "agent-silent",
  ],
  ["no targets", { bundle: targeting(0) }, "blocked", "troubled", "no-targets"],
  [
    "no targets on purpose",
    { bundle: targeting(0), repo: annotated("may-target-nothing", "true") },
    "blocked",
    "suspended",
    "no-targets",
  ],
])("%s", (_, patches, verdict, health, ...types) => {
  const [foundVerdict, foundHealth, ...found] = summary(patches);
  expect([foundVerdict, foundHealth, [...new Set(found)]]).toEqual([verdict, health, types]);
});

describe("a widened group", () => {
  const widened = (bundle, more) => ({
    a: null,
    "cluster a": env("prod"),
    group: group("wave", { env: "prod" }),
    bundle: changed(targeting(3), { spec: bundle }),
    ...more,
  });
  const byGroup = { clusterGroup: "wave" };

  test.each([
    ["its name", { targets: [byGroup] }, "progressing"],
    ["its labels", { targets: [{ clusterGroupSelector: {} }] }, "progressing"],
    ["another group", { targets: [{ clusterGroup: "other" }] }, "live"],
    [
      "a selector that leaves the member out",
      { targets: [{ ...byGroup, clusterSelector: { matchLabels: { env: "dev" } } }] },
      "live",
    ],
    ["a restriction that leaves it out", { targets: [byGroup], targetRestrictions: [{ clusterName: "b" }] }, "live"],
    ["doNotDeploy for it", { targets: [{ clusterName: "a", doNotDeploy: true }, byGroup] }, "live"],
  ])("that is targeted with %s", (_, spec, verdict) => {
    expect(judged(widened(spec)).status).toMatchObject({ verdict, behind: verdict === "live" ? [] : [{ name: "a" }] });
  });

  test("is noted where groups cannot be seen", () => {
    expect(judged(widened({ targets: [byGroup] }, { group: null })).status.notes).toEqual([
      expect.stringContaining("ClusterGroups not seen"),
    ]);
  });
});

describe("a HelmOp", () => {
  const story = JSON.parse(readFileSync(`${ROOT}test/stories/chart-range-with-target-values.json`, "utf8"));
  const [cache, now] = [
    { kind: "HelmOp", namespace: "fleet-default", name: "cache" },
    Date.parse("2027-01-02T07:33:00Z"),
  ];
  const withText = (...pairs) =>
    storeOf(
      JSON.parse(pairs.reduce((text, [from, to]) => text.replaceAll(from, to), JSON.stringify(story.items ?? story))),
    );

  test("is suspended, and not live, where a target pins another version", () => {
    const store = withText(
      ['"version":"1.x.x"},"pollingInterval"', '"version":"1.1.0"},"pollingInterval"'],
      ['"1.x.x"', '"1.0.0"'],
    );
    expect(judge(undefined, store, cache, now).status).toMatchObject({
      verdict: "blocked",
      health: "suspended",
      liveClusters: 1,
      suspendedClusters: 1,
    });
  });

  test("waits for the poll that resolves its range, however long the grace is, and then passes", async () => {
    const resolved = [
      ['"values":{"size":"large"},"version":"1.x.x"', '"values":{"size":"large"},"version":"1.1.0"'],
      ['{"chart":"web","version":"1.x.x"}', '{"version":"1.1.0"}'],
    ];
    const editing = withText(...resolved, ['"version":"1.1.0"},"helmOpOptions"', '"version":"1.x.x"},"helmOpOptions"']);
    const waiting = waiter(cache);
    const answers = [
      await waiting.look(editing, now),
      await waiting.look(editing, now + 300_000),
      await waiting.look(withText(...resolved), now + 301_000),
    ];
    expect(answers.map(({ verdict, health }) => `${verdict} ${health}`)).toEqual([
      "progressing progressing",
      "progressing progressing",
      "live healthy",
    ]);
  });

  test.each([
    ["its values", { helm: { values: { debug: false } } }, "progressing"],
    ["its targets", { targets: [{ clusterName: "lisbon" }] }, "progressing"],
    ["a forced update", { forceSyncGeneration: 1 }, "progressing"],
    ["nothing that Fleet would store", { paused: false, helm: { atomic: false, valuesFrom: [] } }, "live"],
    ["how often it is polled", { pollingInterval: "1m" }, "live"],
  ])("that differs from its Bundle in %s is %s", (_, spec, verdict) => {
    const { items } = JSON.parse(readFileSync(`${ROOT}test/stories/helmop-values-edited.json`, "utf8"));
    const edit = changed({ spec: { helm: { values: { size: "m" } } } }, { spec });
    const store = storeOf(items.map((one) => (one.kind === "HelmOp" ? changed(one, edit) : one)));
    const at = Date.parse("2027-01-02T12:18:57Z");
    expect(judge(undefined, store, { ...cache, namespace: "edge" }, at).status.verdict).toBe(verdict);
  });

  test("is stalled when its Bundle keeps the old version", () => {
    const store = withText(
      ['"version":"1.x.x"},"pollingInterval"', '"version":"2.0.0"},"pollingInterval"'],
      ["1.x.x", "1.1.0"],
    );
    expect([60_000, 1_000_000].map((ms) => judge(undefined, store, cache, now + ms).status.health)).toEqual([
      "progressing",
      "troubled",
    ]);
  });
});

describe("a Job that is missing", () => {
  const missing = resources([{ kind: "Job", namespace: "app", name: "seed", missing: true }]);
  const holding = (file) => changed(oneModified, { spec: { resources: [file] } });
  const TTL = "kind: Job\nspec:\n  ttlSecondsAfterFinished: 10";

  test.each([
    ["sets a TTL", { content: TTL }, "live"],
    ["sets one in a compressed file", { encoding: "base64+gz", content: gzipSync(TTL).toString("base64") }, "live"],
    ["has a chart that we cannot read", { name: "charts/db-1.0.0.tgz", encoding: "base64", content: "" }, "live"],
    ["sets none", { content: "kind: Job" }, "progressing"],
    ["has a file that is damaged", { encoding: "base64+gz", content: "AAAA" }, "progressing"],
  ])("where the Bundle %s", (_, file, verdict) => {
    const notes = verdict === "live" ? [expect.stringContaining("Job app/seed")] : [];
    expect(judged({ a: missing, bundle: holding(file) }).status).toMatchObject({ verdict, notes });
  });

  test("stays a failure if it was seen to fail", async () => {
    const failed = {
      status: { ready: false, nonReadyStatus: [{ kind: "Job", name: "seed", summary: { error: true } }] },
    };
    const expired = { a: missing, bundle: holding({ content: TTL }) };
    const looks = [[0, { a: failed, bundle: oneBehind }], ...[10, 70].map((seconds) => [seconds, expired])];
    expect(await verdicts(gate(), ...looks)).toEqual(["waits", "waits", "failed"]);
  });
});

describe("a GitRepo that deploys GitRepos", () => {
  const CREATED = "2026-01-01T00:00:00Z";
  const deploying = (name, createdAt = CREATED) => ({
    status: { resources: [{ apiVersion: make.FLEET_API, kind: "GitRepo", namespace: "w", name, createdAt }] },
  });
  const [repo, bundle, onA, onB] = liveRelease({ ...release, repo: "db", clusters: ["a", "b"] });
  const family = (more = {}) => ({
    d: deploying("db"),
    db: changed(repo, changed({ metadata: { creationTimestamp: CREATED } }, more.db ?? {})),
    "db bundle": changed(bundle, more.a ? { status: { summary: { ready: 1 } } } : {}),
    "db on a": changed(onA, more.a ?? {}),
    "db on b": changed(onB, more.b ?? {}),
  });

  test.each([
    ["is live", {}, { verdict: "live", notes: [] }],
    ["has yet to apply", { a: unapplied }, { verdict: "progressing", reason: expect.stringContaining("GitRepo w/db") }],
    [
      "has failed",
      { a: refused(-120) },
      { verdict: "failed", reason: expect.stringMatching(/GitRepo w\/db.*refused/) },
    ],
    ["lacks only a paused cluster", { a: changed(unapplied, { spec: { paused: true } }) }, { liveElsewhere: true }],
    ["deploys its parent too", { b: deploying("web") }, { verdict: "live" }],
  ])("goes by a child that %s", (_, child, status) => {
    const parent = { repo: { metadata: { creationTimestamp: CREATED } } };
    expect(judged({ ...family(child), ...parent }).status).toMatchObject(status);
  });

  test("takes Fleet's word for one that only has the name of ours, and says so", () => {
    expect(judged({ ...family({ a: unapplied }), d: deploying("db", NOW) }).status).toMatchObject({
      verdict: "live",
      notes: [expect.stringContaining("GitRepo w/db")],
    });
  });
});

test("an edited branch is not the old commit, though it runs under that label until the next poll", async () => {
  const following = (branch, editedAt, polledAt) => ({
    repo: changed(polled(polledAt, { pollingCommit: NEW }), {
      metadata: { managedFields: [{ time: timeAt(editedAt) }] },
      spec: { branch },
    }),
  });
  const looks = [
    [0, { ...following("main", -60, 0), ...behind }],
    [6, following("next", 5, 0)],
    [15, following("next", 5, 15)],
  ];
  expect(await verdicts(gate(), ...looks)).toEqual(["waits", "waits", "live"]);
});

describe("the grace", () => {
  const id = `${OBJECTS.a.spec.deploymentID}-fixed`;
  const fix = (patch, more) => changed(patch, { spec: { deploymentID: id, stagedDeploymentID: id }, ...more });
  const writes = (spec, conditions) => ({
    metadata: {
      managedFields: [
        { time: timeAt(spec), fieldsV1: { "f:spec": {} } },
        { time: timeAt(conditions), subresource: "status", fieldsV1: { "f:status": { "f:conditions": {} } } },
      ],
    },
  });
  const failing = (a) => ({ a, bundle: oneBehind });

  test("is kept for each deployment, and not for each cluster", async () => {
    const [, bundle, onA] = liveRelease({ ...release, repo: "db", clusters: ["a"] });
    const ofWeb = { metadata: { labels: { "fleet.cattle.io/repo-name": "web" } } };
    const second = (patch) => ({ db: changed(bundle, ofWeb), "db on a": changed(changed(onA, ofWeb), patch) });
    const looks = [
      [0, { ...failing(refused(0)), ...second({}) }],
      [55, { ...failing(refused(0)), ...second(refused(55)) }],
      [61, second(refused(55))],
      [115, second(refused(55))],
    ];
    expect(await verdicts(gate(), ...looks)).toEqual(["waits", "waits", "waits", "failed"]);
  });

  test("does not run for an error that is unchanged since the content before, until Helm has had its time", async () => {
    const looks = [
      [0, { ...failing(refused(-5)), job: gitJob(release) }],
      ...[5, 360, 365].map((seconds) => [seconds, failing(fix(refused(-5)))]),
    ];
    expect(await verdicts(gate(), ...looks)).toEqual(["waits", "waits", "waits", "failed"]);
  });

  test("runs once the new content has an error of its own", async () => {
    const looks = [
      [0, failing(refused(-5))],
      [5, failing(fix(refused(-5)))],
      [20, failing(fix(refused(20)))],
      [80, failing(fix(refused(20)))],
    ];
    expect(await verdicts(gate(), ...looks)).toEqual(["waits", "waits", "waits", "failed"]);
  });

  test("goes by the server's times at a first look", async () => {
    expect(judged(failing(fix(refused(-200), writes(-100, -200)))).status).toMatchObject({
      verdict: "progressing",
      warnings: [{ predatesRevision: true }, {}],
    });
    expect(judged(failing(fix(refused(-90), writes(-100, -90)))).status).toMatchObject({
      verdict: "failed",
      warnings: [{ predatesRevision: false }, {}],
    });
    expect(judged(failing(fix(refused(-30), writes(-100, -30))))).toMatchObject({
      status: { verdict: "progressing" },
      recheckAt: at(30),
    });
  });

  test("is not cut short for a wait by an old error, which the pipeline may just have mended", async () => {
    const old = { repo: condition("Accepted", "no secret", { lastUpdateTime: minutesAgo(25) }) };
    expect(judged(old).status.verdict).toBe("failed");
    expect(await verdicts(gate(), [0, old], [59, old], [60, old])).toEqual(["waits", "waits", "failed"]);
    expect(await verdicts(gate({ revision: OLD }), [0, old], [60, old])).toEqual(["waits", "failed"]);
  });

  test("outlasts Helm's timeout where an agent may still be applying a commit that was reverted", async () => {
    const slow = { bundle: oneBehind, a: { spec: { stagedOptions: { helm: { timeoutSeconds: 300 } } } } };
    expect(await verdicts(gate(), ...[0, 359, 360].map((seconds) => [seconds, slow]))).toEqual([
      "waits",
      "waits",
      "live",
    ]);
    const counted = changed(oneBehind, condition("Ready", "OutOfSync(1) [Cluster w/a]", { lastUpdateTime: timeAt(1) }));
    const bundle = changed(counted, { status: { summary: { nonReadyResources: [{ name: "w/a" }] } } });
    const back = { bundle, "cluster a": { status: { agent: { lastSeen: timeAt(200) } } } };
    expect(await verdicts(gate(), [2, { bundle }], [120, { bundle }], [200, back])).toEqual(["waits", "waits", "live"]);

    const wrote = (seconds, fieldsV1) => ({ time: timeAt(seconds), fieldsV1 });
    const reportedAt = (seconds) => {
      const managedFields = [
        wrote(0, { "f:spec": {} }),
        wrote(seconds, { "f:status": { "f:appliedDeploymentID": {} } }),
      ];
      return { bundle, ...Object.fromEntries([..."abcd"].map((name) => [name, { metadata: { managedFields } }])) };
    };
    expect(await verdicts(gate(), [2, reportedAt(-30)], [120, reportedAt(-30)])).toEqual(["waits", "waits"]);
    expect(await verdicts(gate(), [2, reportedAt(1)], [62, reportedAt(1)])).toEqual(["waits", "live"]);
  });

  test("lets deployments that are done pass without their Bundle's count", async () => {
    expect(await verdicts(gate(), ...[0, 59, 60].map((seconds) => [seconds, { bundle: oneBehind }]))).toEqual([
      "waits",
      "waits",
      "live",
    ]);
  });
});

describe("chosen clusters", () => {
  const canary = { "cluster a": env("canary"), group: group("canary", { env: "canary" }) };

  test.each([[{ group: "canary" }], [{ selector: parseSelector("env=canary") }]])("%j alone count", (clusters) => {
    const verdict = (patches) => judged({ ...canary, ...patches }, { clusters }).status;
    expect(verdict({ b: unapplied, bundle: oneBehind })).toMatchObject({
      verdict: "live",
      liveClusters: 1,
      targetedClusters: 1,
      lastLive: null,
    });
    expect(verdict({ ...behind, "cluster a": changed(env("canary"), { spec: { paused: true } }) })).toMatchObject({
      verdict: "blocked",
      liveClusters: 0,
    });
    expect(verdict({ b: null }).verdict).toBe("live");
    expect(verdict({ a: null })).toMatchObject({
      verdict: "progressing",
      reason: expect.stringContaining("may be one of its targets"),
    });
    expect(verdict({ a: null, bundle: targeting(3) })).toMatchObject({ verdict: "blocked", targetedClusters: 0 });
  });

  test("suspended ones can be skipped, but not all of them, and no other", () => {
    const skipping = (patches, quorum) =>
      judged({ bundle: oneBehind, ...patches }, { skipSuspended: true, quorum }).status;
    const asleep = (...names) =>
      Object.fromEntries(
        names.flatMap((name) => [
          [name, unapplied],
          [`cluster ${name}`, dark(600)],
        ]),
      );
    expect(skipping(asleep("a"))).toMatchObject({
      verdict: "live",
      liveClusters: 3,
      suspendedClusters: 1,
      lastLive: { revision: NEW, liveClusters: 3, targetedClusters: 4 },
    });
    expect(skipping(asleep("a", "b", "c", "d")).verdict).toBe("blocked");
    expect(skipping({ ...asleep("a"), b: unapplied, "cluster b": lastSeen(600) }).verdict).toBe("blocked");
    expect(skipping({ ...asleep("a", "b"), c: unapplied }, { percent: 50 }).verdict).toBe("live");
    expect(skipping(asleep("a"), { clusters: 4 }).verdict).toBe("blocked");
  });
});

describe("causes", () => {
  const details = (patches) =>
    judged({ bundle: oneBehind, ...patches })
      .status.warnings.filter(({ health }) => health === "troubled")
      .map(({ detail, clusters }) => [detail, clusters.map(({ name }) => name).join()]);
  const notReady = (message) => ({
    status: { ready: false, nonReadyStatus: [{ kind: "Deployment", name: "web", summary: { message: [message] } }] },
  });

  test("a failed Job names each path that Fleet could not read", () => {
    const errors = ["db", "web"].map((path) => `${path}: failed to process bundle: reading fleet.yaml: bad yaml`);
    const { job, repo } = jobFailure(NEW, errors.join("\n"));
    const { status } = judged({ job: { ...gitJob(release), status: job }, repo: { status: repo } });
    expect(status.reason).toBe(`the git Job failed: ${errors.join("; ")}`);
  });

  test("a Job has failed, for records and messages too, once its cause is known or 5 s have passed", () => {
    const failedAt = (seconds) => ({ ...gitJob(release), status: jobFailure(NEW, "", timeAt(seconds)).job });
    const repo = { status: jobFailure(NEW, "bad yaml").repo };
    expect(
      [{ job: failedAt(-1) }, { job: failedAt(-1), repo }, { job: failedAt(-5) }].map((one) => judged(one).status),
    ).toMatchObject([
      { verdict: "progressing", health: "troubled" },
      { verdict: "failed", reason: "the git Job failed: bad yaml" },
      { verdict: "failed", reason: "the git Job failed" },
    ]);
  });

  test("each reason has a group of its own", () => {
    expect(
      details({
        a: notReady("Available: 0/1"),
        b: notReady("Available: 1/3"),
        c: notReady("ProgressDeadlineExceeded"),
      }),
    ).toEqual([
      ["web-app: Deployment web is not ready: Available: */*", "a,b"],
      ["web-app: Deployment web is not ready: ProgressDeadlineExceeded", "c"],
    ]);
  });

  test.each(["bad data in the cache", "a bad manifest"])(
    "a cluster's name does not split the message %j",
    (message) => {
      expect(details(Object.fromEntries(["a", "b", "c"].map((name) => [name, refused(0, message)])))).toEqual([
        [`web-app: ${message}`, "a,b,c"],
      ]);
    },
  );

  test("a hand edit names its fields, never their values, and is said to be older than the revision", () => {
    const patch = JSON.stringify({ data: { password: "hunter2" }, spec: { ports: [{ name: "hunter2" }] } });
    const a = changed(
      resources([{ kind: "Secret", name: "db", patch }]),
      condition("Ready", "", { lastUpdateTime: minutesAgo(120) }),
    );
    const [warning] = judged({ a, bundle: { metadata: { managedFields: [{ time: minutesAgo(1) }] } } }).status.warnings;
    expect(warning).toMatchObject({
      detail: "web-app: Secret db is modified: data.password and spec.ports",
      predatesRevision: true,
    });
    expect(
      judged({ a, bundle: { metadata: { managedFields: [{ time: minutesAgo(180) }] } } }).status.warnings[0]
        .predatesRevision,
    ).toBe(false);
  });

  test("a later commit with the same trouble names the one that brought it, and the last good one", async () => {
    const failed = (commit) => ({
      repo: { status: jobFailure(commit, "bad yaml").repo },
      job: { ...gitJob({ ...release, commit }), status: jobFailure(commit, "").job },
    });
    let memory;
    const statuses = [{}, failed(OLD), failed("1".repeat(40))].map((patches, index) => {
      const judgement = judge(memory, storeWith(patches), WEB, at(index), { watched: index > 0 });
      memory = judgement.memory;
      return judgement.status;
    });
    const otherError = { repo: { status: jobFailure("2".repeat(40), "no such chart").repo }, jobs: false };
    expect(judge(memory, storeWith(otherError), WEB, at(3)).status).toMatchObject({
      verdict: "failed",
      troubleBeganWith: null,
    });
    expect(statuses).toMatchObject(
      [null, null, OLD].map((troubleBeganWith) => ({ troubleBeganWith, lastLive: { revision: NEW, at: null } })),
    );
  });
});

test.each([
  ["checks in", {}, "healthy"],
  ["is paused", { spec: { paused: true } }, "suspended"],
  ["is dark as planned", dark(600), "suspended"],
  ["is paused and silent", changed(lastSeen(600), { spec: { paused: true } }), "troubled"],
  ["is stuck in deletion", deleted(20), "troubled"],
  ["has long failed to be imported", condition("Imported", "no URL", { lastUpdateTime: minutesAgo(20) }), "troubled"],
  ["is named local, and has no agent", { metadata: { name: "local" }, status: { agent: null } }, "troubled"],
])("a cluster that %s", (_, patch, health) => {
  const store = storeOf([changed(OBJECTS["cluster a"], patch), fleetConfig("15m")]);
  expect(judgeCluster(store.table(CLUSTER).all()[0], contextOf(store, Date.parse(NOW), {})).health).toBe(health);
});

describe("a gate", () => {
  const tagged = (seconds, more = {}) => [
    seconds,
    { repo: changed(changed(polled(seconds), { spec: { revision: "v1" } }), more) },
  ];

  const pinned = (seconds, pollingInterval = "1h") => ({
    metadata: {
      generation: 2,
      managedFields: [{ time: timeAt(seconds), fieldsV1: { "f:spec": { "f:revision": {} } } }],
    },
    spec: { pollingInterval },
    status: { observedGeneration: 2, pollingCommit: NEW },
  });
  const later = (seconds, [, patches]) => [seconds, patches];

  test.each(["v1", undefined])("wants a poll before it believes a tag, asked as %s", async (revision) => {
    expect(await verdicts(gate({ revision }), tagged(0), later(5, tagged(0)), tagged(15))).toEqual([
      "waits",
      "waits",
      "live",
    ]);
    expect(await verdicts(gate({ revision: NEW }), tagged(0))).toEqual(["live"]);
  });

  test.each([0, 1])(
    "believes a tag that was edited %i s after the last poll, when the next is far off",
    async (seconds) => {
      expect(await verdicts(gate({ revision: "v1", byTag: true }), later(5, tagged(0, pinned(seconds))))).toEqual([
        "live",
      ]);
    },
  );

  test("does not sit out a timeout for a poll that comes after it", async () => {
    const [, rerun] = tagged(0, pinned(-3600));
    const look = (revision) => gate({ revision, timeoutMs: 600_000 }).look(storeWith(rerun), at(5));
    expect(await look("v1")).toMatchObject({
      final: true,
      unproven: true,
      reason: expect.stringContaining("give the tag's commit"),
    });
    expect(await look(undefined)).toMatchObject({
      verdict: "live",
      revision: NEW,
      notes: [expect.stringContaining("may have moved")],
    });
  });

  test("takes no commit for live while an edited tag runs under the commit of the one before", async () => {
    const [, retagged] = tagged(0, pinned(3));
    expect(judged(retagged).status).toMatchObject({
      verdict: "progressing",
      unproven: true,
      health: "healthy",
      lastLive: null,
    });
    expect(await verdicts(gate({ revision: NEW }), [5, retagged])).toEqual(["waits"]);
    expect(await gate({ revision: OLD }).look(storeWith(retagged), at(5))).toMatchObject({ verdict: "progressing" });
  });

  test.each([
    [{ pollingInterval: "1h" }, "the next poll of web is due in 3600 s"],
    [{ disablePolling: true }, "needs a GitRepo that tells when it was polled"],
  ])("refuses --after-poll at the start with %j", async (spec, message) => {
    await expect(
      verdicts(gate({ afterPoll: true, timeoutMs: 600_000 }), [0, { repo: { ...polled(0), spec } }]),
    ).rejects.toThrow(message);
  });

  test.each([
    [async () => true, { verdict: "live", revision: OLD, descendant: NEW, final: true }],
    [async () => false, { verdict: "progressing", final: false }],
    [
      () => Promise.reject(new Error("origin is away")),
      { verdict: "progressing", notes: [expect.stringContaining("origin is away")] },
    ],
  ])("passes on a later commit only where git shows that it holds the revision: %#", async (descendsFrom, expected) => {
    expect(await gate({ revision: OLD, clone: { descendsFrom } }).look(storeWith(), at(0))).toMatchObject(expected);
  });
});
