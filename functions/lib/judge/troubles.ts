import * as steps from "./steps.ts";

/** How a type of warning is treated, beyond the rule that finds it. */
export interface Trouble {
  /** What to do about it. Only a type that is always planned or passing has none. */
  readonly next?: steps.Step;
  /** It stays in place when a new revision comes, so an earlier one may be to blame. */
  readonly inherited?: true;
  /** Its message starts with the name of a Bundle. */
  readonly namesBundle?: true;
  /** However long it lasts, it does not make a rollout count as stuck. */
  readonly neverStuck?: true;
  /** It is not about the revision, so it is an incident of its own once it has lasted this long. */
  readonly incidentAfterMs?: number;
}

const MINUTE = 60_000;

/** Worst first. To add a type, write its rule in `rules/`, and add it here and to the table in docs/monitoring.md. */
export const TROUBLES = {
  "job-failed": { next: steps.failedJob },
  "not-accepted": { next: steps.notAccepted },
  "revision-ignored": { next: steps.ignoredRevision },
  "bundle-error": { next: steps.bundleError, inherited: true },
  "deploy-error": { next: steps.deployError, inherited: true, namesBundle: true },
  "not-ready": { next: steps.notReady, inherited: true, namesBundle: true },
  modified: { next: steps.modified, inherited: true, namesBundle: true },
  "import-failed": { next: steps.failedImport },
  "agent-silent": { next: steps.silentAgent },
  stalled: { next: steps.stalled },
  "rollout-held": { next: steps.heldRollout, namesBundle: true },
  dependency: { next: steps.dependency, namesBundle: true },
  "poll-failed": { next: steps.failedPoll, neverStuck: true, incidentAfterMs: 5 * MINUTE },
  "polling-stopped": { next: steps.stoppedPolling, incidentAfterMs: 5 * MINUTE },
  "no-targets": { next: steps.noTargets },
  "no-bundles": { next: steps.missingJob },
  paused: {},
  "off-schedule": { namesBundle: true },
  "status-size": { next: steps.largeStatus, incidentAfterMs: 5 * MINUTE },
  incomplete: { next: steps.malformed },
  "bundle-behind": { next: steps.missingJob },
  "commit-not-applied": {},
} as const satisfies Record<string, Trouble>;

export type WarningType = keyof typeof TROUBLES;

const RANKED = new Map(Object.entries<Trouble>(TROUBLES).map(([type, trouble], rank) => [type, { ...trouble, rank }]));
const UNKNOWN = { rank: RANKED.size };

/** A lower `rank` is worse. A type that is not in the table, such as a later release's, ranks last. */
export function troubleOf(type: string): Trouble & { readonly rank: number } {
  return RANKED.get(type) ?? UNKNOWN;
}
