import { repairing } from "../../daemon/run.ts";
import { type DaemonFlags, runUntilStopped } from "./daemon.ts";

export function run(flags: DaemonFlags & { readonly sweepInterval: number }): Promise<never> {
  return runUntilStopped(flags, async (options) =>
    repairing({
      ...options,
      settings: flags,
      dryRun: flags.dryRun === true,
      keepsRecords: flags.records,
      sweepEveryMs: flags.sweepInterval,
    }),
  );
}
