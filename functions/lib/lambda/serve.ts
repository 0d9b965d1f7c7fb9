import { narrow, overlaps, type Scope } from "../../../events/scope.ts";
import { Problem } from "../errors.ts";
import type { KubeClient } from "../kube/client.ts";
import { backfill } from "../reconcile/backfill.ts";
import { confirmNamespace } from "../reconcile/namespace.ts";
import { foundNothing, reasonToRetry, type SliceReport, skipped } from "../reconcile/report.ts";
import { type Log, logRepair, logUnwritten } from "../reconcile/result-log.ts";
import type { Job, Slice } from "../reconcile/slice.ts";
import type { Stage } from "./environment.ts";
import type { Invocation } from "./invocation.ts";

export interface Runtime {
  readonly client: KubeClient;
  readonly log: Log;
  readonly signal: AbortSignal;
}

/** Does what an invocation asks, within the stage's parameters. */
export async function serve(
  slice: Slice,
  stage: Stage,
  invocation: Invocation,
  { client, log, signal }: Runtime,
): Promise<SliceReport[]> {
  if (!stage.slices.includes(slice.name)) return [skipped(slice.name, "this stage leaves the slice off")];
  const outside = `this stage serves the namespace ${stage.scope.namespace} only`;
  const within = (scope: Scope, dryRun = false): Job => ({
    client,
    log,
    signal,
    scope: narrow(scope, stage.scope),
    settings: stage.settings,
    dryRun: dryRun || stage.dryRun,
    onWrite: (entry) => logRepair(log, entry),
  });

  const finish = async (reports: SliceReport[], given: Scope): Promise<SliceReport[]> => {
    logUnwritten(log, reports);
    if (foundNothing(reports)) await confirmNamespace(client, given, signal);
    return reports;
  };

  if (invocation.type === "backfill") {
    const { dryRun, ...scope } = invocation.request;
    if (!overlaps(scope, stage.scope)) throw new Problem(`refused the payload: ${outside}`);
    return finish(await backfill({ ...within(scope, dryRun), slices: [slice] }), narrow(scope, stage.scope));
  }

  const { scope, notOlderThan, observed, workspace, cause } = invocation.detail;
  if (!overlaps(scope, stage.scope)) return [skipped(slice.name, outside)];
  const reports = [await slice.reconcile({ ...within(scope), notOlderThan, observed, workspace })];
  // Check only a namespace that a person gave. A change event's may simply have been deleted since.
  if (cause.reason !== "schedule") return finish(reports, {});
  if (!reports[0]?.notGranted) return finish(reports, stage.scope);
  // The stack and the chart are deployed apart, so the stack can have a slice before the chart does.
  const reason = `the chart has not turned this slice on (${reasonToRetry(reports[0])})`;
  log("warn", "skipped", { slice: slice.name, reason });
  return [skipped(slice.name, reason)];
}
