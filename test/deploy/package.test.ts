import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { CASES } from "../support/cases.ts";
import { launch, ROOT, succeed } from "../support/cli.ts";
import { scratch } from "../support/loopback.ts";

// npm needs this machine's settings to reach its registry.
const { npm_config_local_prefix: _prefix, ...env } = process.env;
const run = (cwd, command, ...args) => succeed(command, args, { cwd, env });

// A repository of the working tree's files: packing rebuilds dist/, which other tests are using.
const repository = scratch();
beforeAll(async () => {
  const files = (await run(ROOT, "git", "ls-files", "--cached", "--others", "--exclude-standard")).trim().split("\n");
  for (const file of files.filter((one) => existsSync(ROOT + one))) cpSync(ROOT + file, join(repository, file));
  await run(repository, "git", "init", "--quiet");
  await run(repository, "git", "add", ".");
  await run(
    repository,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "--quiet",
    "-m",
    "test",
  );
});

async function tarball() {
  await run(repository, "npm", "ci");
  await run(repository, "npm", "pack");
  return join(repository, `fleet-status-${manifest.version}.tgz`);
}

test.each([
  ["a git URL", async () => `git+file://${repository}`],
  ["a tarball", tarball],
])("an install from %s gives a working fleet-status", async (_, source) => {
  const project = scratch({ "package.json": "{}" });
  await run(project, "npm", "install", await source());
  const installed = (...args) => launch(join(project, "node_modules/.bin/fleet-status"), args, { cwd: project }).exited;
  expect(await installed("--version")).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
  expect(await installed("check", "-f", CASES[1].path)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("6 drifted"),
  });
});
