import { cpSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { controlPlaneBinaries, THIS_MACHINE } from "../../infra/sandbox/binaries.ts";
import { condaPrograms } from "../../infra/sandbox/conda.ts";
import manifest from "../../package.json" with { type: "json" };
import { CASES } from "../support/cases.ts";
import { EXECUTABLE, launch, succeed } from "../support/cli.ts";
import { scratch, scratchFile } from "../support/loopback.ts";

// The packed package, installed as the manual says, under the real kubectl and the real shells.

const shells = await condaPrograms(["zsh", "fish", "bash-completion"], THIS_MACHINE);
const [prefix, HOME] = [scratch(), scratch()];
const PATH = [join(prefix, "bin"), await controlPlaneBinaries(), shells, process.env.PATH].join(delimiter);
const options = { cwd: HOME, env: { PATH, HOME, TERM: "dumb", KUBECONFIG: scratchFile("") } };
const kubectl = (...args) => launch("kubectl", args, options).exited;

beforeAll(async () => {
  // Without its scripts, since packing would build again.
  const cwd = scratch({ "package.json": JSON.stringify({ ...manifest, scripts: {} }) });
  cpSync(EXECUTABLE, join(cwd, "dist/fleet-status.js"));
  const npm = (...args) => succeed("npm", ["--offline", ...args], { cwd, env: { HOME } });
  await npm("install", "--global", "--prefix", prefix, `./${(await npm("pack", "--silent")).trim()}`);
  cpSync(CASES[1].path, join(HOME, "objects.json"));
});

test("kubectl runs the plugin, with its flags and its exit code", async () => {
  expect(await kubectl("fleet-status", "-A", "-f", "objects.json", "check")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("6 drifted"),
  });
});

test("the plugin's help says how it was called", async () => {
  const { stdout } = await kubectl("fleet-status", "check", "--help");
  expect(stdout).toMatch(/^Usage: kubectl fleet-status check .*^Examples:\n {2}kubectl fleet-status check$/ms);
});

test("kubectl completes the plugin's flags", async () => {
  expect((await kubectl("__complete", "fleet-status", "backfill", "--dr")).stdout).toMatch(/^--dry-run\t/);
});

test.each([
  ["bash", `source ${dirname(shells)}/share/bash-completion/bash_completion`, "bash --noprofile --rcfile .bashrc"],
  ["zsh", "autoload -U compinit; compinit -u", "zsh -d"],
])("in %s, Tab completes a command, a flag and a file", async (shell, setUp, command) => {
  writeFileSync(join(HOME, `.${shell}rc`), `${setUp}\nsource <(fleet-status completion ${shell})\n`);
  const input = "fleet-status che\t--filen\tobj\t\nexit\n";
  const { stdout } = await launch("script", ["-qec", command, "/dev/null"], { ...options, input }).exited;
  expect(stdout).toContain("6 drifted");
});

test.each([
  ["che", /^check\t/],
  ["check --filen", /^--filename\t/],
  ["check -f obj", /^objects.json/],
])("fish completes `%s`", async (typed, offered) => {
  const script = `fleet-status completion fish | source; complete --do-complete "fleet-status ${typed}"`;
  expect(await succeed("fish", ["--no-config", "-c", script], options)).toMatch(offered);
});
