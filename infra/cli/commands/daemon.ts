import { once } from "node:events";
import type { Forwarder } from "../../forwarder/forwarder.ts";
import { type Address, serveHealth } from "../../forwarder/health.ts";
import { Telemetry } from "../../forwarder/telemetry.ts";
import { sharedAbortController } from "../../timing.ts";
import { EXIT } from "../exit.ts";
import { chosenSlices, type SliceFlags } from "../flags.ts";
import { jsonLog } from "../output/log.ts";

export interface DaemonFlags extends SliceFlags {
  readonly listen?: Address;
}

export interface Service {
  readonly forwarder: Forwarder;
  stop(): Promise<void>;
}

/** What `run` and `forward` share: signals, logs and the health port. `signal` aborts on SIGTERM or SIGINT. */
export async function runUntilStopped(
  flags: DaemonFlags,
  prepare: (telemetry: Telemetry, signal: AbortSignal) => Promise<Service>,
): Promise<never> {
  const stopping = sharedAbortController();
  const stopped = once(stopping.signal, "abort");
  // Once each, so that a second Ctrl-C ends the process without the grace.
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stopping.abort());
  const telemetry = new Telemetry(jsonLog());
  let service: Service | undefined;

  const start = async (): Promise<void> => {
    if (flags.listen) {
      const server = await serveHealth(flags.listen, telemetry, () =>
        service ? service.forwarder.trouble : "starting",
      );
      telemetry.log("info", "listening", { address: server.address() });
    }
    service = await prepare(telemetry, stopping.signal);
    await service.forwarder.start();
    telemetry.log("info", "watching", {
      slices: chosenSlices(flags).map(({ name }) => name),
      namespace: flags.namespace,
    });
  };
  await Promise.race([stopped, start()]).catch((error: unknown) => {
    if (!stopping.signal.aborted) throw error;
  });

  await stopped;
  await service?.stop();
  telemetry.log("info", "stopped", {});
  process.exit(EXIT.ok);
}
