import type { Bundle } from "../fleet/bundle.ts";
import type { Cluster } from "../fleet/cluster.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, GIT_REPO, HELM_OP } from "../fleet/kinds.ts";
import { latest } from "../fleet/message.ts";
import { byBytes } from "../json.ts";
import type { ObjectRef } from "../kube/kind.ts";
import type { Model } from "../kube/model.ts";
import type { Store } from "../store/store.ts";
import { type Cause, causesOf, type Sighting } from "./causes.ts";
import type { Clock } from "./clock.ts";
import { byGravity, type Finding } from "./finding.ts";
import { agentTrouble, displayName } from "./rules/agent.ts";
import { liveClusters, type Rollout, rolloutOf, type Subject, sourceOf } from "./rules/rollout.ts";
import { type Judgement, judge } from "./verdict.ts";

const WORST_FIRST = ["troubled", "progressing", "healthy"] as const;

export type Health = (typeof WORST_FIRST)[number];

/** One line of the fleet's health: a source, a Bundle without one, or a cluster. */
export interface Item extends Subject {
  readonly displayName: string;
  readonly health: Health;
  readonly causes: readonly Cause[];
  /** A cluster has none. */
  readonly progress: Progress | undefined;
}

export interface Progress extends Judgement {
  readonly revision: string;
  /** Undefined when the deployments cannot be seen. */
  readonly live: number | undefined;
  readonly targeted: number;
  /** Fleet calls the source Ready. */
  readonly fleetReady: boolean;
}

export function subjectOf(kind: string, { namespace = "", name }: ObjectRef): Subject {
  return { kind, namespace, name };
}

export function hasSource(store: Store, { owners }: Bundle): boolean {
  return owners.some(({ kind, namespace, name = "" }) => sourceOf(store, { kind, namespace, name }));
}

export function subjectsIn(store: Store, namespace: string | undefined): Subject[] {
  const bundles = store.table(BUNDLE).all();
  return [
    ...[GIT_REPO, HELM_OP, CLUSTER].flatMap((model: Model) =>
      store
        .table(model)
        .all()
        .map((object) => subjectOf(model.kind, object)),
    ),
    ...bundles.filter((bundle) => !hasSource(store, bundle)).map((bundle) => subjectOf(BUNDLE.kind, bundle)),
  ].filter((subject) => namespace === undefined || subject.namespace === namespace);
}

export function isWarning({ type }: Finding): boolean {
  return type !== "pending";
}

/** Where the deployments cannot be seen, clean Bundles are enough for health, though not for `live`. */
export function healthOf({ findings, obstacles, clusters, blind }: Rollout): Health {
  const troubled = (some: readonly Finding[]): boolean => some.some((finding) => finding.troubled);
  if (troubled(findings) || clusters.some((cluster) => troubled(cluster.findings))) return "troubled";
  const behind = obstacles.some((obstacle) => obstacle !== blind) || clusters.some(({ obstacle }) => obstacle);
  return behind ? "progressing" : "healthy";
}

export function rolloutItem(rollout: Rollout): Item {
  const { subject, source, revision, findings, clusters, targeted, blind } = rollout;
  const sightings: Sighting[] = [
    ...findings.map((finding) => ({ finding })),
    ...clusters.flatMap((cluster) => cluster.findings.map((finding) => ({ finding, cluster }))),
  ];
  return {
    ...subject,
    displayName: subject.name,
    health: healthOf(rollout),
    causes: causesOf(sightings.filter(({ finding }) => isWarning(finding))),
    progress: {
      ...judge(rollout),
      revision,
      live: blind ? undefined : liveClusters(rollout),
      targeted: targeted.atLeast,
      fleetReady: source?.fleetReady ?? false,
    },
  };
}

/** A cluster's own health speaks of its agent. A bad deployment troubles its source. */
export function clusterItem(cluster: Cluster, clock: Clock): Item {
  const finding = agentTrouble(cluster, clock);
  return {
    ...subjectOf(CLUSTER.kind, cluster),
    displayName: displayName(cluster),
    health: finding ? "troubled" : "healthy",
    causes: finding ? [{ ...finding, clusters: [] }] : [],
    progress: undefined,
  };
}

function itemOf(store: Store, subject: Subject, clock: Clock): Item | undefined {
  const cluster = subject.kind === CLUSTER.kind ? store.table(CLUSTER).get(subject) : undefined;
  if (cluster) return clusterItem(cluster, clock);
  const rollout = rolloutOf(store, subject, clock);
  return rollout && rolloutItem(rollout);
}

/** Worst first. */
export function itemsIn(store: Store, namespace: string | undefined, clock: Clock): Item[] {
  const rank = ({ health }: Item): number => WORST_FIRST.indexOf(health);
  const gravity = ({ causes: [a] }: Item, { causes: [b] }: Item): number =>
    a && b ? byGravity(a, b) || b.clusters.length - a.clusters.length : Number(!a) - Number(!b);
  const key = (item: Item): string => `${item.namespace} ${item.kind} ${item.displayName} ${item.name}`;
  return subjectsIn(store, namespace)
    .flatMap((subject) => itemOf(store, subject, clock) ?? [])
    .sort((a, b) => rank(a) - rank(b) || gravity(a, b) || byBytes(key(a), key(b)));
}

/** Saved objects do not say when they were saved; it was no earlier than the latest time in them. */
export function latestTimeIn(store: Store): number | undefined {
  return latest([
    ...[GIT_REPO, HELM_OP].flatMap((model) => store.table(model).all()).map(({ updatedAt }) => updatedAt),
    ...[...store.table(BUNDLE).all(), ...store.table(BUNDLE_DEPLOYMENT).all()].map(({ since }) => since),
    ...store
      .table(CLUSTER)
      .all()
      .map(({ lastSeen }) => lastSeen),
  ]);
}
