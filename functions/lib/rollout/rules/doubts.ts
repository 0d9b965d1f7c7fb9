import { latest } from "../../fleet/message.ts";
import { someOf } from "../causes.ts";
import { type Obstacle, pending, progressing } from "../finding.ts";
import { leftoversOf, resourceName } from "./deployment.ts";
import type { Rollout } from "./rollout.ts";
import { isRetagged } from "./source.ts";

/** Up to Fleet 0.9 an agent reports the new content first, and whether it is ready a moment later. */
const EARLY_AGENT_MS = 10_000;

/** What Fleet's CRDs tell of an old release. */
export type OldFleet = "0.9 or earlier" | "0.10.3 or earlier";

function isEarly({ bundles }: Rollout, oldFleet: OldFleet | undefined): boolean {
  return oldFleet === "0.9 or earlier" || bundles.some(({ early }) => early);
}

/** Why a revision that looks live must stay so for a while before it is believed. */
export function doubtsAbout(rollout: Rollout, graceMs: number, oldFleet: OldFleet | undefined): Obstacle[] {
  const { source, bundles, jobsUnseen } = rollout;
  const from = latest([source?.editedAt, ...bundles.flatMap(({ editedAt, since }) => [editedAt, since])]);
  const doubt = (key: string, why: string, atMostMs = graceMs): Obstacle => ({
    verdict: "doubt",
    finding: pending(`it looks live, but ${why}`),
    timed: { key, from, limitMs: () => Math.min(graceMs, atMostMs) },
  });
  return [
    ...(jobsUnseen ? [doubt("jobs", `with its Job not seen that must stand for ${graceMs / 1000} s`)] : []),
    ...(isEarly(rollout, oldFleet)
      ? [doubt("agents", "on this old Fleet that must stand for some seconds", EARLY_AGENT_MS)]
      : []),
  ];
}

/** The Job of an edited tag runs at once, under the commit of the tag before. Only the next poll names its own. */
export function commitDoubt({ source }: Rollout): Obstacle[] {
  return source && isRetagged(source)
    ? [progressing(`it runs ${source.pin}, whose commit only the next poll will show`)]
    : [];
}

/** What a verdict of live does not cover. */
export function notesOn(rollout: Rollout, oldFleet: OldFleet | undefined): string[] {
  const { source, bundles, clusters, jobsUnseen, groupsUnseen } = rollout;
  const paused = bundles.some((bundle) => bundle.paused);
  const [unheard, leftovers, jobs] = [new Set<string>(), new Set<string>(), new Set<string>()];
  for (const { displayName, stop, deployments } of clusters.filter(({ live }) => live)) {
    for (const deployment of deployments) {
      if (paused || stop || deployment.paused || deployment.offSchedule) unheard.add(displayName);
      for (const resource of leftoversOf(deployment)) leftovers.add(resourceName(resource));
      for (const job of deployment.jobs) jobs.add(job);
    }
  }
  const listing = (lead: string, names: ReadonlySet<string>): string | false =>
    names.size > 0 && `${lead}: ${someOf([...names].sort())}.`;
  const early = isEarly(rollout, oldFleet);
  return [
    jobsUnseen && "Job not seen: a git Job that is still running could yet add or rewrite a Bundle.",
    groupsUnseen && "ClusterGroups not seen: a cluster that a group has just taken in would not show.",
    early && "Up to Fleet 0.9 an agent can briefly report the readiness of the content before.",
    source?.kind === "GitRepo" &&
      (early || oldFleet !== undefined) &&
      "Up to Fleet 0.10.3 an edit of the GitRepo that keeps the commit cannot be proven.",
    source?.kind === "HelmOp" && "An edit of a HelmOp that keeps the chart version cannot be proven.",
    listing("As last reported, being paused, off schedule or silent", unheard),
    listing("No longer part of it, and not removed", leftovers),
    listing("Fleet calls a Job ready once it has started, so this may still run or fail", jobs),
  ].filter((note) => note !== false);
}
