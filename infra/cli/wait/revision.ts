import { Problem } from "../../../functions/lib/errors.ts";
import type { Source } from "../../../functions/lib/fleet/source.ts";
import { blocked, type Obstacle, pending, progressing, shortCommit } from "../../../functions/lib/judge/finding.ts";
import { revisionOf } from "../../../functions/lib/judge/rules/bundle.ts";
import type { Rollout } from "../../../functions/lib/judge/rules/rollout.ts";
import {
  isPinnedExactly,
  isRetagged,
  pinnedTag,
  pollObstacle,
  refusal,
} from "../../../functions/lib/judge/rules/source.ts";
import { isSameVersion } from "../../../functions/lib/judge/rules/version.ts";

const COMMIT = /^[0-9a-f]{7,64}$/i;

/** Whether `asked`, which may be an abbreviated commit, names `revision`. */
function names({ kind }: Source, asked: string, revision: string): boolean {
  if (kind === "HelmOp") return isSameVersion(asked, revision);
  return asked === revision || (COMMIT.test(asked) && revision.startsWith(asked.toLowerCase()));
}

export function isCommit(revision: string): boolean {
  return COMMIT.test(revision);
}

export function isHead(source: Source, { revision, bundles }: Rollout, asked: string): boolean {
  // A pin without build metadata is resolved to one build, and no other will do.
  const resolved =
    source.kind === "HelmOp" ? bundles.map(revisionOf).find((one) => isSameVersion(one, revision)) : undefined;
  return names(source, asked, resolved ?? revision) || asked === pinnedTag(source);
}

/** Whether the objects or the record show that the source once wanted this revision. */
export function wasHead(source: Source, { bundles, pastRevisions }: Rollout, asked: string): boolean {
  // A HelmOp has no poll that would show a return to an old version.
  const wasRecorded =
    source.kind === "GitRepo" && pastRevisions.some((one) => names(source, asked.slice(0, one.length), one));
  return wasRecorded || [source.commit, ...bundles.map(revisionOf)].some((revision) => names(source, asked, revision));
}

/** Why Fleet has not taken up a revision that is not the head. */
export function unseenObstacle(source: Source, { revision }: Rollout, asked: string): Obstacle {
  const pinned = source.kind === "GitRepo" ? source.pin !== "" && source.pin !== asked : isPinnedExactly(source);
  const head = revision === "" ? "" : `; it is at ${shortCommit(revision)}`;
  const waiting =
    pinned && !isRetagged(source) && !names(source, asked, source.pin)
      ? blocked(pending(`it is pinned to ${shortCommit(source.pin)}`))
      : progressing(`Fleet has not seen ${shortCommit(asked)} yet${head}`);
  return refusal(source) ?? pollObstacle(source) ?? waiting;
}

/** A revision that can never match would make the wait run to its timeout. */
export function refuseIfUnmatchable(source: Source, rollout: Rollout, asked: string): void {
  if (source.isTarball)
    throw new Problem(
      `HelmOp ${source.name} takes its chart from a tarball, whose version no object shows; leave out --revision`,
    );
  if (source.kind === "HelmOp" || COMMIT.test(asked) || source.pin !== "") return;
  if (isHead(source, rollout, asked) || wasHead(source, rollout, asked)) return;
  throw new Problem(
    `the revision ${asked} is not a commit of seven digits or more, and GitRepo ${source.name} is not pinned to a tag`,
  );
}
