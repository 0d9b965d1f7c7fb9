import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { until } from "../../infra/sandbox/until.ts";
import { cli, launch } from "../support/cli.ts";

test("the demo plays the stories, stays up with --keep, and leaves nothing behind on Ctrl-C", async () => {
  const env = { KUBEBUILDER_ASSETS: process.env.KUBEBUILDER_ASSETS };
  const demo = launch(process.execPath, ["--import", "tsx", "infra/sandbox/demo.ts", "--keep"], { env });
  const [, kubeconfig] = await until(
    () => `the demo:\n${demo.stdout}${demo.stderr}`,
    () => /KUBECONFIG=(.*)\n/.exec(demo.stdout),
    120_000,
  );
  expect(demo.stdout).toMatch(/imported-1 \(\d+ ms\)\n +before +clusterCount 2.*\n +after +clusterCount 1/);
  expect(demo.stdout).toMatch(
    /condition met.*git Job failed.*next: .*last good: 9b2e41d07c55.*exit 1.*has arrived: fleet-status.rollout.failed/s,
  );
  expect(demo.stdout).toMatch(
    /"revision":"9b2e41d.*live: GitRepo.*live .* rollback\n.*INCIDENT OF.*4 rollouts, 25% failed/s,
  );
  await until("the last scene's repairs", async () => (await cli(["check", "--kubeconfig", kubeconfig])).code === 0);

  const processes = async () =>
    (await launch("ps", ["-A", "-ww", "-o", "args="]).exited).stdout
      .split("\n")
      .filter((line) => line.includes(dirname(kubeconfig)));
  expect(await processes()).toHaveLength(3);
  demo.child.kill("SIGINT");
  await demo.exited;
  await until("its processes to end", async () => (await processes()).length === 0);
  expect(existsSync(dirname(kubeconfig))).toBe(false);
});
