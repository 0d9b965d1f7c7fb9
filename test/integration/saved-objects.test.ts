import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { readSavedObjects } from "../../infra/saved/read.ts";
import { cli, cliJson, ROOT, succeed } from "../support/cli.ts";
import { createAll, fleetCrds, startSandbox } from "../support/control-plane.ts";
import { scratch, scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";

const SYSTEM = "cattle-fleet-system";
const [, SAVE] = /```sh\n(.*?)```/s.exec(readFileSync(`${ROOT}docs/reference.md`, "utf8"));
const CLUSTERS = ["a", "b", "c"];

async function site(version) {
  const sandbox = await startSandbox(fleetCrds(version));
  onTestFinished(() => sandbox.stop());
  await createAll(sandbox.admin, [
    ...["w", SYSTEM, ...CLUSTERS.map((name) => make.clusterNamespace("w", name))].map((name) => make.namespace(name)),
    { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace: SYSTEM, name: "fleet-controller" } },
    make.fleetController(`rancher/fleet:v${version}`),
    make.gitRepo("w", "web"),
    make.bundle("w", "web-app"),
    make.fleetObject("ClusterGroup", "w", "all"),
    make.fleetObject("Cluster", "w", "a"),
    ...CLUSTERS.map((cluster) =>
      make.bundleDeployment({ workspace: "w", cluster, bundle: "web-app", repo: "web", resources: 2 }),
    ),
  ]);
  return sandbox;
}

const KINDS = "Bundle BundleDeployment Cluster ClusterGroup ConfigMap Deployment GitRepo Job Namespace".split(" ");

test.each([
  ["0.16.1", [make.fleetObject("HelmOp", "w", "chart")]],
  ["0.11.14", []],
])("the manual's commands save every kind that is read, on Fleet %s", async (version, helmOps) => {
  const sandbox = await site(version);
  await sandbox.admin.create(...helmOps);
  const cwd = scratch();
  const env = { KUBECONFIG: sandbox.kubeconfig(), HOME: cwd, PATH: `${sandbox.binaries}:${process.env.PATH}` };
  await succeed("sh", ["-ec", SAVE], { cwd, env });

  const kinds = new Set();
  const note = (_apiVersion, kind) => kinds.add(kind);
  await readSavedObjects([`${cwd}/fleet.json`], { object: note, emptyList: note });
  expect(kinds).toEqual(new Set([...KINDS, ...helmOps.map(({ kind }) => kind)]));
});

test("the server's pages are read together and refused apart, with a selector or without", async () => {
  const sandbox = await site("0.16.1");
  const get = (path) => sandbox.admin.request("GET", `/apis/${make.FLEET_API}/${path}`);
  const check = ["check", "--slice", "per-cluster-counts"];
  const { results } = await cliJson([...check, "--kubeconfig", sandbox.kubeconfig()]);
  expect(results).toHaveLength(1);

  for (const selector of ["", "fleet.cattle.io/repo-name=web"]) {
    const replies = [await get("gitrepos")];
    do {
      const token = replies.at(-1).metadata.continue ?? "";
      replies.push(await get(`bundledeployments?limit=1&labelSelector=${selector}&continue=${token}`));
    } while (replies.at(-1).metadata.continue);
    const files = replies.map((reply) => ["-f", scratchFile(JSON.stringify(reply))]);

    expect((await cliJson([...check, ...files.flat()])).results).toEqual(results);
    expect(await cli([...check, ...files.slice(0, -1).flat()])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("continue"),
    });
  }
});
