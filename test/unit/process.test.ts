import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, existsSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { BUNDLE_DEPLOYMENT } from "../../functions/lib/fleet/kinds.ts";
import { Store } from "../../functions/lib/store/store.ts";
import { SLICES } from "../../functions/slices.ts";
import { cli, EXECUTABLE, launch, NODE, ROOT } from "../support/cli.ts";
import { STAGE_ENV } from "../support/lambda.ts";
import { kubeconfigText, scratch, scratchFile, serveHttp } from "../support/loopback.ts";
import * as make from "../support/objects.ts";

// What the process does when its own output fails, and what it prints unasked.

const DRIFTED = ["check", "-f", `${ROOT}test/cases/01.objects.json`];

/** Runs the executable as "$@" in a line of shell. */
const inShell = (line, args) => launch("sh", ["-c", line, "sh", NODE, EXECUTABLE, ...args]);

describe("a failure to write gives one line and exit 2", () => {
  test.runIf(existsSync("/dev/full")).each([[DRIFTED], [[...DRIFTED, "-o", "json"]], [["--help"]]])(
    "%j to a full device",
    async (args) => {
      expect(await inShell('"$@" >/dev/full', args).exited).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(/^error: cannot write the output \(ENOSPC\).*\n$/),
      });
    },
  );

  test("to a file that fills up halfway", async () => {
    expect(await inShell(`ulimit -f 1; "$@" >${scratchFile("")}`, DRIFTED).exited).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^error: cannot write the output \(EFBIG\).*\n$/),
    });
  });

  test("but a reader that has left changes nothing", async () => {
    const running = launch(NODE, [EXECUTABLE, ...DRIFTED]);
    running.child.stdout.destroy();
    expect(await running.exited).toMatchObject({ code: 1, stderr: "" });
  });
});

test.each([
  ["an uncaught error", 'throw new TypeError("boom\\nmore")'],
  ["an unhandled rejection", 'Promise.reject(new TypeError("boom"))'],
  ["a throw of something else", 'throw "boom"'],
])("%s gives one line and exit 2", async (_, fault) => {
  const preload = scratchFile(`process.once("beforeExit", () => { ${fault} })`, "fault.cjs");
  expect(await cli(DRIFTED, { env: { NODE_OPTIONS: `--require ${preload}` } })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^error: unexpected failure.* \(boom\); this is a bug.*\n$/),
  });
});

test.each([[EXECUTABLE, ...DRIFTED], ...SLICES.map(({ name }) => [`${ROOT}dist/functions/${name}/index.js`])])(
  "%s loads nothing that Node deprecates",
  async (...args) => {
    // With this flag Node 20 warns of what later versions warn of by default.
    const running = launch(NODE, ["--pending-deprecation", ...args], { env: STAGE_ENV });
    expect((await running.exited).stderr).toBe("");
  },
);

test.each([
  ["show", "saved objects", 1, 48],
  ["check", "the drift of saved objects that fit", 25, 64],
])("%s gives one line when the heap is too small for %s", async (command, _, repos, mib) => {
  const items = Array.from({ length: repos }, (_, index) => make.gitRepo("w", `r${index}`));
  for (let index = 0; index < 60_000; index++) {
    const [cluster, repo] = [`c${Math.floor(index / repos)}`, `r${index % repos}`];
    items.push(make.bundleDeployment({ workspace: "w", cluster, bundle: repo, repo, resources: 3 }));
  }
  const input = JSON.stringify({ apiVersion: "v1", kind: "List", items });
  const env = { NODE_OPTIONS: `--max-old-space-size=${mib}` };
  expect(await cli([command, "-f", "-"], { input, env })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^error: .*the site is too large: memory ran out.*\n$/),
  });
});

test("the store takes 500,000 objects of a kind, and refuses one more", () => {
  const table = new Store().table(BUNDLE_DEPLOYMENT);
  const put = (name, resourceVersion = "1") => table.put({ namespace: "w", name, resourceVersion, owners: [] });
  for (let index = 0; index < 500_000; index++) put(`d${index}`);
  put("d0", "2");
  expect(() => put("more")).toThrow("the site is too large: fleet-status serves up to 500,000 BundleDeployments");
});

/** A named pipe that is full, and that nobody reads. */
function blockedPipe() {
  const path = join(scratch(), "pipe");
  execFileSync("mkfifo", [path]);
  const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  onTestFinished(() => closeSync(fd));
  expect(() => {
    for (;;) writeSync(fd, "x".repeat(4096));
  }).toThrow("EAGAIN");
  return path;
}

describe("the log", () => {
  const LINES = 50_000;
  const logging = (then) => [
    "--import=tsx",
    scratchFile(
      `import { jsonLog } from "${ROOT}infra/cli/run/log.ts";
      import { flushStderr } from "${ROOT}infra/cli/output/terminal.ts";
      const log = jsonLog();
      for (let index = 0; index < ${LINES}; index++) log("info", "line", { index, padding: "x".repeat(100) });
      ${then}`,
      "logging.mjs",
    ),
  ];

  test("on a blocked pipe neither stops `run` nor holds it at SIGTERM", async () => {
    const { server, url } = await serveHttp(() => {});
    const kubeconfig = scratchFile(kubeconfigText({ cluster: { server: url, "insecure-skip-tls-verify": true } }));
    const args = ["run", "--kubeconfig", kubeconfig, "--listen", "127.0.0.1:0"];
    const { child, exited } = inShell(`exec "$@" 2>${blockedPipe()}`, args);
    await once(server, "request");
    child.kill("SIGTERM");
    expect((await exited).code).toBe(0);
  });

  test("on a terminal that nobody reads does not stop the process", async () => {
    const done = join(scratch(), "done");
    const words = [NODE, ...logging(`(await import("node:fs")).writeFileSync("${done}", "");`)];
    const { child } = launch("sh", ["-c", `exec script -qec '${words.join(" ")}' /dev/null >${blockedPipe()}`]);
    onTestFinished(() => child.kill("SIGKILL"));
    await expect.poll(() => existsSync(done), { timeout: 30_000 }).toBe(true);
  });

  test("keeps the first lines, counts the rest once it drains, and is flushed at exit", async () => {
    const running = launch(NODE, logging(`console.log("done"); await flushStderr(); process.exit();`));
    running.child.stderr.pause();
    await once(running.child.stdout, "data");
    running.child.stderr.resume();
    const { stderr } = await running.exited;
    const kept = stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(kept.pop()).toMatchObject({ level: "warn", msg: "log lines dropped", lines: LINES - kept.length });
    expect(kept.map(({ index }) => index)).toEqual([...kept.keys()]);
    expect(stderr.length).toBeLessThan(2 * 2 ** 20);
  });
});
