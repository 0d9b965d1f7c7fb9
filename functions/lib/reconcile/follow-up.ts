import { setTimeout as sleep } from "node:timers/promises";
import { namesOneObject, resourceName } from "../kube/kind.ts";
import { isOlder, type Model } from "../kube/model.ts";
import type { Slice } from "../slice/slice.ts";
import { Store } from "../store/store.ts";
import { readsOf } from "./read.ts";
import { type Reconcile, reconcile } from "./reconcile.ts";
import { combined, type SliceReport } from "./report.ts";

/** With fewer, the write follows the read too closely to be worth another request. */
const MIN_INPUTS = 40;
/** The inputs are at rest when they have not changed for this share of the time that the first round took. */
const REST_SHARE = 0.1;

/**
 * Reconciles for an event, and once more if the last changes to its inputs came between our read and our write.
 * The forwarder would see that drift, but could name no version for a cached list: only we know what we wrote from.
 */
export async function reconcileAndFollowUp(slice: Slice, options: Reconcile): Promise<SliceReport[]> {
  const { client, scope, signal, notOlderThan } = options;
  const [store, startedAt] = [new Store(), performance.now()];
  let written: { readonly model: Model; readonly version: string } | undefined;
  const onPatched: Reconcile["onPatched"] = (model, { resourceVersion }) => {
    if (namesOneObject(model, scope)) written = { model, version: resourceVersion };
  };
  const reports = await reconcile({ ...options, onPatched }, store);

  // A consistent list of this sort makes etcd 3.4 decode the whole kind. Any other costs too little to avoid.
  const input = readsOf(slice, scope).find(({ query }) => !query.namespace && query.labelSelector)?.model;
  const seen = input && notOlderThan?.[resourceName(input)];
  if (!written || !seen || slice.readsLive || store.table(input).size < MIN_INPUTS) return reports;

  // If this fails, what was written stands, and the forwarder announces whatever is left.
  const cacheVersion = (): Promise<string> => client.cacheVersion(input, scope, seen, signal).catch(() => "");
  const version = await cacheVersion();
  if (!isOlder(store.table(input).version, version) || !isOlder(version, written.version)) return reports;
  await sleep(REST_SHARE * (performance.now() - startedAt));
  if (version !== (await cacheVersion())) return reports;

  const versions = { [resourceName(input)]: version, [resourceName(written.model)]: written.version };
  const again = await reconcile({ ...options, notOlderThan: versions });
  return again.map((report, index) => combined(reports[index], report));
}
