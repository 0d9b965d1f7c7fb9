import type * as z from "zod";
import { isObject, type Json } from "../json.ts";
import { count, stored, struct } from "../kube/fields.ts";

export const RESOURCE_COUNTERS = [
  "ready",
  "desiredReady",
  "waitApplied",
  "modified",
  "orphaned",
  "missing",
  "unknown",
  "notReady",
] as const;

export const SUMMARY_COUNTERS = [
  "ready",
  "desiredReady",
  "notReady",
  "waitApplied",
  "errApplied",
  "outOfSync",
  "modified",
  "pending",
  "waitingForDependency",
] as const;

type Counters<Names extends readonly string[]> = Readonly<Record<Names[number], number>>;
export type ResourceCounts = Counters<typeof RESOURCE_COUNTERS>;
export type Summary = Counters<typeof SUMMARY_COUNTERS>;

function each<Name extends string, T>(names: readonly Name[], value: (name: Name) => T): Record<Name, T> {
  const record = {} as Record<Name, T>;
  for (const name of names) record[name] = value(name);
  return record;
}

function sum<Name extends string>(
  names: readonly Name[],
  terms: readonly (Record<Name, number> | undefined)[],
): Record<Name, number> {
  return each(names, (name) => terms.reduce((total, term) => total + (term?.[name] ?? 0), 0));
}

export const resourceCountsShape = each(RESOURCE_COUNTERS, () => count);
export const resourceCountsSchema: z.ZodType<ResourceCounts> = struct(resourceCountsShape);
export const summaryShape = each(SUMMARY_COUNTERS, () => count);

/** An absent term counts as zeros. */
export function sumResourceCounts(terms: readonly (ResourceCounts | undefined)[]): ResourceCounts {
  return sum(RESOURCE_COUNTERS, terms);
}

export function sumSummaries(terms: readonly Summary[]): Summary {
  return sum(SUMMARY_COUNTERS, terms);
}

/** As Fleet stores a summary: `ready` and `desiredReady` always, the other counters unless zero. */
export function storedSummary(summary: Summary): Partial<Summary> {
  const kept = SUMMARY_COUNTERS.filter((name) => summary[name] !== 0 || name === "ready" || name === "desiredReady");
  return each(kept, (name) => summary[name]);
}

/** A stored summary without its list of resources, which can be large and is too varied to intern. */
export const storedCounters: z.ZodType<Json> = stored.transform((summary) =>
  isObject(summary) ? { ...summary, nonReadyResources: null } : summary,
);

function unknownIn(counters: Json, known: readonly string[], place: string): string | undefined {
  if (!isObject(counters)) return undefined;
  const name = Object.keys(counters).find(
    (key) => typeof counters[key] === "number" && counters[key] !== 0 && !known.includes(key),
  );
  return name === undefined ? undefined : `the counter ${place}.${name.slice(0, 63)}`;
}

/** Names a counter of a later Fleet, if the status has one that is not zero. */
export function unknownCounter(status: { summary?: Json; resourceCounts?: Json }): string | undefined {
  return (
    unknownIn(status.summary, SUMMARY_COUNTERS, "summary") ??
    unknownIn(status.resourceCounts, RESOURCE_COUNTERS, "resourceCounts")
  );
}
