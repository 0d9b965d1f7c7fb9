import type { Followed, Memory, Part, Unlisted } from "../../../events/memory.ts";
import { type HistoryEntry, latestOf } from "../../../events/record.ts";
import type { ClusterName, RolloutStatus } from "../../../events/status.ts";
import { groupBy } from "../collections.ts";
import { shortCommit } from "../judge/finding.ts";

/** Ever tighter limits for a status. The first that makes it fit is used. */
const CUTS = [
  { warnings: 3, clusters: 10, chars: 300 },
  { warnings: 2, clusters: 3, chars: 300 },
  { warnings: 1, clusters: 1, chars: 100 },
] as const;
const MAX_STEP_CHARS = 500;
/** The most that each piece may take. */
const MAX_BYTES = { status: 5000, timers: 1200, parts: 3600, unlisted: 1000, runs: 1200, origins: 800 } as const;

/** Its bytes as the API server stores it. Go's JSON escapes `<`, `>`, `&` and two line separators as six bytes each. */
export function sizeOf(value: unknown): number {
  const json = JSON.stringify(value) ?? "";
  return Buffer.byteLength(json) + 5 * (json.match(/[<>&\u2028\u2029]/g)?.length ?? 0);
}

/** As many of the first items as fit. */
export function firstThatFit<T>(items: readonly T[], maxBytes: number): T[] {
  let bytes = 0;
  const count = items.findIndex((item) => {
    bytes += sizeOf(item) + 1;
    return bytes > maxBytes;
  });
  return items.slice(0, count < 0 ? undefined : count);
}

export function cut(text: string, chars: number): string {
  // Half of a surrogate pair would not come back from the server as it was sent.
  return text.length > chars ? `${text.slice(0, chars - 1).replace(/[\ud800-\udbff]$/, "")}…` : text;
}

/** Half of a command would be worse than none. */
export function abridgedStep(next: string | undefined): string | undefined {
  return (next?.length ?? 0) <= MAX_STEP_CHARS ? next : undefined;
}

/** A status whose size is bounded, whatever the site. */
export function abridgedStatus(status: RolloutStatus): RolloutStatus {
  let abridged = status;
  for (const limits of CUTS) {
    abridged = cutStatus(status, limits);
    if (sizeOf(abridged) <= MAX_BYTES.status) break;
  }
  return abridged;
}

function cutStatus(status: RolloutStatus, { warnings, clusters, chars }: (typeof CUTS)[number]): RolloutStatus {
  const firstOf = (all: readonly ClusterName[]): ClusterName[] =>
    all.slice(0, clusters).map(({ namespace, name, displayName }) => ({ namespace, name, displayName }));
  return {
    ...status,
    revision: status.revision && cut(status.revision, CUTS[0].chars),
    reason: cut(status.reason, chars),
    behind: firstOf(status.behind),
    notes: status.notes.slice(0, warnings).map((note) => cut(note, chars)),
    warnings: status.warnings.slice(0, warnings).map((warning, index) => ({
      ...warning,
      next: index === 0 ? abridgedStep(warning.next) : undefined,
      message: cut(warning.message, chars),
      detail: cut(warning.detail, chars),
      cause: cut(warning.cause, chars),
      clusters: firstOf(warning.clusters),
      moreClusters: warning.clusters.length > clusters ? warning.clusters.length - clusters : undefined,
    })),
  };
}

/** Rebuilds `memory.revisions` from the history, for a record that lacks it. */
export function revisionsIn(history: readonly HistoryEntry[]): string[] {
  return [...new Set(history.map((entry) => shortCommit(latestOf(entry))).reverse())];
}

/** Keeps the timers that matter most. */
export function abridgedTimers(timers: Memory["timers"]): Memory["timers"] {
  return firstThatFit(timers, MAX_BYTES.timers);
}

/** Cuts the memory to size. That can make a cluster's revision unknown or a rollback unproven, but never live. */
export function abridgedFollowed(followed: Followed): Followed {
  const { content, ref, made, trouble, parts = [], unlisted = [], runs = [], origins = [] } = followed;
  const sorted = parts.toSorted(
    (a, b) =>
      Number(!a.touched) - Number(!b.touched) || (a.movedAt ?? Number.MAX_VALUE) - (b.movedAt ?? Number.MAX_VALUE),
  );
  const listed = firstThatFit(sorted, MAX_BYTES.parts);
  const pairs = runs.flatMap(({ revision, applied }) =>
    applied.map((one, index) => [index === 0 ? revision : "", one]),
  );
  let room = firstThatFit(pairs, MAX_BYTES.runs).length;
  return {
    ...{ content, ref, made, trouble },
    parts: listed,
    unlisted: merged([...unlisted, ...sorted.slice(listed.length).filter(needsProof)]),
    runs: runs.flatMap(({ revision, applied }) => {
      const kept = applied.slice(0, room);
      room -= kept.length;
      return kept.length > 0 ? { revision, applied: kept } : [];
    }),
    origins: firstThatFit(origins, MAX_BYTES.origins),
  };
}

function needsProof({ attempt, touched }: Part): boolean {
  return attempt !== undefined || touched === true;
}

/** Merges parts until they fit: first across clusters, then across applied content, and then across Bundles. */
function merged(all: readonly Unlisted[]): Unlisted[] {
  const by = (keyOf: (one: Unlisted) => Unlisted): Unlisted[] =>
    [...groupBy(all, (one) => JSON.stringify(keyOf(one))).values()].map((alike) => {
      const attempts = alike.flatMap(({ attempt }) => attempt ?? []);
      const timeoutMs = attempts.reduce((longest, one) => Math.max(longest, one.timeoutMs), 0);
      const attempt = attempts.length > 0 ? { timeoutMs, atomic: attempts.every(({ atomic }) => atomic) } : undefined;
      return { ...keyOf(alike[0]), attempt, touched: alike.some(({ touched }) => touched) || undefined };
    });
  const fits = (groups: readonly Unlisted[]): boolean => sizeOf(groups) <= MAX_BYTES.unlisted;
  return (
    [by(({ bundle, applied }) => ({ bundle, applied })), by(({ bundle }) => ({ bundle }))].find(fits) ?? by(() => ({}))
  );
}
