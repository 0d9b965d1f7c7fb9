import type { BundleDeployment } from "../fleet/bundle-deployment.ts";
import { BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_GROUP } from "../fleet/kinds.ts";
import type { Judgement } from "../judge/judge.ts";
import { carriesContent, hasStopped } from "../judge/rules/bundle.ts";
import type { Subject, Tables } from "../judge/subject.ts";
import { refKey } from "../kube/kind.ts";
import type { Model } from "../kube/model.ts";
import { Store } from "../store/store.ts";
import { FEW, type HealthReader } from "./reader.ts";
import { BACKGROUND_MODELS } from "./reads.ts";

export interface ConfirmOptions {
  /** A store whose watches are synced. Its deployments, Clusters, groups and settings save reading those. */
  readonly watched?: Tables | undefined;
  /** Without `watched`, the deployments come from a cache that has reached this version. */
  readonly notOlderThan?: string | undefined;
  /** The question is about chosen clusters, so all of the workspace's are needed. */
  readonly everyCluster?: boolean | undefined;
}

/**
 * Judges a source or Bundle from reads in the order source, Jobs, Bundles, deployments. One watch can lag another, so
 * nothing is called live or failed without this. On etcd 3.4 a consistent list of its deployments would scan the whole
 * site's, so they come from a watch or the server's cache, and those that decide are then read again one by one.
 */
export async function confirm(
  reader: HealthReader,
  subject: Subject,
  judgeIn: (store: Tables) => Judgement | undefined,
  { watched, everyCluster = false, notOlderThan }: ConfirmOptions = {},
): Promise<Judgement | undefined> {
  const fresh = new Store();
  await reader.rollout(fresh, subject, watched?.table(BUNDLE_DEPLOYMENT).ownedBy(subject), notOlderThan);
  const deployments = fresh.table(BUNDLE_DEPLOYMENT).all();
  // The clusters of the sources that it deploys may not be watched.
  const hasBackground =
    watched &&
    [CLUSTER, CLUSTER_GROUP].every((model: Model) => watched.table(model).state.name === "ready") &&
    deployments.every(({ sources }) => sources.length === 0);
  const store: Tables = {
    table: (model) => (hasBackground && BACKGROUND_MODELS.includes(model) ? watched : fresh).table(model),
  };
  if (!hasBackground) await reader.background(fresh, [subject], everyCluster);
  const few = deployments.length <= FEW;

  // Each round reads some of what the verdict rests on, until that has all been read or one failure is certain.
  const known = new Set<string>();
  for (;;) {
    const judgement = await reader.withChildren(fresh, () => judgeIn(store));
    const decisive = few || !judgement ? [] : decisiveIn(judgement);
    const unread = decisive.filter((deployment) => !known.has(refKey(deployment)));
    const failed = judgement?.status.verdict === "failed";
    if (unread.length === 0 || (failed && unread.length < decisive.length)) return judgement;
    const next = failed ? unread.slice(0, FEW) : unread;
    await reader.reread(fresh, BUNDLE_DEPLOYMENT, next);
    for (const deployment of next) known.add(refKey(deployment));
  }
}

/** Its verdict rests on other sources, which only `confirm` reads after its own deployments. */
export function hasChildren(judgement: Judgement | undefined): boolean {
  return judgement !== undefined && judgement.rollout.children.followed.size > 0;
}

/** The deployments on whose word alone a verdict rests. A Bundle vouches for those that it counts as done. */
function decisiveIn({ status, rollout, obstacles }: Judgement): BundleDeployment[] {
  if (status.verdict === "failed")
    return obstacles.flatMap(({ verdict, cluster }) => (verdict === "failed" && cluster?.deployments) || []);
  if (status.verdict !== "live" && !status.liveElsewhere) return [];
  const done = rollout.clusters.flatMap(({ live, deployments }) => (live ? deployments : []));
  return rollout.bundles.flatMap((bundle) => {
    const own = done.filter(({ name }) => name === bundle.name);
    const kept = own.filter(({ nonModified }) => !nonModified).length;
    const vouches = !hasStopped(bundle) && bundle.ready + Math.min(kept, bundle.modified) >= own.length;
    return vouches ? own.filter((deployment) => !carriesContent(deployment, bundle)) : own;
  });
}
