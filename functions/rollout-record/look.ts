import type { Observation } from "../../events/record.ts";
import { digest } from "../lib/digest.ts";
import type { Source } from "../lib/fleet/source.ts";
import { basisOf } from "../lib/judge/by-record.ts";
import type { Judgement } from "../lib/judge/judge.ts";
import { isWhole } from "../lib/judge/rules/rollout.ts";
import type { Subject } from "../lib/judge/subject.ts";
import type { Evidence, FleetRollout } from "../lib/record/fleet-rollout.ts";
import type { Survey } from "./workspace/survey.ts";

/** What is kept of one judgement of a source. */
export interface Look extends Pick<Judgement, "status" | "memory" | "setback" | "crash" | "broken" | "lasting"> {
  readonly source: Source;
  readonly basis: string;
  /** The revision that its Bundles wholly hold, a digest of that, and whether every cluster runs it in good health. */
  readonly held: { readonly revision: string; readonly content: string; readonly isLive: boolean } | undefined;
  /** A digest of why the Job of the wanted revision has failed, if it has. */
  readonly jobFailure: string | undefined;
}

/** One source or workspace and its record, as a process that watches sees them. Its watches can lag. */
export interface View {
  readonly subject: Subject;
  readonly record: FleetRollout | undefined;
  /** Both are undefined where the source is gone. */
  readonly look: Look | undefined;
  readonly observed: Observation | undefined;
  /** For a workspace, in their place. */
  readonly survey?: Survey | undefined;
  /** The ordered read that showed it live, which saves making another. */
  readonly evidence: Evidence | undefined;
}

export function lookOf({ status, memory, setback, crash, broken, lasting, rollout }: Judgement): Look | undefined {
  const { source, carried, content, jobsUnseen, ownObstacles } = rollout;
  const failure =
    status.verdict === "failed" && ownObstacles.find(({ finding }) => finding.type === "job-failed")?.finding;
  const jobFailure = failure ? digest(failure.cause ?? failure.message) : undefined;
  // A Job that is not seen may yet add a Bundle.
  const held =
    carried && !(jobsUnseen && status.unproven) ? { revision: carried, content, isLive: isWhole(rollout) } : undefined;
  return (
    source && { source, basis: basisOf(rollout), status, memory, setback, crash, broken, lasting, held, jobFailure }
  );
}
