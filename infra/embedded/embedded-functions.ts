import type { ChangeEvent } from "../../events/change-event.ts";
import { scopeKey } from "../../events/scope.ts";
import type { Cluster } from "../../functions/lib/pass/cluster.ts";
import { passForEvent } from "../../functions/lib/pass/logged-pass.ts";
import { reasonToRetry } from "../../functions/lib/pass/report.ts";
import type { Settings } from "../../functions/lib/slice/settings.ts";
import type { Slice } from "../../functions/lib/slice/slice.ts";
import type { Publisher } from "../forwarder/publisher.ts";
import type { Telemetry } from "../forwarder/telemetry.ts";
import { allow, sharedAbortController } from "../timing.ts";
import { WorkQueue } from "./work-queue.ts";

/** For each slice, so that one which waits for Fleet holds up no other. */
const CONCURRENT_PASSES = 4;

export interface EmbeddedOptions {
  readonly cluster: Cluster;
  readonly slices: readonly Slice[];
  readonly settings: Settings;
  readonly dryRun: boolean;
  readonly telemetry: Telemetry;
}

interface Job {
  readonly slices: readonly string[];
  readonly detail: ChangeEvent["detail"];
}

/** Stands in for EventBridge and Lambda: hands the same events to the same pass, in this process. */
export class EmbeddedFunctions implements Publisher {
  readonly batchSize = Number.POSITIVE_INFINITY;
  readonly #options: EmbeddedOptions;
  readonly #queues = new Map<string, WorkQueue<Job>>();
  readonly #stopped = sharedAbortController();

  constructor(options: EmbeddedOptions) {
    this.#options = options;
    options.telemetry.trackBacklog("queue", {
      waitingSince: () => [...this.#queues.values()].flatMap((queue) => [...queue.waitingSince()]),
    });
  }

  async publish(events: readonly ChangeEvent[]): Promise<undefined[]> {
    return events.map(({ "detail-type": slice, detail }) => {
      // Sweeps, which no object caused, have one queue: slices that sweep together then share their lists.
      const queue = this.#queue(detail.cause.kind === undefined ? "sweeps" : slice);
      queue.add(scopeKey(detail.scope), { slices: [slice], detail });
      return undefined;
    });
  }

  /** Gives running passes `graceMs` to end. What still waits is covered by the next start's sweep. */
  async close(graceMs: number): Promise<void> {
    await allow(graceMs, Promise.all([...this.#queues.values()].map((queue) => queue.close())));
    this.#stopped.abort();
  }

  #queue(name: string): WorkQueue<Job> {
    const queue =
      this.#queues.get(name) ??
      new WorkQueue<Job>({
        concurrency: CONCURRENT_PASSES,
        work: (job) => this.#work(job),
        merge: (earlier, later) => ({ ...later, slices: [...new Set([...earlier.slices, ...later.slices])] }),
      });
    this.#queues.set(name, queue);
    return queue;
  }

  async #work(job: Job): Promise<Job | undefined> {
    const { cluster, settings, dryRun, telemetry } = this.#options;
    const slices = this.#options.slices.filter(({ name }) => job.slices.includes(name));
    const context = { cluster, slices, settings, dryRun, log: telemetry.log, signal: this.#stopped.signal };
    const reports = await passForEvent(context, job.detail);
    for (const { slice, entries } of reports) {
      for (const { result } of entries) telemetry.outcomes.inc({ slice, outcome: result.outcome });
    }
    const unfinished = reports.filter((report) => reasonToRetry(report) !== undefined).map(({ slice }) => slice);
    return unfinished.length > 0 ? { ...job, slices: unfinished } : undefined;
  }
}
