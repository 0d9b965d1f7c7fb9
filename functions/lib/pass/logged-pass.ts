import type { ChangeEvent, SeenVersions } from "../../../events/change-event.ts";
import type { Scope } from "../../../events/scope.ts";
import type { Settings } from "../slice/settings.ts";
import type { Slice } from "../slice/slice.ts";
import { backfill } from "./backfill.ts";
import type { Cluster } from "./cluster.ts";
import { type Pass, runPass } from "./pass.ts";
import type { SliceReport } from "./report.ts";
import { type Log, logRepair, logUnwritten } from "./result-log.ts";

export interface PassContext {
  readonly cluster: Cluster;
  readonly slices: readonly Slice[];
  readonly settings: Settings;
  readonly dryRun: boolean;
  readonly log: Log;
  readonly signal: AbortSignal;
}

/** What a function does with an event, in Lambda and in `run` alike. */
export function passForEvent(context: PassContext, detail: ChangeEvent["detail"]): Promise<SliceReport[]> {
  return logged(runPass, context, detail.scope, detail.notOlderThan);
}

export function backfillForRequest(context: PassContext, scope: Scope): Promise<SliceReport[]> {
  return logged(backfill, context, scope);
}

async function logged(
  run: (pass: Pass) => Promise<SliceReport[]>,
  { cluster, slices, settings, dryRun, log, signal }: PassContext,
  scope: Scope,
  notOlderThan?: SeenVersions,
): Promise<SliceReport[]> {
  const reports = await run({
    slices,
    scope,
    settings,
    signal,
    reader: cluster.reader({ signal, notOlderThan }),
    writer: dryRun ? undefined : cluster.client,
    onWrite: (entry) => logRepair(log, entry),
  });
  logUnwritten(log, reports);
  return reports;
}
