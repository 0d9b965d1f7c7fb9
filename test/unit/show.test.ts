import { expect, test } from "vitest";
import { cli, cliJson } from "../support/cli.ts";
import * as make from "../support/objects.ts";

const repo = make.changed(make.gitRepo("w", "web"), { status: { commit: "v2" } });
const bundle = make.changed(make.bundle("w", "app", "v2"), {
  metadata: { labels: { "fleet.cattle.io/repo-name": "web" } },
});
const deployment = make.bundleDeployment({
  workspace: "w",
  cluster: "c",
  bundle: "app",
  repo: "web",
  commit: "v2",
  resources: 3,
});
const cluster = make.fleetObject("Cluster", "w", "c", { status: { agent: { lastSeen: "2026-05-01T12:00:00Z" } } });

const show = (objects, ...args) => cliJson(["show", "web", "-f", "-", ...args], { input: JSON.stringify(objects) });
const warningsIn = (picture) =>
  [...picture.warnings, ...picture.clusters.flatMap(({ warnings }) => warnings)].map(({ type }) => type);

test.each([
  [[], []],
  [["--as-of", "2026-05-01T12:44:00Z"], []],
  [["--as-of", "2026-05-01T12:46:00Z"], ["agent-silent"]],
  [["--as-of", "2026-05-01T12:46:00Z", "--check-in-interval", "1h"], []],
])("an agent is silent after three check-in periods: %j", async (args, warnings) => {
  expect(warningsIn(await show([repo, bundle, deployment, cluster], ...args))).toEqual(warnings);
});

test("a paused deployment has not applied the commit that its label names", async () => {
  const paused = make.changed(deployment, { spec: { stagedDeploymentID: "s-2", paused: true } });
  expect((await show([repo, bundle, paused, cluster])).clusters).toMatchObject([
    { state: "OutOfSync", warnings: [{ message: "app is labelled v2 but has not applied it (paused)" }] },
  ]);
});

test("a status near etcd's limit is named", async () => {
  const large = make.changed(repo, { status: { resources: ["x".repeat(1_200_000)] } });
  expect((await show([large, bundle, deployment, cluster])).warnings).toMatchObject([
    { type: "status-size", message: expect.stringContaining("76%") },
  ]);
});

test("what the input lacks is said, and not guessed", async () => {
  const picture = await show([repo, make.changed(deployment, { status: { resourceCounts: null } })]);
  expect(warningsIn(picture)).toEqual(["incomplete", "incomplete"]);
  expect(picture.clusters).toMatchObject([{ resourceCounts: null, lastCheckIn: null }]);
});

test("a name that is not there, or is there twice, is refused", async () => {
  const input = JSON.stringify([repo, make.fleetObject("HelmOp", "w", "web")]);
  expect(await cli(["show", "web", "-f", "-"], { input })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("gitrepo/web -n w, helmop/web -n w"),
  });
  expect(await cli(["show", "wbe", "-f", "-"], { input })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no GitRepo or HelmOp named wbe"),
  });
  expect(await cliJson(["show", "helmop/web", "-f", "-"], { input })).toMatchObject({ code: 0, kind: "HelmOp" });
});
