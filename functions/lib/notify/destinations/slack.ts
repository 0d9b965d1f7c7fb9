import * as z from "zod";
import type { Transition } from "../../../../events/record.ts";
import type { Notice, Provider } from "../destination.ts";
import { address, common } from "../fields.ts";
import { accepted, exchange, type Meanings, statusText } from "../http.ts";
import { causeKey, isTrouble, type Message, messageOf, outcomeBefore, subjectOf } from "./slack-message.ts";

const MEANINGS: Meanings = {
  400: ["refused", "Slack found the message invalid"],
  403: ["unavailable", "the webhook may not post to its channel, or was revoked"],
  404: ["unavailable", "the webhook or its channel no longer exists"],
  410: ["unavailable", "the channel is archived"],
};

/** A commit that changed nothing is no news, unless it is a rollback or ends a trouble. */
function isNews(notice: Notice): boolean {
  const { transition } = notice;
  const before = outcomeBefore(notice);
  if (transition.rollback) return true;
  if (!isTrouble(transition)) return !transition.unchanged || isTrouble(before);
  return !(before && isSameTrouble(before, transition));
}

/** A later commit has inherited the trouble that we have told of. */
function isSameTrouble(before: Transition, now: Transition): boolean {
  const isInherited = now.status.revision !== before.status.revision && now.status.warnings[0]?.predatesRevision;
  return isTrouble(before) && isInherited === true && causeKey(before) === causeKey(now);
}

export const slack = z.strictObject({ ...common, type: z.literal("slack"), url: address }).transform((keys) => {
  const post = async (message: Message, signal: AbortSignal): Promise<string> =>
    statusText(accepted(await exchange({ url: keys.url, body: JSON.stringify(message) }, signal), MEANINGS));
  const provider: Provider = {
    events: ["live", "failed", "blocked", "suspended", "degraded", "recovered"],
    wants: isNews,
    pace: { gapMs: 1000, burst: 0 },
    grouping: { waitMs: 8000, keyOf: (notice) => `${subjectOf(notice)} ${causeKey(notice.transition)}` },
    send: async (notices, signal) => void (await post(messageOf(notices), signal)),
    test: (signal) => post({ text: "This is a test message from fleet-status." }, signal),
  };
  return { ...keys, provider };
});
