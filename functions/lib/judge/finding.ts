import { type ClusterName, HEALTHS, type Health, type Warning } from "../../../events/status.ts";
import type { Cluster } from "../fleet/cluster.ts";
import type { BadResource } from "../fleet/resources.ts";
import type { Deletion } from "../fleet/times.ts";
import type { ObjectRef } from "../kube/kind.ts";
import type { Clock } from "./clock.ts";
import type { Spell } from "./timers.ts";
import { troubleOf, type WarningType } from "./troubles.ts";

/** One thing that a rule has found. A `Warning` is its published form. */
export interface Finding {
  /** `pending` is a step that Fleet has yet to take. It is never a warning. */
  readonly type: WarningType | "pending";
  readonly health: Warning["health"];
  readonly message: string;
  /** The message without what differs from one cluster or source to the next. */
  readonly cause?: string | undefined;
  readonly since?: number | undefined;
  /** It was there before the revision came to be wanted. */
  readonly predates?: boolean | undefined;
  /** The clusters that it was found on. Rules leave this to `onCluster`. */
  readonly clusters?: readonly ClusterName[] | undefined;
  readonly about?: About | undefined;
  /** What to do about it. Rules leave this to `byCause`, which takes it from the table of troubles. */
  readonly next?: string | undefined;
}

/** What a finding's next step may need to name. */
export interface About {
  readonly job?: ObjectRef | undefined;
  readonly bundle?: string;
  readonly resource?: BadResource;
  readonly cluster?: Cluster;
  readonly deletion?: Deletion;
}

/** A state whose meaning changes after a timeout. */
export interface Timed {
  /** Unique within the rollout. */
  readonly key: string;
  /** When it began, as far as the objects show. */
  readonly from: number | undefined;
  /** The timeout. By default, the grace period. */
  readonly limitMs?: number | undefined;
  /** Its key names the content that it is about, so a new commit does not start it again. */
  readonly ofContent?: boolean | undefined;
}

interface Common {
  readonly finding: Finding;
  /** The progress deadline of a deployment. One that waits for others has none. */
  readonly stuckAt?: number | undefined;
  /** For a deployment: it was healthy with this content before. */
  readonly regressed?: boolean | undefined;
  /** For a deployment whose workloads are down: its Bundle, and since when. */
  readonly down?: { readonly bundle: string; readonly since: number } | undefined;
  /** For a deployment that was healthy with this content, and is now down or in error. */
  readonly broken?: Spell | undefined;
  /** Its cluster is suspended, but got the content before that, and last reported it as unhealthy. */
  readonly unhealthy?: boolean | undefined;
  /** The deployment creates GitRepos or HelmOps that are live except on suspended clusters. */
  readonly liveElsewhere?: boolean | undefined;
}

/** Why a revision is not live. */
export type Obstacle = Common &
  (
    | { readonly verdict: "failed" | "progressing" | "blocked" }
    /** After its timeout, an error that Fleet retries (`failing`) becomes `failed`, and a `doubt` is dropped. */
    | { readonly verdict: "failing" | "doubt"; readonly timed: Timed }
  );

const WORST_FIRST: readonly Obstacle["verdict"][] = ["failed", "failing", "progressing", "blocked", "doubt"];

export function trouble(type: WarningType, message: string, since?: number): Finding {
  return { type, message, since, health: "troubled" };
}

export function planned(type: WarningType, message: string, since?: number): Finding {
  return { type, message, since, health: "suspended" };
}

/** An ordinary rollout passes through this state, so it is a trouble only when it has `lasted`. */
export function transient(type: WarningType, message: string, since: number | undefined, lasted: boolean): Finding {
  return { type, message, since, health: lasted ? "troubled" : "progressing" };
}

export function pending(message: string): Finding {
  return { type: "pending", message, health: "progressing" };
}

export function isTrouble({ health }: { readonly health: Health }): boolean {
  return health === "troubled";
}

/** Whether `--skip-suspended` may leave it out. */
export function isPlanned({ finding, unhealthy }: Obstacle): boolean {
  return finding.health === "suspended" && !unhealthy;
}

export function progressing(finding: Finding | string): Obstacle {
  return { verdict: "progressing", finding: typeof finding === "string" ? pending(finding) : finding };
}

export function blocked(finding: Finding): Obstacle {
  return { verdict: "blocked", finding };
}

/** `owner` names the object that has the error. */
export function failing(finding: Finding, owner: string, from = finding.since): Obstacle {
  return { verdict: "failing", finding, timed: { key: `${finding.type} ${owner}`, from } };
}

/** A step that Fleet has yet to take, or `stalled` if it is overdue. `what` follows "Fleet has yet to". */
export function waitingForFleet(what: string, since: number | undefined, clock: Clock): Obstacle {
  return progressing(
    clock.hasStalled(since)
      ? trouble("stalled", `Fleet does not ${what}, and no error says why`, since)
      : `Fleet has yet to ${what}`,
  );
}

/** `what` is the object, as the subject of a sentence. */
export function deleting(what: string, deletion: Deletion, clock: Clock): Finding {
  const { since, finalizers } = deletion;
  if (!clock.hasStalled(since)) return pending(`${what} is being deleted`);
  const holder = finalizers.length > 0 ? `; it waits for the finalizer ${finalizers.join(", ")}` : "";
  return { ...trouble("stalled", `${what} was deleted and is still there${holder}`, since), about: { deletion } };
}

/** The first one wins a tie. */
export function worst<T extends Obstacle>(obstacles: readonly T[]): T | undefined {
  const rank = (obstacle: T): number => 2 * WORST_FIRST.indexOf(obstacle.verdict) + Number(isPlanned(obstacle));
  return obstacles.reduce<T | undefined>((a, b) => (a && rank(a) <= rank(b) ? a : b), undefined);
}

export function byGravity(a: Pick<Warning, "type" | "health">, b: Pick<Warning, "type" | "health">): number {
  const weight = ({ health }: Pick<Finding, "health">): number =>
    health === "progressing" ? HEALTHS.length : HEALTHS.indexOf(health);
  return weight(a) - weight(b) || troubleOf(a.type).rank - troubleOf(b.type).rank;
}

/** Replaces a name, the paths of URLs and numbers with `*`, so that one error reads the same everywhere. */
export function generalised(message: string, name: string): string {
  const isInWord = (at: number): boolean => /[A-Za-z\d]/.test(message[at] ?? "");
  const blank = (_: string, at: number): string => (isInWord(at - 1) || isInWord(at + name.length) ? name : "*");
  return (name ? message.replaceAll(name, blank) : message)
    .replace(/(:\/\/[^/\s]+\/)[^\s"]*/g, "$1*")
    .replace(/\d[\da-f.:-]*\d|\d/g, "*");
}

/** Short words first, which keep more. Names such as `oslo` and `store-1` match only as long ones. */
const WORDS = [/(\w+)/, /(\w(?:[\w.-]*\w)?)/];

/** What some messages have in common, with `*` for each word that differs. Undefined unless they match word for word. */
export function commonText(messages: readonly string[]): string | undefined {
  for (const word of WORDS) {
    const [first = [], ...others] = [...new Set(messages)].map((message) => message.split(word));
    if (others.some(({ length }) => length !== first.length)) continue;
    const common = first.map((part, at) => (others.every((parts) => parts[at] === part) ? part : undefined));
    // The words are at the odd places.
    if (common.every((part, at) => part !== undefined || at % 2 === 1))
      return common.map((part = "*") => part).join("");
  }
  return undefined;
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
