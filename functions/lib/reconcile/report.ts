import { isDeepStrictEqual } from "node:util";
import type { Scope } from "../../../events/scope.ts";
import { messageOf } from "../errors.ts";
import { byBytes } from "../json.ts";
import { type Kind, type ObjectRef, refKey } from "../kube/kind.ts";
import type { Change } from "./owned.ts";

export type Outcome =
  | { readonly outcome: "drifted" | "patched"; readonly changes: readonly Change[] }
  | { readonly outcome: "held" | "failed"; readonly changes: readonly Change[]; readonly reason: string };

export type TargetResult = ObjectRef & { readonly slice: string; readonly kind: string } & Outcome;

/** Why to come back to a target: to `retry` after a failure that may pass, or to `recheck` one that was changing. */
export type Requeue = "retry" | "recheck";

export interface Entry {
  readonly result: TargetResult;
  readonly scope: Scope;
  readonly requeue?: Requeue | undefined;
  /** It failed only because others kept writing the target. */
  readonly conflict?: boolean | undefined;
  /** It is held, and a setting such as `fleetVersion` could lift the hold. */
  readonly overridable?: boolean | undefined;
}

/** What a reconcile did for one slice. */
export interface SliceReport {
  readonly slice: string;
  readonly checked: number;
  /** One for each target that was not already right. */
  readonly entries: readonly Entry[];
  readonly skipped?: string | undefined;
  /** We may not even read what it needs, as where the chart leaves it off. */
  readonly notGranted?: boolean | undefined;
}

export function skipped(slice: string, reason: string): SliceReport {
  return { slice, checked: 0, entries: [], skipped: reason };
}

export type Totals = Record<"checked" | Outcome["outcome"], number>;

/** The public form: `-o json`, and a function's reply. */
export interface Report {
  readonly results: readonly TargetResult[];
  readonly skipped: readonly { readonly slice: string; readonly reason: string }[];
  readonly totals: Totals;
}

/** The name in the result for a scope that could not be read, so that its targets are unknown. */
export const WHOLE_SCOPE = "*";

export function unreadable(slice: string, targets: readonly Kind[], scope: Scope, error: unknown): SliceReport {
  const subject = { slice, kind: targets.map(({ kind }) => kind).join(","), namespace: scope.namespace };
  const result = { ...subject, name: WHOLE_SCOPE, outcome: "failed", changes: [], reason: messageOf(error) } as const;
  return { slice, checked: 0, entries: [{ scope, result, requeue: "retry" }] };
}

export function entryKey({ result }: Entry): string {
  return `${result.kind} ${refKey(result)}`;
}

export function sortedEntries(report: SliceReport): Entry[] {
  return report.entries.toSorted((a, b) => byBytes(entryKey(a), entryKey(b)));
}

export function totalsOf(reports: readonly SliceReport[]): Totals {
  const totals: Totals = { checked: 0, drifted: 0, patched: 0, held: 0, failed: 0 };
  for (const { checked, entries } of reports) {
    totals.checked += checked;
    for (const { result } of entries) totals[result.outcome]++;
  }
  return totals;
}

export function foundNothing(reports: readonly SliceReport[]): boolean {
  return reports.every(({ checked, entries }) => checked === 0 && entries.length === 0);
}

export function publicReport(reports: readonly SliceReport[]): Report {
  return {
    results: reports.flatMap(sortedEntries).map(({ result }) => result),
    skipped: reports.flatMap(({ slice, skipped }) => (skipped === undefined ? [] : [{ slice, reason: skipped }])),
    totals: totalsOf(reports),
  };
}

/** Why the reconcile should be tried again, if it should. */
export function reasonToRetry({ entries }: SliceReport): string | undefined {
  const result = entries.find(({ requeue }) => requeue === "retry")?.result;
  return result && "reason" in result ? result.reason : undefined;
}

/** Merges two rounds of a backfill: the patches of both, and all other results from the later one. */
export function combined(earlier: SliceReport | undefined, later: SliceReport): SliceReport {
  if (!earlier) return later;
  const patched = earlier.entries.filter(({ result }) => result.outcome === "patched");
  const entries = new Map(patched.map((entry) => [entryKey(entry), entry]));
  for (const entry of later.entries) {
    const before = entries.get(entryKey(entry));
    if (!before || entry.result.outcome === "failed") entries.set(entryKey(entry), entry);
    else if (entry.result.outcome === "patched") entries.set(entryKey(entry), patchedTwice(before, entry));
  }
  return { ...later, checked: Math.max(earlier.checked, later.checked), entries: [...entries.values()] };
}

function patchedTwice(first: Entry, second: Entry): Entry {
  const changes = new Map<string, Change>();
  for (const change of [...first.result.changes, ...second.result.changes]) {
    const key = JSON.stringify(change.path);
    changes.set(key, { ...(changes.get(key) ?? change), to: change.to });
  }
  const net = [...changes.values()].filter(({ from, to }) => !isDeepStrictEqual(from, to));
  return { ...second, result: { ...second.result, changes: net } };
}
