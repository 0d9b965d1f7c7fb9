import pMap from "p-map";
import { groupBy } from "../collections.ts";
import type { BundleDeployment } from "../fleet/bundle-deployment.ts";
import { JOB } from "../fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_GROUP } from "../fleet/kinds.ts";
import type { Judgement } from "../judge/judge.ts";
import { carriesContent, hasStopped } from "../judge/rules/bundle.ts";
import type { Subject, Tables } from "../judge/subject.ts";
import { refKey } from "../kube/kind.ts";
import type { Model } from "../kube/model.ts";
import { Store } from "../store/store.ts";
import { FEW, type HealthReader, type Records } from "./reader.ts";
import { BACKGROUND_MODELS } from "./reads.ts";

const PARALLEL_WORKSPACES = 4;
/** Of the API server's CPU, as measured on etcd 3.4, and the share of one core that such searches may take. */
const SEARCH_MS_PER_OBJECT = 0.4;
const SEARCH_SHARE = 0.2;
const MAX_GAP_MS = 20_000;

export interface ConfirmOptions {
  /** A store whose watches are synced. Its deployments, Clusters, groups and settings save reading those. */
  readonly watched?: Tables | undefined;
  /** Without `watched`, the deployments come from a cache that has reached this version. */
  readonly notOlderThan?: string | undefined;
  /** The question is about chosen clusters, so all of the workspace's are needed. */
  readonly everyCluster?: boolean | undefined;
  readonly records?: Records | undefined;
}

/** An ordered read of one subject, and what was judged from it. */
export interface Confirmation {
  readonly store: Tables;
  readonly judgement: Judgement | undefined;
}

type JudgeIn = (store: Tables, subject: Subject) => Judgement | undefined;

/**
 * Judges sources or Bundles from reads in the order source, Jobs, Bundles, deployments. One watch can lag another, so
 * nothing is called live or failed without this. On etcd 3.4 a consistent list of their deployments would scan the
 * whole site's, so those come from a watch or the server's cache, and the ones that decide are read again one by one.
 */
export async function confirm(
  reader: HealthReader,
  subjects: readonly Subject[],
  judgeIn: JudgeIn,
  options: ConfirmOptions = {},
): Promise<Map<Subject, Confirmation>> {
  const byWorkspace = groupBy(subjects, ({ namespace }) => namespace).values();
  const read = (some: readonly Subject[]): Promise<Confirmed[]> => confirmTogether(reader, some, judgeIn, options);
  return new Map((await pMap(byWorkspace, read, { concurrency: PARALLEL_WORKSPACES })).flat());
}

/**
 * How long to wait after confirming these before confirming more. The server searches all of a workspace's Bundles and
 * Jobs however few we ask for, so those that become due meanwhile should share the next search.
 */
export function gapAfter(watched: Tables, subjects: readonly Subject[]): number {
  const namespaces = [...new Set(subjects.map(({ namespace }) => namespace))];
  const searched = namespaces.flatMap((one) =>
    [BUNDLE, JOB].map((model: Model) => watched.table(model).inNamespace(one)),
  );
  return Math.min((searched.flat().length * SEARCH_MS_PER_OBJECT) / SEARCH_SHARE, MAX_GAP_MS);
}

type Confirmed = readonly [Subject, Confirmation];

async function confirmTogether(
  reader: HealthReader,
  subjects: readonly Subject[],
  judgeIn: JudgeIn,
  options: ConfirmOptions,
): Promise<Confirmed[]> {
  const { watched, everyCluster = false, notOlderThan, records } = options;
  const fresh = new Store();
  await reader.ownObjects(fresh, subjects, watched, notOlderThan);
  const deploymentsOf = (subject: Subject): BundleDeployment[] => fresh.table(BUNDLE_DEPLOYMENT).ownedBy(subject);
  const parents = new Set(subjects.filter((one) => deploymentsOf(one).some(({ sources }) => sources.length > 0)));
  // The sources that a parent deploys must be read after its own deployments, and their clusters may not be watched.
  const isLoneParent = subjects.length === 1 && parents.size === 1;
  const hasBackground =
    watched &&
    !isLoneParent &&
    [CLUSTER, CLUSTER_GROUP].every((one: Model) => watched.table(one).state.name === "ready");
  const store: Tables = {
    table: (model) => (hasBackground && BACKGROUND_MODELS.includes(model) ? watched : fresh).table(model),
  };
  if (!hasBackground) await reader.background(fresh, subjects, everyCluster, records);

  const confirmed: Confirmed[] = [];
  for (const subject of subjects) {
    if (parents.has(subject) && !isLoneParent)
      confirmed.push(...(await confirmTogether(reader, [subject], judgeIn, options)));
    else {
      const isAllRead = deploymentsOf(subject).length <= FEW;
      confirmed.push([
        subject,
        { store, judgement: await settle(reader, fresh, () => judgeIn(store, subject), isAllRead) },
      ]);
    }
  }
  return confirmed;
}

/** Each round reads some of what the verdict rests on, until that has all been read or one failure is certain. */
async function settle(
  reader: HealthReader,
  store: Store,
  judge: () => Judgement | undefined,
  isAllRead: boolean,
): Promise<Judgement | undefined> {
  for (const known = new Set<string>(); ; ) {
    const judgement = await reader.withChildren(store, judge);
    const decisive = isAllRead || !judgement ? [] : decisiveIn(judgement);
    const unread = decisive.filter((deployment) => !known.has(refKey(deployment)));
    const failed = judgement?.status.verdict === "failed";
    if (unread.length === 0 || (failed && unread.length < decisive.length)) return judgement;
    const next = failed ? unread.slice(0, FEW) : unread;
    await reader.reread(store, BUNDLE_DEPLOYMENT, next);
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
