import type { Source } from "../fleet/source.ts";
import { someOf } from "./causes.ts";
import { shortCommit } from "./finding.ts";
import { isHead, pinnedTag, unseenObstacle, wasHead } from "./rules/revision.ts";
import type { Rollout } from "./rules/rollout.ts";
import { Grace, judge, obstaclesOf, type Quorum, type Verdict } from "./verdict.ts";

/** Up to Fleet 0.9 an agent reports the new content first, and whether it is ready a moment later. */
const EARLY_AGENT_MS = 10_000;

/** A Job's failure shows a moment before its cause does. */
const CAUSE_MS = 5000;

export interface GateOptions {
  /** By default, the one that the source wants at the first look. */
  readonly revision?: string | undefined;
  readonly quorum?: Quorum | undefined;
  readonly graceMs: number;
  /** There is only one look, so nothing can be seen to stand. */
  readonly once: boolean;
  /** Live must be followed by a good poll that still finds the revision. */
  readonly afterPoll?: boolean | undefined;
  /** What Fleet's CRDs tell of its release, where they can be read. */
  readonly release?: "0.9 or earlier" | "0.10.3 or earlier" | undefined;
}

export interface Outcome {
  readonly verdict: Verdict | "superseded";
  readonly reason: string;
  /** Waiting longer would not change it. */
  readonly final: boolean;
  /** Nothing speaks against live, but the proof is lacking. */
  readonly unproven: boolean;
  /** Empty while the source has none. */
  readonly revision: string;
  /** As it bears on that revision. */
  readonly rollout: Rollout;
  /** What the verdict does not cover. */
  readonly notes: readonly string[];
}

/** Decides, from one look after another, whether a revision is live. It keeps what only someone who waits can know. */
export class Gate {
  readonly #options: GateOptions;
  readonly #grace: Grace;
  #asked: string | undefined;
  /** What the asked revision stood for when it was last the head. */
  #resolved: string | undefined;
  #outdated: Moment | undefined;
  #live: Moment | undefined;
  #failedAt: number | undefined;

  constructor(options: GateOptions) {
    this.#options = options;
    this.#grace = new Grace(options.graceMs);
    this.#asked = options.revision;
  }

  /** What happened while we could not look was not seen to stand. */
  interrupt(): void {
    this.#grace.reset();
    this.#live = undefined;
  }

  /** `now` is in milliseconds, on any clock that only goes forward. */
  look(rollout: Rollout, now: number): Outcome {
    const { source } = rollout;
    this.#asked ??= (source && pinnedTag(source)) ?? (rollout.revision || undefined);
    const asked = this.#asked;
    if (!source || asked === undefined || isHead(source, rollout, asked)) {
      const tag = source && this.#options.revision === pinnedTag(source) ? this.#options.revision : undefined;
      this.#resolved = tag ?? rollout.revision;
      this.#outdated = undefined;
      return this.#judge(rollout, this.#resolved, now);
    }

    const clusters = rollout.clusters.map((cluster) => ({ ...cluster, live: false, obstacle: undefined }));
    const elsewhere = { ...rollout, clusters, obstacles: [unseenObstacle(source, rollout, asked)] };
    const outcome = this.#judge(elsewhere, this.#resolved || asked, now);
    if (this.#resolved === undefined && !this.#outdated && !wasHead(source, rollout, asked)) return outcome;

    // The branch may just have been reset to it, which the next poll will show.
    this.#outdated ??= { at: now, polledAt: source.polling?.lastAt };
    const final =
      this.#resolved !== undefined || this.#options.once || this.#hasLookedAgain(source, this.#outdated, now);
    const successor = shortCommit(pinnedTag(source) ?? rollout.revision);
    return { ...outcome, verdict: "superseded", reason: `the ${source.kind} has moved on to ${successor}`, final };
  }

  #hasLookedAgain(source: Source, then: Moment, now: number): boolean {
    if (source.kind === "HelmOp") return true;
    return source.polling ? hasPolledSince(source, then) : now - then.at >= this.#options.graceMs;
  }

  #judge(rollout: Rollout, revision: string, now: number): Outcome {
    const { once, quorum } = this.#options;
    const obstacles = this.#grace.settle(obstaclesOf(rollout), now, (time) => !once && time <= now);
    const { verdict, reason } = judge(rollout, obstacles, quorum);
    const outcome = { revision, rollout, notes: this.#notes(rollout, verdict) };
    this.#live =
      verdict === "live" ? (this.#live ?? { at: now, polledAt: rollout.source?.polling?.lastAt }) : undefined;

    const doubt = this.#live && !once ? this.#doubt(rollout, this.#live, now) : undefined;
    if (doubt) return { ...outcome, verdict: "progressing", reason: doubt, final: false, unproven: true };
    const unproven =
      verdict !== "live" &&
      obstacles.length > 0 &&
      obstacles.every((one) => one === rollout.blind || one.finding.type === "incomplete");
    this.#failedAt = verdict === "failed" ? (this.#failedAt ?? now) : undefined;
    const causeToCome = !once && obstacles[0]?.finding.type === "job-failed" && !rollout.source?.jobFailed;
    const failed = this.#failedAt !== undefined && (!causeToCome || now - this.#failedAt >= CAUSE_MS);
    return { ...outcome, verdict, reason, final: verdict === "live" || failed, unproven };
  }

  /** Why a revision that looks live is not believed yet. */
  #doubt(rollout: Rollout, live: Moment, now: number): string | undefined {
    const { graceMs, afterPoll } = this.#options;
    const { source, jobsUnseen } = rollout;
    if (jobsUnseen && now - live.at < graceMs)
      return `it looks live, but with its Job not seen that must stand for ${graceMs / 1000} s`;
    if (this.#isEarly(rollout) && now - live.at < Math.min(EARLY_AGENT_MS, graceMs))
      return "it looks live, but on this old Fleet that must stand for some seconds";
    if (afterPoll && source && !hasPolledSince(source, live)) return "it looks live, and waits for the next poll";
    return undefined;
  }

  #isEarly({ bundles }: Rollout): boolean {
    const { release } = this.#options;
    return release === "0.9 or earlier" || bundles.some(({ early }) => early);
  }

  #notes(rollout: Rollout, verdict: Verdict): string[] {
    if (verdict !== "live") return [];
    const { source, bundles, clusters, jobsUnseen } = rollout;
    const paused = bundles.some((bundle) => bundle.paused);
    const unheard = clusters
      .filter(
        ({ live, stop, deployments }) =>
          live && (paused || stop || deployments.some((one) => one.paused || one.offSchedule)),
      )
      .map(({ displayName }) => displayName);
    const early = this.#isEarly(rollout);
    return [
      jobsUnseen && "Job not seen: a git Job that is still running could yet add or rewrite a Bundle.",
      early && "Up to Fleet 0.9 an agent can briefly report the readiness of the content before.",
      source?.kind === "GitRepo" &&
        (early || this.#options.release !== undefined) &&
        "Up to Fleet 0.10.3 an edit of the GitRepo that keeps the commit cannot be proven.",
      source?.kind === "HelmOp" && "An edit of a HelmOp that keeps the chart version cannot be proven.",
      unheard.length > 0 && `As last reported, being paused, off schedule or silent: ${someOf(unheard.sort())}.`,
    ].filter((note) => note !== false);
  }
}

interface Moment {
  readonly at: number;
  readonly polledAt: number | undefined;
}

function hasPolledSince({ polling, pollFault }: Source, { polledAt }: Moment): boolean {
  return polling !== undefined && polling.lastAt !== polledAt && !pollFault;
}
