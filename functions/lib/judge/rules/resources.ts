import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import { type BadResource, isMissingJob, LIST_LIMIT, type SummaryEntry } from "../../fleet/resources.ts";
import { someOf } from "../causes.ts";
import type { Clock } from "../clock.ts";
import { type Finding, generalised, transient, trouble } from "../finding.ts";

const NONE: readonly BadResource[] = [];

/**
 * What Fleet calls modified for ever, though nothing is wrong: a dropped resource that Helm keeps for its
 * `helm.sh/resource-policy`, and a finished Job that its TTL has removed. A list that was cut may hide worse.
 */
export function harmlessIn({ badResources }: BundleDeployment, bundle: Bundle | undefined): readonly BadResource[] {
  if (badResources.length === 0) return NONE;
  const changed = badResources.filter(({ problem }) => problem !== "not ready");
  if (changed.length >= LIST_LIMIT) return NONE;
  return changed.filter(
    (resource) => resource.problem === "orphaned" || (bundle?.expiresJobs && isMissingJob(resource)),
  );
}

export function resourceName({ kind, namespace, name }: Pick<BadResource, "kind" | "namespace" | "name">): string {
  return `${kind} ${namespace && `${namespace}/`}${name}`;
}

export function resourceFinding(
  bundle: string,
  resource: BadResource,
  since: number | undefined,
  lasted: boolean,
): Finding {
  const { problem, message, fields = [], error = false } = resource;
  const state = problem === "not owned" ? "exists, but is not owned by this Bundle" : `is ${problem}`;
  const lead = `${bundle}: ${resourceName(resource)} ${state}`;
  const detail = message || someOf(fields.map((path) => path.join(".")));
  return {
    ...transient(
      problem === "not ready" ? "not-ready" : "modified",
      detail ? `${lead}: ${detail}` : lead,
      since,
      error || lasted,
    ),
    cause: message ? `${lead}: ${generalised(message, "")}` : undefined,
    about: { bundle, resource },
  };
}

/** The findings in a summary, for deployments that cannot be read. */
export function summaryFindings(
  bundle: string,
  entry: SummaryEntry,
  since: number | undefined,
  clock: Clock,
): Finding[] {
  const { state, message, dependency, badResources } = entry;
  const lasted = clock.hasLasted(since);
  const resources = badResources.map((resource) => resourceFinding(bundle, resource, since, lasted));
  const text = `${bundle}: ${message || `it is ${state}`}`;
  if (dependency) return [transient("dependency", text, since, lasted), ...resources];
  if (message || state === "ErrApplied") return [trouble("deploy-error", text, since), ...resources];
  if (resources.length > 0 || (state !== "NotReady" && state !== "Modified")) return resources;
  return [transient(state === "Modified" ? "modified" : "not-ready", text, since, lasted)];
}
