import { GIT_REPO, HELM_OP } from "../lib/fleet/kinds.ts";
import type { KubeClient } from "../lib/kube/client.ts";
import { hasWork, notifiedOf } from "../lib/notify/ledger.ts";
import { type Configuration, Notifier } from "../lib/notify/notifier.ts";
import { Records } from "../lib/notify/records.ts";
import type { RoundOptions } from "../lib/notify/round.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../lib/record/fleet-rollout.ts";
import { fill } from "../lib/store/listing.ts";
import { Store } from "../lib/store/store.ts";
import { pause, sharedAbortController } from "../lib/timing.ts";

/** What is left after this stays owed, and the forwarder calls us again. */
const WORK_MS = 120_000;
/** Long enough for a chat message's group to fill. */
const MAX_WAIT_MS = 10_000;
/** From here on, one listing of the sources is cheaper than a GET for each. */
const LIST_SOURCES_FROM = 100;
/** The secret may have been stored long before the function was turned on, which is at most this long ago. */
const FIRST_START_MS = 10 * 60_000;

export interface DeliverOptions extends Omit<RoundOptions, "records"> {
  readonly client: KubeClient;
  readonly namespace: string | undefined;
  configuration(): Promise<Configuration>;
}

/**
 * One invocation. It reads every record, whatever the event was about: a group of failures, a claim and a rate limit
 * all span records.
 */
export async function deliver(options: DeliverOptions): Promise<void> {
  const { client, namespace, signal } = options;
  const store = new Store();
  const records = new Records(client, store, signal);
  const stopping = sharedAbortController();
  const deadline = setTimeout(() => stopping.abort(), WORK_MS);
  const configuration = async (): Promise<Configuration> => {
    const { destinations, changedAt } = await options.configuration();
    const isFirstStart = records.all().every(({ notified }) => notified === undefined);
    return { destinations, changedAt: isFirstStart ? Math.max(changedAt, Date.now() - FIRST_START_MS) : changedAt };
  };
  const notifier = new Notifier({ ...options, records, configuration, stopping: stopping.signal });
  const read = { query: { namespace } };

  try {
    /** Whoever set these times is waiting for them already. */
    let theirs: Set<number> | undefined;
    while (!stopping.signal.aborted && !signal.aborted) {
      await fill(client, store.table(FLEET_ROLLOUT), read, { signal });
      if (records.all().filter(hasWork).length >= LIST_SOURCES_FROM) {
        for (const model of [GIT_REPO, HELM_OP]) await fill(client, store.table(model), read, { signal });
      }
      theirs ??= new Set(records.all().flatMap(waitsOf));
      const results = await Promise.allSettled([notifier.route()]);
      results.push(...(await Promise.allSettled([...notifier.dueTimes().keys()].map((name) => notifier.send(name)))));
      for (const result of results) if (result.status === "rejected") throw result.reason;

      const ours = new Set(
        records
          .all()
          .flatMap(waitsOf)
          .filter((at) => !theirs?.has(at)),
      );
      const waitMs = Math.min(...[...notifier.dueTimes().values()].filter((at) => ours.has(at))) - Date.now();
      if (waitMs <= 0 || waitMs > MAX_WAIT_MS) return;
      await pause(waitMs, stopping.signal);
    }
  } finally {
    clearTimeout(deadline);
  }
}

function waitsOf(record: FleetRollout): number[] {
  return notifiedOf(record).destinations.flatMap(({ owed }) => owed?.notBefore ?? []);
}
