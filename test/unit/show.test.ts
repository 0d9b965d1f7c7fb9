import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { cli, cliJson, ROOT } from "../support/cli.ts";
import { scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { settledPoint } from "../support/recordings.ts";
import { fleetConfig, NEW, NOW, OLD, troubledSite } from "../support/sites.ts";
import { onTerminal } from "../support/terminal.ts";

const on = (objects) => ({ input: JSON.stringify(objects) });
const [repo, bundle, deployment] = liveRelease({ workspace: "w", repo: "web", commit: "v2", clusters: ["c"] });
const cluster = registeredCluster("w", "c", NOW);

const show = (objects, ...args) => cliJson(["show", "web", "-f", "-", ...args], on(objects));
const warningsIn = (view) =>
  [...view.warnings, ...view.clusters.flatMap(({ warnings }) => warnings)].map(({ type }) => type);

describe("golden files (update them with `npm run test:only -- unit/show -u`)", () => {
  const site = troubledSite();
  const crowd = troubledSite(Array.from({ length: 2000 }, (_, index) => `store-${String(index).padStart(4, "0")}`));
  const held = settledPoint("0.16-canary", "held");

  test.each([
    ["show-fleet.txt", ["show"], site, 0],
    ["show-fleet.json", ["show", "--exit-code", "-o", "json"], site, 1],
    ["show-fleet-crowd.txt", ["show"], crowd, 0],
    ["show.txt", ["show", "api"], site, 0],
    ["show.json", ["show", "gitrepo/api", "-o", "json"], site, 0],
    ["show-crowd.txt", ["show", "api"], crowd, 0],
    ["show-job-failed.txt", ["show", "shop", "--exit-code"], site, 1],
    ["show-held.txt", ["show", "canary", "--as-of", held.at], held.objects, 0],
    ["show-cluster.txt", ["show", "cluster/porto", "--exit-code"], site, 0],
    ["show-bundle.txt", ["show", "bundle/dns-app", "--exit-code"], site, 0],
    ["wait-failed.txt", ["wait", "shop", "--revision", NEW.slice(0, 7)], site, 1],
    ["wait-failed.json", ["wait", "shop", "-o", "json"], site, 1],
    ["wait-superseded.txt", ["wait", "shop", "--revision", OLD], site, 1],
    ["wait-live.txt", ["wait", "dns"], site, 0],
    ["wait-quorum.txt", ["wait", "api", "--min-clusters", "50%"], site, 0],
    ["wait-crowd.txt", ["wait", "api"], crowd, 1],
    ["show-wide.out", ["show", "-o", "wide"], site, 0],
    ["show-api-wide.out", ["show", "api", "-o", "wide"], site, 0],
    ["show.md", ["show", "-o", "markdown"], site, 0],
    ["wait-several.txt", ["wait", "shop", "dns"], site, 1],
    ["wait-wide.out", ["wait", "api", "dns", "-o", "wide"], site, 1],
    ["wait.md", ["wait", "shop", "dns", "-o", "markdown"], site, 1],
    ["help-wait.txt", ["wait", "--help"], [], 0],
  ])("%s", async (file, [command, ...args], objects, code) => {
    const words = [command, "-f", scratchFile(JSON.stringify(objects)), "--as-of", NOW, ...args];
    const result = file.endsWith(".txt") ? await onTerminal(words) : await cli(words);
    expect(result).toMatchObject({ code, stderr: "" });
    await expect(result.stdout).toMatchFileSnapshot(`../golden/${file}`);
    expect(result.stdout).not.toContain("hunter2");
    if (file.endsWith(".txt")) expect(result.stdout.split("\n").filter((line) => line.length > 80)).toEqual([]);
  });
});

test.each(["show-held", "show-cluster", "wait-failed"])("the manual's %s is real output", (name) => {
  const [output] = readFileSync(`${ROOT}test/golden/${name}.txt`, "utf8").split("\n\nJobs not seen");
  expect(readFileSync(`${ROOT}docs/rollouts.md`, "utf8")).toContain(output);
});

test("the fleet's view fits one screen however many different things are wrong", async () => {
  const names = Array.from({ length: 300 }, (_, index) =>
    index.toString(26).replace(/\d/g, (digit) => "qrstuvwxyz"[digit]),
  );
  const repos = names.map((name) =>
    make.changed(make.gitRepo("w", `repo-${name}`), {
      status: { conditions: [{ type: "Accepted", status: "False", message: `no secret ${name}` }] },
    }),
  );
  const lines = (await onTerminal(["show", "-f", scratchFile(JSON.stringify(repos))])).stdout.trimEnd().split("\n");
  expect(lines.length).toBeLessThanOrEqual(40);
  expect(lines.join(" ")).toMatch(/\d+ more: gitrepo\/.*Troubled: 300 GitRepos/);
});

test("one cause is said once, however many sources share it", async () => {
  const repos = ["a", "b", "c", "d", "e", "f"].map((name) => {
    const message = `Get "https://git.example/team/${name}.git": connection refused`;
    return make.changed(make.gitRepo("w", `repo-${name}`), {
      status: { conditions: [{ type: "GitPolling", status: "False", message }] },
    });
  });
  const { stdout } = await cli(["show", "-f", "-"], on(repos));
  expect(stdout).toContain(
    "gitrepo/repo-a, gitrepo/repo-b, gitrepo/repo-c, gitrepo/repo-d, gitrepo/repo-e and gitrepo/repo-f",
  );
  expect(stdout.match(/connection refused/g)).toHaveLength(1);
});

test.each([
  [[], [], []],
  [["--as-of", "2026-05-01T12:44:00Z"], [], []],
  [["--as-of", "2026-05-01T12:46:00Z"], [], ["its agent has been silent for 46 minutes"]],
  [["--as-of", "2026-05-01T12:46:00Z"], [fleetConfig("1h0m0s")], []],
  [["--as-of", "2026-05-01T12:46:00Z", "--check-in-interval", "1h"], [fleetConfig("1m")], []],
  [
    ["--as-of", "2026-05-01T12:00:40Z"],
    [fleetConfig("10s", "fleet-system")],
    ["its agent has been silent for 40 seconds"],
  ],
  [["--as-of", "2026-05-01T12:01:10Z"], [fleetConfig("10s")], ["its agent has been silent for 1 minute"]],
])("an agent is silent after three check-in periods: %j", async (args, settings, messages) => {
  const { clusters } = await show([repo, bundle, deployment, cluster, ...settings], ...args);
  expect(clusters[0].warnings).toMatchObject(messages.map((message) => ({ type: "agent-silent", message })));
});

test("a paused deployment has not applied the commit that its label names", async () => {
  const paused = make.changed(deployment, { spec: { stagedDeploymentID: "s-2", paused: true } });
  expect((await show([repo, bundle, paused, cluster])).clusters).toMatchObject([
    { state: "OutOfSync", warnings: [{ message: "web-app is labelled v2 but has not applied it (paused)" }] },
  ]);
});

test("a status near etcd's limit is named", async () => {
  const large = make.changed(repo, { status: { resources: ["x".repeat(1_200_000)] } });
  expect((await show([large, bundle, deployment, cluster])).warnings).toMatchObject([
    { type: "status-size", message: expect.stringContaining("76%") },
  ]);
});

test("what the input lacks is said, and not guessed", async () => {
  const view = await show([repo, make.changed(deployment, { status: { resourceCounts: null } })]);
  expect(warningsIn(view)).toEqual(["incomplete", "incomplete"]);
  expect(view).toMatchObject({ health: "progressing", clusters: [{ resourceCounts: null, lastCheckIn: null }] });
  expect(await cliJson(["wait", "web", "-f", "-"], on([repo, bundle, cluster]))).toMatchObject({
    code: 2,
    verdict: "progressing",
    reason: expect.stringContaining("holds no BundleDeployment"),
  });
});

test("a cluster answers to its display name", async () => {
  const named = make.changed(cluster, {
    metadata: { labels: { "management.cattle.io/cluster-display-name": "Oslo_1" } },
  });
  expect(await cliJson(["show", "cluster/Oslo_1", "-f", "-"], on([named, deployment]))).toMatchObject({
    name: "c",
    displayName: "Oslo_1",
    deployments: [{ name: "web-app", state: "Ready", owner: { kind: "GitRepo", name: "web" } }],
  });
});

test.each([
  [["show", "web"], "gitrepo/web -n w, helmop/web -n w"],
  [["show", "wbe"], "no GitRepo or HelmOp named wbe"],
  [["show", "-n", "typo"], "in the namespace typo"],
  [["wait", "gitrepo/web", "-n", "typo"], "in the namespace typo"],
  [["wait", "gitrepo/web", "--revision", "main"], "not a commit of seven digits or more"],
  [["wait", "gitrepo/web", "--revision", ""], "Give a commit, a tag or a chart version"],
  [["wait", "gitrepo/web", "--min-clusters", "0"], "Give a number from 1"],
  [["wait", "gitrepo/web", "--min-clusters", "101%"], "Give a number from 1"],
  [["wait", "gitrepo/web", "--after-poll"], "has to wait"],
  [["wait", "bundle/web-app", "--revision", "v2"], "a Bundle has no revision"],
  [["wait"], "say what to wait for"],
  [["wait", "-l", "team=none"], "matches the selector team=none"],
  [["show", "-l", " "], "It is empty"],
  [["wait", "gitrepo/web", "--branch", "main"], "goes with --git"],
  [["wait", "gitrepo/web", "--cluster-selector", "a=b", "--cluster-selector", "c=d"], "Give it once"],
  [["wait", "gitrepo/web", "--cluster-group", "canary"], "cannot tell which clusters count"],
  [["show", "web-app"], "did you mean bundle/web-app?"],
  [["show", "-w"], "cannot be used with"],
  [["wait", "cluster/c"], "Give NAME or one of"],
])("%j is refused", async (args, message) => {
  expect(await cli([...args, "-f", "-"], on([repo, bundle, make.fleetObject("HelmOp", "w", "web")]))).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});

test("text from objects cannot put control characters on the terminal", async () => {
  const hostile = JSON.stringify("\u001b[2J\u009b31m\r\u202e").slice(1, -1);
  const input = JSON.stringify(troubledSite()).replace(
    /being terminated|node content|porto|c07d3a91/g,
    (text) => text + hostile,
  );
  for (const args of [
    ["show"],
    ["show", "api"],
    ["show", "cluster/lisbon"],
    ["wait", "api"],
    ["wait", "shop", "-o", "json"],
  ]) {
    const { stdout } = await cli([...args, "-f", "-"], { input });
    expect(stdout).toContain("\\u001b");
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
});
