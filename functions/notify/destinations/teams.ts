import * as z from "zod";
import type { JsonObject } from "../../lib/json.ts";
import type { ChatMessage, Detail } from "../chat/message.ts";
import { chat, chatKeys } from "../chat/provider.ts";
import { accepted, exchange, type Meanings, statusText } from "../http.ts";

const WRONG_ADDRESS = ["unavailable", "copy the workflow's whole address, and let anyone trigger it"] as const;
const MEANINGS: Meanings = {
  400: ["refused", "Teams found the message invalid, or the workflow is turned off"],
  401: WRONG_ADDRESS,
  403: WRONG_ADDRESS,
  404: ["unavailable", "the workflow no longer exists"],
};

const COLORS = new Map([
  ["failed", "Attention"],
  ["degraded", "Attention"],
  ["blocked", "Warning"],
  ["troubled", "Warning"],
  ["silent", "Warning"],
  ["deleted", "Warning"],
  ["resolved", "Good"],
  ["restored", "Good"],
  ["live", "Good"],
  ["recovered", "Good"],
]);

/** Microsoft Teams, through the address of a workflow that posts an Adaptive Card to a channel. */
export const teams = z.strictObject({ ...chatKeys, type: z.literal("teams") }).transform((keys) => {
  const provider = chat(keys, async (message, signal) => {
    const attachments = [{ contentType: "application/vnd.microsoft.card.adaptive", content: cardOf(message) }];
    const answer = await exchange({ url: keys.url, body: JSON.stringify({ type: "message", attachments }) }, signal);
    return `${statusText(accepted(answer, MEANINGS))}; the workflow has started, so see that the channel shows the message`;
  });
  return { ...keys, provider };
});

function cardOf({ who, subject, cause, next, details, others }: ChatMessage): JsonObject {
  const paragraph = (text: string | undefined): JsonObject[] => (text ? [line(run(text))] : []);
  return {
    type: "AdaptiveCard",
    version: "1.4",
    msteams: { width: "Full" },
    body: [
      line({ ...run(`${who}: ${subject}`), weight: "Bolder", size: "Medium", color: COLORS.get(subject) ?? "Default" }),
      ...paragraph(cause),
      ...paragraph(next),
      ...details.map(detailLine),
      ...paragraph(others),
    ],
  };
}

function detailLine({ kind, name, page, commit, facts }: Detail): JsonObject {
  return line(
    run(`${kind} `),
    { ...run(name, page), weight: "Bolder" },
    ...(commit ? [run(" "), run(commit.label, commit.url)] : []),
    ...(facts ? [{ ...run(` ${facts}`), isSubtle: true }] : []),
  );
}

function line(...inlines: readonly JsonObject[]): JsonObject {
  return { type: "RichTextBlock", inlines };
}

/** Unlike a TextBlock, a TextRun has no Markdown, so others' text makes no link in it. */
function run(text: string, url?: string): JsonObject {
  return { type: "TextRun", text, ...(url && { selectAction: { type: "Action.OpenUrl", url } }) };
}
