import ms from "ms";
import valid from "semver/functions/valid.js";
import type { Bundle } from "../../fleet/bundle.ts";
import type { Job } from "../../fleet/job.ts";
import type { Source } from "../../fleet/source.ts";
import type { Clock } from "../clock.ts";
import {
  type Finding,
  generalised,
  nearSizeLimit,
  type Obstacle,
  progressing,
  shortCommit,
  trouble,
} from "../finding.ts";
import { bareVersion, revisionOf } from "./bundle.ts";

const MISSED_POLLS = 3;
const POLL_SLACK_MS = 60_000;

/** Undefined where Jobs cannot be read, which is not the same as there being none. */
export type Jobs = readonly Job[] | undefined;

/** Whether its spec names one commit or chart version, rather than a branch, a tag or a range. */
export function isPinnedExactly({ kind, pin }: Source): boolean {
  return kind === "HelmOp" ? valid(pin) !== null : /^(?:[0-9a-f]{40}|[0-9a-f]{64})$/.test(pin);
}

/** The revision that the source wants now; empty until Fleet has found one. */
export function headOf(source: Source, bundles: readonly Bundle[]): string {
  if (source.kind === "GitRepo") return isPinnedExactly(source) ? source.pin : source.head;
  return isPinnedExactly(source) ? bareVersion(source.pin) : (bundles.map(revisionOf)[0] ?? "");
}

function fault(type: Finding["type"], lead: string, source: Source, found: Source["stalled"]): Finding {
  const message = found?.message ? `${lead}: ${found.message}` : lead;
  return { ...trouble(type, message, found?.since), cause: generalised(message, source.name) };
}

function notAccepted(source: Source): Finding | undefined {
  if (source.notAccepted) return fault("not-accepted", "Fleet has not accepted it", source, source.notAccepted);
  return source.lacksRepo ? trouble("not-accepted", "it has no spec.repo") : undefined;
}

function pollFailed(source: Source): Finding | undefined {
  return source.pollFault && fault("poll-failed", "polling fails", source, source.pollFault);
}

function pollingStopped({ polling }: Source, clock: Clock): Finding | undefined {
  if (!polling || !clock.isPast(polling.lastAt + MISSED_POLLS * polling.intervalMs + POLL_SLACK_MS)) return undefined;
  const message = `polling has stopped, though it is due every ${ms(polling.intervalMs, { long: true })}`;
  return { ...trouble("polling-stopped", message, polling.lastAt), cause: "polling has stopped" };
}

function jobFailure(source: Source, jobs: Jobs): Obstacle | undefined {
  const job = jobs
    ?.filter(
      ({ commit, generation }) => commit === source.commit && (generation ?? source.generation) === source.generation,
    )
    .sort((a, b) => (a.createdAt ?? 0) - (b.createdAt ?? 0))
    .at(-1);
  if (job ? job.state !== "failed" : !source.jobFailed) return undefined;
  // Until the GitRepo has learnt of the failure its Stalled condition is an older one, and a failed poll takes it over.
  const text = source.jobFailed && source.stalled?.message !== source.pollFault?.message ? source.stalled : undefined;
  const finding = fault("job-failed", "the git Job failed", source, text);
  // With no Job to show for it, the status may be left from an earlier commit.
  return {
    verdict: job || !jobs ? "failed" : "failing",
    finding: { ...finding, since: job?.failedAt ?? finding.since },
  };
}

/** Why Fleet has not learnt of a revision, as far as the source tells. */
export function unseen(source: Source, waiting: string): Obstacle {
  const [refusal, poll] = [notAccepted(source), pollFailed(source)];
  if (refusal) return { verdict: "failing", finding: refusal };
  return poll ? { verdict: "blocked", finding: poll } : progressing(waiting);
}

/** What keeps the head from being written into Bundles. The first that fits decides, whatever the Bundles say. */
export function sourceObstacle(source: Source, head: string, jobs: Jobs, clock: Clock): Obstacle | undefined {
  if (source.problem)
    return { verdict: "progressing", finding: trouble("incomplete", `it is malformed: ${source.problem}`) };
  const refusal = notAccepted(source);
  if (refusal) return { verdict: "failing", finding: refusal };
  if (source.deleting) return { ...progressing("it is being deleted"), verdict: "failing" };
  if (source.kind === "HelmOp") return undefined;

  if (head === "") return unseen(source, "Fleet has not found a commit yet");
  if (source.commit !== head) return progressing(`Fleet has yet to start the git Job for ${shortCommit(head)}`);
  if (source.unprocessed) return progressing("Fleet has yet to process an edit of the GitRepo");
  // An older commit's Job can run on, and relabel the Bundles.
  const running = jobs?.find(({ state }) => state === "running");
  if (running && clock.hasStalled(running.createdAt))
    return { verdict: "progressing", finding: trouble("stalled", "the git Job does not finish", running.createdAt) };
  if (running) return progressing("the git Job is running");
  return jobFailure(source, jobs);
}

/** What is wrong with the source itself, though its head may be live. */
export function sourceTroubles(source: Source, clock: Clock): Finding[] {
  return [
    pollFailed(source),
    // The status of a source that is not accepted may be frozen.
    notAccepted(source) || source.deleting ? undefined : pollingStopped(source, clock),
    source.paused ? trouble("paused", "it is paused") : undefined,
    nearSizeLimit("the object", source.bytes),
  ].filter((finding) => finding !== undefined);
}
