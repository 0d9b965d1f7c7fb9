import { sharedAbortController } from "../../functions/lib/timing.ts";
import { Repairer } from "./repairer.ts";
import { Service, type ServiceOptions } from "./service.ts";

const WRITE_GRACE_MS = 5000;

export interface Running {
  readonly service: Service;
  stop(): Promise<void>;
}

/** Watches and repairs in one process. A `sweepEveryMs` of zero leaves the periodic sweep off. */
export function repairing(options: ServiceOptions & { dryRun: boolean; sweepEveryMs: number }): Running {
  const stopped = sharedAbortController();
  const service = new Service(options, new Repairer({ ...options, signal: stopped.signal }));
  const { scheduler } = service.controller;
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
      await scheduler.close(WRITE_GRACE_MS);
    },
  };
}
