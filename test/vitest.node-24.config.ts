import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { defineConfig } from "vitest/config";
import { THIS_MACHINE } from "../infra/sandbox/binaries.ts";
import { condaPrograms } from "../infra/sandbox/conda.ts";
import usual from "./vitest.config.ts";

// The image and Lambda run Node 24, so the tests that launch the executable or a function run on it again.

const LAUNCHES = /\b(cli|cliJson|daemon|NODE)\b[^;]* from "\.\.\/support\/cli\.ts"|support\/lambda\.ts/;

const launchers = ["unit", "integration"]
  .flatMap((folder) => readdirSync(`${usual.root}test/${folder}`).map((file) => `test/${folder}/${file}`))
  .filter((path) => path.endsWith(".test.ts"))
  .filter((path) => LAUNCHES.test(readFileSync(usual.root + path, "utf8")));

export default defineConfig({
  root: usual.root,
  test: {
    ...usual.test,
    projects: undefined,
    name: "node-24",
    include: launchers,
    // These are slow, and try rules and input rather than Node.
    exclude: ["test/integration/{demo,saved-objects,stories}.test.ts"],
    env: { FLEET_STATUS_NODE: join(await condaPrograms(["nodejs=24"], THIS_MACHINE), "node") },
    testTimeout: 180_000,
    hookTimeout: 900_000,
  },
});
