import { CACHED, clustersNamedIn, type HealthReader } from "../../../functions/lib/evidence/reader.ts";
import { rolloutReads, theSame } from "../../../functions/lib/evidence/reads.ts";
import { JOB } from "../../../functions/lib/fleet/job.ts";
import { BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_GROUP } from "../../../functions/lib/fleet/kinds.ts";
import type { Criteria } from "../../../functions/lib/judge/judge.ts";
import type { Subject } from "../../../functions/lib/judge/subject.ts";
import { isFailure } from "../../../functions/lib/kube/api-error.ts";
import type { Model } from "../../../functions/lib/kube/model.ts";
import { FLEET_ROLLOUT, recordName } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Read } from "../../../functions/lib/store/listing.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { Watches } from "../../follow/watches.ts";
import { refuseBlindChoice, refuseWithoutRecord } from "../judging.ts";

export interface Watched {
  readonly store: Store;
  readonly models: readonly Model[];
  readonly dispensable: readonly Model[];
}

/** Starts one watch for each kind that these sources need. `onFailure` is called whenever one is lost. */
export async function watchRollouts(
  reader: HealthReader,
  subjects: readonly Subject[],
  criteria: Criteria,
  signal: AbortSignal,
  onFailure: () => void,
): Promise<Watched> {
  const [{ client }, { clusters, skipSuspended }] = [reader, criteria];
  const store = new Store();
  const watches = new Watches(store, { client, signal, onFailure });
  /** Why a kind cannot even be listed. One that can be listed but not watched stays required, so the waiter polls it. */
  const denialOf = ({ model, query }: Read): Promise<string | undefined> =>
    client.currentVersion(model, query, signal).then(
      () => undefined,
      (error: unknown) => (isFailure(error, "denied", "gone") ? error.message : undefined),
    );

  await Promise.all([reader.settings(store), reader.records(store, subjects)]);
  const reads = rolloutReads(subjects);
  for (const read of reads) {
    const denial = reader.isOptional(read) ? await denialOf(read) : undefined;
    if (denial && read.model === BUNDLE_DEPLOYMENT) {
      refuseBlindChoice(denial, criteria);
      refuseWithoutRecord(denial, store, subjects);
      const name = subjects.length === 1 && subjects[0] ? recordName(subjects[0]) : undefined;
      watches.start({
        model: FLEET_ROLLOUT,
        query: { namespace: theSame(subjects.map((one) => one.namespace)), name },
      });
    }
    // The cache answers in one piece, which suits the deployments of one source only.
    const notOlderThan = read.model === BUNDLE_DEPLOYMENT && subjects.length === 1 ? CACHED : undefined;
    watches.start({ ...read, optional: denial !== undefined }, { notOlderThan });
  }

  // The deployments tell whether a BundleNamespaceMapping reaches the clusters of other workspaces.
  store.subscribe({
    stateChanged({ model, state }) {
      if (watches.has(CLUSTER) || model !== BUNDLE_DEPLOYMENT || state.name === "syncing") return;
      const query = { namespace: theSame([...subjects, ...clustersNamedIn(store)].map(({ namespace }) => namespace)) };
      watches.start({ model: CLUSTER, query, optional: state.name !== "ready" || (!clusters && !skipSuspended) });
      watches.start({ model: CLUSTER_GROUP, query, optional: !clusters?.group });
    },
  });
  const byRecord = watches.has(FLEET_ROLLOUT);
  return {
    store,
    models: [...reads.map(({ model }) => model), CLUSTER, CLUSTER_GROUP, ...(byRecord ? [FLEET_ROLLOUT] : [])],
    dispensable: [JOB, CLUSTER, CLUSTER_GROUP, ...(byRecord ? [BUNDLE_DEPLOYMENT] : [])],
  };
}
