import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import type { BadResource } from "../../fleet/resources.ts";
import type { Clock } from "../clock.ts";
import { type Finding, generalised, type Obstacle, pending, shortCommit, trouble } from "../finding.ts";

/** What the deployment's Bundle and Cluster say about it. */
export interface Surroundings {
  /** Fleet has given it the Bundle's present content. */
  readonly staged: boolean;
  /** Why the Bundle's rollout does not go on. */
  readonly hold: Finding | undefined;
  /** Why nothing moves here: a pause, or a silent agent. Its owner reports that. */
  readonly stop: Finding | undefined;
  /** Since when its Bundle's rollout has not moved, if that is too long. */
  readonly stalledSince?: number | undefined;
}

export interface Standing {
  /** Undefined when it is done. */
  readonly obstacle: Obstacle | undefined;
  readonly findings: readonly Finding[];
}

const DONE: Standing = { obstacle: undefined, findings: [] };

function isHealthy({ released, applied, ready, nonModified, errors, problem }: BundleDeployment): boolean {
  const failing =
    errors && (errors.installed ?? errors.monitored ?? (errors.dependency ? undefined : errors.deployed)) !== undefined;
  return released && applied && ready && nonModified && !failing && !problem;
}

export function resourceFinding(
  bundle: string,
  resource: BadResource,
  since: number | undefined,
  clock: Clock,
): Finding {
  const { problem, kind, namespace, name, message, error } = resource;
  const cause = `${bundle}: ${kind} ${namespace && `${namespace}/`}${name} is ${problem}`;
  return {
    type: problem === "not ready" ? "not-ready" : "modified",
    message: message ? `${cause}: ${message}` : cause,
    cause,
    since,
    troubled: error || clock.hasLasted(since),
  };
}

function notApplied({ name, commit, paused, offSchedule }: BundleDeployment): Finding {
  if (!commit) return pending(`${name} has new content to apply`);
  const why = (paused && " (paused)") || (offSchedule && " (off schedule)") || "";
  const message = `${name} is labelled ${shortCommit(commit)} but has not applied it${why}`;
  return { type: "commit-not-applied", message, troubled: why !== "" };
}

/** Everything that is wrong with a deployment. Of the rows below, the first that has a verdict decides. */
export function standingOf(
  deployment: BundleDeployment,
  { staged, hold, stop, stalledSince }: Surroundings,
  clock: Clock,
): Standing {
  const { name, released, applied, paused, offSchedule, errors, badResources, since } = deployment;
  const done = staged && isHealthy(deployment);
  if (done && !paused && !offSchedule) return DONE;

  const findings: Finding[] = [];
  let obstacle: Obstacle | undefined;
  const add = (verdict: Obstacle["verdict"] | undefined, finding: Finding): void => {
    findings.push(finding);
    if (verdict) obstacle ??= { verdict, finding };
  };
  const error = (message: string): Finding => ({
    ...trouble("deploy-error", `${name}: ${message || "Fleet gives no reason"}`, since),
    cause: `${name}: ${generalised(message, deployment.cluster.name)}`,
  });
  const unapplied = !released || !applied ? notApplied(deployment) : undefined;

  if (deployment.problem) {
    const finding = trouble("incomplete", `BundleDeployment ${name} is malformed: ${deployment.problem}`);
    return { obstacle: { verdict: "progressing", finding }, findings: [finding] };
  }
  // While newer content waits, this error is the old content's.
  if (applied && errors?.installed !== undefined)
    add(staged && released ? "failed" : undefined, error(errors.installed));

  if (stop) obstacle ??= { verdict: "blocked", finding: stop };
  if (offSchedule) add("blocked", trouble("off-schedule", `${name} is outside its cluster's schedule`));
  if (paused && stop?.type !== "paused")
    add("blocked", unapplied?.troubled ? unapplied : trouble("paused", `${name} is paused`));
  if (done) return { obstacle: undefined, findings };

  if (!staged || !released) {
    if (hold) add("blocked", hold);
    else {
      const step = staged ? "waits for Fleet to release it" : "is not known to have the wanted content";
      obstacle ??= { verdict: "progressing", finding: pending(`${name} ${step}`) };
    }
  }
  if (errors?.dependency) {
    const message = `${name}: ${errors.deployed}`;
    add("progressing", { type: "dependency", message, since, troubled: clock.hasLasted(since) });
  } else if (errors?.deployed !== undefined) add("failing", error(errors.deployed));
  if (errors?.monitored !== undefined) add("failing", error(errors.monitored));

  for (const resource of badResources) {
    const drifted = resource.problem !== "not ready";
    const finding = resourceFinding(name, resource, since, clock);
    const blocks = drifted && !applied && released && !errors && finding.troubled;
    add(
      drifted || (applied && resource.error) ? "failing" : undefined,
      blocks ? { ...finding, message: `${finding.message}, which can block the new content` } : finding,
    );
  }

  if (stalledSince && released && !applied && !stop && !findings.some(({ troubled }) => troubled))
    add("progressing", trouble("stalled", `${name} is not being applied, and no error says why`, stalledSince));
  if (unapplied && !findings.includes(unapplied)) add("progressing", unapplied);
  if (applied && badResources.length === 0 && !errors && !(deployment.ready && deployment.nonModified)) {
    const [type, word] = deployment.ready ? (["modified", "modified"] as const) : (["not-ready", "not ready"] as const);
    add("progressing", { type, message: `${name} is ${word}`, since, troubled: clock.hasLasted(since) });
  }
  obstacle ??= { verdict: "progressing", finding: findings[0] ?? pending(`${name} is not ready`) };
  return { obstacle, findings };
}
