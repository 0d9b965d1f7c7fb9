import type { Observation } from "../../events/record.ts";
import { abridgedFollowed, abridgedTimers } from "../lib/record/abridge.ts";
import type { Look } from "./look.ts";

/** What we know after one more look. `watched`: nothing went unseen since the last, so what differs happened now. */
export function observe(last: Observation | undefined, look: Look, watched: boolean, now: number): Observation {
  const { uid, kind, namespace = "", name } = look.source;
  const { revision, verdict, health, liveElsewhere } = look.status;
  const before = last?.uid === uid && last.revision === revision ? last : undefined;
  const stands = before?.verdict === verdict && before.health === health;
  return {
    uid,
    source: { kind, namespace, name },
    at: now,
    revision,
    verdict,
    health,
    liveElsewhere,
    wantedAt: before || !watched ? before?.wantedAt : now,
    since: stands ? before.since : now,
    sawChange: stands ? before.sawChange : watched,
    timers: look.memory.timers,
    followed: look.memory,
    setback: look.setback ?? null,
  };
}

/** As much of it as an event can carry. */
export function abridged(observed: Observation): Observation {
  const { timers, followed } = observed;
  return { ...observed, timers: abridgedTimers(timers), followed: followed && abridgedFollowed(followed) };
}
