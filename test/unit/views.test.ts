import { marked } from "marked";
import { expect, test } from "vitest";
import { liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { cli, cliJson } from "../support/cli.ts";
import { scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { settledPoint } from "../support/recordings.ts";
import { condition, objectsWith, oneBehind, polled, timeAt, unapplied } from "../support/release.ts";
import { minutesAgo, NEW, NOW, troubledSite } from "../support/sites.ts";
import { onTerminal } from "../support/terminal.ts";

const from = (objects) => ["-f", scratchFile(JSON.stringify(objects))];
const stores = Array.from({ length: 300 }, (_, index) => `store-${String(index).padStart(3, "0")}`);
const crowd = from(troubledSite(stores));
const sourceIn = (workspace, repo, labels = {}) => {
  const [gitRepo, ...rest] = liveRelease({ workspace, repo, commit: NEW, clusters: ["c"] });
  return [make.changed(gitRepo, { metadata: { labels } }), ...rest];
};

test.each([[["show", "api"]], [["show", "api", "-o", "wide"]], [["wait", "api", "-o", "wide"]]])(
  "%j gives a pipe a line for every cluster",
  async (args) => {
    const lines = (await cli([...args, ...crowd])).stdout.split("\n");
    expect(stores.filter((name) => !lines.some((line) => line.split(/\s+/).includes(name)))).toEqual([]);
  },
);

test("a pipe gets every name and whole messages in the fleet's view", async () => {
  const { stdout } = await cli(["show", ...crowd]);
  expect(stdout).toMatch(/store-041.*store-297: api-app: Secret api\/db is modified/);
  expect(stdout).not.toMatch(/ more|\.\.\./);
});

test.each([[["show"]], [["show", "api"]], [["wait", "shop"]]])(
  "%j breaks no word on a narrow terminal",
  async (args) => {
    const site = [...args, ...from(troubledSite())];
    const [narrow, whole] = [(await onTerminal(site, { columns: 32, rows: 99 })).stdout, (await cli(site)).stdout];
    // A command's argument and a line of YAML cannot be broken.
    expect(narrow.split("\n").filter((line) => line.length > 32 && !line.includes("{"))).toEqual([]);
    expect(narrow.replaceAll(" \\\n", "\n").trim().split(/\s+/)).toEqual(whole.trim().split(/\s+/));
  },
);

test("names, labels and several workspaces select sources", async () => {
  const site = from([
    ...sourceIn("x", "shop", { team: "a" }),
    ...sourceIn("y", "shop", { team: "a" }),
    ...sourceIn("z", "api"),
    ...sourceIn("z", "dns"),
  ]);
  const selected = async (...args) =>
    (await cliJson([...args, ...site])).items.map(({ namespace, name }) => `${namespace}/${name}`);
  for (const command of ["show", "wait"]) {
    expect(await selected(command, "-l", "team=a")).toEqual(["x/shop", "y/shop"]);
    expect(await selected(command, "-l", "team", "-n", "y", "-n", "z")).toEqual(["y/shop"]);
    expect(await selected(command, "api", "dns", "api")).toEqual(["z/api", "z/dns"]);
  }
  expect(await selected("show", "-n", "x", "-n", "z")).toEqual(["x/shop", "z/api", "z/dns"]);
});

test("one name in two workspaces is told apart", async () => {
  const repos = ["x", "y"].map((workspace) =>
    make.changed(make.gitRepo(workspace, "shop"), condition("Accepted", "no secret")),
  );
  expect((await cli(["show", ...from(repos)])).stdout).toContain("gitrepo/shop -n x and gitrepo/shop -n y\n");
});

test("a bare name suggests the cluster that has it", async () => {
  expect((await cli(["show", "oslo", ...from(troubledSite())])).stderr).toContain("did you mean cluster/oslo?");
});

test("a cluster's view warns of a deployment that is held", async () => {
  const held = settledPoint("0.16-canary", "held");
  const { deployments } = await cliJson(["show", "cluster/prod-eu", "--as-of", held.at, ...from(held.objects)]);
  expect(deployments[0]).toMatchObject({
    name: "canary-apps-web",
    state: "Ready",
    warnings: [{ type: "rollout-held" }],
  });
});

test("what is planned is listed once, and fails nothing", async () => {
  const dark = make.changed(registeredCluster("w", "a", minutesAgo(600)), {
    metadata: { annotations: { "fleet-status/may-be-offline": "14h" } },
  });
  const site = ["--as-of", NOW, ...from(objectsWith({ a: unapplied, bundle: oneBehind, "cluster a": dark }))];
  expect(await cli(["show", "--exit-code", ...site])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(
      "cluster/a\n  - it is offline, as it may be for 14 hours (10h)\n    affects gitrepo/web\n\nSuspended: 1 GitRepo and 1 cluster\n",
    ),
  });
  expect(await cli(["wait", "web", ...site])).toMatchObject({ code: 1 });
  expect(await cli(["wait", "web", "--skip-suspended", ...site])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("live on 3 of 4 clusters; 1 suspended"),
  });
});

test("a source with no cluster that counts is skipped beside one that is live, and never passes alone", async () => {
  const [repo, bundle] = sourceIn("w", "idle");
  const idle = [
    make.changed(repo, { metadata: { annotations: { "fleet-status/may-target-nothing": "true" } } }),
    make.changed(bundle, { status: { summary: null, partitions: null } }),
  ];
  const site = from([...objectsWith(), ...idle]);
  expect(await cliJson(["wait", "web", "idle", "--skip-suspended", ...site])).toMatchObject({
    code: 0,
    verdict: "live",
    items: [{ skipped: false }, { skipped: true, verdict: "blocked" }],
  });
  expect(await cliJson(["wait", "web", "idle", ...site])).toMatchObject({ code: 1, verdict: "blocked" });
  expect(await cliJson(["wait", "idle", "--skip-suspended", ...site])).toMatchObject({ code: 1, skipped: false });
});

test.each([
  ["one agent's clock is ahead", { a: 7200 }, {}, []],
  ["two are, beside a poll", { a: 7200, b: 7300 }, polled(0), []],
  ["one agent is silent", { a: -7200 }, {}, ["a", "web"]],
  ["polling has stopped", {}, polled(-7200), ["web"]],
])("saved objects are judged at the time that they agree on when %s", async (_, offsets, repo, troubled) => {
  const clusters = Object.entries(offsets).map(([name, seconds]) => [
    `cluster ${name}`,
    { status: { agent: { lastSeen: timeAt(seconds) } } },
  ]);
  const { items, asOf } = await cliJson(["show", ...from(objectsWith({ repo, ...Object.fromEntries(clusters) }))]);
  expect([
    asOf,
    items
      .filter(({ health }) => health === "troubled")
      .map(({ name }) => name)
      .sort(),
  ]).toEqual([timeAt(0), troubled]);
});

test.each(["show", "wait"])("text from clusters stays text in the Markdown of %s", async (command) => {
  const hostile = "x` | <img src=x> **bold** ![a](http://evil.example) www.evil.example @all\n# head \\";
  const repo = { status: { commit: hostile, ...condition("Accepted", hostile).status } };
  const html = marked.parse((await cli([command, "web", "-o", "markdown", ...from(objectsWith({ repo }))])).stdout);
  expect(new Set(html.match(/(?<=<)\w+/g))).toEqual(
    new Set(["h3", "h4", "table", "thead", "tbody", "tr", "th", "td", "code", "ul", "li"]),
  );
  expect(html.match(/<td/g)).toHaveLength(5);
  expect(html.replace(/<code>.*?<\/code>/gs, "")).not.toMatch(/evil|@all|bold/);
  expect(html).toContain("@all");
});
