import type { BundleDeployment } from "../../fleet/bundle-deployment.ts";
import { latest } from "../../fleet/message.ts";
import { type BadResource, LIST_LIMIT } from "../../fleet/resources.ts";
import { refKey } from "../../kube/kind.ts";
import { type Finding, generalised, isTrouble, type Obstacle, progressing, transient, trouble } from "../finding.ts";
import type { Context } from "./context.ts";
import { frozenLimitMs, type Unfinished } from "./patience.ts";
import { resourceFinding } from "./resources.ts";

/** What an agent last said of a deployment. */
export interface Report {
  readonly findings: readonly Finding[];
  /** An error of the content that it was given. It counts even if the agent has gone offline. */
  readonly failure: Obstacle | undefined;
  /** A problem that may clear by itself, or is left over from the previous content. */
  readonly delay: Obstacle | undefined;
}

/** Its agent has applied what it was given, and reports nothing against it. `faults` are the resources that count. */
export function isHealthy(deployment: BundleDeployment, faults: readonly BadResource[]): boolean {
  const { applied, copyPending, errors } = deployment;
  const error = errors && (errors.installed ?? errors.monitored ?? (errors.dependency ? undefined : errors.deployed));
  return applied && !copyPending && error === undefined && isExplained(deployment, faults);
}

/** It is ready and unmodified, or every resource to the contrary is listed and harmless. */
function isExplained({ ready, nonModified, badResources }: BundleDeployment, faults: readonly BadResource[]): boolean {
  if (ready && nonModified) return true;
  const unready = badResources.filter(({ problem }) => problem === "not ready").length;
  const isListed = (ready || (unready > 0 && unready < LIST_LIMIT)) && (nonModified || badResources.length > unready);
  return isListed && faults.length === 0;
}

/** With `lasted`, transient states are past the settle time, and count as troubles. */
export function reportOf(unfinished: Unfinished, lasted: boolean, context: Context): Report {
  const { deployment, part, faults } = unfinished;
  const { name, applied, released, ready, errors, since, givenAt, generation, ids } = deployment;
  const error = (message: string): Finding => ({
    ...trouble("deploy-error", `${name}: ${message || "Fleet gives no reason"}`, since),
    cause: `${name}: ${generalised(message, deployment.cluster.name)}`,
  });
  /** A report is `frozen` while Helm applies other content, since the agent cannot update it. */
  const retried = (finding: Finding, frozen: boolean): Obstacle => ({
    verdict: "failing",
    finding,
    timed: {
      key: `${finding.type} ${refKey(deployment)} ${ids.given}${frozen ? " frozen" : ""}`,
      from: applied ? since : latest([since, givenAt]),
      limitMs: frozen ? frozenLimitMs(unfinished, context) : undefined,
      ofContent: true,
    },
  });
  const [failures, delays, others]: [Obstacle[], Obstacle[], Finding[]] = [[], [], []];

  if (applied && errors?.installed !== undefined)
    failures.push({ verdict: "failed", finding: error(errors.installed) });
  if (errors?.dependency)
    delays.push(progressing(transient("dependency", `${name}: ${errors.deployed}`, since, lasted)));
  if (part.errorOf) {
    const predates = part.errorOf !== "given";
    // A single evaluation of objects without managedFields cannot tell which content the error is about.
    const isUndated = context.once && !applied && givenAt === undefined && generation !== 1;
    (predates ? delays : failures).push(retried({ ...error(errors?.deployed ?? ""), predates }, predates || isUndated));
  }
  if (errors?.monitored !== undefined)
    (applied ? failures : delays).push(retried({ ...error(errors.monitored), predates: !applied }, !applied));

  for (const resource of faults) {
    // While newer content waits, the list describes the content before.
    const finding = { ...resourceFinding(name, resource, since, lasted), predates: !applied || !released };
    if (resource.problem !== "not ready") {
      const mayBlock = !applied && released && !errors && isTrouble(finding);
      const message = mayBlock ? `${finding.message}, which can block the new content` : finding.message;
      delays.push(retried({ ...finding, message }, !applied));
    } else if (applied && resource.error) failures.push(retried(finding, false));
    else others.push(finding);
  }
  if (applied && !errors && faults.length === 0 && !isExplained(deployment, faults))
    others.push(
      transient(ready ? "modified" : "not-ready", `${name} is ${ready ? "modified" : "not ready"}`, since, lasted),
    );

  const findings = [...[...failures, ...delays].map(({ finding }) => finding), ...others];
  return { findings, failure: failures[0], delay: delays[0] };
}
