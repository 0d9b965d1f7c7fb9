import type { RolloutStatus } from "../../events/status.ts";
import { parseRepository } from "../lib/fleet/repository.ts";
import type { Commit, Notice } from "./destination.ts";

export const COMMIT_HASH = /^(?:[\da-f]{40}|[\da-f]{64})$/;

/** Undefined for a chart version, a tag, and an address that is not plainly one repository's. */
export function commitOf({ source, transition }: Notice, sha = transition.status.revision ?? ""): Commit | undefined {
  const repository = source?.kind === "GitRepo" && COMMIT_HASH.test(sha) ? parseRepository(source.repo) : undefined;
  return repository && repository.transport !== "file" ? { repository, sha } : undefined;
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
