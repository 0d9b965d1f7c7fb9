import { expect, test } from "vitest";
import { commandFirst } from "../../infra/cli/arguments.ts";
import { buildProgram } from "../../infra/cli/program.ts";
import { CASES } from "../support/cases.ts";
import { cli } from "../support/cli.ts";

const program = buildProgram();

test.each([
  ["-n x --context y show web", "show -n x --context y web"],
  ["-n run show", "show -n run"],
  ["-Aojson show", "show -Aojson"],
  ["-Af check show", "show -Af check"],
  ["--namespace=x wait show", "wait --namespace=x show"],
  ["-f a -f b check -f c", "check -f a -f b -f c"],
  ["--help show", "show --help"],
  ["show -n x", "show -n x"],
  ["--version", "--version"],
])("`%s` is read as `%s`", (given, meant) => {
  expect(commandFirst(program, given.split(" ")).join(" ")).toBe(meant);
});

test("every flag of every command can stand before it, even with a command's name for its value", () => {
  for (const command of program.commands) {
    for (const { short, long, required } of command.options) {
      for (const flag of [short, long].filter(Boolean)) {
        const words = required ? [flag, "check"] : [flag];
        expect(commandFirst(program, [...words, command.name(), "web"])).toEqual([command.name(), ...words, "web"]);
      }
    }
  }
});

test("every command that takes -n takes -A", () => {
  const taking = (flag) => program.commands.filter(({ options }) => options.some(({ short }) => short === flag));
  expect(taking("-A").map((command) => command.name())).toEqual(taking("-n").map((command) => command.name()));
  expect(taking("-A")).not.toEqual([]);
});

test("flags before the command, and -A, change no result", async () => {
  const flags = ["-f", CASES[1].path, "-o", "json", "--slice", "group-count", "--slice", "per-cluster-counts"];
  const usual = await cli(["check", ...flags]);
  expect(usual).toMatchObject({ stdout: expect.stringContaining('"totals"'), stderr: "" });
  expect(await cli(["-A", ...flags, "check"])).toEqual(usual);
});

test("flags and no command get the usage", async () => {
  expect(await cli(["-n", "x"])).toMatchObject({ code: 2, stderr: expect.stringContaining("Usage: fleet-status") });
});

test.each([
  [["sh"], ["show", ":4"]],
  [["comp"], ["completion", ":4"]],
  [
    ["-A", "ba"],
    ["backfill", ":4"],
  ],
  [
    ["-n", "x", "backfill", "--dr"],
    ["--dry-run", ":4"],
  ],
  [
    ["check", "-o", ""],
    ["json", ":4"],
  ],
  [
    ["completion", "z"],
    ["zsh", ":4"],
  ],
  [["check", "-f", ""], [":0"]],
  [["notify", ""], [":0"]],
  [["doctor", "--skip-pod", "dest"], [":0"]],
  [
    ["doctor", "--sk"],
    ["--skip-pod", ":4"],
  ],
  [
    ["notify", "-o", ""],
    ["json", ":4"],
  ],
])("%j is completed with %j", async (words, offered) => {
  const { stdout } = await cli(["complete", "--", ...words]);
  expect(stdout.match(/^\S+/gm)).toEqual(offered);
});
