import { isDeepStrictEqual } from "node:util";
import type { Memory } from "../../events/memory.ts";
import { latestOf, type Observation } from "../../events/record.ts";
import { type Judgement, judge } from "../lib/judge/judge.ts";
import type { OldFleet } from "../lib/judge/rules/doubts.ts";
import { type Subject, sourceOf, type Tables } from "../lib/judge/subject.ts";
import type { KubeClient } from "../lib/kube/client.ts";
import { isOlder, parseObject } from "../lib/kube/model.ts";
import { FLEET_ROLLOUT, type FleetRollout, memoryIn, recordName } from "../lib/record/fleet-rollout.ts";
import { msOf } from "../lib/record/time.ts";
import type { Look, View } from "./look.ts";
import { isRecent } from "./times.ts";

export async function readRecord(
  client: KubeClient,
  subject: Subject,
  signal: AbortSignal,
): Promise<FleetRollout | undefined> {
  const object = await client.get(FLEET_ROLLOUT, { namespace: subject.namespace, name: recordName(subject) }, signal);
  return object === undefined ? undefined : parseObject(FLEET_ROLLOUT, object);
}

/**
 * The start of a rollout needs no read: it claims nothing but the revision, which the source itself names. A source
 * that is newer than the recorded one cannot come from a lagging watch.
 */
export function startIn({ look, record }: View): Look | undefined {
  if (!look) return undefined;
  const { source, status, held } = look;
  const stored = record?.status;
  const [newest] = stored?.history ?? [];
  const starts =
    stored?.uid === source.uid &&
    isOlder(stored.resourceVersion, source.resourceVersion) &&
    status.revision !== (newest && latestOf(newest)) &&
    held?.revision !== status.revision &&
    [source.head, source.pin].includes(status.revision ?? " ") &&
    status.verdict === "progressing" &&
    status.health === "progressing";
  if (!starts) return undefined;
  // The watcher's own idea of what is live was never confirmed.
  const unconfirmed = { status: { ...status, lastLive: null }, held: held && { ...held, isLive: false } };
  return { ...look, setback: undefined, jobFailure: undefined, ...unconfirmed };
}

/** The objects that proved it live, unless the record has been rewritten since they were read. */
export function provenIn({ evidence, record }: View): Tables | undefined {
  return evidence && isDeepStrictEqual(evidence.record?.status, record?.status) ? evidence.store : undefined;
}

/** Whether a process that watches can write the record without asking the API server anything. */
export function needsNoRead(view: View): boolean {
  return (provenIn(view) ?? startIn(view)) !== undefined;
}

export interface Knowledge {
  readonly record: FleetRollout | undefined;
  readonly observed: ReadonlyMap<string, Observation>;
  readonly oldFleet: OldFleet | undefined;
}

/** Judges with what the record remembers. A watcher has seen more, so while its word is recent, it times the errors. */
export function judgeWith(
  { record, observed, oldFleet }: Knowledge,
  store: Tables,
  subject: Subject,
): Judgement | undefined {
  const [now, uid = ""] = [Date.now(), sourceOf(store, subject)?.uid];
  const stored = record?.status?.uid === uid ? record.status : undefined;
  const [remembered, seen] = [stored && memoryIn(stored), observed.get(uid)];
  if (!seen || !isRecent(seen, now)) return judge(remembered, store, subject, now, { oldFleet });

  const before: Memory = {
    ...(seen.followed ?? remembered),
    // The watcher's own was never confirmed.
    lastLive: remembered?.lastLive,
    revision: seen.revision ?? "",
    wantedAt: seen.wantedAt,
    timers: seen.timers,
  };
  // An observation holds only a few timers. If none of the watcher's has run out, none may here.
  const decided = seen.verdict === "failed" || seen.verdict === "live" || seen.liveElsewhere;
  const undecided = !decided && seen.at >= msOf(stored?.updatedAt);
  return judge(before, store, subject, now, { oldFleet, notBefore: undecided ? now : undefined });
}
