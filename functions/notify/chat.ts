import * as z from "zod";
import { isOutcome, isSetback, lastOutcome, type Transition } from "../../events/record.ts";
import { type ChatMessage, causeKey, chatMessageOf, isRoutine, subjectOf, testMessage } from "./chat-message.ts";
import type { Notice, Provider } from "./destination.ts";
import { address, common, link } from "./fields.ts";
import { laterNotices } from "./wording.ts";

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
  const isWanted = (notice: Notice): boolean => isNews(notice) && !(keys.problemsOnly && isRoutine(notice));
  // People want to know how things stand, so after an outage only the last outcome is posted.
  const isOutdated = (notice: Notice): boolean =>
    isOutcome(notice.transition)
      ? laterNotices(notice).some((one) => isOutcome(one.transition) && isWanted(one))
      : notice.later.length > 0;
  return {
    events: ["live", "failed", "blocked", "suspended", "degraded", "recovered"],
    wants: (notice) => isWanted(notice) && !isOutdated(notice),
    pace: { gapMs: 1000, burst: 0 },
    grouping: { waitMs: 8000, keyOf: (notice) => `${subjectOf(notice)} ${causeKey(notice.transition)}` },
    send: async (notices, signal) => void (await post(chatMessageOf(notices, keys.link), signal)),
    test: (signal) => post(testMessage(keys.link), signal),
  };
}

/** An outcome that only repeats the last one is no news, unless it is a rollback or nobody was told of that trouble. */
function isNews({ transition, earlier }: Notice): boolean {
  const before = lastOutcome(earlier);
  if (transition.rollback || !before || (before.initial && isSetback(before))) return true;
  return !transition.unchanged && !isInherited(before, transition);
}

/** A later commit has inherited the trouble of the one before. */
function isInherited(before: Transition, now: Transition): boolean {
  const predates = now.status.revision !== before.status.revision && now.status.warnings[0]?.predatesRevision;
  return isSetback(before) && isSetback(now) && predates === true && causeKey(before) === causeKey(now);
}
