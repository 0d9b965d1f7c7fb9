import { gitJob, jobFailure, liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import * as make from "./objects.ts";

export const NOW = "2026-05-01T12:00:00Z";
export const [OLD, NEW] = ["9b2e41d07c55a3f8e6d1c0b49a7f3e2d5c8b6a10", "4f1c9e2ab37d60c8e5f91a2b3c4d5e6f708192a3"];
export const minutesAgo = (minutes) => new Date(Date.parse(NOW) - minutes * 60_000).toISOString();

const workspace = "fleet-default";

export function fleetConfig(agentCheckinInterval, namespace = "cattle-fleet-system") {
  const data = { config: JSON.stringify({ agentCheckinInterval }) };
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace, name: "fleet-controller" }, data };
}

/** A live release, with a patch applied to the deployments for which `patchOf` gives one. */
function release(repo, commit, clusters, patchOf = () => undefined) {
  const [gitRepo, bundle, ...deployments] = liveRelease({ workspace, repo, commit, clusters });
  const patches = clusters.map(patchOf);
  const bad = patches.filter(Boolean).length;
  const conditions = [{ type: "Ready", status: bad > 0 ? "False" : "True" }];
  return [
    make.changed(gitRepo, { status: { conditions } }),
    make.changed(bundle, { status: { summary: { ready: clusters.length - bad } } }),
    ...deployments.map((deployment, index) => make.changed(deployment, patches[index] ?? {})),
  ];
}

const failing = (type, message, minutes) => [{ type, status: "False", message, lastUpdateTime: minutesAgo(minutes) }];

/** A morning's troubles. Of every four clusters one cannot apply `api`, one has drifted, and one is silent. */
export function troubledSite(clusters = ["berlin", "lisbon", "oslo", "porto"]) {
  const [shop, ...shopAsBefore] = release("shop", OLD, clusters);
  const failure = jobFailure(NEW, "app/fleet.yaml: line 2: did not find expected node content", minutesAgo(12));
  return [
    fleetConfig("15m"),
    ...clusters.map((name, index) => registeredCluster(workspace, name, minutesAgo(index % 4 === 2 ? 180 : index % 4))),
    make.changed(shop, { status: failure.repo }),
    { ...gitJob({ workspace, repo: "shop", commit: NEW }), status: failure.job },
    ...shopAsBefore,
    ...release("api", "c07d3a915be2f4680d1e7a9c3b5f2e8d4a6c1b70", clusters, (name, index) => {
      if (index % 4 === 3) {
        const conditions = failing("Deployed", `namespace api-${name} is being terminated`, 25);
        return { status: { appliedDeploymentID: "s-before", conditions } };
      }
      const modifiedStatus = [
        { kind: "Secret", namespace: "api", name: "db", patch: '{"data":{"password":"hunter2"}}' },
      ];
      const conditions = failing("Ready", 'secret.v1 api/db modified {"data":{"password":"hunter2"}}', 120);
      const resourceCounts = { ready: 8, modified: 1 };
      return index % 4 === 1
        ? { status: { nonModified: false, modifiedStatus, resourceCounts, conditions } }
        : undefined;
    }),
    ...["dns", "ingress"].flatMap((repo) =>
      release(repo, "71e5b8c2d94a0f36e7b1c5d8a2f9046b3e7d1c58", clusters.slice(0, 2)),
    ),
  ];
}
