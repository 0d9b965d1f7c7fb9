import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Problem } from "../../functions/lib/errors.ts";
import { formatRepository } from "../../functions/lib/fleet/repository.ts";
import { openClone } from "../../infra/cli/git/clone.ts";
import { git, makeOrigin } from "../support/git.ts";
import { scratch, serveHttp } from "../support/loopback.ts";

const UNKNOWN = "f".repeat(40);
const LOGIN = `basic ${btoa("x-access-token:hunter2")}`;

beforeEach(() => {
  for (const name of Object.keys(process.env))
    if (/^(GIT_|GITHUB_|CI_COMMIT_|BUILD_SOURCE)|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  const home = scratch({ ".gitconfig": "[user]\nname = test\nemail = test@example.com\n" });
  vi.stubEnv("GIT_CONFIG_GLOBAL", join(home, ".gitconfig"));
  vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
});
afterEach(() => vi.unstubAllEnvs());

function open(dir, options = {}, stopping = new AbortController()) {
  onTestFinished(() => stopping.abort());
  return openClone(dir, { ...options, signal: stopping.signal });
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
      "main",
      "git.example/acme/shop",
    ]);
    expect((await open(dir, { branch: "release" })).branch).toBe("release");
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

  test("that is detached has its job's branch, or else the one remote branch at its head", async () => {
    const origin = makeOrigin();
    const dir = origin.clone();
    git(dir, "checkout", "--detach");
    const branchWith = async (env) => {
      for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
      const { branch } = await open(dir);
      for (const name of Object.keys(env)) vi.stubEnv(name, undefined);
      return branch;
    };
    expect(await branchWith({})).toBe("main");
    git(dir, "update-ref", "refs/remotes/origin/team/next", "HEAD");
    expect(await branchWith({})).toBeUndefined();
    expect(await branchWith({ GITHUB_REF_NAME: "team/next" })).toBe("team/next");
    expect(await branchWith({ GITHUB_REF: "refs/heads/team/next", GITHUB_SHA: origin.third })).toBe("team/next");
    expect(await branchWith({ CI_COMMIT_BRANCH: "main", CI_COMMIT_SHA: origin.third })).toBe("main");
    expect(await branchWith({ GIT_BRANCH: "origin/main" })).toBe("main");
    expect(await branchWith({ GITHUB_REF: "refs/tags/v1", GITHUB_REF_NAME: "v1" })).toBeUndefined();
    expect(await branchWith({ CI_COMMIT_BRANCH: "main", CI_COMMIT_SHA: UNKNOWN })).toBeUndefined();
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

  test("asks its origin for the default branch, and else goes by its own note", async () => {
    const origin = makeOrigin();
    const dir = origin.clone();
    git(origin.dir, "branch", "-m", "trunk");
    expect(await (await open(dir)).defaultBranch()).toBe("trunk");
    git(dir, "remote", "set-url", "origin", join(dir, "gone"));
    expect(await (await open(dir)).defaultBranch()).toBe("main");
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

describe("ancestry", () => {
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
    expect(await clone.defaultBranch()).toBe("main");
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

  test("the signal ends a fetch that hangs, and leaves nothing behind", async () => {
    const dir = makeOrigin().clone("--depth=1");
    const silent = await serveHttp(() => {});
    onTestFinished(silent.close);
    git(dir, "remote", "set-url", "origin", `${silent.url}/shop`);
    const temporary = scratch();
    vi.stubEnv("TMPDIR", temporary);
    const stopping = new AbortController();
    const clone = await open(dir, {}, stopping);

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
