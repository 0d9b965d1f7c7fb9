import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Problem } from "../../functions/lib/errors.ts";
import { formatRepository, isSameRepository, parseRepository } from "../../functions/lib/fleet/repository.ts";
import { Ancestry } from "../../infra/cli/wait/git/ancestry.ts";
import { openClone } from "../../infra/cli/wait/git/clone.ts";
import { git, makeOrigin } from "../support/git.ts";
import { scratch, serveHttp } from "../support/loopback.ts";

const UNKNOWN = "f".repeat(40);
const LOGIN = `basic ${btoa("x-access-token:hunter2")}`;

beforeEach(() => {
  for (const name of Object.keys(process.env))
    if (/^(GIT_|GITHUB_|CI_|BUILD_SOURCE|BUILDKITE|CODEBUILD_|TAG_NAME|CHANGE_ID)|_proxy$/i.test(name))
      vi.stubEnv(name, undefined);
  const home = scratch({ ".gitconfig": "[user]\nname = test\nemail = test@example.com\n" });
  vi.stubEnv("GIT_CONFIG_GLOBAL", join(home, ".gitconfig"));
  vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

function stubEnv(env) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
}

function open(dir, stopping = new AbortController()) {
  onTestFinished(() => stopping.abort());
  return openClone(dir, { signal: stopping.signal });
}

const filesOf = (dir) =>
  readdirSync(dir, { recursive: true })
    .filter((name) => statSync(join(dir, name)).isFile())
    .map((name) => [
      name,
      createHash("sha1")
        .update(readFileSync(join(dir, name)))
        .digest("hex"),
    ]);

/** Serves a repository with git's own HTTP backend, to those who log in with exactly one header, as GitHub does. */
async function serveGit(dir) {
  const server = await serveHttp(async (request, response) => {
    if (String(request.headersDistinct.authorization).toLowerCase() !== LOGIN.toLowerCase())
      return response.writeHead(401, { "www-authenticate": "Basic" }).end();
    const [path, query = ""] = request.url.split("?");
    const env = {
      ...process.env,
      GIT_PROJECT_ROOT: dir,
      GIT_HTTP_EXPORT_ALL: "1",
      GIT_PROTOCOL: request.headers["git-protocol"],
      PATH_INFO: path.replace("/shop", ""),
      QUERY_STRING: query,
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers["content-type"],
    };
    const backend = spawn("git", ["http-backend"], { env });
    request.pipe(backend.stdin);
    const reply = await buffer(backend.stdout);
    const end = reply.indexOf("\r\n\r\n");
    response.setHeader("content-type", /Content-Type: (.*)/.exec(reply.toString("latin1", 0, end))[1]);
    response.end(reply.subarray(end + 4));
  });
  onTestFinished(server.close);
  return { ...server, address: `${server.url}/shop` };
}

describe("a clone", () => {
  test("has a head, a branch and an origin, also from a subfolder and inside a git hook", async () => {
    const origin = makeOrigin();
    const dir = origin.clone();
    git(dir, "remote", "set-url", "origin", "https://deploy:hunter2@git.example/Acme/shop.git");
    mkdirSync(join(dir, "app"));
    vi.stubEnv("GIT_DIR", join(origin.dir, ".git"));
    const clone = await open(join(dir, "app"));
    expect([clone.head, clone.branch, formatRepository(clone.origin)]).toEqual([
      origin.third,
      { name: "main", from: "the checkout" },
      "git.example/acme/shop",
    ]);
  });

  test.each([
    ["gh:acme/shop", "url.https://git.example/.insteadOf", "gh:"],
    ["https://git.example/acme/shop", "url./var/cache/.insteadOf", "https://git.example/"],
  ])("of %s names the real repository under %s", async (address, key, value) => {
    const dir = makeOrigin().clone();
    git(dir, "remote", "set-url", "origin", address);
    git(dir, "config", key, value);
    expect(formatRepository((await open(dir)).origin)).toBe("git.example/acme/shop");
  });

  const PROXY = "https://codeconnections.eu-west-1.amazonaws.com/git-http/123456789012/eu-west-1/e65/acme/shop.git";
  const UNDER_CODE = { CI_SERVER_URL: "https://git.example/code" };
  const FROM_GITHUB = { CODEBUILD_SOURCE_REPO_URL: "https://github.com/acme/shop.git" };
  test.each([
    ["https://git.example/code/acme/shop", UNDER_CODE, "git@git.example:acme/shop", true],
    ["git@git.example:acme/shop", UNDER_CODE, "https://git.example/code/acme/shop", true],
    ["https://git.example/code/acme/shop", UNDER_CODE, "git@git.example:code/acme/shop", false],
    ["https://other.example/code/acme/shop", UNDER_CODE, "git@other.example:acme/shop", false],
    ["https://git.example/git/acme/shop", { CI_SERVER_URL: "https://git.example" }, "git@git.example:acme/shop", false],
    [PROXY, FROM_GITHUB, "git@github.com:acme/shop", true],
    [PROXY, FROM_GITHUB, "git@gitlab.com:acme/shop", false],
    [PROXY, { CODEBUILD_SOURCE_REPO_URL: "https://github.com/acme/ci" }, "git@github.com:acme/ci", false],
  ])("of %s, in a job with %j, is one of %s: %s", async (address, env, other, expected) => {
    const dir = makeOrigin().clone();
    git(dir, "remote", "set-url", "origin", address);
    stubEnv(env);
    expect(isSameRepository((await open(dir)).origin, parseRepository(other))).toBe(expected);
  });

  test("resolves names, at its origin if it lacks them", async () => {
    const origin = makeOrigin();
    git(origin.dir, "tag", "-am", "old", "v1", origin.first);
    const clone = await open(origin.clone("--depth=1"));
    const names = ["main", "v1", origin.second.slice(0, 8), "HEAD~2", "nothing", UNKNOWN, "--all", "^main", "a\0b"];
    expect(await Promise.all(names.map(clone.resolve))).toEqual([
      ...[origin.third, origin.first, origin.second, origin.first],
      ...Array(5).fill(undefined),
    ]);
  });

  test("is refused with the cause if it is none", async () => {
    const dir = scratch();
    await expect(open(join(dir, "gone"))).rejects.toThrow("there is no such folder");
    await expect(open(dir)).rejects.toThrow("it is not a git repository");
    git(dir, "init");
    await expect(open(dir)).rejects.toThrow("has no commit");
    vi.stubEnv("PATH", dir);
    await expect(open(dir)).rejects.toThrow("git is not installed");
  });
});

describe("the branch of a detached checkout", () => {
  // A folder that was cloned for main, and then got prod's commit by its hash: only origin/main is at HEAD.
  const origin = makeOrigin();
  const dir = origin.clone();
  git(dir, "checkout", "--detach");
  const [head, other] = [origin.third, origin.second];

  const github = { GITHUB_EVENT_NAME: "push", GITHUB_REF: "refs/heads/prod", GITHUB_SHA: head };
  const azure = { BUILD_SOURCEBRANCH: "refs/heads/prod", BUILD_SOURCEVERSION: head };
  const jenkins = { GIT_BRANCH: "origin/prod", GIT_COMMIT: head };
  const codeBuild = { CODEBUILD_WEBHOOK_TRIGGER: "branch/prod", CODEBUILD_RESOLVED_SOURCE_VERSION: head };
  const buildkite = {
    ...{ BUILDKITE_BRANCH: "prod", BUILDKITE_COMMIT: head, BUILDKITE_REPO: origin.dir },
    ...{ BUILDKITE_TAG: "", BUILDKITE_PULL_REQUEST: "false" },
  };

  test.each([
    ["GITHUB_REF", github],
    ["GITHUB_REF", { ...github, GITHUB_EVENT_NAME: "workflow_dispatch" }],
    ["GITHUB_REF_NAME", { GITHUB_REF_NAME: "prod" }],
    ["CI_COMMIT_BRANCH", { CI_COMMIT_BRANCH: "prod", CI_COMMIT_SHA: head }],
    ["BUILD_SOURCEBRANCH", azure],
    ["BUILDKITE_BRANCH", buildkite],
    ["BUILDKITE_BRANCH", { ...buildkite, BUILDKITE_COMMIT: "HEAD" }],
    ["BUILDKITE_BRANCH", { ...buildkite, BUILDKITE_COMMIT: head.slice(0, 8) }],
    ["BUILDKITE_BRANCH", { ...buildkite, GIT_BRANCH: "main" }],
    ["CODEBUILD_WEBHOOK_TRIGGER", codeBuild],
    ...["prod", "origin/prod", "refs/remotes/origin/prod", "refs/heads/prod"].map((GIT_BRANCH) => [
      "GIT_BRANCH",
      { ...jenkins, GIT_BRANCH },
    ]),
  ])("comes from %s: %#", async (from, env) => {
    stubEnv(env);
    expect((await open(dir)).branch).toEqual({ name: "prod", from });
  });

  test.each([
    ["no CI variable", {}],
    ...["workflow_run", "repository_dispatch", "issue_comment", "pull_request_target", "check_suite"].map((event) => [
      `GITHUB_EVENT_NAME=${event}`,
      { ...jenkins, ...github, GITHUB_EVENT_NAME: event },
    ]),
    ["GITHUB_REF names no branch", { ...github, GITHUB_REF: "refs/tags/v1", GITHUB_REF_NAME: "v1" }],
    ["GITHUB_REF_TYPE=tag", { GITHUB_REF_NAME: "v1", GITHUB_REF_TYPE: "tag" }],
    ["not at the job's GITHUB_SHA", { ...github, GITHUB_SHA: other }],
    ["CI_COMMIT_TAG=v1", { CI_COMMIT_TAG: "v1", CI_COMMIT_SHA: head }],
    ["CI_MERGE_REQUEST_IID=7", { CI_MERGE_REQUEST_IID: "7", CI_COMMIT_SHA: head }],
    ["BUILD_SOURCEBRANCH names no branch", { ...azure, BUILD_SOURCEBRANCH: "refs/tags/v1" }],
    ["BUILD_SOURCEBRANCH names no branch", { ...azure, BUILD_SOURCEBRANCH: "refs/pull/7/merge" }],
    ["not at the job's BUILD_SOURCEVERSION", { ...azure, BUILD_SOURCEVERSION: UNKNOWN }],
    ["BUILDKITE_TAG=prod", { ...buildkite, BUILDKITE_TAG: "prod" }],
    ["BUILDKITE_PULL_REQUEST=7", { ...buildkite, BUILDKITE_PULL_REQUEST: "7" }],
    ["not at the job's BUILDKITE_COMMIT", { ...buildkite, BUILDKITE_COMMIT: other }],
    ["not the job's BUILDKITE_REPO", { ...buildkite, BUILDKITE_COMMIT: "HEAD", BUILDKITE_REPO: "/srv/other" }],
    ["CODEBUILD_WEBHOOK_TRIGGER names no branch", { ...codeBuild, CODEBUILD_WEBHOOK_TRIGGER: "pr/7" }],
    ["CHANGE_ID=7", { ...jenkins, GIT_BRANCH: "PR-7", CHANGE_ID: "7" }],
    ["TAG_NAME=v1", { ...jenkins, GIT_BRANCH: "v1", TAG_NAME: "v1" }],
    ...["refs/tags/v1", "origin/tags/v1", "origin/HEAD", "detached"].map((GIT_BRANCH) => [
      "GIT_BRANCH names no branch",
      { ...jenkins, GIT_BRANCH },
    ]),
  ])("is unknown, and says %s: %#", async (why, env) => {
    stubEnv(env);
    expect((await open(dir)).branch).toEqual({ unknown: expect.stringContaining(why) });
  });

  test("is not the hash under which Azure fetches a commit", async () => {
    const shallow = scratch();
    git(shallow, "init");
    git(shallow, "remote", "add", "origin", `file://${origin.dir}`);
    git(shallow, "fetch", "--depth=1", "origin", `+${head}:refs/remotes/origin/${head}`);
    git(shallow, "checkout", `refs/remotes/origin/${head}`);
    stubEnv({ ...azure, BUILD_SOURCEVERSION: UNKNOWN });
    expect((await open(shallow)).branch).toHaveProperty("unknown");
  });

  test("is Buildkite's at HEAD until a step leaves that commit, or checks out a branch", async () => {
    const folder = origin.clone();
    stubEnv({ ...buildkite, BUILDKITE_COMMIT: "HEAD" });
    git(folder, "fetch", "origin", "main");
    const after = async (...checkout) => {
      git(folder, "checkout", ...checkout);
      return (await open(folder)).branch.name;
    };
    expect([await after("FETCH_HEAD"), await after(other), await after("-b", "next")]).toEqual([
      "prod",
      undefined,
      "next",
    ]);
  });
});

describe("ancestry", () => {
  test("is pending while git works, and a failure stands until a later try ends", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const tries = [];
    const descendsFrom = () => new Promise((resolve, reject) => tries.push({ resolve, reject }));
    const ancestry = new Ancestry({ descendsFrom }, 1);
    const becomes = (expected) => expect.poll(() => ancestry.of("b", "a")).toEqual(expected);
    await becomes("pending");
    tries[0].reject(new Problem("away"));
    await becomes({ failure: "away" });
    expect(tries).toHaveLength(1);
    vi.setSystemTime(Date.now() + 10_000);
    await becomes({ failure: "away" });
    tries[1].resolve(true);
    await becomes(true);
  });

  test.each([
    ["whole", []],
    ["shallow", ["--depth=1"]],
    ["partial", ["--filter=blob:none"]],
    ["shallow and partial", ["--depth=2", "--filter=tree:0"]],
    ["bare", ["--bare"]],
  ])("is shown for a %s clone, of which no file changes", async (_, flags) => {
    const origin = makeOrigin();
    const dir = origin.clone(...flags);
    const next = origin.commit("next");
    git(origin.dir, "tag", "v2");
    git(origin.dir, "checkout", "-b", "side", origin.first);
    const side = origin.commit("side");
    git(origin.dir, "merge", "--no-edit", "main");
    const merge = git(origin.dir, "rev-parse", "HEAD");
    const before = filesOf(dir);

    const clone = await open(dir);
    const commits = [origin.third, next, merge, next.slice(0, 9), origin.first, origin.second, side];
    const answers = await Promise.all(commits.map((commit) => clone.descendsFrom(commit, clone.head)));
    expect(answers).toEqual([true, true, true, true, false, false, false]);
    expect(await clone.descendsFrom(clone.head, origin.first)).toBe(true);
    expect(filesOf(dir)).toEqual(before);
  });

  test("is denied after a forced push, whatever the clone's replacements say", async () => {
    const origin = makeOrigin();
    const dir = origin.clone();
    git(origin.dir, "reset", "--hard", origin.second);
    const rewritten = origin.commit("rewritten");
    const shallow = await open(origin.clone("--depth=1"));
    expect(await shallow.descendsFrom(rewritten, origin.third)).toBe(false);

    git(dir, "fetch");
    git(dir, "replace", "--graft", rewritten, origin.third);
    expect(await (await open(dir)).descendsFrom(rewritten, origin.third)).toBe(false);
  });

  test("is shown by a server that has no filters, and hands out only what refs name", async () => {
    const origin = makeOrigin();
    const dir = origin.clone("--depth=1");
    git(origin.dir, "config", "uploadpack.allowFilter", "false");
    git(dir, "config", "protocol.version", "0");
    const [next] = ["next", "last"].map(origin.commit);
    expect(await (await open(dir)).descendsFrom(next, origin.third)).toBe(true);
  });

  test("cannot be shown for a commit that origin lacks, or by an origin that is shallow itself", async () => {
    const origin = makeOrigin();
    const dir = origin.clone("--depth=1");
    await expect((await open(dir)).descendsFrom(UNKNOWN, origin.third)).rejects.toThrow("does not have commit ffff");
    const [, last] = ["next", "last"].map(origin.commit);
    git(dir, "remote", "set-url", "origin", origin.clone("--depth=1"));
    await expect((await open(dir)).descendsFrom(last, origin.third)).rejects.toThrow("shallow too");
    git(dir, "remote", "remove", "origin");
    await expect((await open(dir)).descendsFrom(last, origin.third)).rejects.toThrow("no remote named origin");
  });

  test("takes nothing but hashes from a cluster", async () => {
    const dir = makeOrigin().clone();
    git(dir, "tag", "abcdef1");
    const clone = await open(dir);
    for (const text of ["", "HEAD", "main", "--all", `${clone.head}^0`, `${clone.head}\n`, "abcdef1"])
      await expect(clone.descendsFrom(text, clone.head), text).rejects.toThrow(Problem);
  });
});

describe("over HTTP", () => {
  async function checkout() {
    const origin = makeOrigin();
    const dir = origin.clone("--depth=1");
    const server = await serveGit(origin.dir);
    git(dir, "remote", "set-url", "origin", server.address);
    return { origin, dir, server, next: origin.commit("next"), key: `http.${server.url}/.extraheader` };
  }

  test.each([
    ["its own settings", ({ dir, key }) => git(dir, "config", key, `AUTHORIZATION: ${LOGIN}`)],
    ["the user's settings", ({ dir, key }) => git(dir, "config", "--global", key, `AUTHORIZATION: ${LOGIN}`)],
    [
      "a file that it includes",
      ({ dir, key }) => {
        const file = join(scratch(), "credentials");
        git(dir, "config", "--file", file, key, `AUTHORIZATION: ${LOGIN}`);
        git(dir, "config", `includeIf.gitdir:${dir}/.git.path`, file);
      },
    ],
    [
      "its origin's address",
      ({ dir, server }) =>
        git(dir, "remote", "set-url", "origin", server.address.replace("//", "//x-access-token:hunter2@")),
    ],
  ])("a checkout fetches with the credentials in %s", async (_, logIn) => {
    const made = await checkout();
    logIn(made);
    const clone = await open(made.dir);
    expect(await clone.descendsFrom(made.next, clone.head)).toBe(true);
  });

  test("a failure names its cause and no password, and is not remembered as answers are", async () => {
    const { origin, dir, server, next, key } = await checkout();
    const failure = async () => (await open(dir)).descendsFrom(next, origin.third).catch((error) => error.message);
    expect(await failure()).toContain("the clone has no credentials that it accepts");
    git(dir, "remote", "set-url", "origin", server.address.replace("//", "//127.0.0.1:hunt/er2@"));
    expect(await failure()).toBe("cannot fetch from the clone's origin: its address is not valid");

    git(dir, "remote", "set-url", "origin", server.address);
    git(dir, "config", key, `AUTHORIZATION: ${LOGIN}`);
    const clone = await open(dir);
    server.close();
    expect(await clone.descendsFrom(origin.second, origin.third)).toBe(false);
    await expect(clone.descendsFrom(next, origin.third)).rejects.toThrow("it cannot be reached");
    await server.reopen();
    expect(await clone.descendsFrom(next, origin.third)).toBe(true);
    server.close();
    expect(await clone.descendsFrom(next, origin.third)).toBe(true);
  });

  test("a fetch that gets no answer is started again", async () => {
    const { dir, server, next, key } = await checkout();
    git(dir, "config", key, `AUTHORIZATION: ${LOGIN}`);
    const [answer] = server.server.listeners("request");
    const clone = await open(dir);
    server.server.off("request", answer);
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    const descends = clone.descendsFrom(next, clone.head);
    await once(server.server, "request");
    server.server.on("request", answer);
    vi.advanceTimersByTime(10_000);
    expect(await descends).toBe(true);
  });

  test("the signal ends a fetch that hangs, and leaves nothing behind", async () => {
    const dir = makeOrigin().clone("--depth=1");
    const silent = await serveHttp(() => {});
    onTestFinished(silent.close);
    git(dir, "remote", "set-url", "origin", `${silent.url}/shop`);
    const temporary = scratch();
    vi.stubEnv("TMPDIR", temporary);
    const stopping = new AbortController();
    const clone = await open(dir, stopping);

    const answer = clone.descendsFrom(UNKNOWN, clone.head).catch((error) => error);
    const [{ socket }] = await once(silent.server, "request");
    expect(readdirSync(temporary)).toHaveLength(1);
    const closed = once(socket, "close");
    stopping.abort("time is up");
    expect(await answer).toBe("time is up");
    await closed;
    expect(readdirSync(temporary)).toEqual([]);
  });
});
