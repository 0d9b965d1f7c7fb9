import { latest } from "../../fleet/message.ts";
import { someOf } from "../causes.ts";
import { type Obstacle, pending, progressing } from "../finding.ts";
import { harmlessIn, resourceName } from "./resources.ts";
import type { Rollout } from "./rollout.ts";

/** Up to Fleet 0.9 an agent reports the new content first, and whether it is ready a moment later. */
const LEGACY_AGENT_MS = 10_000;

/** An old release of Fleet, as detected from its CRDs. */
export type OldFleet = "0.9 or earlier" | "0.10.3 or earlier";

function isLegacy({ bundles }: Rollout, oldFleet: OldFleet | undefined): boolean {
  return oldFleet === "0.9 or earlier" || bundles.some(({ legacy }) => legacy);
}

/** Reasons why a revision that looks live must stay so for a while before it passes. */
export function doubtsAbout(rollout: Rollout, graceMs: number, oldFleet: OldFleet | undefined): Obstacle[] {
  const { source, bundles, jobsUnseen } = rollout;
  const from = latest([source?.editedAt, ...bundles.flatMap(({ editedAt, since }) => [editedAt, since])]);
  const doubt = (key: string, why: string, atMostMs = graceMs): Obstacle => ({
    verdict: "doubt",
    finding: pending(`it looks live, but ${why}`),
    timed: { key, from, limitMs: Math.min(graceMs, atMostMs) },
  });
  return [
    ...(jobsUnseen ? [doubt("jobs", `with its Job not seen that must stand for ${graceMs / 1000} s`)] : []),
    ...(isLegacy(rollout, oldFleet)
      ? [doubt("agents", "on this old Fleet that must stand for some seconds", LEGACY_AGENT_MS)]
      : []),
  ];
}

/** The content is live, but its commit is unknown until the next poll. */
export function commitDoubt({ source, unpolled }: Rollout): Obstacle[] {
  const what = source?.pin || "the tip of its branch";
  return unpolled ? [progressing(`it runs ${what}, whose commit only the next poll will show`)] : [];
}

/** What a verdict of live does not cover. */
export function notesOn(rollout: Rollout, oldFleet: OldFleet | undefined): string[] {
  const { source, bundles, clusters, jobsUnseen, groupsUnseen } = rollout;
  const paused = bundles.some((bundle) => bundle.paused);
  const [notReporting, kept, expired, jobs] = [
    new Set<string>(),
    new Set<string>(),
    new Set<string>(),
    new Set<string>(),
  ];
  const bundleNamed = new Map(bundles.map((bundle) => [bundle.name, bundle]));
  for (const { displayName, stop, deployments } of clusters.filter(({ live }) => live)) {
    for (const deployment of deployments) {
      if (paused || stop || deployment.paused || deployment.offSchedule) notReporting.add(displayName);
      for (const resource of harmlessIn(deployment, bundleNamed.get(deployment.name)))
        (resource.problem === "orphaned" ? kept : expired).add(resourceName(resource));
      for (const job of deployment.jobs) jobs.add(job);
    }
  }
  const listing = (lead: string, names: ReadonlySet<string>): string | false =>
    names.size > 0 && `${lead}: ${someOf([...names].sort())}.`;
  const legacy = isLegacy(rollout, oldFleet);
  return [
    jobsUnseen && "Job not seen: a git Job that is still running could yet add or rewrite a Bundle.",
    groupsUnseen && "ClusterGroups not seen: a cluster that a group has just taken in would not show.",
    legacy && "Up to Fleet 0.9 an agent can briefly report the readiness of the content before.",
    source?.kind === "GitRepo" &&
      (legacy || oldFleet !== undefined) &&
      "Up to Fleet 0.10.3 an edit of the GitRepo that keeps the commit cannot be proven.",
    listing("As last reported, being paused, off schedule or silent", notReporting),
    listing("No longer part of it, and not removed", kept),
    listing("Gone, and taken to have finished and expired", expired),
    listing("Not in sight, so taken at Fleet's word", new Set(rollout.children.unseen.keys())),
    listing("Fleet calls a Job ready once it has started, so this may still run or fail", jobs),
  ].filter((note) => note !== false);
}
