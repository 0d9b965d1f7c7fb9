import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cli, EXECUTABLE, launch, NODE, ROOT, succeed } from "../support/cli.ts";
import { createAll, fleetCrds, startSandbox } from "../support/control-plane.ts";
import { git, makeOrigin } from "../support/git.ts";
import { scratch, serveHttp } from "../support/loopback.ts";
import * as make from "../support/objects.ts";

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox(fleetCrds());
});
afterAll(() => sandbox.stop());

let workspaces = 0;

/** A new workspace, in which a GitRepo follows this address and has this commit live. */
async function deployed(address, branch, commit) {
  const workspace = `w${++workspaces}`;
  const release = (at) => liveRelease({ workspace, repo: "shop", commit: at, clusters: ["a"] });
  const [repo, ...rest] = release(commit);
  await createAll(sandbox.admin, [
    ...[workspace, make.clusterNamespace(workspace, "a")].map((name) => make.namespace(name)),
    registeredCluster(workspace, "a"),
    make.changed(repo, { spec: { repo: address, branch } }),
    ...rest,
  ]);
  return {
    workspace,
    push: (next) => sandbox.admin.patchStatus(repo, { commit: next }),
    async rollOut(next) {
      await this.push(next);
      for (const { metadata, spec, status, ...type } of release(next).slice(1)) {
        await sandbox.admin.patch({ metadata, ...type }, { metadata: { labels: metadata.labels }, spec });
        const { metadata: now } = await sandbox.admin.patchStatus({ metadata, ...type }, status);
        if (status.observedGeneration)
          await sandbox.admin.patchStatus({ metadata, ...type }, { observedGeneration: now.generation });
      }
    },
  };
}

const waitIn = (cwd, args, env) =>
  launch(NODE, [EXECUTABLE, "wait", "--git", ".", "--kubeconfig", sandbox.kubeconfig(), ...args], { cwd, env });

test("the manual's recipe gives a pipeline a kubeconfig that can wait, and holds nothing of the administrator's", async () => {
  const origin = makeOrigin();
  await deployed(origin.dir, "main", origin.third);

  const manual = readFileSync(`${ROOT}docs/install.md`, "utf8");
  const [, forTeam, role] = /## Let teams and pipelines in.*?```sh\n(.*?)```.*?```yaml\n(.*?)```/s.exec(manual);
  const recipe = `kubectl create namespace fleet-default
${forTeam}
kubectl apply -f - <<'ROLE'
${role}ROLE
kubectl create clusterrolebinding fleet-gate --clusterrole fleet-gate --serviceaccount fleet-default:gate`;
  const cwd = scratch();
  const env = {
    PATH: `${sandbox.binaries}:${process.env.PATH}`,
    HOME: cwd,
    KUBECONFIG: sandbox.kubeconfig(sandbox.tokens.admin),
  };
  await succeed("bash", ["-euc", recipe], { cwd, env });
  expect(readFileSync(`${cwd}/gate.yaml`, "utf8")).not.toContain(sandbox.tokens.admin);

  const options = { cwd: origin.clone("--depth=1"), env: { KUBECONFIG: `${cwd}/gate.yaml` } };
  expect(await cli(["wait", "--git", ".", "-o", "markdown"], options)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^### Rollout live: 1 of 1 source live\n(?!.*not seen)/s),
  });
});

test("production's job does not pass on staging, in a folder that was cloned for staging", async () => {
  const origin = makeOrigin();
  const dir = origin.clone();
  git(origin.dir, "branch", "prod");
  git(dir, "fetch", "origin", origin.third);
  git(dir, "checkout", "-f", origin.third);
  await deployed(origin.dir, "main", origin.third);
  await deployed(origin.dir, "prod", origin.second);
  const look = (env, ...args) => waitIn(dir, ["--timeout", "0", ...args], env).exited;

  const buildkite = { BUILDKITE_COMMIT: origin.third, BUILDKITE_PULL_REQUEST: "false" };
  for (const [branch, code] of Object.entries({ main: 0, prod: 1 }))
    expect(await look({ ...buildkite, BUILDKITE_BRANCH: branch })).toMatchObject({
      code,
      stderr: `branch ${branch}, from BUILDKITE_BRANCH\n`,
    });
  const workflowRun = { GITHUB_EVENT_NAME: "workflow_run", GITHUB_REF: "refs/heads/main", GITHUB_SHA: origin.third };
  for (const env of [{}, workflowRun])
    expect(await look(env)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("give --branch") });
  expect(await look(workflowRun, "--branch", "refs/heads/prod")).toMatchObject({
    code: 1,
    stderr: "branch prod, from --branch\n",
  });
  const { stderr } = await look({ ...buildkite, BUILDKITE_BRANCH: "\u001b[2J" });
  expect(stderr).toContain("branch \\u001b[2J, from");
  expect(stderr).not.toContain("\u001b");
});

test("an origin that is missing, unreadable or on an unknown server is refused as such", async () => {
  const origin = makeOrigin();
  const dir = origin.clone();
  // None of these addresses is fetched from.
  const look = () => waitIn(dir, ["--timeout", "0"], { GIT_ALLOW_PROTOCOL: "none" }).exited;
  const refusal = (text) => ({ code: 2, stderr: expect.stringContaining(text) });

  const proxy = "https://codestar-connections.eu-west-1.amazonaws.com/git-http/123456789012/eu-west-1/e65";
  git(dir, "remote", "set-url", "origin", `${proxy}/acme/shop.git`);
  await deployed("git@one.example:acme/shop", "main", origin.third);
  expect(await look()).toMatchObject({ code: 0 });
  await deployed("https://two.example/acme/shop", "main", origin.third);
  expect(await look()).toMatchObject(refusal("could be on one.example or two.example"));

  git(dir, "remote", "set-url", "origin", "codecommit://hunter2@shop");
  const unreadable = await look();
  expect(unreadable).toMatchObject(refusal("a form that we cannot compare"));
  expect(unreadable.stderr).not.toContain("hunter2");
  git(dir, "remote", "remove", "origin");
  expect(await look()).toMatchObject(refusal("no remote named origin"));
});

describe("while origin does not answer", () => {
  /** A shallow clone, and a GitRepo at the commit of this name. */
  async function hanging(name) {
    const origin = makeOrigin();
    const dir = origin.clone("--depth=1");
    const commits = { ...origin, later: origin.commit("later") };
    const silent = await serveHttp(() => {});
    onTestFinished(silent.close);
    git(dir, "remote", "set-url", "origin", `${silent.url}/shop`);
    const fleet = await deployed(`${silent.url}/shop`, "main", commits[name]);
    const temporary = scratch();
    const asked = once(silent.server, "request");
    return {
      ...{ commits, fleet, asked },
      wait: (...args) => waitIn(dir, ["-n", fleet.workspace, ...args], { TMPDIR: temporary }),
      async isCleanedUp() {
        const [{ socket }] = await asked;
        await until("git to hang up", () => socket.destroyed);
        expect(readdirSync(temporary)).toEqual([]);
      },
    };
  }

  test("a commit that goes live passes", async () => {
    const { commits, fleet, wait, isCleanedUp } = await hanging("first");
    const running = wait("--timeout", "2m");
    await until("the fetch to be told", () => running.stderr.includes("git is still fetching"));
    await fleet.rollOut(commits.third);
    expect(await running.exited).toMatchObject({ code: 0 });
    await isCleanedUp();
  });

  test("a live hash that the clone lacks passes, and a name cannot be told", async () => {
    const { commits, wait } = await hanging("later");
    expect(await wait("--revision", commits.later, "--timeout", "0").exited).toMatchObject({ code: 0 });
    expect(await wait("--revision", "v2", "--timeout", "2s").exited).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("did not say in time which commit v2 is"),
    });
  });

  test("a later commit that is live is unproven at the timeout", async () => {
    const { wait, isCleanedUp } = await hanging("later");
    expect(await wait("--timeout", "4s").exited).toMatchObject({
      code: 2,
      stdout: expect.stringMatching(/^timed out, unproven: .*cannot be shown: git is still fetching/s),
    });
    await isCleanedUp();
  });

  test("a commit that Fleet moves on from is not called superseded", async () => {
    const { commits, fleet, wait } = await hanging("second");
    await fleet.push(commits.third);
    const running = wait("--timeout", "2m");
    await until("the first look", () => running.stderr.includes("progressing"));
    await fleet.push(commits.later);
    await until("the fetch to be told", () => running.stderr.includes("git is still fetching"));
    await fleet.rollOut(commits.third);
    expect(await running.exited).toMatchObject({ code: 0 });
  });

  test.each(Object.entries({ SIGHUP: 129, SIGINT: 130, SIGQUIT: 131, SIGTERM: 143 }))(
    "%s ends git and removes its folder",
    async (signal, code) => {
      const { asked, wait, isCleanedUp } = await hanging("later");
      const running = wait();
      await asked;
      running.child.kill(signal);
      expect(await running.exited).toMatchObject({ code });
      await isCleanedUp();
    },
  );
});
