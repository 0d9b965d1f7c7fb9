/** How a type of warning is treated, beyond the rule that finds it. */
export interface Trouble {
  /** It stays in place when a new revision comes, so an earlier one may be to blame. */
  readonly inherited?: true;
  /** Its message starts with the name of a Bundle. */
  readonly namesBundle?: true;
  /** However long it lasts, it does not make a rollout count as stuck. */
  readonly neverStuck?: true;
}

/** Worst first. To add a type, write its rule in `rules/`, and add it here and to the table in docs/rollouts.md. */
export const TROUBLES = {
  "job-failed": {},
  "not-accepted": {},
  "revision-ignored": {},
  "bundle-error": { inherited: true },
  "deploy-error": { inherited: true, namesBundle: true },
  "poll-failed": { neverStuck: true },
  "polling-stopped": {},
  "not-ready": { inherited: true, namesBundle: true },
  modified: { inherited: true, namesBundle: true },
  "import-failed": {},
  "agent-silent": {},
  stalled: {},
  "rollout-held": { namesBundle: true },
  dependency: { namesBundle: true },
  "no-targets": {},
  "no-bundles": {},
  paused: {},
  "off-schedule": { namesBundle: true },
  "status-size": {},
  incomplete: {},
  "bundle-behind": {},
  "commit-not-applied": {},
} as const satisfies Record<string, Trouble>;

export type WarningType = keyof typeof TROUBLES;

const RANKED = new Map(Object.entries<Trouble>(TROUBLES).map(([type, trouble], rank) => [type, { ...trouble, rank }]));
const UNKNOWN = { rank: RANKED.size };

/** A lower `rank` is worse. A type that is not in the table, such as a later release's, ranks last. */
export function troubleOf(type: string): Trouble & { readonly rank: number } {
  return RANKED.get(type) ?? UNKNOWN;
}
