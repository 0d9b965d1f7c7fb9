import { createHash } from "node:crypto";
import { COMMIT_LABEL, REPO_LABEL } from "../../functions/lib/fleet/labels.ts";
import type { JsonObject } from "../../functions/lib/json.ts";
import type { Manifest } from "./admin.ts";
import * as make from "./manifests.ts";

/** A GitRepo's commit, and where it goes. */
export interface Release {
  readonly workspace: string;
  readonly repo: string;
  readonly commit: string;
  readonly clusters: readonly string[];
}

/** One whose agent has checked in. */
export function registeredCluster(workspace: string, name: string, lastSeen = new Date().toISOString()): Manifest {
  return make.fleetObject("Cluster", workspace, name, {
    status: { namespace: make.clusterNamespace(workspace, name), agent: { lastSeen } },
  });
}

/** A GitRepo, its one Bundle and its deployments, as Fleet leaves them when the commit is live. */
export function liveRelease({ workspace, repo, commit, clusters }: Release): [Manifest, Manifest, ...Manifest[]] {
  const [bundle, count] = [`${repo}-app`, clusters.length];
  const hash = createHash("sha256").update(commit).digest("hex");
  const id = `s-${hash.slice(0, 61)}:options`;
  const summary = { ready: count, desiredReady: count };
  return [
    {
      ...make.gitRepo(workspace, repo),
      metadata: { namespace: workspace, name: repo, generation: 1 },
      status: { commit, observedGeneration: 1, summary, conditions: [{ type: "Ready", status: "True" }] },
    },
    make.fleetObject("Bundle", workspace, bundle, {
      labels: { [REPO_LABEL]: repo, [COMMIT_LABEL]: commit },
      status: {
        observedGeneration: 1,
        resourcesSha256Sum: hash,
        summary,
        maxUnavailable: count,
        partitions: [{ name: "All", count, maxUnavailable: count, summary }],
      },
    }),
    ...clusters.map((cluster) => {
      const deployment = make.bundleDeployment({ workspace, cluster, bundle, repo, commit, resources: 9 });
      const status = { ...(deployment.status as JsonObject), appliedDeploymentID: id };
      return { ...deployment, spec: { deploymentID: id, stagedDeploymentID: id }, status };
    }),
  ];
}

/** The Job that Fleet starts for a commit. It has no status, and so is running. */
export function gitJob({ workspace, repo, commit }: Omit<Release, "clusters">): Manifest {
  const container = { name: "fleet", image: "rancher/fleet" };
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: {
      namespace: workspace,
      name: `${repo}-${commit.slice(0, 5)}`,
      annotations: { commit, generation: "1" },
      ownerReferences: [{ apiVersion: make.FLEET_API, kind: "GitRepo", name: repo, uid: repo }],
    },
    spec: { template: { spec: { restartPolicy: "Never", containers: [container] } } },
  };
}

/** The statuses of a Job that has failed, and of its GitRepo, which stays Ready. */
export function jobFailure(
  commit: string,
  message: string,
  at = new Date().toISOString(),
): Record<"job" | "repo", JsonObject> {
  const holds = (type: string): JsonObject => ({
    type,
    status: "True",
    reason: "BackoffLimitExceeded",
    lastTransitionTime: at,
  });
  return {
    job: { startTime: at, failed: 1, conditions: [holds("FailureTarget"), holds("Failed")] },
    repo: {
      commit,
      gitJobStatus: "Failed",
      conditions: [
        { type: "Ready", status: "True" },
        { type: "Stalled", status: "True", message, lastUpdateTime: at },
      ],
    },
  };
}
