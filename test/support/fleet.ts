import { createHash } from "node:crypto";
import pMap from "p-map";
import * as label from "../../functions/lib/fleet/labels.ts";
import { Program } from "../../infra/sandbox/program.ts";
import { freePort } from "../../infra/sandbox/sandbox.ts";
import { until } from "../../infra/sandbox/until.ts";
import { ISOLATED_ENV } from "./cli.ts";
import { hasRealCrds } from "./control-plane.ts";
import { serveHttp } from "./loopback.ts";
import * as make from "./objects.ts";
import { watchFleet } from "./watch.ts";

const BINARY = process.env.FLEET_CONTROLLER;
const SYSTEM = "cattle-fleet-system";

/** Why Fleet's controller cannot be run here, if it cannot. */
export const withoutFleet =
  (!BINARY && "FLEET_CONTROLLER is not set") || (!hasRealCrds && "REAL_CRDS has no CRDs of Fleet's");

/** The objects that tell which Fleet is installed, and with which settings. */
export function fleetInstallation(settings = {}) {
  const config = {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { namespace: SYSTEM, name: "fleet-controller" },
    data: { config: JSON.stringify(settings) },
  };
  return [make.namespace(SYSTEM), config, make.fleetController("rancher/fleet:v0.16.1")];
}

/** Fleet's controllers for clusters, groups, Bundles and GitRepo status, with every listener on loopback. */
export async function startFleet(sandbox) {
  await sandbox.admin.create(...fleetInstallation());
  const env = {
    ...ISOLATED_ENV,
    KUBECONFIG: sandbox.kubeconfig(sandbox.tokens.fleet),
    FLEET_HEALTHPROBE_BIND_ADDRESS: `127.0.0.1:${await freePort()}`,
    // As Fleet's chart sets them.
    ...Object.fromEntries(
      ["BUNDLE", "BUNDLEDEPLOYMENT", "CLUSTER", "CLUSTERGROUP", "GITREPO"].map((kind) => [
        `${kind}_RECONCILER_WORKERS`,
        "50",
      ]),
    ),
    CATTLE_ELECTION_LEASE_DURATION: "30s",
    CATTLE_ELECTION_RENEW_DEADLINE: "25s",
    CATTLE_ELECTION_RETRY_PERIOD: "10s",
  };
  const flags = ["--disable-metrics", "--leader-elect=false"];
  const programs = [
    new Program(BINARY, flags, env),
    new Program(BINARY, ["gitjob", ...flags, `--listen=127.0.0.1:${await freePort()}`], env),
  ];
  await Promise.all(programs.map((program) => program.ready(async () => program.output.includes("Starting workers"))));
  const git = await serveHttp((_, response) => response.writeHead(404).end());
  const agents = await playAgents(sandbox);

  return {
    /** No job runs here to make its Bundles: the tests do that. */
    gitRepo: (workspace, name) =>
      make.fleetObject("GitRepo", workspace, name, {
        spec: { repo: `${git.url}/${name}`, revision: "0".repeat(40), disablePolling: true },
      }),
    async stop() {
      await agents.stop();
      await Promise.all(programs.map((program) => program.stop()));
      git.close();
    },
  };
}

/** A cluster as it is after its agent has registered. */
export async function registerCluster(admin, workspace, name, labels) {
  const namespace = make.clusterNamespace(workspace, name);
  const annotations = { [label.CLUSTER_NAMESPACE_LABEL]: workspace, [label.CLUSTER_LABEL]: name };
  await admin.create(
    make.namespace(namespace, annotations),
    make.fleetObject("Cluster", workspace, name, { labels, status: { namespace } }),
  );
}

/** A Bundle as Fleet's git job would leave it at this commit. */
export function bundleAt(workspace, repo, commit, clusterSelector = {}) {
  const content = `apiVersion: v1\nkind: ConfigMap\nmetadata: { name: ${repo} }\ndata: { hash: ${createHash("sha1").update(commit).digest("hex")} }\n`;
  return make.fleetObject("Bundle", workspace, `${repo}-app`, {
    labels: { [label.REPO_LABEL]: repo, [label.COMMIT_LABEL]: commit },
    spec: { resources: [{ name: "config.yaml", content }], targets: [{ clusterSelector }] },
  });
}

/** Applies each new deployment, eight at a time, and reports it ready with nine resources. */
async function playAgents(sandbox) {
  const stopping = new AbortController();
  const changes = await watchFleet(sandbox, "bundledeployments", stopping.signal);
  async function* unapplied() {
    const reported = new Map();
    for await (const { type, object } of changes) {
      const wanted = object.spec?.deploymentID;
      if (type === "DELETED" || !wanted || reported.get(object.metadata.uid) === wanted) continue;
      reported.set(object.metadata.uid, wanted);
      yield object;
    }
  }
  const apply = async (deployment) => {
    const status = {
      appliedDeploymentID: deployment.spec.deploymentID,
      ready: true,
      nonModified: true,
      resourceCounts: make.readyCounts(9),
    };
    await sandbox.admin.patchStatus(deployment, status).catch(() => {});
  };
  const working = pMap(unapplied(), apply, { concurrency: 8 });
  return {
    stop() {
      stopping.abort();
      return working;
    },
  };
}

/** Waits until `writes()` has not grown for longer than Fleet's 3 s delay and our wait for Fleet. */
export async function untilNobodyWrites(writes) {
  let last = { count: -1, at: 0 };
  await until(
    "the writing to stop",
    async () => {
      await new Promise((resolve) => setTimeout(resolve, 500));
      const count = writes().length;
      if (count !== last.count) last = { count, at: performance.now() };
      return performance.now() - last.at > 6000;
    },
    300_000,
  );
}
