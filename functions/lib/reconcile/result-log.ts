import { groupBy } from "../collections.ts";
import type { Entry, SliceReport, TargetResult } from "./report.ts";

const MAX_LOGGED_CHANGES = 40;

export type Log = (level: "info" | "warn" | "error", message: string, fields: Record<string, unknown>) => void;

/** A repo on thousands of clusters has thousands of changes; the totals come first. */
export function abridged(result: TargetResult): TargetResult & { omittedChanges?: number } {
  const omittedChanges = result.changes.length - MAX_LOGGED_CHANGES;
  return omittedChanges > 0
    ? { ...result, changes: result.changes.slice(0, MAX_LOGGED_CHANGES), omittedChanges }
    : result;
}

export function logRepair(log: Log, { result }: Entry): void {
  if (result.outcome === "patched") log("info", "patched", { ...abridged(result) });
}

/** Logs what was not written: a line for each drifted target, and one for each reason to hold or fail. */
export function logUnwritten(log: Log, reports: readonly Pick<SliceReport, "entries">[]): void {
  const results = reports.flatMap(({ entries }) => entries.map(({ result }) => result));
  for (const result of results) if (result.outcome === "drifted") log("info", "drifted", { ...abridged(result) });

  const explained = results.filter((result) => "reason" in result);
  for (const alike of groupBy(explained, ({ slice, reason }) => `${slice} ${reason}`).values()) {
    const { changes: _, ...first } = alike[0];
    log(first.outcome === "failed" ? "error" : "info", first.outcome, { ...first, targets: alike.length });
  }
}
