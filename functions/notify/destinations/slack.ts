import * as z from "zod";
import { isOutcome, isSetback, lastOutcome, type Transition } from "../../../events/record.ts";
import type { Notice, Provider } from "../destination.ts";
import { address, common } from "../fields.ts";
import { accepted, exchange, type Meanings, statusText } from "../http.ts";
import { laterNotices } from "../wording.ts";
import { causeKey, type Message, messageOf, subjectOf } from "./slack-message.ts";

const MEANINGS: Meanings = {
  400: ["refused", "Slack found the message invalid"],
  403: ["unavailable", "the webhook may not post to its channel, or was revoked"],
  404: ["unavailable", "the webhook or its channel no longer exists"],
  410: ["unavailable", "the channel is archived"],
};

/** An outcome that only repeats the last one is no news, unless it is a rollback or nobody was told of that trouble. */
function isNews({ transition, earlier }: Notice): boolean {
  const before = lastOutcome(earlier);
  if (transition.rollback || !before || (before.initial && isSetback(before))) return true;
  return !transition.unchanged && !isInherited(before, transition);
}

/** People want to know how things stand, so after an outage only the last outcome is posted. */
function isOutdated(notice: Notice): boolean {
  if (!isOutcome(notice.transition)) return notice.later.length > 0;
  return laterNotices(notice).some((one) => isOutcome(one.transition) && isNews(one));
}

/** A later commit has inherited the trouble of the one before. */
function isInherited(before: Transition, now: Transition): boolean {
  const predates = now.status.revision !== before.status.revision && now.status.warnings[0]?.predatesRevision;
  return isSetback(before) && isSetback(now) && predates === true && causeKey(before) === causeKey(now);
}

export const slack = z.strictObject({ ...common, type: z.literal("slack"), url: address }).transform((keys) => {
  const post = async (message: Message, signal: AbortSignal): Promise<string> =>
    statusText(accepted(await exchange({ url: keys.url, body: JSON.stringify(message) }, signal), MEANINGS));
  const provider: Provider = {
    events: ["live", "failed", "blocked", "suspended", "degraded", "recovered"],
    wants: (notice) => isNews(notice) && !isOutdated(notice),
    pace: { gapMs: 1000, burst: 0 },
    grouping: { waitMs: 8000, keyOf: (notice) => `${subjectOf(notice)} ${causeKey(notice.transition)}` },
    send: async (notices, signal) => void (await post(messageOf(notices), signal)),
    test: (signal) => post({ text: "This is a test message from fleet-status." }, signal),
  };
  return { ...keys, provider };
});
