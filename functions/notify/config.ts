import { createHmac } from "node:crypto";
import { FAILSAFE_SCHEMA, loadAll, mergeTag, nullCoreTag, YAMLException } from "js-yaml";
import * as z from "zod";
import { MAX_DESTINATIONS } from "../../events/notification.ts";
import { describeIssue, Problem } from "../lib/errors.ts";
import { valueAt } from "../lib/json.ts";
import { matches } from "../lib/kube/selector.ts";
import type { Destination, Notice } from "./destination.ts";
import { eventbridge } from "./destinations/eventbridge.ts";
import { gitea } from "./destinations/gitea.ts";
import { github } from "./destinations/github.ts";
import { gitlab } from "./destinations/gitlab.ts";
import { slack } from "./destinations/slack.ts";
import { teams } from "./destinations/teams.ts";
import { webhook } from "./destinations/webhook.ts";

const SEAL_CHARS = 11;

/** What comes along when YAML is copied from a page, and is hard to see. */
const STRAYS = [
  [/^ *\t/m, "a tab in its indentation"],
  [/\u00a0/, "a no-break space"],
  [/^```/m, "a Markdown fence"],
] as const;

const destinationSchema = z
  .discriminatedUnion("type", [webhook, slack, teams, github, gitea, gitlab, eventbridge])
  .transform(
    ({ name, type, workspaces, selector = [], provider, events = provider.events }): Omit<Destination, "seal"> => {
      const selects: Destination["selects"] = (namespace, labels) =>
        (workspaces?.includes(namespace) ?? true) && (labels ? matches(selector, labels) : selector.length === 0);
      const wants = (notice: Notice): boolean =>
        events.includes(notice.transition.type) &&
        selects(notice.transition.status.namespace, notice.labels) &&
        (provider.wants?.(notice) ?? true);
      return { ...provider, name, type, workspaces, selects, wants };
    },
  );

const fileSchema = z.strictObject({
  version: z.literal("1", "this release reads version 1 only").optional(),
  destinations: z
    .array(destinationSchema)
    .max(MAX_DESTINATIONS)
    .superRefine((all, context) => {
      const index = all.findIndex(({ name }, at) => all.findIndex((one) => one.name === name) < at);
      if (index >= 0) context.addIssue({ code: "custom", path: [index, "name"], message: "an earlier one has it" });
    }),
});

/** Reads the file of destinations. `origin` names it in errors, which quote none of its secrets. */
export function parseDestinations(origin: string, source: string): Destination[] {
  const refuse = (cause: string): never => {
    throw new Problem(`cannot use the destinations in ${origin}: ${cause}`);
  };
  let documents: unknown[] = [];
  try {
    // Every scalar but null is text, so that a name such as 2024 or a token of digits stays as it is written.
    documents = loadAll(source, { schema: FAILSAFE_SCHEMA.withTags(mergeTag, nullCoreTag) }).filter(Boolean);
  } catch (error) {
    // A YAML error quotes the lines around it, so only its place is kept.
    const { mark, reason = "" } = error instanceof YAMLException ? error : {};
    const fault = /^duplicate/.test(reason) ? "a key is repeated" : "invalid YAML";
    const stray = STRAYS.find(([pattern]) => pattern.test(source))?.[1];
    refuse(`${fault}${mark ? ` near line ${mark.line + 1}` : ""}${stray ? `; it has ${stray}` : ""}`);
  }
  if (documents.length > 1) refuse("it has several YAML documents; put every destination in one list");
  const parsed = fileSchema.safeParse(documents[0] ?? {}, { error: wordingOf });
  if (parsed.success) {
    const entries = valueAt(documents[0], ["destinations"]) as readonly unknown[];
    return parsed.data.destinations.map((one, index) => ({ ...one, seal: sealWith(JSON.stringify(entries[index])) }));
  }
  // A mistyped key also leaves the right one missing, and says more.
  parsed.error.issues.sort((a, b) => Number(b.code === "unrecognized_keys") - Number(a.code === "unrecognized_keys"));
  return refuse(describeIssue(parsed.error));
}

/** The key is the destination's whole entry, which holds its secrets. */
function sealWith(key: string): Destination["seal"] {
  return (text) => createHmac("sha256", key).update(text).digest("base64url").slice(0, SEAL_CHARS);
}

function wordingOf(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type") {
    const expected = { array: "a list", object: "a map of keys" }[issue.expected as string] ?? "text";
    return issue.input === undefined
      ? "it is missing"
      : issue.input === null
        ? "it has no value"
        : `expected ${expected}`;
  }
  if (issue.code === "invalid_union" && Array.isArray(issue.options)) return `give one of ${issue.options.join(", ")}`;
  if (issue.code !== "unrecognized_keys") return undefined;
  // Where the space after a colon is missing, the value is part of the key.
  const [, word, rest] = /^([A-Za-z_-]{1,16}(?=:|$))?(.*)/s.exec(issue.keys[0] ?? "") ?? [];
  if (!word) return "it has a value without a key";
  return rest ? `put a space after "${word}:"` : `unknown key "${word}"`;
}
