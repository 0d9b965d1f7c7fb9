import { expect, test } from "vitest";
import { launch } from "../support/cli.ts";
import { SEEDS } from "./histories/seeds.ts";
import { FLEET_BIN, FLEET_CRDS } from "./site/programs.ts";

const missing = (!FLEET_BIN && "FLEET_BIN is not set") || (!FLEET_CRDS && "FLEET_CRDS is not set");
/** Fleet gets a network of its own, and no process of the site outlives the runner. */
const UNSHARE = ["--map-root-user", "--net", "--pid", "--fork", "--kill-child"];

const skipped = missing ? ` (skipped: ${missing})` : "";

async function outputOf(script) {
  const command = [process.execPath, "--import", "tsx", `test/fleet/histories/${script}`];
  const runner = launch("unshare", [...UNSHARE, ...command], { env: process.env });
  runner.child.stdout.pipe(process.stdout);
  const { code, stdout, stderr } = await runner.exited;
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

test.skipIf(missing)(
  `what we say of a real Fleet's rollouts is what its clusters run${skipped}`,
  { timeout: 1_800_000 + 300_000 * SEEDS.length },
  async () => expect(await outputOf("run.ts")).toContain(`${SEEDS.length} of ${SEEDS.length} histories held`),
);

test.skipIf(missing)(`the next steps that we advise work beside a real Fleet${skipped}`, async () =>
  expect(await outputOf("next-steps.ts")).toContain("every step worked"),
);

test.skipIf(missing)(`the manual's recipes work as they are written, beside a real Fleet${skipped}`, async () => {
  // Helm is installed here, since the site has no network.
  await import("../deploy/tools.ts");
  expect(await outputOf("manual.ts")).toContain("every recipe worked");
});
