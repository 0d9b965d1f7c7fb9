import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { Cluster } from "../../fleet/cluster.ts";
import { JOB } from "../../fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, GIT_REPO, HELM_OP } from "../../fleet/kinds.ts";
import type { Source } from "../../fleet/source.ts";
import { byBytes } from "../../json.ts";
import type { Model } from "../../kube/model.ts";
import type { Store } from "../../store/store.ts";
import type { Clock } from "../clock.ts";
import { type Finding, nearSizeLimit, type Obstacle, progressing, shortCommit, trouble, worse } from "../finding.ts";
import { agentTrouble, clusterOf, displayName, isSilent } from "./agent.ts";
import {
  holdsOf,
  isClean,
  revisionOf,
  stagedTest,
  targetsOutsidePartitions,
  unprocessed,
  withoutLeftovers,
} from "./bundle.ts";
import { resourceFinding, standingOf } from "./deployment.ts";
import { headOf, type Jobs, sourceObstacle, sourceTroubles } from "./source.ts";

/** A GitRepo, HelmOp, Bundle or Cluster. */
export interface Subject {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

/** One cluster's part in a rollout. */
export interface Placement {
  readonly namespace: string;
  readonly name: string;
  readonly displayName: string;
  readonly cluster: Cluster | undefined;
  readonly deployments: BundleDeployment[];
  readonly findings: Finding[];
  /** What the Bundles say of it where its deployments are not in sight. */
  readonly reportedStates: string[];
  /** Why nothing moves here. */
  readonly stop: Finding | undefined;
  /** The worst that its deployments put in the way of the wanted revision. */
  obstacle: Obstacle | undefined;
  /** The revision that it provably runs. */
  runs: string | undefined;
  live: boolean;
}

/** How far the revision that a source or Bundle wants has come. It is live when nothing has an obstacle. */
export interface Rollout {
  readonly subject: Subject;
  readonly source: Source | undefined;
  readonly bundles: readonly Bundle[];
  /** Empty where there is none. */
  readonly revision: string;
  /** The obstacles and findings that are about no one cluster. */
  readonly obstacles: readonly Obstacle[];
  readonly findings: readonly Finding[];
  readonly clusters: readonly Placement[];
  /** While deployments are missing, only bounds of the number of targeted clusters are known. */
  readonly targeted: { readonly atLeast: number; readonly atMost: number };
  /** At most this many of `clusters` are no longer targeted, though nothing tells which. */
  readonly surplus: number;
  /** Why its deployments cannot be seen. It then has only the word of its Bundles, and is never live. */
  readonly blind: Obstacle | undefined;
  readonly jobsUnseen: boolean;
}

export function absenceOf(store: Store, model: Model): string | undefined {
  const { state } = store.table(model);
  return state.name === "unavailable" ? state.reason : undefined;
}

export function sourceOf(store: Store, subject: Pick<Subject, "name"> & Partial<Subject>): Source | undefined {
  const model = [GIT_REPO, HELM_OP].find(({ kind }) => kind === subject.kind);
  return model && store.table(model).get(subject);
}

/** Undefined when there is no such object. */
export function rolloutOf(store: Store, subject: Subject, clock: Clock): Rollout | undefined {
  const source = sourceOf(store, subject);
  const bundle = subject.kind === BUNDLE.kind ? store.table(BUNDLE).get(subject) : undefined;
  if (!source && !bundle) return undefined;
  const bundles = bundle ? [bundle] : store.table(BUNDLE).ownedBy(subject);
  bundles.sort((a, b) => byBytes(a.name, b.name));
  return new Assessment({ store, subject, source, bundles, clock }).rollout();
}

export function liveClusters({ clusters }: Pick<Rollout, "clusters">): number {
  return clusters.reduce((total, { live }) => total + Number(live), 0);
}

interface Inputs extends Pick<Rollout, "subject" | "source" | "bundles"> {
  readonly store: Store;
  readonly clock: Clock;
}

const CLUSTER_PAUSED = trouble("paused", "the cluster is paused");

/** Gathers a Rollout, Bundle by Bundle. */
class Assessment {
  readonly #inputs: Inputs;
  readonly #obstacles: Obstacle[] = [];
  readonly #findings: Finding[] = [];
  /** By the namespace of their deployments. */
  readonly #placements = new Map<string | undefined, Placement>();
  /** Those that cannot be shown to have all of the Bundles' content. */
  readonly #behind = new Set<Placement>();
  readonly #incomplete: { readonly missing: number; readonly present: ReadonlySet<Placement> }[] = [];
  #surplus = 0;

  constructor(inputs: Inputs) {
    this.#inputs = inputs;
  }

  rollout(): Rollout {
    const { store, subject, source, bundles, clock } = this.#inputs;
    const jobs = absenceOf(store, JOB) === undefined ? store.table(JOB).ownedBy(subject) : undefined;
    const carried = new Set(bundles.map(revisionOf));
    const revision = source ? headOf(source, bundles) : ([...carried][0] ?? "");
    const gate = source && sourceObstacle(source, revision, jobs, clock);
    if (source) this.#findings.push(...sourceTroubles(source, clock));
    if (gate) this.#findings.push(gate.finding);

    if (source) this.#compareBundles(source, revision, jobs, gate !== undefined);
    const orphan = this.#orphan();
    const processed = bundles.map((bundle) => this.#assess(bundle, !gate && revisionOf(bundle) === revision));
    const settled = !orphan && !processed.includes(false) && carried.size === 1;
    const current = settled && !gate && carried.has(revision);
    const open = current && bundles.some(({ desiredReady }) => desiredReady > 0);
    if (current && !open)
      this.#obstruct({ verdict: "blocked", finding: trouble("no-targets", "it targets no cluster") });

    // After a failed Job the Bundles, and so the clusters, can still be wholly at an earlier revision.
    const [earlier] = carried;
    const intact =
      settled &&
      earlier !== revision &&
      jobs?.every((job) => job.commit !== earlier || job.state === "succeeded") !== false;
    const clusters = [...this.#placements.values()];
    for (const placement of clusters) {
      const whole = !this.#behind.has(placement) && this.#incomplete.every(({ present }) => present.has(placement));
      placement.live = whole && open;
      placement.runs = whole && (open || intact) ? earlier || undefined : undefined;
    }

    const absence = absenceOf(store, BUNDLE_DEPLOYMENT);
    const deployed = clusters.filter(({ deployments }) => deployments.length > 0).length;
    const atLeast = bundles.reduce((most, { desiredReady }) => Math.max(most, desiredReady), clusters.length);
    const atMost = this.#incomplete.reduce((total, { missing }) => total + missing, deployed);
    const blind = absence === undefined ? undefined : progressing(`its deployments cannot be seen: ${absence}`);
    return {
      subject,
      source,
      bundles,
      revision,
      obstacles: gate ? [gate] : [...this.#obstacles, ...(blind ? [blind] : [])],
      findings: this.#findings,
      clusters,
      targeted: { atLeast, atMost: Math.max(atLeast, atMost) },
      surplus: this.#surplus,
      blind,
      jobsUnseen: source?.kind === "GitRepo" && jobs === undefined,
    };
  }

  #obstruct(obstacle: Obstacle): void {
    this.#obstacles.push(obstacle);
    this.#findings.push(obstacle.finding);
  }

  /** Once its Job is gone, a GitRepo's Bundles should all be at its head. */
  #compareBundles(source: Source, head: string, jobs: Jobs, gated: boolean): void {
    const { bundles, store } = this.#inputs;
    // Early Fleets make the Job after the status has moved.
    const troubled = !gated && source.kind === "GitRepo" && jobs !== undefined && !bundles.some(({ early }) => early);
    const verdict = troubled ? "failing" : "progressing";

    if (bundles.length === 0 && !gated) {
      const absence = absenceOf(store, BUNDLE);
      const none = { ...trouble("no-bundles", "it has no Bundle"), troubled };
      this.#obstruct(absence ? progressing(absence) : { verdict, finding: none });
    }
    for (const bundle of head === "" ? [] : bundles) {
      const carried = revisionOf(bundle);
      if (carried === head || bundle.deleting) continue;
      const at = carried ? `is at ${shortCommit(carried)}` : "names no commit";
      const behind = `behind the ${source.kind === "HelmOp" ? "HelmOp" : "repo"}'s ${shortCommit(head)}`;
      const message = `Bundle ${bundle.name} ${at}, ${behind}`;
      this.#obstruct({ verdict, finding: { type: "bundle-behind", message, troubled } });
    }
  }

  /** Places the source's deployments whose Bundle is gone, and tells whether there are any. */
  #orphan(): boolean {
    const { store, subject, source, bundles, clock } = this.#inputs;
    const table = store.table(BUNDLE_DEPLOYMENT);
    const known = bundles.reduce((total, bundle) => total + table.countOwnedBy(scopeOf(bundle)), 0);
    if (!source || table.countOwnedBy(subject) === known) return false;
    const names = new Set<string | undefined>(bundles.map(({ name }) => name));
    const orphans = table
      .ownedBy(subject)
      .filter(({ owners }) => !names.has(owners.find(({ kind }) => kind === BUNDLE.kind)?.name));
    for (const deployment of orphans.filter(({ deleting }) => !deleting)) {
      const placement = this.#place(deployment);
      const { findings } = standingOf(deployment, { staged: false, hold: undefined, stop: placement.stop }, clock);
      placement.findings.push(...findings);
    }
    if (orphans[0]) this.#obstruct(progressing(`the deployments of ${orphans[0].name} have no Bundle`));
    return orphans.length > 0;
  }

  /** Returns whether Fleet has processed it. Its deployments bear on the verdict only if it is also `wanted`. */
  #assess(bundle: Bundle, wanted: boolean): boolean {
    const { store, source, clock } = this.#inputs;
    const unready = unprocessed(bundle, clock);
    if (unready) this.#obstruct(unready);
    const paused = bundle.paused ? trouble("paused", `Bundle ${bundle.name} is paused`) : undefined;
    const size = nearSizeLimit(`Bundle ${bundle.name}`, bundle.bytes);
    if (paused && !source?.paused) this.#findings.push(paused);
    if (size) this.#findings.push(size);

    const present = store
      .table(BUNDLE_DEPLOYMENT)
      .ownedBy(scopeOf(bundle))
      .filter(({ deleting }) => !deleting);
    const deployments = unready ? present : withoutLeftovers(bundle, present);
    const isStaged = unready ? (): boolean => false : stagedTest(bundle, deployments);
    const holds = unready || isClean(bundle) ? undefined : holdsOf(bundle, clock);
    const stalledSince = holds && clock.hasStalled(bundle.since) ? bundle.since : undefined;
    const undone: [Placement, Obstacle][] = [];
    for (const deployment of deployments) {
      const placement = this.#place(deployment);
      const staged = isStaged(deployment);
      const hold = (staged ? undefined : holds?.unstaged) ?? (deployment.released ? undefined : holds?.unreleased);
      const stop = paused ?? placement.stop;
      const { obstacle, findings } = standingOf(
        deployment,
        { staged, hold: stop?.type === "paused" ? undefined : hold, stop, stalledSince },
        clock,
      );
      placement.findings.push(...findings);
      if (obstacle) undone.push([placement, obstacle]);
    }
    for (const [placement] of undone) this.#behind.add(placement);
    if (unready) return false;

    const missing = bundle.desiredReady - deployments.length;
    this.#surplus += Math.max(-missing, 0);
    if (missing > 0) this.#reportMissing(bundle, deployments, holds?.unstaged, wanted);
    // A deployment can outlive its targeting, so enough of them being done is all that can be asked.
    if (!wanted || (isClean(bundle) && deployments.length - undone.length >= bundle.desiredReady)) return true;
    for (const [placement, obstacle] of undone) placement.obstacle = worse(placement.obstacle, obstacle);
    if (undone.length > 0 || missing > 0) return true;
    const outside = targetsOutsidePartitions(bundle) > 0 ? holds?.unstaged : undefined;
    this.#obstruct(
      outside
        ? { verdict: "blocked", finding: outside }
        : progressing(`Bundle ${bundle.name} does not count all of its targets as ready yet`),
    );
    return true;
  }

  /** Targets with no deployment in sight. The Bundle's summary names the first ten that are not Ready. */
  #reportMissing(bundle: Bundle, deployments: BundleDeployment[], hold: Finding | undefined, wanted: boolean): void {
    const { store, clock } = this.#inputs;
    const present = new Set(deployments.flatMap(({ namespace }) => this.#placements.get(namespace) ?? []));
    const missing = bundle.desiredReady - deployments.length;
    const blind = absenceOf(store, BUNDLE_DEPLOYMENT) !== undefined;
    this.#incomplete.push({ missing, present });
    if (blind && isClean(bundle)) return;

    const waiting = (message: string): Obstacle =>
      hold ? { verdict: "blocked", finding: hold } : progressing(message);
    let unnamed = missing;
    for (const target of bundle.nonReadyTargets) {
      const placement = this.#placeByName(target.cluster);
      if (present.has(placement)) continue;
      unnamed--;
      placement.reportedStates.push(target.state);
      const obstacle = waiting(`${bundle.name} ${blind ? `is ${target.state}` : "has no deployment here yet"}`);
      placement.findings.push(
        obstacle.finding,
        ...(target.message ? [trouble("deploy-error", `${bundle.name}: ${target.message}`, bundle.since)] : []),
        ...target.badResources.map((resource) => resourceFinding(bundle.name, resource, bundle.since, clock)),
      );
      if (wanted) placement.obstacle = worse(placement.obstacle, obstacle);
    }
    const count = `${missing.toLocaleString("en-US")} of its ${bundle.desiredReady.toLocaleString("en-US")} targets`;
    if (unnamed > 0 && wanted)
      this.#obstruct(
        waiting(`${bundle.name} ${blind ? "is not ready everywhere" : `has no deployment yet on ${count}`}`),
      );
  }

  #place(deployment: BundleDeployment): Placement {
    const { namespace = "" } = deployment;
    const labelled = deployment.cluster.name ? deployment.cluster : { namespace: "", name: namespace };
    const placement =
      this.#placements.get(namespace) ??
      this.#addPlacement(namespace, labelled, clusterOf(deployment, this.#inputs.store.table(CLUSTER)));
    placement.deployments.push(deployment);
    return placement;
  }

  #placeByName(key: string): Placement {
    const [namespace = "", name = ""] = key.split("/");
    for (const placement of this.#placements.values())
      if (placement.name === name && placement.namespace === namespace) return placement;
    const cluster = this.#inputs.store.table(CLUSTER).get({ namespace, name });
    const placement = this.#addPlacement(cluster?.deploymentNamespace || key, { namespace, name }, cluster);
    this.#behind.add(placement);
    return placement;
  }

  #addPlacement(key: string, named: BundleDeployment["cluster"], cluster: Cluster | undefined): Placement {
    const { clock } = this.#inputs;
    const silence = cluster && isSilent(cluster, clock) ? agentTrouble(cluster, clock) : undefined;
    const paused = cluster?.paused ? CLUSTER_PAUSED : undefined;
    const placement: Placement = {
      namespace: cluster?.namespace ?? named.namespace,
      name: cluster?.name ?? named.name,
      displayName: cluster ? displayName(cluster) : named.name,
      cluster,
      deployments: [],
      reportedStates: [],
      findings: [silence, paused].filter((finding) => finding !== undefined),
      stop: paused ?? silence,
      obstacle: undefined,
      runs: undefined,
      live: false,
    };
    this.#placements.set(key, placement);
    return placement;
  }
}

function scopeOf({ namespace = "", name }: Bundle): Subject {
  return { kind: BUNDLE.kind, namespace, name };
}
