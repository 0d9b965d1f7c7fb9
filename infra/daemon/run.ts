import { sharedAbortController } from "../../functions/lib/timing.ts";
import { Notifying, type NotifyingOptions } from "./notify/notifying.ts";
import { reconciling } from "./records/actions.ts";
import { recordControllers } from "./records/controller.ts";
import { Repairer } from "./repairs/repairer.ts";
import { Service, type ServiceOptions } from "./service.ts";

const WRITE_GRACE_MS = 5000;

export interface Running {
  readonly service: Service;
  stop(): Promise<void>;
}

export interface RunOptions extends ServiceOptions {
  readonly dryRun: boolean;
  /** Records are written even in a dry run. */
  readonly keepsRecords?: boolean | undefined;
  readonly destinations?: NotifyingOptions["destinations"] | undefined;
  /** Zero leaves the periodic sweep off. */
  readonly sweepEveryMs: number;
}

/** Watches and repairs in one process. */
export function repairing(options: RunOptions): Running {
  const stopped = sharedAbortController();
  const service = new Service(options, new Repairer({ ...options, signal: stopped.signal }));
  const { scheduler } = service.controller;
  const dryRun = options.dryRun && !options.keepsRecords;
  const recorders = recordControllers(options, (slice) =>
    reconciling(slice, { ...options, dryRun, signal: stopped.signal }),
  );
  const { destinations } = options;
  const notifying = destinations && new Notifying({ ...options, destinations });
  options.telemetry.trackBacklog("queue", () => scheduler.waitingSince("queue"));
  const sweep = (): void => {
    service.watches.relist();
    service.sweep({ reason: "schedule" });
  };
  const sweeps = options.sweepEveryMs > 0 ? setInterval(sweep, options.sweepEveryMs) : undefined;
  return {
    service,
    async stop() {
      clearInterval(sweeps);
      service.stopWatching();
      stopped.abort();
      await Promise.all([notifying?.stop(), ...[scheduler, ...recorders].map((one) => one.close(WRITE_GRACE_MS))]);
    },
  };
}
