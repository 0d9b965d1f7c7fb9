import { once } from "node:events";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { NOTIFY } from "../../../functions/notify/slice.ts";
import { type Address, serveProbes } from "../../daemon/server.ts";
import type { Running, ServiceOptions } from "../../daemon/service.ts";
import { Telemetry } from "../../daemon/telemetry.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import { chosenSlices, type SliceFlags } from "../flags.ts";
import { flushStderr } from "../output/terminal.ts";
import { jsonLog } from "./log.ts";

export interface DaemonFlags extends SliceFlags {
  readonly listen?: Address;
  readonly dryRun?: boolean;
  readonly records?: boolean;
}

/** What `run` and `forward` share: signals, logs and the health port. `signal` aborts on SIGTERM or SIGINT. */
export async function runUntilStopped(
  flags: DaemonFlags,
  notifies: boolean,
  prepare: (options: Omit<ServiceOptions, "settings">, signal: AbortSignal) => Promise<Running>,
): Promise<never> {
  const stopping = sharedAbortController();
  const stopped = once(stopping.signal, "abort");
  // Once each, so that a second Ctrl-C ends the process without the grace.
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stopping.abort());
  const telemetry = new Telemetry(jsonLog());
  // Node would print these as plain text.
  process
    .removeAllListeners("warning")
    .on("warning", ({ name, message }) => telemetry.log("warn", name, { reason: message }));
  let running: Running | undefined;

  const start = async (): Promise<void> => {
    const scope = { namespace: flags.namespace };
    const named = chosenSlices(flags, !flags.dryRun || flags.records === true);
    const slices = [...named.filter((slice) => slice !== NOTIFY), ...(notifies ? [NOTIFY] : [])];
    if (flags.listen) {
      const server = await serveProbes(flags.listen, telemetry, () => (running ? running.service.trouble : "starting"));
      telemetry.log("info", "listening", { address: server.address() });
    }
    const client = await connect(flags, stopping.signal);
    const reportsHealth = flags.listen !== undefined;
    running = await prepare({ client, slices, scope, telemetry, reportsHealth }, stopping.signal);
    await running.service.start();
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
