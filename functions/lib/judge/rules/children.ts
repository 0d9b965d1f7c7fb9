import type { RolloutStatus, Setback } from "../../../../events/status.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import type { BadResource, DeployedSource } from "../../fleet/resources.ts";
import { findingOf } from "../causes.ts";
import { blocked, type Finding, type Obstacle, pending, progressing, worst } from "../finding.ts";
import { type Subject, sourceOf, type Tables } from "../subject.ts";
import { resourceName } from "./resources.ts";

// A deployment can create GitRepos and HelmOps, its children. Fleet calls it ready by their `Ready`, which goes stale.

/** What a parent needs to know of a child. */
export interface ChildVerdict {
  readonly status: RolloutStatus;
  readonly setback: Setback | undefined;
  readonly crash: { readonly since: number } | undefined;
}

/** Undefined for a child that is also an ancestor, as a source that deploys itself is. */
export type JudgeChild = (child: Subject) => ChildVerdict | undefined;

/** The children of one source's deployments. */
export class Children {
  /** Those whose verdict counts, whether or not the store has them. */
  readonly followed = new Map<string, Subject>();
  readonly unseen = new Map<string, Subject>();
  readonly #store: Tables;
  readonly #judge: JudgeChild;
  readonly #followsAll: boolean;

  /** Without `followsAll`, only a child that Fleet calls not ready is judged. */
  constructor(store: Tables, judge: JudgeChild, followsAll: boolean) {
    this.#store = store;
    this.#judge = judge;
    this.#followsAll = followsAll;
  }

  /** Those of a deployment's children that are judged by their own verdict. */
  of({ sources, badResources }: BundleDeployment, cluster: Cluster | undefined): readonly DeployedSource[] {
    if (sources.length === 0) return sources;
    return sources.filter((child) => {
      if (!this.#followsAll && !badResources.some((resource) => isUnready(child, resource))) return false;
      const { kind, namespace, name, createdAt } = child;
      const stored = sourceOf(this.#store, child);
      this.followed.set(resourceName(child), { kind, namespace, name });
      // Another cluster can have an object of the same name.
      const isOurs = stored !== undefined && (cluster?.name === "local" || stored.createdAt === createdAt);
      if (!isOurs) this.unseen.set(resourceName(child), { kind, namespace, name });
      return isOurs;
    });
  }

  /** The worst obstacle of these children, and the finding of each. */
  assess(bundle: string, children: readonly DeployedSource[]): { obstacle: Obstacle | undefined; findings: Finding[] } {
    const obstacles = children.flatMap(({ kind, namespace, name }) => {
      const verdict = this.#judge({ kind, namespace, name });
      return (verdict && childObstacle(bundle, verdict)) ?? [];
    });
    const obstacle = worst(obstacles);
    return {
      obstacle: obstacle && { ...obstacle, liveElsewhere: obstacles.every(({ liveElsewhere }) => liveElsewhere) },
      findings: obstacles.map(({ finding }) => finding),
    };
  }
}

export function isUnready(child: DeployedSource, { problem, kind, namespace, name }: BadResource): boolean {
  return problem === "not ready" && kind === child.kind && namespace === child.namespace && name === child.name;
}

function childObstacle(bundle: string, { status, setback, crash }: ChildVerdict): Obstacle | undefined {
  const { verdict, health, reason, warnings, liveElsewhere } = status;
  const warning = warnings.find((one) => one.health === (liveElsewhere ? "suspended" : health));
  if (verdict === "live" || (warning?.type === "no-targets" && health === "suspended")) return undefined;

  const lead = `${bundle}: ${resourceName(status)}`;
  const finding: Finding =
    warning && health !== "progressing"
      ? {
          ...findingOf(warning),
          message: `${lead}: ${warning.message}`,
          cause: `${lead}: ${warning.cause}`,
          // These two are about the child's own revision and clusters.
          predates: undefined,
          clusters: undefined,
        }
      : pending(`${lead} is not live: ${reason}`);
  const [regressed, down] = [setback === "breakage", crash && { bundle, since: crash.since }];
  if (verdict === "failed") return { verdict, finding, regressed, down };
  if (finding.health === "suspended" || setback === "absence") return { ...blocked(finding), liveElsewhere };
  return { ...progressing(finding), regressed, down, stuckAt: setback ? 0 : Number.POSITIVE_INFINITY };
}
