import { scopeKey } from "../../../events/scope.ts";
import { groupBy } from "../../../functions/lib/collections.ts";
import { WHOLE_SCOPE } from "../../../functions/lib/reconcile/report.ts";
import { logRepair, logUnwritten } from "../../../functions/lib/reconcile/result-log.ts";
import type { Job } from "../../../functions/lib/reconcile/slice.ts";
import type { Telemetry } from "../telemetry.ts";
import { RETRIES } from "./pacing.ts";
import { DONE, type JobResult } from "./scheduler.ts";
import type { Mender, Work } from "./task.ts";

/** After a conflict. A costly write waits longer, so that losing again and again keeps no worker busy. */
const RECHECK = { minMs: 1000, perCostMs: 10 };

/** How `run` mends drift: it does the work itself, and logs and counts what came of it. */
export class InProcess implements Mender {
  readonly inProcess = true;
  readonly repeats = RETRIES;
  readonly #job: Omit<Job, "scope">;
  readonly #telemetry: Telemetry;

  constructor(job: Pick<Job, "client" | "settings" | "dryRun" | "signal">, telemetry: Telemetry) {
    this.#job = { ...job, onWrite: (entry) => logRepair(telemetry.log, entry) };
    this.#telemetry = telemetry;
  }

  async mend({ scope, drifts, mend }: Work): Promise<JobResult[]> {
    const { log, outcomes } = this.#telemetry;
    const report = await mend?.({ ...this.#job, scope });
    // A read that our own stop cut short is no failure.
    const entries =
      report?.entries.filter(({ result }) => result.outcome !== "failed" || !this.#job.signal.aborted) ?? [];
    logUnwritten(log, [{ entries }]);
    for (const { result } of entries) outcomes.inc({ slice: result.slice, outcome: result.outcome });

    const byScope = groupBy(entries, (entry) => (entry.result.name === WHOLE_SCOPE ? "" : scopeKey(entry.scope)));
    return drifts.map(({ task }) => {
      const own = byScope.get("") ?? byScope.get(scopeKey(task.scope)) ?? [];
      const failed = own.filter(({ result, conflict }) => result.outcome === "failed" && !conflict);
      task.failed = failed.length;
      if (failed.some(({ requeue }) => requeue)) return { type: "failed" };
      // What moved and then moved back brings no change of its own, so a recheck is not left to the watch.
      if (!own.some(({ requeue, result }) => requeue && result.outcome !== "patched")) return DONE;
      return { type: "again", afterMs: Math.max(RECHECK.minMs, RECHECK.perCostMs * task.costMs) };
    });
  }
}
