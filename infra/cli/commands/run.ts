import { embed } from "../../embedded/embedded.ts";
import { connect } from "../connect.ts";
import { chosenSlices } from "../flags.ts";
import { type DaemonFlags, runUntilStopped } from "./daemon.ts";

export function run(
  flags: DaemonFlags & { readonly dryRun?: boolean; readonly sweepInterval: number },
): Promise<never> {
  return runUntilStopped(flags, async (telemetry, signal) =>
    embed({
      cluster: await connect(flags, signal),
      slices: chosenSlices(flags),
      scope: { namespace: flags.namespace },
      settings: flags,
      dryRun: flags.dryRun === true,
      sweepEveryMs: flags.sweepInterval,
      telemetry,
    }),
  );
}
