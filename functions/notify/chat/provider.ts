import * as z from "zod";
import { INCIDENT_EVENTS, isOutcome, isSetback, lastOutcome, type Transition } from "../../../events/record.ts";
import type { NonEmpty } from "../../lib/collections.ts";
import { aboutRollout, type Notice, type Provider, type RolloutNotice } from "../destination.ts";
import { address, common, link } from "../fields.ts";
import { laterNotices } from "../wording.ts";
import { incidentKey, incidentMessage, isCurrentNews } from "./incidents.ts";
import { type ChatMessage, testMessage } from "./message.ts";
import { causeKey, isRoutine, rolloutMessage, subjectOf } from "./rollouts.ts";

export const chatKeys = {
  ...common,
  url: address,
  link: link.optional(),
  problemsOnly: z.stringbool("give true or false").default(false),
};

/** What a chat service is told, and when. The service itself only posts a message, and returns its answer. */
export function chat(
  keys: z.output<z.ZodObject<typeof chatKeys>>,
  post: (message: ChatMessage, signal: AbortSignal) => Promise<string>,
): Provider {
  const { workspaces, selector, events, problemsOnly } = keys;
  const hearsClusters = !selector?.length && (events?.includes("cluster-troubled") ?? true);
  /** A source that only waits for silent clusters adds nothing to their own message, unless that ends its incident. */
  const isHeard = ({ setback, incident, status }: Transition): boolean =>
    setback !== "absence" ||
    incident !== undefined ||
    !hearsClusters ||
    status.behind.some(({ namespace }) => workspaces && !workspaces.includes(namespace));
  const heard = (any: Notice): RolloutNotice | undefined => {
    const notice = aboutRollout(any);
    return notice && { ...notice, earlier: notice.earlier.filter(isHeard), later: notice.later.filter(isHeard) };
  };
  const isWanted = (notice: RolloutNotice): boolean =>
    isHeard(notice.transition) && isNews(notice) && !(problemsOnly && isRoutine(notice));
  // People want to know how things stand, so after an outage only the last outcome is posted.
  const isOutdated = (notice: RolloutNotice): boolean =>
    isOutcome(notice.transition)
      ? laterNotices(notice).some((one) => isOutcome(one.transition) && isWanted(one))
      : notice.later.length > 0;
  return {
    events: ["live", "failed", "blocked", "suspended", "degraded", "recovered", ...INCIDENT_EVENTS],
    wants(any) {
      const notice = heard(any);
      return notice ? isWanted(notice) && !isOutdated(notice) : isCurrentNews(any);
    },
    pace: { gapMs: 1000, burst: 0 },
    grouping: {
      waitMs: 8000,
      keyOf(any) {
        const notice = heard(any);
        return notice ? `${subjectOf(notice)} ${causeKey(notice.transition)}` : incidentKey(any);
      },
    },
    async send(notices, signal) {
      const rollouts = notices.flatMap((any) => heard(any) ?? []) as NonEmpty<RolloutNotice>;
      await post(rollouts[0] ? rolloutMessage(rollouts, keys.link) : incidentMessage(notices, keys.link), signal);
    },
    test: (signal) => post(testMessage(keys.link), signal),
  };
}

/** An outcome that only repeats the last one is no news, unless it is a rollback or nobody was told of that trouble. */
function isNews({ transition, earlier }: RolloutNotice): boolean {
  const before = lastOutcome(earlier);
  if (transition.rollback || !before || (before.initial && isSetback(before))) return true;
  return !transition.unchanged && !isInherited(before, transition);
}

/** A later commit has inherited the trouble of the one before. */
function isInherited(before: Transition, now: Transition): boolean {
  const predates = now.status.revision !== before.status.revision && now.status.warnings[0]?.predatesRevision;
  return isSetback(before) && isSetback(now) && predates === true && causeKey(before) === causeKey(now);
}
