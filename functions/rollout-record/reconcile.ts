import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { overlaps } from "../../events/scope.ts";
import { messageOf, Problem } from "../lib/errors.ts";
import { confirm, hasChildren } from "../lib/evidence/confirm.ts";
import { HealthReader } from "../lib/evidence/reader.ts";
import { BUNDLE_DEPLOYMENT } from "../lib/fleet/kinds.ts";
import { SOURCE_MODELS, type Subject, subjectOf } from "../lib/judge/subject.ts";
import { isFailure } from "../lib/kube/api-error.ts";
import { resourceName } from "../lib/kube/kind.ts";
import { type Look, lookOf, type RecordJob } from "../lib/reconcile/record-slice.ts";
import type { Entry, Outcome, Requeue, SliceReport } from "../lib/reconcile/report.ts";
import { FLEET_ROLLOUT, type FleetRollout, recordAt, recordName } from "../lib/record/fleet-rollout.ts";
import { fill } from "../lib/store/listing.ts";
import { Store } from "../lib/store/store.ts";
import { compute } from "./compute.ts";
import { judgeWith, type Knowledge, readRecord, startIn } from "./read.ts";
import { changesTo, isWritable, write } from "./write.ts";

export const NAME = "rollout-record";

const CONCURRENT_WRITES = 8;
const MAX_CONFLICTS = 3;

interface Context extends Omit<RecordJob, "observed">, Pick<Knowledge, "observed"> {
  readonly reader: HealthReader;
}

/**
 * A record is always read before the objects that it is judged from, and written under its lock. So whoever writes has
 * seen objects no older than the last writer did, and no entry is repeated or reordered, however late or often we run.
 */
export async function reconcile(job: RecordJob): Promise<SliceReport> {
  const { client, scope, signal, view } = job;
  // A view has all that was observed, and an event only what fits.
  const observed = new Map((view ? [view.observed] : job.observed)?.map((one) => [one.uid, one]));
  const context: Context = { ...job, observed, reader: new HealthReader(client, signal) };
  const { namespace, kind, name } = scope;
  if (namespace === undefined || name === undefined || kind === undefined) return reconcileAll(context);
  if (!SOURCE_MODELS.some((model) => model.kind === kind)) return reportOf([]);

  const subject = { kind, namespace, name };
  const record = view ? view.record : await readRecord(client, subject, signal);
  const look = (view && startIn(view)) ?? (await confirmedLook(subject, record, context));
  return reportOf(look ? [await mend(subject, record, look, context)] : []);
}

/** A listing reads the kinds in the order that confirms a verdict. */
async function reconcileAll(context: Context): Promise<SliceReport> {
  const { client, reader, scope, signal, observed } = context;
  const { namespace } = scope;
  const records = new Store();
  await fill(client, records.table(FLEET_ROLLOUT), { query: { namespace } }, { signal });
  const [store, oldFleet] = await Promise.all([reader.fleet(namespace ? [namespace] : []), reader.oldFleet()]);

  const sources = SOURCE_MODELS.flatMap((model) => store.table(model).all()).filter(
    (source) => overlaps(scope, source) && (observed.size === 0 || observed.has(source.uid)),
  );
  const one = async (source: (typeof sources)[number]): Promise<Entry | undefined> => {
    const [subject, record] = [subjectOf(source.kind, source), recordAt(records, source)];
    const judgement = judgeWith({ record, observed, oldFleet }, store, subject);
    const look = hasChildren(judgement)
      ? await confirmedLook(subject, record, context)
      : judgement && lookOf(judgement);
    return mend(subject, record, look, context);
  };
  return reportOf(await pMap(sources, one, { concurrency: CONCURRENT_WRITES }));
}

function reportOf(entries: readonly (Entry | undefined)[]): SliceReport {
  return { slice: NAME, checked: entries.length, entries: entries.filter((entry) => entry !== undefined) };
}

async function confirmedLook(
  subject: Subject,
  record: FleetRollout | undefined,
  { reader, observed, view, notOlderThan }: Context,
): Promise<Look | undefined> {
  const knowledge = { record, observed, oldFleet: await reader.oldFleet() };
  const judgement = await confirm(reader, subject, (store) => judgeWith(knowledge, store, subject), {
    watched: view?.store,
    notOlderThan: notOlderThan?.[resourceName(BUNDLE_DEPLOYMENT)],
  });
  return judgement && lookOf(judgement);
}

/** Writes the record if that is due. Returns nothing where it is right, or is going. Never rejects. */
async function mend(
  subject: Subject,
  firstRecord: FleetRollout | undefined,
  firstLook: Look | undefined,
  context: Context,
): Promise<Entry | undefined> {
  const { client, signal, dryRun, observed, onWrite, onStored } = context;
  const target = { slice: NAME, kind: FLEET_ROLLOUT.kind, namespace: subject.namespace, name: recordName(subject) };
  const entry = (outcome: Outcome, requeue?: Requeue): Entry => ({
    scope: subject,
    requeue,
    result: { ...target, ...outcome },
  });

  let [record, look] = [firstRecord, firstLook];
  try {
    for (let conflicts = 0; look && isWritable(look.source, record); conflicts++) {
      const { source } = look;
      if (record?.later) return entry({ outcome: "held", changes: [], reason: `${record.problem}; upgrade` });
      if (source.problem)
        return entry({ outcome: "failed", changes: [], reason: `its source is malformed: ${source.problem}` });

      const now = Date.now();
      const plan = compute(record, look, observed.get(source.uid), now);
      if (plan.writeAt === Number.POSITIVE_INFINITY) return undefined;
      const changes = changesTo(record, plan.next);
      if (plan.writeAt > now)
        return entry({ outcome: "held", changes, reason: "it was written a moment ago, and this can wait" });
      if (dryRun || signal.aborted) return entry({ outcome: "drifted", changes });
      if (conflicts > MAX_CONFLICTS) return entry({ outcome: "held", changes, reason: "it keeps changing" }, "recheck");

      const stored = await write(client, source, record, plan).catch((error: unknown) => {
        if (!isFailure(error, "conflict", "gone")) throw error;
      });
      if (stored) {
        const patched = entry({ outcome: "patched", changes });
        onStored?.(stored);
        if (stored.problem)
          throw new Problem(
            `the server stored other values than we sent (${stored.problem}); check its CRD and mutating webhooks`,
          );
        onWrite?.(patched);
        return patched;
      }

      const earlier = record?.status;
      record = await readRecord(client, subject, signal);
      // Where only `notified` has changed, our look is still the latest.
      if (!earlier || !isDeepStrictEqual(earlier, record?.status)) look = await confirmedLook(subject, record, context);
    }
    return undefined;
  } catch (error) {
    return entry(
      { outcome: "failed", changes: [], reason: messageOf(error) },
      isFailure(error, "refused") ? undefined : "retry",
    );
  }
}
