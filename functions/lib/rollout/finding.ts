/** Worst first. */
export const FINDING_TYPES = [
  "job-failed",
  "not-accepted",
  "bundle-error",
  "deploy-error",
  "poll-failed",
  "polling-stopped",
  "not-ready",
  "modified",
  "agent-silent",
  "stalled",
  "rollout-held",
  "dependency",
  "no-targets",
  "no-bundles",
  "paused",
  "off-schedule",
  "status-size",
  "incomplete",
  "bundle-behind",
  "commit-not-applied",
  /** A step that Fleet has yet to take. It is never a warning. */
  "pending",
] as const;

export type FindingType = (typeof FINDING_TYPES)[number];

/** Something that the objects show, and that someone may want to know. */
export interface Finding {
  readonly type: FindingType;
  readonly message: string;
  /** The message without what differs from one cluster or source to the next. */
  readonly cause?: string | undefined;
  readonly since?: number | undefined;
  /** False for what is part of an ordinary rollout. */
  readonly troubled: boolean;
}

/** Failed: Fleet has stopped trying. Failing: an error that Fleet retries, or that may be left from earlier content. */
const VERDICTS = ["failed", "failing", "progressing", "blocked"] as const;

/** Why a revision is not live. */
export interface Obstacle {
  readonly verdict: (typeof VERDICTS)[number];
  readonly finding: Finding;
}

export function trouble(type: FindingType, message: string, since?: number): Finding {
  return { type, message, since, troubled: true };
}

export function pending(message: string): Finding {
  return { type: "pending", message, troubled: false };
}

export function progressing(message: string): Obstacle {
  return { verdict: "progressing", finding: pending(message) };
}

/** Of two that are as bad, the first. */
export function worse(a: Obstacle | undefined, b: Obstacle | undefined): Obstacle | undefined {
  if (!a || !b) return a ?? b;
  return VERDICTS.indexOf(b.verdict) < VERDICTS.indexOf(a.verdict) ? b : a;
}

export function byGravity(a: Finding, b: Finding): number {
  return Number(b.troubled) - Number(a.troubled) || FINDING_TYPES.indexOf(a.type) - FINDING_TYPES.indexOf(b.type);
}

/** Blanks out what makes one error read differently in each place: a name, the paths of URLs, and numbers. */
export function generalised(message: string, name: string): string {
  return (name ? message.replaceAll(name, "*") : message)
    .replace(/(:\/\/[^/\s]+\/)[^\s"]*/g, "$1*")
    .replace(/\d[\da-f.:-]*\d|\d/g, "*");
}

export function shortCommit(commit: string): string {
  return /^[0-9a-f]{40,64}$/.test(commit) ? commit.slice(0, 12) : commit;
}

const ETCD_LIMIT_BYTES = 1.5 * 2 ** 20;
const NEAR_LIMIT_BYTES = 2 ** 20;

export function nearSizeLimit(what: string, bytes: number): Finding | undefined {
  if (bytes < NEAR_LIMIT_BYTES) return undefined;
  const percent = Math.round((100 * bytes) / ETCD_LIMIT_BYTES);
  const limit = "of etcd's default 1.5 MiB limit, past which its status cannot be updated";
  return trouble("status-size", `${what} is at ${percent}% ${limit}`);
}
