import type { ClusterName } from "../../../../events/status.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import { type Cluster, displayName } from "../../fleet/cluster.ts";
import { CLUSTER } from "../../fleet/kinds.ts";
import type { ObjectRef } from "../../kube/kind.ts";
import type { Finding, Obstacle } from "../finding.ts";
import { clusterOf, stopsOf } from "./cluster.ts";
import type { Context } from "./context.ts";
import type { Assessment } from "./deployment.ts";

/** The state of a rollout on one cluster. */
export interface Placement extends ClusterName {
  readonly cluster: Cluster | undefined;
  readonly deployments: BundleDeployment[];
  readonly findings: Finding[];
  /** Why its deployments do not have the wanted revision live. */
  readonly obstacles: Obstacle[];
  /** Its states in the Bundles' summaries, for deployments that are missing or cannot be read. */
  readonly reportedStates: string[];
  /** Why nothing can be applied: a pause, or a silent agent. */
  readonly stop: Finding | undefined;
  /** The worst of its deployments': `mix`, then `earlier`, then `wanted`. */
  has: Assessment["has"];
  /** All of the content that the Bundles now hold is applied here, and in good health. */
  whole: boolean;
  /** The revision that it last applied, where that is known. */
  runs: string | undefined;
  live: boolean;
  /** It lacks the revision for planned reasons alone. */
  suspended: boolean;
}

/** Notes that one of its deployments is not done, or is missing. */
export function holdBack(placement: Placement, has: Placement["has"] = "earlier"): Placement {
  placement.whole = false;
  if (placement.has !== "mix" && has !== "wanted") placement.has = has;
  return placement;
}

/** The clusters of one rollout, each created on first use. */
export class Placements {
  readonly #context: Context;
  /** By the namespace of their deployments. */
  readonly #placements = new Map<string, Placement>();

  constructor(context: Context) {
    this.#context = context;
  }

  all(): Placement[] {
    return [...this.#placements.values()];
  }

  add(deployment: BundleDeployment): Placement {
    const { namespace = "" } = deployment;
    const labelled = deployment.cluster.name ? deployment.cluster : { namespace: "", name: namespace };
    const placement =
      this.#placements.get(namespace) ?? this.#make(namespace, labelled, clusterOf(deployment, this.#context.store));
    placement.deployments.push(deployment);
    return placement;
  }

  /** For a cluster that may have no deployment. */
  named({ namespace = "", name }: ObjectRef): Placement {
    const cluster = this.#context.store.table(CLUSTER).get({ namespace, name });
    const key = cluster?.deploymentNamespace || `${namespace}/${name}`;
    const known =
      this.#placements.get(key) ??
      (cluster?.deploymentNamespace
        ? undefined
        : this.all().find((one) => one.name === name && one.namespace === namespace));
    return known ?? holdBack(this.#make(key, { namespace, name }, cluster));
  }

  #make(key: string, named: BundleDeployment["cluster"], cluster: Cluster | undefined): Placement {
    const stops = cluster ? stopsOf(cluster, this.#context) : [];
    const placement: Placement = {
      namespace: cluster?.namespace ?? named.namespace,
      name: cluster?.name ?? named.name,
      displayName: cluster ? displayName(cluster) : named.name,
      cluster,
      deployments: [],
      findings: stops,
      obstacles: [],
      reportedStates: [],
      stop: stops[0],
      has: "wanted",
      whole: true,
      runs: undefined,
      live: false,
      suspended: false,
    };
    this.#placements.set(key, placement);
    return placement;
  }
}
