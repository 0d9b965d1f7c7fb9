import { afterAll, beforeAll, expect, test } from "vitest";
import { gitJob, jobFailure, liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { until } from "../../infra/sandbox/until.ts";
import { throughProxy } from "../support/api-proxy.ts";
import { cli, cliJson, daemon, EXECUTABLE, launch, NODE } from "../support/cli.ts";
import { audit, createAll, fleetCrds, isWrite, startSandbox, tokenFor } from "../support/control-plane.ts";
import { makeOrigin } from "../support/git.ts";
import * as make from "../support/objects.ts";
import { playRepo } from "../support/records.ts";
import { fleetConfig, NEW, OLD } from "../support/sites.ts";

let sandbox;
let admin;
let workspaces = 0;

beforeAll(async () => {
  sandbox = await startSandbox(fleetCrds());
  await sandbox.admin.create(make.namespace("cattle-fleet-system"), fleetConfig("10m0s"));
  admin = sandbox.admin;
});
afterAll(() => sandbox.stop());

/** A workspace in which OLD is live, and the steps that Fleet takes to roll out NEW. */
async function site(clusters = ["a", "b", "c"], commit = NEW) {
  const workspace = `w${++workspaces}`;
  const release = { workspace, repo: "web", clusters };
  await createAll(admin, [
    ...[workspace, ...clusters.map((name) => make.clusterNamespace(workspace, name))].map((name) =>
      make.namespace(name),
    ),
    ...clusters.map((name) => registeredCluster(workspace, name)),
    ...liveRelease({ ...release, commit: OLD }),
  ]);
  const [repo, bundle, ...deployments] = liveRelease({ ...release, commit });
  const job = gitJob({ ...release, commit });
  return {
    ...{ workspace, repo, bundle, deployments, job },
    flags: (token) => ["-n", workspace, "--kubeconfig", sandbox.kubeconfig(token)],
    async push() {
      await admin.create(job);
      await admin.patchStatus(repo, { commit });
    },
    async stage() {
      await admin.label(bundle, bundle.metadata.labels);
      for (const { metadata, spec, ...type } of deployments)
        await admin.patch({ metadata, ...type }, { metadata: { labels: metadata.labels }, spec });
      await admin.patchStatus(bundle, make.changed(bundle.status, { summary: { ready: 0 } }));
      await admin.request(
        "DELETE",
        `/apis/batch/v1/namespaces/${workspace}/jobs/${job.metadata.name}?propagationPolicy=Background`,
      );
    },
    async apply(some = deployments) {
      for (const deployment of some) await admin.patchStatus(deployment, deployment.status);
    },
    count: () => admin.patchStatus(bundle, bundle.status),
    async rollOut() {
      for (const step of ["push", "stage", "apply", "count"]) await this[step]();
    },
  };
}

const waiting = (...args) => started("wait", "web", "--revision", NEW, ...args);

function started(...args) {
  const running = launch(NODE, [EXECUTABLE, ...args]);
  const says = (text) =>
    until(
      () => `"${text}" in:\n${running.stderr}`,
      () => {
        if (!running.stderr.includes(text) && running.child.exitCode !== null)
          throw new Error(running.stdout + running.stderr);
        return running.stderr.includes(text);
      },
    );
  return Object.assign(running, { says });
}

/** A token with these verbs on Fleet's kinds, and no other right. */
async function tokenWith(workspace, verbs) {
  const metadata = { name: workspace };
  const apiVersion = "rbac.authorization.k8s.io/v1";
  await admin.create(
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace: workspace, name: "ci" } },
    { apiVersion, kind: "ClusterRole", metadata, rules: [{ apiGroups: ["fleet.cattle.io"], resources: ["*"], verbs }] },
    {
      ...{ apiVersion, kind: "ClusterRoleBinding", metadata },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: workspace },
      subjects: [{ kind: "ServiceAccount", namespace: workspace, name: "ci" }],
    },
  );
  return tokenFor(admin, workspace, "ci");
}

test("it follows a rollout step by step, passes at its end, and reads only its own source's objects", async () => {
  const fleet = await site();
  const requests = audit(sandbox);
  const wait = waiting(...fleet.flags());
  await wait.says("has not seen 4f1c9e2ab37d");
  await fleet.push();
  await wait.says("the git Job is running");
  await fleet.stage();
  await fleet.apply(fleet.deployments.slice(0, 2));
  await wait.says("2/3 live, progressing: on c:");
  await fleet.apply();
  await wait.says("does not count all of its targets");
  await fleet.count();
  const { code, stdout, stderr } = await wait.exited;
  expect([code, stdout]).toEqual([
    0,
    `live: GitRepo ${fleet.workspace}/web at 4f1c9e2ab37d\n  live on 3 of 3 clusters\n`,
  ]);
  expect(stderr.match(/the git Job is running/g)).toHaveLength(1);

  const uris = (verb) =>
    requests()
      .filter((request) => request.verb === verb)
      .map(({ requestURI }) => decodeURIComponent(requestURI));
  expect(requests().filter(isWrite)).toEqual([]);
  expect(
    uris("watch")
      .filter((uri) => Number(/timeoutSeconds=(\d+)/.exec(uri)[1]) >= 60)
      .map((uri) => /(\w+)\?/.exec(uri)[1])
      .sort(),
  ).toEqual(["bundledeployments", "bundles", "clustergroups", "clusters", "gitrepos", "jobs"]);
  for (const uri of uris("list").filter((one) => !one.includes(`/namespaces/${fleet.workspace}/`)))
    expect(uri).toMatch(/bundledeployments\?(limit=1$|.*repo-name=web&resourceVersion=0)/);
  const reads = requests()
    .filter(({ verb }) => verb !== "watch")
    .map(({ objectRef }) => objectRef?.resource);
  expect([...new Set(reads.slice(reads.lastIndexOf("gitrepos")))]).toEqual([
    "gitrepos",
    "jobs",
    "bundles",
    "bundledeployments",
  ]);
});

test("a failed Job ends it with the cause, though the GitRepo is Ready", async () => {
  const fleet = await site();
  await fleet.push();
  const wait = waiting(...fleet.flags(), "-o", "json");
  await wait.says("the git Job is running");
  const failure = jobFailure(NEW, "bad fleet.yaml");
  await admin.patchStatus(fleet.job, failure.job);
  await admin.patchStatus(fleet.repo, failure.repo);
  const { code, stdout } = await wait.exited;
  expect({ code, ...JSON.parse(stdout) }).toMatchObject({
    code: 1,
    verdict: "failed",
    reason: "the git Job failed: bad fleet.yaml",
  });
});

test("at a timeout it names the clusters that are behind, and a quorum passes without them", async () => {
  const fleet = await site();
  await fleet.push();
  await fleet.stage();
  await fleet.apply(fleet.deployments.slice(0, 2));
  await admin.patchStatus(registeredCluster(fleet.workspace, "c"), {
    agent: { lastSeen: new Date(Date.now() - 35 * 60_000) },
  });
  expect(await waiting(...fleet.flags(), "--timeout", "2s").exited).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /^timed out, blocked: .*\n.*\n {2}! c: its agent has been silent for 35 minutes\n {4}next: .*\n$/,
    ),
  });
  expect(await waiting(...fleet.flags(), "--min-clusters", "66%").exited).toMatchObject({ code: 0 });
});

test("an error that Fleet retries ends it after the grace", async () => {
  const fleet = await site();
  await fleet.push();
  await fleet.stage();
  await admin.patchStatus(fleet.deployments[0], {
    conditions: [{ type: "Deployed", status: "False", message: "refused" }],
  });
  expect(await waiting(...fleet.flags(), "--grace", "1s").exited).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^failed: .*a: web-app: refused/s),
  });
});

test("many deployments come from the server's cache, and those that decide are read again", async () => {
  const fleet = await site(Array.from({ length: 60 }, (_, index) => `c${index}`));
  await fleet.push();
  await fleet.stage();
  await fleet.apply(fleet.deployments.slice(0, 55));
  const rereadBy = async (...args) => {
    const requests = audit(sandbox);
    expect(await waiting(...fleet.flags(), ...args).exited).toMatchObject({ code: 0 });
    return requests().filter(({ verb, objectRef }) => verb === "get" && objectRef?.resource === "bundledeployments")
      .length;
  };
  expect(await rereadBy("--min-clusters", "55")).toBe(55);
  await fleet.apply();
  await fleet.count();
  expect(await rereadBy()).toBe(0);
});

test("many sources that go live together are read together", async () => {
  const fleet = await site(["a"]);
  const names = Array.from({ length: 40 }, (_, index) => `r${index}`);
  const repos = names.map((repo) =>
    playRepo(admin, { workspace: fleet.workspace, repo, clusters: ["a"], commit: OLD }),
  );
  for (const repo of repos) await repo.create().then(() => repo.want(NEW).then(() => repo.stage(NEW)));
  const wait = started("wait", ...names, "--revision", NEW, ...fleet.flags());
  const requests = audit(sandbox);
  await until("its watches", () => requests().some(({ verb }) => verb === "watch"));

  wait.child.kill("SIGSTOP");
  const reads = audit(sandbox);
  for (const repo of repos) await repo.apply(NEW);
  wait.child.kill("SIGCONT");
  expect(await wait.exited).toMatchObject({ code: 0 });
  const lists = reads().filter(({ verb, objectRef }) => verb === "list" && objectRef.resource === "bundles");
  expect(lists.length).toBeLessThan(names.length / 2);
});

test("without the right to read Jobs or to watch, it says what it cannot prove", async () => {
  const fleet = await site();
  const flags = fleet.flags(await tokenWith(fleet.workspace, ["get", "list"]));
  const wait = waiting(...flags, "--grace", "2s");
  await wait.says("has not seen");
  await fleet.rollOut();
  expect(await wait.exited).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Job not seen"),
    stderr: expect.stringContaining("must stand for 2 s"),
  });
  expect(await waiting(...flags, "--timeout", "1s").exited).toMatchObject({
    code: 2,
    stdout: expect.stringContaining("unproven"),
  });
});

test("a source that is deleted ends it", async () => {
  const fleet = await site();
  const wait = waiting(...fleet.flags());
  await wait.says("has not seen");
  await admin.delete(fleet.repo);
  expect(await wait.exited).toMatchObject({ code: 1, stdout: expect.stringContaining("it was deleted") });
});

test("`show` reads Fleet's check-in interval, and finds each kind of object", async () => {
  const fleet = await site();
  await admin.label(registeredCluster(fleet.workspace, "a"), { "management.cattle.io/cluster-display-name": "Oslo" });
  const all = await cliJson(["show", "--exit-code", ...fleet.flags()]);
  expect(all).toMatchObject({ code: 0, checkInSeconds: 600, notes: [] });
  expect(all.items.map(({ name, health }) => `${name} ${health}`).sort()).toEqual(
    ["a", "b", "c", "web"].map((name) => `${name} healthy`),
  );
  for (const name of ["web", "bundle/web-app"])
    expect(await cliJson(["show", name, ...fleet.flags()])).toMatchObject({
      liveClusters: 3,
      clusters: [{ displayName: "Oslo", runs: OLD }, {}, {}],
    });
  expect(await cliJson(["show", "cluster/Oslo", ...fleet.flags()])).toMatchObject({
    name: "a",
    deployments: [{ name: "web-app" }],
  });
});

test.each([[["show"]], [["show", "web"]], [["wait", "web"]]])("%j names a mistyped namespace", async (args) => {
  expect(await cli([...args, "-n", "typo", "--kubeconfig", sandbox.kubeconfig()])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("namespace typo"),
  });
});

test("`run` serves the verdicts, also without the right to read Jobs and Fleet's settings", async () => {
  const fleet = await site();
  const token = await tokenWith(fleet.workspace, ["get", "list", "watch"]);
  await admin.patch(
    { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name: fleet.workspace } },
    {
      rules: [
        { apiGroups: ["fleet.cattle.io", "apiextensions.k8s.io"], resources: ["*"], verbs: ["get", "list", "watch"] },
      ],
    },
  );
  const run = await daemon(["run", "--dry-run", "--slice", "per-cluster-counts", ...fleet.flags(token)]);
  const series = (health) =>
    `fleet_status_health{kind="GitRepo",workspace="${fleet.workspace}",name="web",health="${health}"} 1`;
  expect(await run.metrics()).toContain(series("healthy"));
  expect(run.logs("health is judged without a kind")).toHaveLength(2);
  await admin.patchStatus(fleet.repo, jobFailure(NEW, "bad fleet.yaml").repo);
  await until("the failure to show", async () => (await run.metrics()).includes(series("troubled")));
  await run.stop();
});

test("it sits out a server that goes away between its first look and its watches", async () => {
  const fleet = await site();
  let [settingsRead, mended] = [0, false];
  const kubeconfig = await throughProxy(sandbox, ({ url }, answer, response) => {
    if (url.includes("/configmaps") && ++settingsRead > 1 && !mended) response.destroy();
    else answer.pipe(response);
  });
  const running = waiting("-n", fleet.workspace, "--kubeconfig", kubeconfig);
  await running.says("trying again");
  expect(running.stderr).toMatch(/has not seen.*trying again/s);
  mended = true;
  await fleet.rollOut();
  expect(await running.exited).toMatchObject({ code: 0 });
});

test("it sits out a restart of the API server, and cannot tell if the server stays away", async () => {
  const fleet = await site();
  const [patient, hasty] = [waiting(...fleet.flags()), waiting(...fleet.flags(), "--timeout", "8s")];
  await Promise.all([patient.says("has not seen"), hasty.says("has not seen")]);
  await sandbox.stopApiServer();
  await patient.says("trying again");
  expect(await hasty.exited).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("error: could not tell"),
  });
  await sandbox.restart();
  await fleet.rollOut();
  expect(await patient.exited).toMatchObject({ code: 0 });
});

/** Two sources of one repository, in two workspaces, with a shallow clone that lacks the latest commit. */
async function monorepo() {
  const origin = makeOrigin();
  const [first, clone, second] = [origin.third, origin.clone("--depth=1"), origin.commit("later")];
  const fleets = [await site(["a"], second), await site(["a"], second)];
  const urls = [origin.dir, `file://${origin.dir}/`];
  for (const [index, { repo }] of fleets.entries())
    await admin.patch(repo, { spec: { repo: urls[index], branch: "main" } });
  for (const { repo } of fleets) await admin.patchStatus(repo, { observedGeneration: 2 });
  return { first, second, fleets, clone };
}

test("--git waits for every GitRepo that follows the clone, with one set of watches, and passes on a later commit", async () => {
  const { first, second, fleets, clone } = await monorepo();
  const requests = audit(sandbox);
  const wait = started("wait", "--git", clone, "--kubeconfig", sandbox.kubeconfig(), "-o", "json");
  for (const { workspace } of fleets)
    await wait.says(`gitrepo/web -n ${workspace}: 0/1 live, progressing: Fleet has not seen`);
  await fleets[0].rollOut();
  await wait.says(`gitrepo/web -n ${fleets[0].workspace}: 1/1 live`);
  expect(wait.child.exitCode).toBeNull();
  await fleets[1].rollOut();
  const { code, stdout } = await wait.exited;
  expect({ code, ...JSON.parse(stdout) }).toMatchObject({
    code: 0,
    verdict: "live",
    items: fleets.map(({ workspace }) => ({ namespace: workspace, revision: first, descendant: second })),
  });
  const watches = requests().filter(
    ({ verb, requestURI }) => verb === "watch" && /timeoutSeconds=([6-9]\d|100)/.test(requestURI),
  );
  expect(watches.filter(({ objectRef }) => objectRef.resource === "bundledeployments")).toHaveLength(1);

  const rerun = await cli(["wait", "--git", clone, "--kubeconfig", sandbox.kubeconfig()]);
  expect(rerun).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`live as part of the later commit ${second.slice(0, 12)}`),
  });
  const elsewhere = await cli([
    "wait",
    "--git",
    clone,
    "--branch",
    "dev",
    "--timeout",
    "0",
    "--kubeconfig",
    sandbox.kubeconfig(),
  ]);
  expect(elsewhere).toMatchObject({ code: 2, stderr: expect.stringContaining("no GitRepo follows the branch dev") });
});

test("one source that fails ends the wait for all", async () => {
  const [good, bad] = [await site(["a"]), await site(["a"])];
  for (const { repo } of [good, bad]) await admin.label(repo, { pair: good.workspace });
  const wait = started("wait", "-l", `pair=${good.workspace}`, "--revision", NEW, ...good.flags(), "-n", bad.workspace);
  await wait.says("has not seen");
  await bad.push();
  const failure = jobFailure(NEW, "bad fleet.yaml");
  await admin.patchStatus(bad.job, failure.job);
  await admin.patchStatus(bad.repo, failure.repo);
  expect(await wait.exited).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/bad fleet.yaml.*failed: 0 of 2 sources live\n$/s),
  });
});

test("a group passes on its own clusters alone, and a mistyped one is refused", async () => {
  const fleet = await site();
  await admin.label(registeredCluster(fleet.workspace, "c"), { env: "canary" });
  await admin.create(
    make.fleetObject("ClusterGroup", fleet.workspace, "canary", {
      spec: { selector: { matchLabels: { env: "canary" } } },
    }),
  );
  const wait = waiting(...fleet.flags(), "--cluster-group", "canary");
  await fleet.push();
  await fleet.stage();
  await fleet.apply(fleet.deployments.slice(0, 1));
  await wait.says("0/1 live, progressing: on c:");
  await fleet.apply(fleet.deployments.slice(2));
  expect(await wait.exited).toMatchObject({ code: 0, stdout: expect.stringContaining("live on 1 of 1 cluster") });
  expect(await waiting(...fleet.flags(), "--cluster-group", "canery").exited).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no ClusterGroup named canery"),
  });
});

test("a GitRepo that is applied a moment after the start is waited for", async () => {
  const fleet = await site();
  await admin.delete(fleet.repo);
  const wait = waiting(...fleet.flags());
  await wait.says("no GitRepo or HelmOp named web");
  await admin.create({ ...fleet.repo, status: undefined });
  await wait.says("has not seen");
  await admin.patchStatus(fleet.repo, { observedGeneration: 1 });
  await fleet.rollOut();
  expect(await wait.exited).toMatchObject({ code: 0 });
});

test("an error that the server's times show to be the previous content's does not end a wait that starts late", async () => {
  const fleet = await site();
  const [deployment] = fleet.deployments;
  const { metadata } = await admin.patchStatus(deployment, {
    conditions: [{ type: "Deployed", status: "False", message: "hook failed" }],
  });
  const writtenAt = Date.parse(metadata.managedFields.find(({ subresource }) => subresource).time);
  await until("the server's clock to tick", () => Date.now() > writtenAt + 1000);
  await fleet.push();
  await fleet.stage();
  expect(await waiting(...fleet.flags(), "--grace", "1s", "--timeout", "4s").exited).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^timed out, progressing: .*hook failed \(from before this revision\)/s),
  });
});

test("`show -w` prints the view again when it changes", async () => {
  const fleet = await site();
  const show = started("show", "-w", ...fleet.flags());
  const prints = (text) =>
    until(
      () => `"${text}" in:\n${show.stdout}${show.stderr}`,
      () => show.stdout.includes(text),
    );
  await prints("Healthy: 1 GitRepo and 3 clusters");
  await fleet.push();
  await prints("the git Job is running");
  expect(show.stdout.match(/Healthy: 1 GitRepo/g)).toHaveLength(1);
  show.child.kill();
  expect(await cli(["show", "-w", "-n", "typo", "--kubeconfig", sandbox.kubeconfig()])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("namespace typo"),
  });
});

test("a GitRepo that deploys one in another workspace is live only once that is, for wait and show", async () => {
  const [parent, child] = [await site(["local"]), await site()];
  await child.push();
  await parent.rollOut();
  const resources = [{ apiVersion: make.FLEET_API, kind: "GitRepo", namespace: child.workspace, name: "web" }];
  await admin.patchStatus(parent.deployments[0], { resources });

  const wait = waiting(...parent.flags());
  await wait.says(`GitRepo ${child.workspace}/web is not live: the git Job is running`);
  await child.stage();
  await child.apply(child.deployments.slice(1));
  await wait.says("is not live: on a:");
  for (const names of [["web"], []]) {
    const { verdict, items } = await cliJson(["show", ...names, ...parent.flags()]);
    expect(verdict ?? items.find(({ kind }) => kind === "GitRepo").verdict).toBe("progressing");
  }
  await child.apply();
  await child.count();
  expect(await wait.exited).toMatchObject({ code: 0, stdout: expect.not.stringContaining("Not in sight") });
});
