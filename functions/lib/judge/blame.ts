import type { Followed, Origin } from "../../../events/memory.ts";
import type { Warning } from "../../../events/status.ts";
import { digest } from "../digest.ts";
import { isTrouble } from "./finding.ts";
import { revisionOf } from "./rules/bundle.ts";
import type { Context } from "./rules/context.ts";
import type { Rollout } from "./rules/rollout.ts";
import { troubleOf } from "./troubles.ts";

/** Workloads that break this soon after a rollout are blamed on it. */
export const PROBATION_MS = 30 * 60_000;
/** Fleet adds jitter to the time of a poll. */
const NEXT_POLL = 1.25;

/** Finds the commits that introduced each Bundle's content and the worst trouble. A no-op commit is never blamed. */
export function blameOf(
  rollout: Rollout,
  revision: string,
  warnings: readonly Warning[],
  isAtRest: boolean,
  context: Context,
): Pick<Followed, "origins" | "trouble"> & { readonly blamed: boolean } {
  const { before, watched, clock } = context;
  const { source } = rollout;
  const fresh = (brought: string): Origin => ({ revision: brought, at: watched ? clock.now : undefined });

  /** A Job clones the tip of its branch, which may already have been the commit that the next poll finds. */
  const withSuccessor = <T extends Origin>(origin: T): T => {
    if (source?.kind !== "GitRepo" || source.pin || origin.or || origin.revision === revision) return origin;
    const foundBy = (origin.at ?? -Infinity) + (source.hasWebhook ? 0 : NEXT_POLL * (source.pollIntervalMs ?? 0));
    return clock.now <= foundBy ? { ...origin, or: revision } : origin;
  };

  const known = new Map(before?.origins?.map((origin) => [origin.bundle, origin]));
  const origins = rollout.bundles.flatMap((bundle) => {
    const [origin, isUnfinished] = [known.get(bundle.name), rollout.unfinishedBundles.has(bundle)];
    if (origin?.digest === bundle.digest)
      return isUnfinished || clock.now < (origin.at ?? 0) + PROBATION_MS ? withSuccessor(origin) : [];
    if (!isUnfinished) return [];
    const brought = revisionOf(bundle) === rollout.label ? revision : revisionOf(bundle);
    return withSuccessor({ ...fresh(brought), bundle: bundle.name, digest: bundle.digest });
  });
  origins.sort((a, b) => (b.at ?? 0) - (a.at ?? 0));

  // A failed Job has no cause until the GitRepo's status reports it.
  const blamed = warnings.find(
    (one) => isTrouble(one) && (one.type === "job-failed" ? source?.jobFailed : troubleOf(one.type).inherited),
  );
  const last = before?.trouble && withSuccessor(before.trouble);
  if (!blamed) return { origins, trouble: isAtRest ? undefined : last, blamed: false };
  const cause = digest(blamed.cause);
  if (cause === last?.cause) return { origins, trouble: last, blamed: true };
  // A deployment's message starts with its Bundle's name. A manual edit is no commit's fault.
  const origin = origins.find(({ bundle }) => blamed.type !== "modified" && blamed.cause.startsWith(`${bundle}:`));
  const { revision: first, or, at } = origin ?? fresh(revision);
  return { origins, trouble: { revision: first, or, at, cause }, blamed: true };
}
