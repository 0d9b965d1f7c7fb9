import { once } from "node:events";
import { HealthReader } from "../../../functions/lib/evidence/reader.ts";
import { isRecordSlice, isRepairSlice } from "../../../functions/lib/reconcile/record-slice.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { NOTIFY } from "../../../functions/slices.ts";
import { readsForHealth, trackHealth } from "../../daemon/health/tracking.ts";
import type { Running } from "../../daemon/run.ts";
import { type Address, serveProbes } from "../../daemon/server.ts";
import type { ServiceOptions } from "../../daemon/service.ts";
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
  let running: Running | undefined;

  const start = async (): Promise<void> => {
    const [store, scope] = [new Store(), { namespace: flags.namespace }];
    const named = chosenSlices(flags, !flags.dryRun || flags.records === true);
    const chosen = [...named.filter((slice) => slice !== NOTIFY), ...(notifies ? [NOTIFY] : [])];
    const [slices, recordSlices] = [chosen.filter(isRepairSlice), chosen.filter(isRecordSlice)];
    if (flags.listen) {
      const server = await serveProbes(flags.listen, telemetry, () => (running ? running.service.trouble : "starting"));
      telemetry.log("info", "listening", { address: server.address() });
    }
    const client = await connect(flags, stopping.signal);
    const judges = flags.listen !== undefined || recordSlices.length > 0 || notifies;
    const reader = new HealthReader(client, stopping.signal);
    const { registry, log } = telemetry;
    const tracker = judges ? trackHealth({ store, ...scope, registry, log, reader }) : undefined;
    const records = tracker && { slices: recordSlices, tracker };
    const otherReads = tracker ? readsForHealth(flags.namespace) : [];
    const blindness = (): string | undefined => tracker?.blindness;
    running = await prepare(
      { client, store, slices, records, scope, telemetry, otherReads, blindness },
      stopping.signal,
    );
    // Health does not wait for the kinds that only a slice reads.
    const judging = store.listed(otherReads.map(({ model }) => model)).then(() => tracker?.start(stopping.signal));
    await Promise.all([running.service.start(), judging]);
    telemetry.log("info", "watching", { slices: chosen.map(({ name }) => name), ...scope });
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
