import { sharedAbortController } from "../../functions/lib/timing.ts";
import { rolloutRecord } from "../../functions/rollout-record/slice.ts";
import { Engine } from "./engine/engine.ts";
import { InProcess } from "./engine/in-process.ts";
import { SendingController, type SendingOptions } from "./notify/sending-controller.ts";
import { RecordsController } from "./records/controller.ts";
import { type Running, Service, type ServiceOptions } from "./service.ts";

const WRITE_GRACE_MS = 5000;
/** Enough to send and mark what has been claimed, so that an upgrade repeats nothing. */
const SEND_GRACE_MS = 20_000;

export interface RunOptions extends ServiceOptions {
  readonly dryRun: boolean;
  /** Records are written even in a dry run. */
  readonly keepsRecords?: boolean | undefined;
  /** For the slice `notify`. */
  readonly destinations?: SendingOptions["destinations"] | undefined;
  /** Zero leaves the periodic sweep off. */
  readonly sweepEveryMs: number;
}

/** Watches and mends in one process. */
export function repairing(options: RunOptions): Running {
  const { client, slices, settings, dryRun, keepsRecords, destinations, telemetry, sweepEveryMs } = options;
  const [stopping, stopped] = [sharedAbortController(), sharedAbortController()];
  const engine = new Engine(new InProcess({ client, settings, dryRun, signal: stopping.signal }, telemetry), telemetry);
  const service = new Service(options, engine);
  const { store, tracker } = service;
  if (tracker && slices.includes(rolloutRecord))
    engine.add(new RecordsController({ engine, store, tracker, telemetry, dryRun: dryRun && !keepsRecords }));
  if (destinations) {
    const signals = { stopping: stopping.signal, signal: stopped.signal };
    engine.add(new SendingController({ engine, client, store, telemetry, destinations, ...signals }));
  }
  telemetry.trackBacklog("queue", () => engine.scheduler.waitingSince("queue"));

  const sweep = (): void => {
    service.watches.relist();
    engine.sweep({ reason: "schedule" });
  };
  const sweeps = sweepEveryMs > 0 ? setInterval(sweep, sweepEveryMs) : undefined;
  return {
    service,
    async stop() {
      clearInterval(sweeps);
      service.stopWatching();
      stopping.abort();
      await engine.scheduler.close(destinations ? SEND_GRACE_MS : WRITE_GRACE_MS);
      stopped.abort();
    },
  };
}
