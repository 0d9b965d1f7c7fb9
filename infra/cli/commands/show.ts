import type { Scope } from "../../../events/scope.ts";
import type { Reader } from "../../../functions/lib/pass/reader.ts";
import { SavedObjects } from "../../saved/saved-objects.ts";
import { gather } from "../../show/gather.ts";
import { latestTimeIn, pictureOf } from "../../show/picture.ts";
import { SHOW_VIEWS } from "../../show/views.ts";
import { sharedAbortController } from "../../timing.ts";
import { connect } from "../connect.ts";
import type { ClusterFlags, FileFlags, OutputFlags } from "../flags.ts";
import { pictureText } from "../output/picture-text.ts";
import { jsonText, styleOf, wrapped } from "../output/terminal.ts";

interface ShowFlags extends ClusterFlags, FileFlags, OutputFlags {
  readonly checkInInterval: number;
  readonly asOf?: number;
}

async function readerFor(flags: ShowFlags): Promise<Reader> {
  if (flags.filename) return new SavedObjects(SHOW_VIEWS).load(flags.filename);
  const { signal } = sharedAbortController();
  return (await connect(flags, signal)).reader({ signal });
}

export async function show(repo: Scope, flags: ShowFlags): Promise<void> {
  const reader = await readerFor(flags);
  const objects = await gather(reader, { ...repo, namespace: flags.namespace });
  // Against the clock, every agent in last week's dump would look silent.
  const savedAt = reader.live || flags.asOf ? undefined : latestTimeIn(objects);
  const picture = pictureOf(objects, { asOf: flags.asOf ?? savedAt ?? Date.now(), checkInMs: flags.checkInInterval });
  if (flags.output === "json") return void process.stdout.write(jsonText(picture));

  const style = styleOf(process.stdout);
  const note = `Check-ins are as of ${picture.asOf.replace(".000", "")}, the latest time in the input. If it was saved later, pass --as-of.`;
  const footer = savedAt === undefined ? "" : `\n${wrapped(note, 0, style).join("\n")}\n`;
  process.stdout.write(pictureText(picture, style) + footer);
}
