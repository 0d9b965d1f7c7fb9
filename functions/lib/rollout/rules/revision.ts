import { Problem } from "../../errors.ts";
import type { Source } from "../../fleet/source.ts";
import { type Obstacle, pending, shortCommit } from "../finding.ts";
import { bareVersion, revisionOf } from "./bundle.ts";
import type { Rollout } from "./rollout.ts";
import { isPinnedExactly, unseen } from "./source.ts";

const COMMIT = /^[0-9a-f]{7,64}$/i;

/** Whether `asked`, which may be an abbreviated commit, names `revision`. */
function names({ kind }: Source, asked: string, revision: string): boolean {
  if (kind === "HelmOp") return bareVersion(asked) === bareVersion(revision);
  return asked === revision || (COMMIT.test(asked) && revision.startsWith(asked.toLowerCase()));
}

/** The tag in a GitRepo's `spec.revision` stands for whatever commit Fleet finds under it. */
export function pinnedTag(source: Source): string | undefined {
  return source.kind === "GitRepo" && source.pin !== "" && !isPinnedExactly(source) ? source.pin : undefined;
}

export function isHead(source: Source, { revision }: Rollout, asked: string): boolean {
  return names(source, asked, revision) || asked === pinnedTag(source);
}

/** Whether a revision that is not the head has left a trace of having been it. */
export function wasHead(source: Source, { bundles }: Rollout, asked: string): boolean {
  return [source.commit, ...bundles.map(revisionOf)].some((revision) => names(source, asked, revision));
}

/** Why Fleet has not taken up a revision that is not the head. */
export function unseenObstacle(source: Source, { revision }: Rollout, asked: string): Obstacle {
  const head = revision === "" ? "" : `; it is at ${shortCommit(revision)}`;
  const obstacle = unseen(source, `Fleet has not seen ${shortCommit(asked)} yet${head}`);
  const pinned = source.kind === "GitRepo" ? source.pin !== "" && source.pin !== asked : isPinnedExactly(source);
  if (obstacle.verdict !== "progressing" || !pinned || names(source, asked, source.pin)) return obstacle;
  return { verdict: "blocked", finding: pending(`it is pinned to ${shortCommit(source.pin)}`) };
}

/** A branch's name, or too few digits, would never match, and the wait would run to its timeout. */
export function refuseIfUnmatchable(source: Source, rollout: Rollout, asked: string): void {
  if (source.kind === "HelmOp" || COMMIT.test(asked) || source.pin !== "") return;
  if (isHead(source, rollout, asked) || wasHead(source, rollout, asked)) return;
  throw new Problem(
    `the revision ${asked} is not a commit of seven digits or more, and GitRepo ${source.name} is not pinned to a tag`,
  );
}
