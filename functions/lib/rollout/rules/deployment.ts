import { hash } from "node:crypto";
import type { Bundle } from "../../fleet/bundle.ts";
import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import { latest } from "../../fleet/message.ts";
import { type BadResource, LIST_LIMIT, type SummaryEntry } from "../../fleet/resources.ts";
import { refKey } from "../../kube/kind.ts";
import { someOf } from "../causes.ts";
import type { Clock } from "../clock.ts";
import {
  blocked,
  type Finding,
  generalised,
  isTrouble,
  type Obstacle,
  passing,
  pending,
  planned,
  progressing,
  shortCommit,
  type Timed,
  trouble,
} from "../finding.ts";
import { holdsOf, isClean, otherVersion, stagedTest } from "./bundle.ts";

/** What the deployment's Bundle and Cluster say about it. */
export interface Surroundings {
  /** Fleet has given it the Bundle's present content. */
  readonly staged: boolean;
  /** Why the Bundle's rollout does not reach it. */
  readonly hold?: Obstacle | undefined;
  /** Why nothing moves here: a pause, or a silent agent. Its owner reports that. */
  readonly stop?: Finding | undefined;
  /** Since when its Bundle's rollout has not moved, if that is too long. */
  readonly stalledSince?: number | undefined;
}

export interface Standing {
  /** Undefined when it is done. */
  readonly obstacle: Obstacle | undefined;
  readonly findings: readonly Finding[];
}

const USUAL_HELM_TIMEOUT_MS = 5 * 60_000;
const DONE: Standing = { obstacle: undefined, findings: [] };

/** Gives the surroundings of each deployment of a Bundle that Fleet has processed. */
export function surroundingsIn(
  bundle: Bundle,
  deployments: readonly BundleDeployment[],
  clock: Clock,
): (deployment: BundleDeployment, stop: Finding | undefined) => Surroundings {
  const isStaged = stagedTest(bundle, deployments);
  const holds = isClean(bundle) ? undefined : holdsOf(bundle, clock);
  const stalledSince = holds && clock.hasStalled(bundle.since) ? bundle.since : undefined;
  return (deployment, stop) => {
    const staged = isStaged(deployment);
    const held = (staged ? undefined : holds?.unstaged) ?? (deployment.released ? undefined : holds?.unreleased);
    const hold = otherVersion(deployment, bundle) ?? (held && stop?.health !== "suspended" ? blocked(held) : undefined);
    return { staged, hold, stop, stalledSince };
  };
}

/** Helm keeps a dropped resource that has `helm.sh/resource-policy: keep`, and Fleet calls it orphaned for ever. */
export function leftoversOf({ badResources }: BundleDeployment): readonly BadResource[] {
  const isWhole = badResources.length < LIST_LIMIT;
  return isWhole && badResources.every(({ problem }) => problem === "orphaned") ? badResources : [];
}

function isHealthy(deployment: BundleDeployment): boolean {
  const { released, applied, ready, nonModified, copiesLag, errors, problem } = deployment;
  const error = errors && (errors.installed ?? errors.monitored ?? (errors.dependency ? undefined : errors.deployed));
  const intact = nonModified || leftoversOf(deployment).length > 0;
  return released && applied && ready && intact && !copiesLag && error === undefined && !problem;
}

export function resourceName({ kind, namespace, name }: BadResource): string {
  return `${kind} ${namespace && `${namespace}/`}${name}`;
}

function resourceFinding(bundle: string, resource: BadResource, since: number | undefined, lasted: boolean): Finding {
  const { problem, message, fields = [], error = false } = resource;
  const state = problem === "not owned" ? "exists, but is not owned by this Bundle" : `is ${problem}`;
  const lead = `${bundle}: ${resourceName(resource)} ${state}`;
  const detail = message || someOf(fields);
  return {
    ...passing(
      problem === "not ready" ? "not-ready" : "modified",
      detail ? `${lead}: ${detail}` : lead,
      since,
      error || lasted,
    ),
    cause: message ? `${lead}: ${generalised(message, "")}` : undefined,
  };
}

/** What a summary says of deployments that are not in sight. */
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
  if (dependency) return [passing("dependency", text, since, lasted), ...resources];
  if (message || state === "ErrApplied") return [trouble("deploy-error", text, since), ...resources];
  if (resources.length > 0 || (state !== "NotReady" && state !== "Modified")) return resources;
  return [passing(state === "Modified" ? "modified" : "not-ready", text, since, lasted)];
}

function notApplied({ name, commit, paused, offSchedule }: BundleDeployment): Finding {
  if (!commit) return pending(`${name} has new content to apply`);
  const why = (paused && " (paused)") || (offSchedule && " (off schedule)") || "";
  const message = `${name} is labelled ${shortCommit(commit)} but has not applied it${why}`;
  return { type: "commit-not-applied", message, health: why ? "suspended" : "progressing" };
}

/** What an agent reports is timed from no earlier than the content that it has yet to apply. */
function timedOn(deployment: BundleDeployment, what: string): Timed {
  const { release, since, generation } = deployment;
  // An error that is left over says nothing of the new content, until Helm has had its time with that.
  const limitMs = (graceMs: number, mayBeOld: boolean): number =>
    graceMs + (mayBeOld ? Math.max(deployment.helmTimeoutMs, USUAL_HELM_TIMEOUT_MS) : 0);
  const undated = release !== undefined && release.at === undefined && generation !== 1;
  return { key: `${what} ${refKey(deployment)}`, from: latest([since, release?.at]), undated, limitMs };
}

/** Its agent's error in applying content, whether or not that is what keeps it from being done. */
export function applyErrorOf(deployment: BundleDeployment): Timed | undefined {
  const { errors, release, since } = deployment;
  if (errors?.deployed === undefined || errors.dependency) return undefined;
  const digest = (text: string): string => hash("sha1", text, "base64").slice(0, 12);
  return {
    ...timedOn(deployment, "apply"),
    apply: release && {
      error: digest(`${since} ${errors.deployed}`),
      content: digest(release.id),
      leftOver: release.followsErrors,
    },
  };
}

/** Everything that is wrong with a deployment. The first obstacle that is met below decides. */
export function standingOf(
  deployment: BundleDeployment,
  { staged, hold, stop, stalledSince }: Surroundings,
  clock: Clock,
): Standing {
  const { name, released, applied, paused, offSchedule, errors, badResources, since, problem } = deployment;
  if (staged && isHealthy(deployment))
    return paused && stop?.type !== "paused"
      ? { obstacle: undefined, findings: [planned("paused", `${name} is paused`)] }
      : DONE;

  const findings: Finding[] = [];
  let obstacle: Obstacle | undefined;
  const add = (met: Obstacle): void => {
    findings.push(met.finding);
    obstacle ??= met;
  };
  const error = (message: string): Finding => ({
    ...trouble("deploy-error", `${name}: ${message || "Fleet gives no reason"}`, since),
    cause: `${name}: ${generalised(message, deployment.cluster.name)}`,
  });
  const retried = (finding: Finding): Obstacle => ({
    verdict: "failing",
    finding,
    timed: timedOn(deployment, finding.type),
  });
  const unapplied = !released || !applied ? notApplied(deployment) : undefined;
  // An agent that has stopped as planned leaves its last report, which may be from the middle of a rollout.
  const lasted = (): boolean => stop?.health !== "suspended" && !paused && !offSchedule && clock.hasLasted(since);

  if (problem) {
    add(progressing(trouble("incomplete", `BundleDeployment ${name} is malformed: ${problem}`)));
    return { obstacle, findings };
  }
  // While newer content waits, this error is the old content's.
  if (applied && errors?.installed !== undefined) {
    if (staged && released) add({ verdict: "failed", finding: error(errors.installed) });
    else findings.push(error(errors.installed));
  }

  if (stop) obstacle ??= blocked(stop);
  if (offSchedule) add(blocked(planned("off-schedule", `${name} is outside its cluster's schedule`)));
  if (paused && stop?.type !== "paused")
    add(blocked(unapplied?.health === "suspended" ? unapplied : planned("paused", `${name} is paused`)));
  if (hold) add(hold);
  if (!staged) obstacle ??= progressing(`${name} is not known to have the wanted content`);
  if (!released) obstacle ??= progressing(`${name} waits for Fleet to release it`);

  const timed = applyErrorOf(deployment);
  if (errors?.dependency) add(progressing(passing("dependency", `${name}: ${errors.deployed}`, since, lasted())));
  if (timed) add({ verdict: "failing", finding: error(errors?.deployed ?? ""), timed });
  if (errors?.monitored !== undefined) add(retried(error(errors.monitored)));

  const isListWhole = badResources.filter((resource) => resource.problem !== "not ready").length < LIST_LIMIT;
  for (const resource of badResources) {
    if (resource.problem === "orphaned" && isListWhole) continue;
    const changed = resource.problem !== "not ready";
    // While newer content waits, the list describes the content before.
    const finding = { ...resourceFinding(name, resource, since, lasted()), predates: !applied || !released };
    const blocks = changed && !applied && released && !errors && isTrouble(finding);
    if (blocks) add(retried({ ...finding, message: `${finding.message}, which can block the new content` }));
    else if (changed || (applied && resource.error)) add(retried(finding));
    else findings.push(finding);
  }

  if (stalledSince && released && !applied && !stop && !offSchedule && !paused && !findings.some(isTrouble))
    add(progressing(trouble("stalled", `${name} is not being applied, and no error says why`, stalledSince)));
  if (unapplied && !findings.includes(unapplied)) add(progressing(unapplied));
  if (deployment.copiesLag) add(progressing(`${name} has yet to take a change of its downstreamResources`));
  if (
    applied &&
    findings.length === 0 &&
    !errors &&
    !(deployment.ready && deployment.nonModified) &&
    badResources.length === 0
  ) {
    const [type, word] = deployment.ready ? (["modified", "modified"] as const) : (["not-ready", "not ready"] as const);
    add(progressing(passing(type, `${name} is ${word}`, since, lasted())));
  }
  return { obstacle: obstacle ?? progressing(findings[0] ?? `${name} is not ready`), findings };
}
