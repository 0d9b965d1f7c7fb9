import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { cli, ROOT, succeed } from "../support/cli.ts";
import { createAll, fleetCrds, startSandbox } from "../support/control-plane.ts";
import { makeOrigin } from "../support/git.ts";
import { scratch } from "../support/loopback.ts";
import * as make from "../support/objects.ts";

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox(fleetCrds());
});
afterAll(() => sandbox.stop());

test("the manual's recipe gives a pipeline a kubeconfig that can wait, and holds nothing of the administrator's", async () => {
  const origin = makeOrigin();
  const [repo, ...rest] = liveRelease({ workspace: "w", repo: "shop", commit: origin.third, clusters: ["a"] });
  await createAll(sandbox.admin, [
    ...["w", make.clusterNamespace("w", "a")].map((name) => make.namespace(name)),
    registeredCluster("w", "a"),
    make.changed(repo, { spec: { repo: origin.dir, branch: "main" } }),
    ...rest,
  ]);

  const [, recipe] = /## Set up a pipeline.*?```sh\n(.*?)```/s.exec(readFileSync(`${ROOT}docs/pipelines.md`, "utf8"));
  const cwd = scratch();
  const env = {
    PATH: `${sandbox.binaries}:${process.env.PATH}`,
    HOME: cwd,
    KUBECONFIG: sandbox.kubeconfig(sandbox.tokens.admin),
  };
  await succeed("bash", ["-euc", recipe], { cwd, env });
  expect(readFileSync(`${cwd}/gate.yaml`, "utf8")).not.toContain(sandbox.tokens.admin);

  const options = { cwd: origin.clone("--depth=1"), env: { KUBECONFIG: `${cwd}/gate.yaml` } };
  expect(await cli(["wait", "--git", ".", "-o", "markdown"], options)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^### Rollout live: 1 of 1 source live\n(?!.*not seen)/s),
  });
});
