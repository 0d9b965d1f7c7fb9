import { GIT_REPO, HELM_OP } from "../lib/fleet/kinds.ts";
import type { Entry, SliceReport } from "../lib/reconcile/report.ts";
import type { Job } from "../lib/reconcile/slice.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../lib/record/fleet-rollout.ts";
import { fill } from "../lib/store/listing.ts";
import { Store } from "../lib/store/store.ts";
import { Watch } from "../lib/store/watch.ts";
import { pause, sharedAbortController } from "../lib/timing.ts";
import type { Count } from "./destination.ts";
import { hasWork, isInUse, notifiedOf } from "./ledger.ts";
import { type Configuration, Notifier } from "./notifier.ts";
import { Records } from "./records.ts";
import { destinationFailure, recordEntry, reportOf } from "./report.ts";

/** What is left after this stays owed, and the forwarder calls us again. */
const WORK_MS = 120_000;
/** Long enough for a chat message's group to fill. */
const MAX_WAIT_MS = 10_000;
/** From here on, one listing of the sources is cheaper than a GET for each. */
const LIST_SOURCES_FROM = 100;
/** A first invocation looks back this far at most, since the secret may be much older than the function. */
const FIRST_START_MS = 10 * 60_000;

/**
 * One invocation. It watches every record while it works, whatever the event was about: a group of failures, another
 * invocation's claim and a rate limit all span records.
 */
export async function reconcile(job: Job, read: () => Promise<Configuration>): Promise<SliceReport> {
  const { client, scope, signal, dryRun, log = () => {} } = job;
  const store = new Store();
  const dropped = new Map<string, Entry>();
  const count: Count = (name, outcome) => {
    if (outcome === "dropped") dropped.set(name, destinationFailure(name, "a notification was dropped"));
  };
  const records = new Records({ client, store, log, count, signal });
  const configuration = async (): Promise<Configuration> => {
    const isFirstStart = !isInUse(records.all());
    const { destinations, changedAt } = await read();
    return { destinations, changedAt: isFirstStart ? Math.max(changedAt, Date.now() - FIRST_START_MS) : changedAt };
  };
  const [stopping, stopped] = [sharedAbortController(), sharedAbortController()];
  const notifier = new Notifier({ records, log, count, signal, configuration, stopping: stopping.signal });
  const stop = (): void => stopping.abort();
  const deadline = setTimeout(stop, WORK_MS);
  signal.addEventListener("abort", stop);
  const query = { namespace: scope.namespace };

  try {
    const table = store.table(FLEET_ROLLOUT);
    await new Promise<void>((listed, onFailure) => {
      void store.listed([FLEET_ROLLOUT]).then(listed);
      void new Watch({ client, table, query, signal: stopped.signal, onFailure }).run();
    });
    const owing = records.all().filter(hasWork);
    if (owing.length >= LIST_SOURCES_FROM) {
      for (const model of [GIT_REPO, HELM_OP]) await fill(client, store.table(model), { query }, { signal });
    }
    // A dry run still proves that the secret can be read, and has no mistake.
    await (dryRun ? read() : deliver(notifier, records, stopping.signal));
    const entries = owing.map((before) => recordEntry(before, table.get(before), records.failureOf(before), dryRun));
    return reportOf(records.all(), [...entries, ...dropped.values()]);
  } finally {
    clearTimeout(deadline);
    signal.removeEventListener("abort", stop);
    stopped.abort();
  }
}

/** Sends what is due, and waits once for what it has put off itself, such as a chat message whose group may grow. */
async function deliver(notifier: Notifier, records: Records, stopping: AbortSignal): Promise<void> {
  const before = new Set(records.all().flatMap(waitsOf));
  await routeAndSend(notifier);
  const after = new Set(records.all().flatMap(waitsOf));
  const times = notifier.destinations.map((destination) => notifier.dueAt(destination));
  const dueAt = Math.min(...times.filter((at) => after.has(at) && !before.has(at)));
  if (dueAt > Date.now() + MAX_WAIT_MS) return;
  // A timer can fire a moment early.
  await pause(Math.max(dueAt - Date.now(), 0) + 5, stopping);
  await routeAndSend(notifier);
}

/** A failure is thrown only at the end, so that it stops no other destination. */
async function routeAndSend(notifier: Notifier): Promise<void> {
  const routing = await Promise.allSettled([notifier.route()]);
  const sending = await Promise.allSettled(notifier.destinations.map(({ name }) => notifier.send(name)));
  for (const result of [...routing, ...sending]) if (result.status === "rejected") throw result.reason;
}

function waitsOf(record: FleetRollout): number[] {
  return notifiedOf(record).destinations.flatMap(({ owed }) => owed?.notBefore ?? []);
}
