import type { RolloutStatus, Verdict } from "../../../events/status.ts";
import { Problem } from "../../../functions/lib/errors.ts";
import type { Source } from "../../../functions/lib/fleet/source.ts";
import { namesOf } from "../../../functions/lib/judge/causes.ts";
import { isPlanned, shortCommit } from "../../../functions/lib/judge/finding.ts";
import { type Judgement, MAX_BEHIND } from "../../../functions/lib/judge/judge.ts";
import type { Placement } from "../../../functions/lib/judge/rules/placements.ts";
import type { Rollout } from "../../../functions/lib/judge/rules/rollout.ts";
import { isRetagged, pinnedTag } from "../../../functions/lib/judge/rules/source.ts";
import type { Owner } from "../../../functions/lib/judge/steps.ts";
import { type Located, verdictOf } from "../../../functions/lib/judge/verdict.ts";
import type { Ancestry, Descent } from "./git/ancestry.ts";
import { hasPolledSince, nextPollAt, type Snapshot, tagPollState } from "./polls.ts";
import { isHead, refuseIfUnmatchable, unseenObstacle, wasHead } from "./revision.ts";

export interface GateOptions {
  /** By default, the one that the source wants when the wait starts. */
  readonly revision?: string | undefined;
  /** With it, a later commit that holds the revision passes too. */
  readonly ancestry?: Ancestry | undefined;
  readonly graceMs: number;
  /** When the wait ends. Undefined if it evaluates only once. */
  readonly deadline?: number | undefined;
  /** Once live, also wait for a successful poll that still finds the revision. */
  readonly afterPoll?: boolean | undefined;
  readonly skipSuspended?: boolean | undefined;
}

/** The judge's status, applied to the revision that was asked for. */
export interface Answer extends Omit<RolloutStatus, "verdict"> {
  readonly verdict: Verdict | "superseded";
  /** The later commit that was judged in the revision's place. */
  readonly descendant: string | undefined;
  /** Waiting longer would not change it. */
  readonly final: boolean;
  /** It has the revision, but targets no selected cluster. It is ignored if another source is live. */
  readonly skipped: boolean;
  readonly obstacles: readonly Located[];
  /** For the steps that its troubles need. Never print it. */
  readonly owner: Owner | undefined;
  readonly clusters: readonly Placement[];
}

interface Moment {
  readonly at: number;
  readonly polledAt: number | undefined;
}

/** Turns the judgements of one source into the answer of a wait. It remembers the revisions and polls seen so far. */
export class Gate {
  readonly #options: GateOptions;
  #asked: string | undefined;
  #looked = false;
  #first: Snapshot | undefined;
  /** What the asked revision stood for when it was last the head. */
  #resolved: string | undefined;
  #outdated: Moment | undefined;
  #live: Moment | undefined;

  constructor(options: GateOptions) {
    this.#options = options;
    this.#asked = options.revision;
  }

  /** The first call throws if the wait could never succeed. */
  async look(judgement: Judgement, now: number): Promise<Answer> {
    const { rollout } = judgement;
    const { source } = rollout;
    if (!this.#looked) this.#refuseWrongQuestion(rollout, now);
    this.#looked = true;
    this.#first ??= source && { source, revision: rollout.revision, live: judgement.status.verdict === "live" };
    this.#asked ??= (source && pinnedTag(source)) ?? (rollout.revision || undefined);
    const asked = this.#asked;
    if (!source || asked === undefined || isHead(source, rollout, asked)) {
      const byTag = source && asked === pinnedTag(source) && (this.#options.revision === asked || isRetagged(source));
      const tag = byTag ? asked : undefined;
      return this.#atHead(judgement, tag ?? rollout.revision, undefined, now);
    }
    const descent = rollout.revision !== "" && ((await this.#options.ancestry?.of(rollout.revision, asked)) ?? false);
    if (descent === true) return this.#atHead(judgement, asked, rollout.revision, now);
    return this.#elsewhere(judgement, source, asked, descent, now);
  }

  #refuseWrongQuestion(rollout: Rollout, now: number): void {
    const { revision, afterPoll, deadline = now } = this.#options;
    const { source, subject } = rollout;
    if (revision !== undefined && !source)
      throw new Problem("a Bundle has no revision; leave out --revision, or wait for its source");
    if (revision !== undefined && source) refuseIfUnmatchable(source, rollout, revision);
    if (!afterPoll) return;
    if (source?.kind !== "GitRepo" || !source.pollIntervalMs || (source.head && !source.polledAt))
      throw new Problem(`--after-poll needs a GitRepo that tells when it was polled, which ${subject.name} does not`);
    const dueInMs = nextPollAt({ ...source, polledAt: source.polledAt ?? now }, now) - now;
    if (now + dueInMs > deadline)
      throw new Problem(
        `--after-poll would time out: the next poll of ${subject.name} is due in ${Math.ceil(dueInMs / 1000)} s; raise --timeout, or lower its pollingInterval`,
      );
  }

  #atHead(
    { status, rollout, obstacles }: Judgement,
    revision: string,
    descendant: string | undefined,
    now: number,
  ): Answer {
    const { source, clusters } = rollout;
    const { deadline, skipSuspended } = this.#options;
    const { verdict } = status;
    [this.#resolved, this.#outdated] = [revision || this.#resolved, undefined];
    this.#live = verdict === "live" ? (this.#live ?? { at: now, polledAt: source?.polledAt }) : undefined;

    const skipped =
      status.liveClusters === 0 && verdict !== "live" && obstacles.every((one) => skipSuspended && isPlanned(one));
    const answer = {
      ...status,
      revision: revision || null,
      descendant,
      obstacles,
      clusters,
      owner: rollout.owner,
      skipped,
      final: verdict === "live" || verdict === "failed",
    };
    if (!this.#live || !source) return answer;

    const doubt = (reason: string): Answer => ({
      ...answer,
      verdict: "progressing",
      reason,
      final: false,
      unproven: true,
    });
    const first = this.#asked === pinnedTag(source) ? this.#first : undefined;
    const tagPoll = first
      ? tagPollState(first, { source, revision: rollout.revision, live: true }, now, deadline)
      : "done";
    const why = "it looks live, but only the next poll can show whether the tag has moved";
    if (tagPoll === "will") return doubt(why);
    if (tagPoll === "late" && this.#options.revision !== undefined)
      return {
        ...doubt(`${why}, and none is due before the timeout; give the tag's commit in --revision`),
        final: true,
      };
    if (tagPoll !== "done")
      answer.notes = [
        ...answer.notes,
        "The tag may have moved since Fleet last read it; a commit in --revision rules that out.",
      ];
    return this.#options.afterPoll && !hasPolledSince(source, this.#live)
      ? doubt("it looks live, and waits for the next poll")
      : answer;
  }

  #elsewhere({ status, rollout }: Judgement, source: Source, asked: string, descent: Descent, now: number): Answer {
    const unseen = unseenObstacle(source, rollout, asked);
    // The judge has been timing the same refusal.
    const obstacles = [
      unseen.verdict === "failing" && status.verdict === "failed"
        ? { finding: unseen.finding, verdict: status.verdict }
        : unseen,
    ];
    const { verdict, reason } = verdictOf(obstacles);
    const failure =
      descent === "pending" ? "git is still fetching the history" : typeof descent === "object" && descent.failure;
    const answer: Answer = {
      ...status,
      ...{
        revision: this.#resolved || asked,
        descendant: undefined,
        verdict,
        reason,
        obstacles,
        owner: rollout.owner,
        warnings: [],
        troubleBeganWith: null,
        troubleMayHaveBegunWith: null,
      },
      ...{ unproven: false, liveElsewhere: false, skipped: false, final: verdict === "failed", suspendedClusters: 0 },
      liveClusters: status.liveClusters && 0,
      clusters: rollout.clusters.map((cluster) => ({ ...cluster, live: false, suspended: false, obstacles: [] })),
      behind: namesOf(rollout.clusters).slice(0, MAX_BEHIND),
      notes: failure ? [`Whether ${shortCommit(rollout.revision)} holds it cannot be shown: ${failure}.`] : [],
    };
    this.#live = undefined;
    // The latest commit may still turn out to contain it, so it is not superseded.
    if (descent === "pending")
      return { ...answer, reason: `${reason}; ${failure}`, unproven: status.verdict === "live" };
    const wasWanted = this.#resolved !== undefined || this.#outdated || wasHead(source, rollout, asked);
    if (!wasWanted || rollout.revision === "") return answer;

    // The branch may just have been reset to it, which the next poll will show.
    this.#outdated ??= { at: now, polledAt: source.polledAt };
    const hasPolledAgain =
      source.kind === "HelmOp" ||
      (source.polledAt ? hasPolledSince(source, this.#outdated) : now - this.#outdated.at >= this.#options.graceMs);
    const final = this.#resolved !== undefined || this.#options.deadline === undefined || hasPolledAgain;
    const successor = shortCommit(pinnedTag(source) ?? rollout.revision);
    return {
      ...answer,
      verdict: "superseded",
      reason: `the ${source.kind} has moved on to ${successor}`,
      obstacles: [],
      final,
    };
  }
}
