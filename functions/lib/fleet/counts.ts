import type * as z from "zod";
import { count, struct } from "../kube/fields.ts";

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
] as const;

type Counters<Names extends readonly string[]> = Record<Names[number], number>;
export type ResourceCounts = Counters<typeof RESOURCE_COUNTERS>;
export type Summary = Counters<typeof SUMMARY_COUNTERS>;

function each<Name extends string, T>(names: readonly Name[], value: (name: Name) => T): Record<Name, T> {
  const record = {} as Record<Name, T>;
  for (const name of names) record[name] = value(name);
  return record;
}

function sum<Name extends string>(
  names: readonly Name[],
  terms: readonly Record<Name, number>[],
): Record<Name, number> {
  return each(names, (name) => terms.reduce((total, term) => total + term[name], 0));
}

export const resourceCountsSchema: z.ZodType<ResourceCounts> = struct(each(RESOURCE_COUNTERS, () => count));
export const summaryShape = each(SUMMARY_COUNTERS, () => count);

export function sumResourceCounts(terms: readonly ResourceCounts[]): ResourceCounts {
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
