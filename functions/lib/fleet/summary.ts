import type { Kind } from "../kube/kind.ts";
import type { SchemaField } from "../store/store.ts";
import type { BundleDeployment } from "./bundle-deployment.ts";
import type { Summary } from "./counts.ts";

export function waitingCounterOf(kind: Kind): SchemaField {
  return { kind, path: ["status", "summary", "waitingForDependency"], onAnyKind: true };
}

/** A Fleet that has no counter for deployments that wait for a dependency counts them as errors. */
export function summaryOf(deployments: readonly Pick<BundleDeployment, "state">[], countsWaiting: boolean): Summary {
  const inState = (wanted: BundleDeployment["state"]): number =>
    deployments.filter(({ state }) => state === wanted).length;
  const waiting = inState("WaitingForDependency");
  return {
    ready: inState("Ready"),
    desiredReady: deployments.length,
    notReady: inState("NotReady"),
    waitApplied: inState("WaitApplied"),
    errApplied: inState("ErrApplied") + (countsWaiting ? 0 : waiting),
    outOfSync: inState("OutOfSync"),
    modified: inState("Modified"),
    // Only a Bundle's own summary has pending targets: they have no BundleDeployment yet.
    pending: 0,
    waitingForDependency: countsWaiting ? waiting : 0,
  };
}
