import { readFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { styleOf } from "../../infra/cli/output/terminal.ts";
import { cli, cliJson, EXECUTABLE, launch, NODE, ROOT } from "../support/cli.ts";
import { scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { SHOWCASE } from "../support/showcase.ts";
import { onTerminal } from "../support/terminal.ts";

const on = (objects) => ({ input: JSON.stringify(objects) });
const crowd = [
  make.bundle("w", "app", "v2"),
  ...Array.from({ length: 2000 }, (_, index) =>
    make.bundleDeployment({ workspace: "w", cluster: `c${index}`, bundle: "app", commit: index ? "v1" : "v0" }),
  ),
];

describe("golden files (update them with `npm run test:only -- output -u`)", () => {
  test.each([
    ["check.txt", ["check", "-f", "-"], SHOWCASE, 1],
    ["check.json", ["check", "-f", "-", "-o", "json"], SHOWCASE, 1],
    ["check-crowd.txt", ["check", "-f", "-", "--slice", "commit-label", "--capi-selector", "a in (b,c)"], crowd, 1],
    ["help.txt", ["--help"], [], 0],
    ...["check", "show", "history", "backfill", "run", "forward", "notify", "doctor"].map((command) => [
      `help-${command}.txt`,
      [command, "--help"],
      [],
      0,
    ]),
  ])("%s", async (file, args, objects, code) => {
    const result = await onTerminal(
      args.map((arg) => (arg === "-" ? scratchFile(JSON.stringify(objects)) : arg)),
      { columns: file.endsWith(".txt") ? 80 : 200 },
    );
    expect(result).toMatchObject({ code, stderr: "" });
    await expect(result.stdout).toMatchFileSnapshot(`../golden/${file}`);
    expect(result.stdout).not.toContain("hunter2");
    if (file.endsWith(".txt")) expect(result.stdout.split("\n").filter((line) => line.length > 80)).toEqual([]);
  });

  test.each([
    ["README.md", "show-fleet.txt"],
    ["docs/reference.md", "check.txt"],
  ])("the output in %s is real", (page, golden) => {
    const [, shown] = /```text\n(.*?)```/s.exec(readFileSync(ROOT + page, "utf8"));
    expect(readFileSync(`${ROOT}test/golden/${golden}`, "utf8")).toContain(shown);
  });
});

test("-o json has every target that the text sums up", async () => {
  expect((await cliJson(["check", "-f", "-"], on(crowd))).results).toHaveLength(2000);
});

test("text from objects cannot put control characters on the terminal", async () => {
  const hostile = "\u001b[2J\u001b]0;x\u0007\u009b31m\r\u202e";
  const poisoned = JSON.stringify(SHOWCASE).replace(
    /in progress|prices|2\/2|\/rome|9b2e41d0/g,
    (text) => text + JSON.stringify(hostile).slice(1, -1),
  );
  const runs = [
    ["check"],
    ["check", "-o", "json"],
    ["show", "shop"],
    ["show", "shop", "-o", "json"],
    ["check", `--${hostile}`],
    ["check", "-f", hostile],
  ];
  for (const args of runs) {
    const { stdout, stderr } = await cli([...args, "-f", "-"], { input: poisoned });
    expect(stdout + stderr).toContain("\\u001b");
    expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
});

test("colour needs a terminal, and NO_COLOR holds", () => {
  const coloured = (isTTY, noColor) => {
    vi.stubEnv("TERM", "xterm").stubEnv("NO_COLOR", noColor);
    return styleOf({ isTTY }).colors.isColorSupported;
  };
  expect([coloured(true, ""), coloured(true, "1"), coloured(false, "")]).toEqual([true, false, false]);
  vi.unstubAllEnvs();
});

test("a closed pipe is quiet, and the exit code stands", async () => {
  const running = launch(NODE, [EXECUTABLE, "check", "-f", scratchFile(JSON.stringify(crowd)), "-o", "json"]);
  running.child.stdout.once("data", () => running.child.stdout.destroy());
  expect(await running.exited).toMatchObject({ code: 1, stderr: "" });
});
