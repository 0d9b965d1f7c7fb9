import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { onCleanup } from "../../infra/sandbox/cleanup.ts";
import { until } from "../../infra/sandbox/until.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
/** The benchmark can be pointed at another build. */
export const DIST = resolve(process.env.FLEET_STATUS_DIST ?? `${ROOT}dist`);
export const EXECUTABLE = `${DIST}/fleet-status.js`;
/** The Node that runs what we ship. CI runs the executable's tests a second time with another. */
export const NODE = process.env.FLEET_STATUS_NODE ?? process.execPath;

/** Nothing of this machine's own clusters or AWS accounts reaches a program under test. */
export const ISOLATED_ENV = {
  PATH: process.env.PATH,
  HOME: "/nonexistent",
  AWS_ACCESS_KEY_ID: "dummy-key-id",
  AWS_SECRET_ACCESS_KEY: "dummy-secret-key",
  AWS_REGION: "us-east-1",
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_ENDPOINT_URL: "http://127.0.0.1:1",
};

/** Starts a program. `stdout` and `stderr` grow as it writes; `exited` gives them with its exit code. */
export function launch(command, args, { env = {}, input, cwd = ROOT } = {}) {
  const child = spawn(command, args, { cwd, env: { ...ISOLATED_ENV, ...env } });
  const kill = onCleanup(() => child.kill("SIGKILL"));
  const running = { child, stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      running[stream] += text;
    });
  }
  child.stdin.on("error", () => {}).end(input);
  running.exited = once(child, "close").then(([code]) => {
    kill();
    return { code, stdout: running.stdout, stderr: running.stderr };
  });
  return running;
}

/** Runs a program that must succeed, and returns its output. */
export async function succeed(command, args, options) {
  const { code, stdout, stderr } = await launch(command, args, options).exited;
  if (code !== 0) throw new Error(`${command} ${args.join(" ")} exited ${code}:\n${stdout}\n${stderr}`);
  return stdout;
}

export const cli = (args, options) => launch(NODE, [EXECUTABLE, ...args], options).exited;

export async function cliJson(args, options) {
  const { code, stdout, stderr } = await cli([...args, "-o", "json"], options);
  if (stdout === "") throw new Error(`exit ${code}: ${stderr}`);
  return { code, ...JSON.parse(stdout) };
}

/** Starts `run` or `forward` with a health port, and waits until it watches. */
export async function daemon(args, { node = NODE, nodeFlags = [], ...options } = {}) {
  const running = launch(node, [...nodeFlags, EXECUTABLE, ...args, "--listen", "127.0.0.1:0"], options);
  const logs = (msg) =>
    running.stderr
      .split("\n")
      .slice(0, -1)
      .filter((line) => line.includes(`"msg":"${msg}"`))
      .map((line) => JSON.parse(line));
  await until(
    () => `it to watch:\n${running.stderr}`,
    () => {
      if (running.child.exitCode !== null) throw new Error(`it exited: ${running.stderr}`);
      return logs("watching").length > 0;
    },
    300_000,
  );
  const get = (path) => fetch(`http://127.0.0.1:${logs("listening")[0].address.port}${path}`);
  return Object.assign(running, {
    logs,
    get,
    metrics: async () => (await get("/metrics")).text(),
    stop(signal = "SIGTERM") {
      running.child.kill(signal);
      return running.exited;
    },
  });
}
