import type { LastLive, RolloutStatus } from "../../../events/status.ts";
import { shortCommit } from "./finding.ts";

// Text about earlier revisions, shared by the terminal, chat and commit statuses.

/** Such as `9b2e41d07c55 (on 299 of 300 clusters)`. */
export function lastGoodText({ revision, liveClusters, targetedClusters }: LastLive): string {
  const counts = liveClusters === undefined ? "" : ` (on ${liveClusters} of ${targetedClusters} clusters)`;
  return shortCommit(revision) + counts;
}

/** The earlier revision that brought the trouble, or the two that may have. */
export function originText({
  troubleBeganWith: first,
  troubleMayHaveBegunWith: next,
}: Pick<RolloutStatus, "troubleBeganWith" | "troubleMayHaveBegunWith">): string | undefined {
  if (!first) return undefined;
  return next ? `${shortCommit(first)} or ${shortCommit(next)}` : `the earlier revision ${shortCommit(first)}`;
}
