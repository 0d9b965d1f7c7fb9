import { gapAfter } from "../../../functions/lib/evidence/confirm.ts";
import type { HealthReader } from "../../../functions/lib/evidence/reader.ts";
import { healthReads } from "../../../functions/lib/evidence/reads.ts";
import { FLEET_CONFIG } from "../../../functions/lib/fleet/fleet-config.ts";
import { BUNDLE_DEPLOYMENT, CLUSTER } from "../../../functions/lib/fleet/kinds.ts";
import type { Source } from "../../../functions/lib/fleet/source.ts";
import { isCurrent } from "../../../functions/lib/judge/by-record.ts";
import { someOf } from "../../../functions/lib/judge/causes.ts";
import { judge } from "../../../functions/lib/judge/judge.ts";
import { sourcesIn, subjectOf, type Tables } from "../../../functions/lib/judge/subject.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { FLEET_ROLLOUT, statusOf } from "../../../functions/lib/record/fleet-rollout.ts";
import { msOf } from "../../../functions/lib/record/time.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { pause } from "../../../functions/lib/timing.ts";
import { recordedAt } from "../../../functions/notify/ledger.ts";
import { unverifiedQueues } from "../../../functions/notify/queue.ts";
import { counted } from "../output/terminal.ts";
import { type Check, failed, ok } from "./check.ts";

export const RECORDS = "records";
/** What a function may take to write a record that is due. */
const CATCH_UP_MS = 5000;
/** Counts are written once a minute, or later after a burst of news. */
const DETAILS_MS = 5 * 60_000;
const LATE_MS = 10 * 60_000;

/** All that a record's basis is made of. That needs no deployments, so it is quick, and a team may read it. */
async function readBasis(reader: HealthReader, namespace: string | undefined): Promise<Store> {
  const store = new Store();
  const unread = [BUNDLE_DEPLOYMENT, CLUSTER, FLEET_CONFIG];
  const reads = healthReads(namespace).filter(({ model }) => !unread.some((one) => one === model));
  await reader.inOrder(
    store,
    reads.map((read) => ({ ...read, optional: read.optional && read.model !== FLEET_ROLLOUT })),
  );
  store.table(BUNDLE_DEPLOYMENT).markUnavailable("they were not read");
  return store;
}

function staleIn(store: Tables, serves: (namespace: string | undefined) => boolean): Source[] {
  const now = Date.now();
  return sourcesIn(store).filter((source) => {
    const [record, judgement] = [statusOf(store, source), judge(undefined, store, subjectOf(source.kind, source), now)];
    if (!judgement || source.deleting || !serves(source.namespace) || isCurrent(record, judgement.rollout))
      return false;
    const { revision, health } = judgement.status;
    // A new revision and the end of `liveRevision` are written at once.
    const lacksNews = record?.revision !== revision || (record.liveRevision !== undefined && health === "progressing");
    return lacksNews || msOf(record?.updatedAt) < now - DETAILS_MS;
  });
}

/** `serves` says which workspaces should have records, and `next` what to do where they lag. */
export async function checkRecords(
  reader: HealthReader,
  namespace: string | undefined,
  { serves, next }: { serves(namespace: string | undefined): boolean; readonly next: string },
  signal: AbortSignal,
): Promise<Check[]> {
  let store = await readBasis(reader, namespace);
  let stale = staleIn(store, serves);
  if (stale.length > 0) {
    // Only a record that was not written meanwhile is behind, and not one whose source is busy.
    const versions = new Map(stale.map((source) => [source.uid, statusOf(store, source)?.updatedAt]));
    await pause(
      CATCH_UP_MS +
        gapAfter(
          store,
          stale.map((source) => subjectOf(source.kind, source)),
        ),
      signal,
    );
    store = await readBasis(reader, namespace);
    stale = staleIn(store, serves).filter(
      (source) => versions.has(source.uid) && versions.get(source.uid) === statusOf(store, source)?.updatedAt,
    );
  }
  const total = counted(sourcesIn(store).filter((source) => serves(source.namespace)).length, "source");
  const names = someOf(stale.map((source) => `${source.kind} ${refKey(source)}`));
  const late = [...unverifiedQueues(store.table(FLEET_ROLLOUT).all())].filter(([, { debts }]) =>
    debts.some(({ record, owed }) => recordedAt(record, owed.sequence) < Date.now() - LATE_MS),
  );
  return [
    stale.length > 0
      ? failed(RECORDS, `missing or out of date for ${stale.length} of ${total}: ${names}`, next)
      : ok(RECORDS, `current for ${total}`),
    ...late.map(([name]) =>
      failed(
        `destination ${name}`,
        "it has been owed a notification for over ten minutes",
        "Give the file of destinations to fleet-status notify, to see what it answers.",
      ),
    ),
  ];
}
