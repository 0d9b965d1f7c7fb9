import * as z from "zod";
import { type Path, valueAt } from "../json.ts";
import { listOf, metadata, text, time } from "../kube/fields.ts";
import { latest } from "./message.ts";

/** Metadata with the times that the API server keeps. Unlike an agent's, they all come from one clock. */
export const timedMetadata = metadata.extend({
  generation: z.int().nullish(),
  creationTimestamp: text,
  finalizers: listOf(text),
  // Unchecked, since it is large and seldom read.
  managedFields: z.custom<unknown[]>(Array.isArray).nullish(),
});

type TimedMetadata = z.output<typeof timedMetadata>;

function lastWrite({ managedFields }: TimedMetadata, counts: (entry: unknown) => boolean): number | undefined {
  return latest((managedFields ?? []).filter(counts).map((entry) => time.safeParse(valueAt(entry, ["time"])).data));
}

/** When anything but its status was last written. Undefined for an object that was saved without managedFields. */
export function editedAt(object: TimedMetadata): number | undefined {
  return lastWrite(object, (entry) => !valueAt(entry, ["subresource"]));
}

/** When the manager of this field last wrote anything. The field is no newer than that. */
export function writtenAt(object: TimedMetadata, path: Path): number | undefined {
  return lastWrite(object, (entry) => valueAt(entry, ["fieldsV1", ...path.map((key) => `f:${key}`)]) !== undefined);
}

export function createdAt(object: TimedMetadata): number | undefined {
  return time.parse(object.creationTimestamp);
}

export interface Deletion {
  readonly since: number | undefined;
  readonly finalizers: readonly string[];
}

export function deletionOf({ deletionTimestamp, finalizers }: TimedMetadata): Deletion | undefined {
  return deletionTimestamp === "" ? undefined : { since: time.parse(deletionTimestamp), finalizers };
}

const UNIT_MS: Readonly<Record<string, number>> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const DURATION = /^(?:\d+(?:\.\d+)?(?:d|h|ms|m|s))+$/;

/** Go's form, such as `1h30m0s`, with days too, in milliseconds. Zero for anything else. */
export const duration = text.transform((value) =>
  value.length < 64 && DURATION.test(value)
    ? [...value.matchAll(/([\d.]+)([a-z]+)/g)].reduce(
        (total, [, amount, unit = ""]) => total + Number(amount) * (UNIT_MS[unit] ?? 0),
        0,
      )
    : 0,
);
