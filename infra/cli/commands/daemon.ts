import { once } from "node:events";
import { watchedHealthReads } from "../../../functions/lib/rollout/reads.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { HealthMetrics } from "../../daemon/health-metrics.ts";
import type { Running } from "../../daemon/run.ts";
import { type Address, serveProbes } from "../../daemon/server.ts";
import type { ServiceOptions } from "../../daemon/service.ts";
import { Telemetry } from "../../daemon/telemetry.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import { chosenSlices, type SliceFlags } from "../flags.ts";
import { jsonLog } from "../output/log.ts";
import { flushStderr } from "../output/terminal.ts";

export interface DaemonFlags extends SliceFlags {
  readonly listen?: Address;
}

/** What `run` and `forward` share: signals, logs and the health port. `signal` aborts on SIGTERM or SIGINT. */
export async function runUntilStopped(
  flags: DaemonFlags,
  prepare: (options: Omit<ServiceOptions, "settings">, signal: AbortSignal) => Promise<Running>,
): Promise<never> {
  const stopping = sharedAbortController();
  const stopped = once(stopping.signal, "abort");
  // Once each, so that a second Ctrl-C ends the process without the grace.
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stopping.abort());
  const telemetry = new Telemetry(jsonLog());
  let running: Running | undefined;

  const start = async (): Promise<void> => {
    const [store, slices, scope] = [new Store(), chosenSlices(flags), { namespace: flags.namespace }];
    if (flags.listen) {
      const server = await serveProbes(flags.listen, telemetry, () => (running ? running.service.trouble : "starting"));
      telemetry.log("info", "listening", { address: server.address() });
    }
    const client = await connect(flags, stopping.signal);
    const health = flags.listen && new HealthMetrics(telemetry.registry, store, flags.namespace, telemetry.log);
    const otherReads = health ? watchedHealthReads(flags.namespace) : [];
    running = await prepare({ client, store, slices, scope, telemetry, otherReads }, stopping.signal);
    await running.service.start();
    await health?.start(stopping.signal);
    telemetry.log("info", "watching", { slices: slices.map(({ name }) => name), ...scope });
  };
  await Promise.race([stopped, start()]).catch((error: unknown) => {
    if (!stopping.signal.aborted) throw error;
  });

  await stopped;
  await running?.stop();
  telemetry.log("info", "stopped", {});
  await flushStderr();
  process.exit(EXIT.ok);
}
