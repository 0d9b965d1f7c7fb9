import ms from "ms";
import type { AnyTransition } from "../../events/record.ts";
import type { RolloutStatus } from "../../events/status.ts";
import { parseRepository } from "../lib/fleet/repository.ts";
import type { Commit, RolloutNotice } from "./destination.ts";

const LATE_MS = 2 * 60_000;

export const COMMIT_HASH = /^(?:[\da-f]{40}|[\da-f]{64})$/;

/** Of a source that does not exist, for test messages. It is not live, so that it promotes nothing. */
export const TEST_STATUS: RolloutStatus = {
  ...{ kind: "GitRepo", namespace: "fleet-status-test", name: "test", revision: "0".repeat(40) },
  ...{ verdict: "progressing", health: "progressing", reason: "This is a test message from fleet-status." },
  ...{ since: null, unproven: false, liveElsewhere: false, fleetReady: false, lastLive: null },
  ...{ liveClusters: 0, suspendedClusters: 0, targetedClusters: 0, behind: [], warnings: [], notes: [] },
};

/** Undefined for a chart version, a tag, and an address that is not plainly one repository's. */
export function commitOf(
  { source, transition }: RolloutNotice,
  sha = transition.status.revision ?? "",
): Commit | undefined {
  const repository = source?.kind === "GitRepo" && COMMIT_HASH.test(sha) ? parseRepository(source.repo) : undefined;
  return repository && repository.transport !== "file" ? { repository, sha } : undefined;
}

/** The notices of the same record that come after this one. */
export function laterNotices({ transition, earlier, later, ...notice }: RolloutNotice): RolloutNotice[] {
  const all = [...earlier, transition, ...later];
  return later.map((one, index) => ({
    ...notice,
    transition: one,
    earlier: all.slice(0, earlier.length + 1 + index),
    later: later.slice(index + 1),
  }));
}

/** Such as `at 2026-05-01 12:04 UTC`, for a message that a reader would otherwise take for the present. */
export function lateText({ at }: AnyTransition): string | undefined {
  return Date.parse(at) < Date.now() - LATE_MS ? `at ${at.slice(0, 16).replace("T", " ")} UTC` : undefined;
}

export function encodedPath(path: string): string {
  return path.split("/").map(encodeURIComponent).join("/");
}

/** Such as `live on 198 of 200; 2 suspended`. Empty while no cluster is known to be a target. */
export function countsText({ liveClusters, targetedClusters, suspendedClusters }: RolloutStatus): string {
  if (liveClusters === null || targetedClusters === 0) return "";
  const suspended = suspendedClusters > 0 ? `; ${suspendedClusters} suspended` : "";
  return `live on ${liveClusters} of ${targetedClusters}${suspended}`;
}

/** How long an incident lasted, or that it has come back. */
export function incidentText({ incident }: AnyTransition): string | undefined {
  if (!incident?.endedAt)
    return incident?.recurring ? "it keeps coming back, so you next hear when it has stayed away" : undefined;
  return `the trouble lasted ${ms(Date.parse(incident.endedAt) - Date.parse(incident.startedAt), { long: true })}`;
}
