import ms from "ms";
import type { Followed } from "../../../../events/memory.ts";
import { digest } from "../../digest.ts";
import type { Bundle } from "../../fleet/bundle.ts";
import type { Job } from "../../fleet/job.ts";
import { type Fault, latest } from "../../fleet/message.ts";
import type { Source } from "../../fleet/source.ts";
import type { Clock } from "../clock.ts";
import {
  blocked,
  deleting,
  type Finding,
  failing,
  generalised,
  nearSizeLimit,
  type Obstacle,
  planned,
  progressing,
  shortCommit,
  trouble,
  waitingForFleet,
} from "../finding.ts";
import type { Context } from "./context.ts";
import { bareVersion, isExactVersion, isInRange, isSameVersion } from "./version.ts";

const MISSED_POLLS = 3;
const POLL_SLACK_MS = 60_000;
const CAUSE_MS = 5000;

/** Undefined where Jobs cannot be read, which is not the same as there being none. */
export type Jobs = readonly Job[] | undefined;

/** What a source wants now. Both are empty until Fleet has found out, and for a chart that has no version. */
export interface Head {
  readonly revision: string;
  /** What its Bundles are marked with when they hold that revision. */
  readonly label: string;
}

/** Whether its spec names one commit or chart version, rather than a branch, a tag or a range. */
export function isPinnedExactly({ kind, pin }: Source): boolean {
  return kind === "HelmOp" ? isExactVersion(pin) : /^(?:[0-9a-f]{40}|[0-9a-f]{64})$/.test(pin);
}

/** The tag in a GitRepo's `spec.revision` stands for whatever commit Fleet finds under it. */
export function pinnedTag(source: Source): string | undefined {
  return source.kind === "GitRepo" && source.pin !== "" && !isPinnedExactly(source) ? source.pin : undefined;
}

/** Its tag may have been edited since the last poll, and so its commit may be that of the tag before. */
export function isRetagged(source: Source): boolean {
  const { pollsSeparately, pinnedAt = 0, polledAt = pinnedAt } = source;
  return pinnedTag(source) !== undefined && pollsSeparately && pinnedAt > polledAt;
}

/** What a GitRepo follows, and when that was last seen to change. */
export function refOf({ repo, branch, pin, editedAt }: Source, before: Followed["ref"]): NonNullable<Followed["ref"]> {
  const ref = digest(JSON.stringify([repo, branch, pin]));
  return before?.digest === ref ? before : { digest: ref, editedAt: before && editedAt };
}

/** An edit of the repo, branch or tag is deployed at once, labelled with the last poll's commit until the next poll. */
export function isUnpolled(source: Source, ref: Followed["ref"]): boolean {
  const { pollsSeparately, polledAt = Infinity } = source;
  return isRetagged(source) || (pollsSeparately && !isPinnedExactly(source) && polledAt < (ref?.editedAt ?? 0));
}

/** Fleet polls `spec.revision` but clones `spec.branch`, and labels what it cloned with what it polled. */
export function ignoresRevision({ kind, branch, pin }: Source): boolean {
  return kind === "GitRepo" && branch !== "" && pin !== "" && pin !== branch;
}

/** After a HelmOp with a range is made or edited, its Bundle holds the range, or nothing, until the next poll. */
export function awaitsVersion(source: Source, [bundle]: readonly Bundle[]): boolean {
  if (source.kind !== "HelmOp" || source.isTarball || isPinnedExactly(source) || !bundle) return false;
  return bundle.chartVersion === "" || (bundle.chartVersion === source.pin && source.pin !== source.commit);
}

function chartVersionOf(source: Source, bundles: readonly Bundle[]): string {
  const carried = bundles[0]?.chartVersion ?? "";
  if (isPinnedExactly(source)) return source.pin;
  if (!awaitsVersion(source, bundles)) return carried;
  return isInRange(source.commit, source.pin) ? source.commit : "";
}

export function headOf(source: Source, bundles: readonly Bundle[]): Head {
  if (source.kind === "HelmOp") {
    const revision = bareVersion(chartVersionOf(source, bundles));
    const carried = bareVersion(bundles[0]?.chartVersion ?? "");
    return { revision, label: isSameVersion(revision, carried) ? carried : revision };
  }
  if (!isPinnedExactly(source)) return { revision: source.head, label: source.head };
  // The Job of an edit clones the pinned commit at once, and labels it with the commit of the last poll.
  return { revision: source.pin, label: (source.pollsSeparately && source.commit) || source.pin };
}

function fault(
  type: "not-accepted" | "poll-failed" | "job-failed",
  lead: string,
  source: Source,
  found: Fault | undefined,
): Finding {
  if (!found?.message) return trouble(type, lead, found?.since);
  return {
    ...trouble(type, `${lead}: ${found.message}`, found.since),
    cause: `${lead}: ${generalised(found.message, source.name)}`,
  };
}

function notAccepted(source: Source): Finding | undefined {
  if (source.notAccepted) return fault("not-accepted", "Fleet has not accepted it", source, source.notAccepted);
  return source.lacksRepo ? trouble("not-accepted", "it has no spec.repo") : undefined;
}

function pollFailed(source: Source): Finding | undefined {
  return source.pollFault && fault("poll-failed", "polling fails", source, source.pollFault);
}

function pollingStopped({ polledAt, pollIntervalMs }: Source, clock: Clock): Finding | undefined {
  if (!polledAt || !pollIntervalMs || !clock.isPast(polledAt + MISSED_POLLS * pollIntervalMs + POLL_SLACK_MS))
    return undefined;
  const message = `polling has stopped, though it is due every ${ms(pollIntervalMs, { long: true })}`;
  return { ...trouble("polling-stopped", message, polledAt), cause: "polling has stopped" };
}

function jobFailure(source: Source, jobs: Jobs, clock: Clock): Obstacle | undefined {
  const job = jobs
    ?.filter(
      ({ commit, generation }) => commit === source.commit && (generation ?? source.generation) === source.generation,
    )
    .sort((a, b) => (a.createdAt ?? 0) - (b.createdAt ?? 0))
    .at(-1);
  if (job ? job.state !== "failed" : !source.jobFailed) return undefined;
  // The Stalled condition is stale until the GitRepo reports the failure, and a failed poll overwrites it.
  const text = source.jobFailed && source.stalled?.message !== source.pollFault?.message ? source.stalled : undefined;
  const found = fault("job-failed", "the git Job failed", source, text);
  const finding = { ...found, since: job?.failedAt ?? found.since, about: { job } };
  // The cause reaches the GitRepo a moment after the Job fails, and a failure is notified only once, so wait for it.
  if (!source.jobFailed && !clock.guessed)
    return { verdict: "failing", finding, timed: { key: "job cause", from: finding.since, limitMs: CAUSE_MS } };
  // Without a matching Job, the status may be left over from an earlier commit.
  return job || !jobs
    ? { verdict: "failed", finding }
    : failing(finding, "source", latest([finding.since, source.editedAt]));
}

/** What keeps Fleet from deploying any revision of the source. */
export function refusal(source: Source): Obstacle | undefined {
  const finding = notAccepted(source);
  if (finding) return failing(finding, "source", latest([finding.since, source.editedAt]));
  if (!ignoresRevision(source)) return undefined;
  const message = `Fleet deploys the tip of the branch ${source.branch}, and only labels it ${shortCommit(source.pin)}; remove spec.branch to deploy spec.revision`;
  return blocked({
    ...trouble("revision-ignored", message),
    cause: "it has both spec.branch and spec.revision, so Fleet deploys the branch",
  });
}

/** What keeps Fleet from learning of a new revision. */
export function pollObstacle(source: Source): Obstacle | undefined {
  const finding = pollFailed(source);
  return finding && blocked(finding);
}

function gitObstacle(source: Source, { revision, label }: Head, jobs: Jobs, context: Context): Obstacle | undefined {
  const { clock, timers, before } = context;
  if (revision === "") return pollObstacle(source) ?? waitingForFleet("find a commit", source.editedAt, clock);
  if (source.unprocessed) return waitingForFleet("process an edit of the GitRepo", source.editedAt, clock);
  if (source.commit !== label) {
    // The objects date a wanted commit only if it is pinned. Later commits do not restart the timer.
    const wantedAt = isPinnedExactly(source)
      ? source.editedAt
      : before?.revision === revision
        ? before.wantedAt
        : undefined;
    const since = timers.since(`job after ${shortCommit(source.commit)}`, wantedAt);
    return waitingForFleet(`start the git Job for ${shortCommit(revision)}`, since, clock);
  }
  // An older commit's Job can run on, and relabel the Bundles.
  const running = jobs?.find(({ state }) => state === "running");
  if (running && clock.hasStalled(running.createdAt))
    return progressing({
      ...trouble("stalled", "the git Job does not finish", running.createdAt),
      about: { job: running },
    });
  if (running) return progressing("the git Job is running");
  return jobFailure(source, jobs, clock);
}

/** A HelmOp has no `observedGeneration`. A Bundle that was written after it differs only by what Fleet filled in. */
function lacksEdit({ settings, editedAt = Infinity }: Source, [bundle]: readonly Bundle[]): boolean {
  return bundle !== undefined && bundle.settings !== settings && editedAt >= (bundle.editedAt ?? 0);
}

/** Why the wanted revision is not yet in the Bundles. The first match decides, whatever the Bundles' status says. */
export function sourceObstacle(
  source: Source,
  head: Head,
  bundles: readonly Bundle[],
  jobs: Jobs,
  context: Context,
): Obstacle | undefined {
  const { clock } = context;
  if (source.problem) return progressing(trouble("incomplete", `it is malformed: ${source.problem}`));
  if (source.deletion) return failing(deleting("it", source.deletion, clock), "source", source.deletion.since);
  const refused = refusal(source);
  if (refused) return refused;
  if (source.kind === "GitRepo") return gitObstacle(source, head, jobs, context);
  if (lacksEdit(source, bundles))
    return waitingForFleet("hand an edit of the HelmOp to its Bundle", source.editedAt, clock);
  if (!awaitsVersion(source, bundles)) return undefined;
  const editedAt = latest([source.editedAt, bundles[0]?.editedAt, bundles[0]?.since]);
  const pollAt = editedAt && editedAt + (source.pollIntervalMs ?? 0);
  return pollObstacle(source) ?? waitingForFleet("choose a chart version in its range", pollAt, clock);
}

/** Findings about the source itself, which do not keep its revision from being live. */
export function sourceFindings(source: Source, clock: Clock): Finding[] {
  return [
    pollFailed(source),
    // The status of a source that is not accepted may be frozen.
    notAccepted(source) || source.deleting ? undefined : pollingStopped(source, clock),
    source.paused ? planned("paused", "it is paused") : undefined,
    nearSizeLimit("the object", source.bytes),
  ].filter((finding) => finding !== undefined);
}
