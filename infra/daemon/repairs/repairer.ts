import { scopeKey } from "../../../events/scope.ts";
import { groupBy } from "../../../functions/lib/collections.ts";
import type { KubeClient } from "../../../functions/lib/kube/client.ts";
import { requiredInputs } from "../../../functions/lib/reconcile/availability.ts";
import { lookAt, reconcile } from "../../../functions/lib/reconcile/reconcile.ts";
import { type SliceReport, WHOLE_SCOPE } from "../../../functions/lib/reconcile/report.ts";
import { logRepair, logUnwritten } from "../../../functions/lib/reconcile/result-log.ts";
import type { Settings } from "../../../functions/lib/reconcile/settings.ts";
import { type WriteOptions, writeAll } from "../../../functions/lib/reconcile/write.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { Action, Drift, Work } from "../action.ts";
import { DONE, type JobResult } from "../engine/scheduler.ts";
import type { Telemetry } from "../telemetry.ts";
import { newest } from "./freshness.ts";

/** After a conflict. A costly write waits longer, so that losing again and again keeps no worker busy. */
const RECHECK = { minMs: 1000, perCostMs: 10 };

export interface RepairerOptions {
  readonly client: KubeClient;
  readonly store: Store;
  readonly settings: Settings;
  readonly dryRun: boolean;
  readonly telemetry: Telemetry;
  readonly signal: AbortSignal;
}

/** What `run` does about drift: it patches from the store where that is safe, and otherwise as a function would. */
export class Repairer implements Action {
  readonly usesStore = true;
  readonly #options: RepairerOptions;

  constructor(options: RepairerOptions) {
    this.#options = options;
  }

  /** One patch, as measured. */
  costMs(size: number): number {
    return 5 + size / 2;
  }

  wantsIn({ findings }: Drift): number | undefined {
    return findings.repairs.length + findings.entries.length > 0 ? 0 : undefined;
  }

  async act(work: Work): Promise<JobResult[]> {
    const { log, outcomes } = this.#options.telemetry;
    const reports = await this.#repair(work);
    // A read that our own stop cut short is no failure.
    if (!this.#options.signal.aborted) logUnwritten(log, reports);
    const entries = reports.flatMap((report) => report.entries);
    for (const { result } of entries) outcomes.inc({ slice: result.slice, outcome: result.outcome });

    const byScope = groupBy(entries, ({ scope, result }) => (result.name === WHOLE_SCOPE ? "" : scopeKey(scope)));
    return work.found.map(({ tracked }) => {
      const own = byScope.get("") ?? byScope.get(scopeKey(tracked.scope)) ?? [];
      const failed = own.filter(({ result, conflict }) => result.outcome === "failed" && !conflict);
      tracked.failed = failed.length;
      if (failed.some(({ requeue }) => requeue)) return { type: "failed" };
      // What moved and then moved back brings no change of its own, so a recheck is not left to the watch.
      if (!own.some(({ requeue, result }) => requeue && result.outcome !== "patched")) return DONE;
      return { type: "again", afterMs: Math.max(RECHECK.minMs, RECHECK.perCostMs * tracked.costMs) };
    });
  }

  async #repair({ slice, scope, found, fromStore, notOlderThan }: Work): Promise<SliceReport[]> {
    const { client, store, settings, dryRun, telemetry, signal } = this.#options;
    const [first] = found;
    const inputsVersion = newest(requiredInputs(slice).map((model) => store.table(model).version));
    const options: WriteOptions = {
      client,
      dryRun,
      signal,
      onWrite: (entry) => logRepair(telemetry.log, entry),
      onPatched(model, target) {
        // At once, so that we never repair twice. A target that the watch has since deleted stays deleted.
        if (store.table(model).get(target)) store.table(model).put(target);
        // These values come from our own inputs, so those need not reach the patch's version to replace them.
        if (fromStore && first?.tracked.writtenAt === target.resourceVersion) first.tracked.writtenAt = inputsVersion;
      },
    };
    if (fromStore && first) {
      const report = await writeAll(slice, first.findings, { ...options, watched: true });
      if (report.entries.some(({ result, requeue }) => result.outcome === "held" && requeue)) {
        first.tracked.conflictedAt = first.findings.repairs[0]?.target.resourceVersion;
      }
      return [report];
    }

    const firstLook = lookAt(
      slice,
      store,
      found.map(({ tracked }) => tracked.scope),
    );
    return reconcile({ ...options, slices: [slice], scope, settings, notOlderThan, firstLook });
  }
}
