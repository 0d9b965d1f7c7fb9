import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { WORKSPACE } from "../../events/record.ts";
import { overlaps, scopeKey } from "../../events/scope.ts";
import { messageOf, Problem } from "../lib/errors.ts";
import { confirm, hasChildren } from "../lib/evidence/confirm.ts";
import { HealthReader } from "../lib/evidence/reader.ts";
import { BUNDLE_DEPLOYMENT } from "../lib/fleet/kinds.ts";
import type { Judgement } from "../lib/judge/judge.ts";
import { SOURCE_MODELS, type Subject, sourcesIn, subjectOf, type Tables } from "../lib/judge/subject.ts";
import { isFailure } from "../lib/kube/api-error.ts";
import { resourceName } from "../lib/kube/kind.ts";
import { withRecords } from "../lib/reconcile/records.ts";
import type { Entry, Outcome, Requeue, SliceReport } from "../lib/reconcile/report.ts";
import type { Job } from "../lib/reconcile/slice.ts";
import { FLEET_ROLLOUT, type FleetRollout, recordAt, recordName } from "../lib/record/fleet-rollout.ts";
import { fill } from "../lib/store/listing.ts";
import { Store } from "../lib/store/store.ts";
import { type Look, lookOf, type View } from "./look.ts";
import { judgeWith, type Knowledge, provenIn, readRecord, startIn } from "./read.ts";
import { readSurvey, surveyIn, workspacesIn } from "./workspace/read.ts";
import { workspaceNamed } from "./workspace/survey.ts";
import { needOf } from "./write.ts";

export const NAME = "rollout-record";

const CONCURRENCY = { concurrency: 8 };
const MAX_CONFLICTS = 3;

export interface RecordJob extends Job {
  /** From a process that watches: the sources that have drifted, and its store. */
  readonly watcher?: {
    readonly views: readonly View[];
    readonly store: Tables;
    /** Called with a record as the server has it. */
    onStored(record: FleetRollout): void;
  };
}

interface Context extends Omit<RecordJob, "observed">, Omit<Knowledge, "record"> {
  readonly reader: HealthReader;
}

/** A source or workspace, and its record as it was before that was read. */
type Target = Pick<View, "subject" | "record">;
/** With neither, the source is gone. */
type Examined = Target & Pick<View, "look" | "survey">;

/**
 * A record is always read before the objects that it is judged from, and written under its lock. So whoever writes has
 * seen objects no older than the last writer did, and no entry is repeated or reordered, however late or often we run.
 */
export function reconcile(job: RecordJob): Promise<SliceReport> {
  return withRecords(NAME, job, async () => {
    const reader = new HealthReader(job.client, job.signal);
    // A view has all that was observed, and an event only what fits.
    const seen = job.watcher?.views.flatMap(({ observed }) => observed ?? []) ?? job.observed ?? [];
    const observed = new Map(seen.map((one) => [one.uid, one]));
    const context: Context = { ...job, reader, observed, oldFleet: await reader.oldFleet() };
    const examined = await examine(context);
    const checked = examined.filter(({ look, record }) => look ?? record).length;
    return { slice: NAME, checked, entries: await mendAll(examined, context) };
  });
}

async function examine(context: Context): Promise<Examined[]> {
  const { client, signal, watcher } = context;
  if (watcher) return examineViews(watcher.views, context);
  const { kind, namespace } = context.scope;
  if (kind === WORKSPACE && namespace !== undefined) {
    const subject = workspaceNamed(namespace);
    const record = await readRecord(client, subject, signal);
    return [
      {
        subject,
        record,
        look: undefined,
        survey: await readSurvey(context.reader, namespace, record, context.workspace),
      },
    ];
  }
  const subjects = namedIn(context);
  if (!subjects) return examineScope(context);
  const withRecord = async (subject: Subject): Promise<Target> => ({
    subject,
    record: await readRecord(client, subject, signal),
  });
  return confirmed(await pMap(subjects, withRecord, CONCURRENCY), context);
}

/** The sources that the job is about. Undefined where that is all in its scope. */
function namedIn({ scope, observed }: Context): Subject[] | undefined {
  const { namespace, kind, name } = scope;
  const isOne = namespace !== undefined && kind !== undefined && name !== undefined;
  const named = isOne ? [{ namespace, kind, name }] : [...observed.values()].flatMap(({ source }) => source ?? []);
  if (named.length === 0) return undefined;
  return named.filter((one) => overlaps(scope, one) && SOURCE_MODELS.some((model) => model.kind === one.kind));
}

async function examineViews(views: readonly View[], context: Context): Promise<Examined[]> {
  const [known, unknown]: [Examined[], Target[]] = [[], []];
  for (const view of views) {
    const proof = provenIn(view);
    const look = proof ? lookAt(judged(view, proof, context)) : startIn(view);
    if (look || view.survey) known.push({ ...view, look });
    else unknown.push(view);
  }
  return [...known, ...(await confirmed(unknown, context))];
}

/** A listing reads the kinds in the order that confirms a verdict. */
async function examineScope(context: Context): Promise<Examined[]> {
  const { client, reader, scope, signal } = context;
  const { namespace } = scope;
  const records = new Store();
  await fill(client, records.table(FLEET_ROLLOUT), { query: { namespace } }, { signal });
  const store = await reader.fleet(namespace ? [namespace] : []);

  const subjects = [
    ...sourcesIn(store).map((source) => subjectOf(source.kind, source)),
    ...workspacesIn(store),
    ...records
      .table(FLEET_ROLLOUT)
      .all()
      .flatMap(({ owners }) => owners as readonly Subject[]),
  ].filter((subject) => overlaps(scope, subject));
  const [examined, parents]: [Examined[], Target[]] = [[], []];
  for (const subject of new Map(subjects.map((one) => [scopeKey(one), one])).values()) {
    const target = { subject, record: recordAt(records, subject) };
    if (subject.kind === WORKSPACE) {
      examined.push({ ...target, look: undefined, survey: surveyIn(store, subject.namespace) });
      continue;
    }
    const judgement = judged(target, store, context);
    if (hasChildren(judgement)) parents.push(target);
    else examined.push({ ...target, look: lookAt(judgement) });
  }
  return [...examined, ...(await confirmed(parents, context))];
}

async function confirmed(targets: readonly Target[], context: Context): Promise<Examined[]> {
  const { reader, watcher, notOlderThan } = context;
  const records = new Map(targets.map(({ subject, record }) => [subject, record]));
  const confirmations = await confirm(
    reader,
    [...records.keys()],
    (store, subject) => judged({ subject, record: records.get(subject) }, store, context),
    { watched: watcher?.store, notOlderThan: notOlderThan?.[resourceName(BUNDLE_DEPLOYMENT)], records },
  );
  return targets.map((target) => ({ ...target, look: lookAt(confirmations.get(target.subject)?.judgement) }));
}

function judged({ subject, record }: Target, store: Tables, context: Context): Judgement | undefined {
  return judgeWith({ ...context, record }, store, subject);
}

function lookAt(judgement: Judgement | undefined): Look | undefined {
  return judgement && lookOf(judgement);
}

/** The sources whose records someone else has written meanwhile are read again together. Never rejects. */
async function mendAll(examined: readonly Examined[], context: Context, round = 0): Promise<Entry[]> {
  const [entries, overtaken]: [Entry[], Target[]] = [[], []];
  for (const one of await pMap(examined, (one) => mend(one, context, round), CONCURRENCY)) {
    if (one && "subject" in one) overtaken.push(one);
    else if (one) entries.push(one);
  }
  if (overtaken.length === 0) return entries;
  const rest = await confirmed(overtaken, context).then(
    (again) => mendAll(again, context, round + 1),
    (error: unknown) => overtaken.map(({ subject }) => failure(subject, error)),
  );
  return [...entries, ...rest];
}

function entryOf(subject: Subject, outcome: Outcome, requeue?: Requeue): Entry {
  const target = { slice: NAME, kind: FLEET_ROLLOUT.kind, namespace: subject.namespace, name: recordName(subject) };
  return { scope: subject, requeue, result: { ...target, ...outcome } };
}

function failure(subject: Subject, error: unknown): Entry {
  const requeue = isFailure(error, "refused") ? undefined : "retry";
  return entryOf(subject, { outcome: "failed", changes: [], reason: messageOf(error) }, requeue);
}

/**
 * Writes the record if that is due. Returns nothing where it is right, or is going, and a target where its source must
 * be read again. Never rejects.
 */
async function mend(first: Examined, context: Context, round: number): Promise<Entry | Target | undefined> {
  const { client, signal, dryRun, observed, onWrite, watcher } = context;
  const { subject, look, survey } = first;
  const entry = (outcome: Outcome, requeue?: Requeue): Entry => entryOf(subject, outcome, requeue);

  let { record } = first;
  try {
    for (let conflicts = round; ; conflicts++) {
      if (record?.later) return entry({ outcome: "held", changes: [], reason: `${record.problem}; upgrade` });
      if (look?.source.problem)
        return entry({ outcome: "failed", changes: [], reason: `its source is malformed: ${look.source.problem}` });

      const now = Date.now();
      const { write } = needOf({ subject, record, look, survey, observed: look && observed.get(look.source.uid) }, now);
      if (!write) return undefined;
      const { changes } = write;
      if (write.at > now)
        return entry({ outcome: "held", changes, reason: "it was written a moment ago, and this can wait" });
      if (dryRun || signal.aborted) return entry({ outcome: "drifted", changes });
      const changing = entry({ outcome: "held", changes, reason: "it keeps changing" }, "recheck");
      if (conflicts > MAX_CONFLICTS) return changing;

      try {
        const stored = await write.send(client);
        if (stored) watcher?.onStored(stored);
        if (stored?.problem && (look || survey))
          throw new Problem(
            `the server stored other values than we sent (${stored.problem}); check its CRD and mutating webhooks`,
          );
        const patched = entry({ outcome: "patched", changes });
        onWrite?.(patched);
        return patched;
      } catch (error) {
        if (!isFailure(error, "conflict", "gone")) throw error;
      }

      const earlier = record?.journal;
      record = await readRecord(client, subject, signal);
      // Where only `notified` has changed, our look is still the latest.
      if (earlier && isDeepStrictEqual(earlier, record?.journal)) continue;
      // A watcher compares again by itself, and usually finds that another replica has done the work.
      if (record) watcher?.onStored(record);
      return watcher || survey ? changing : { subject, record };
    }
  } catch (error) {
    return failure(subject, error);
  }
}
