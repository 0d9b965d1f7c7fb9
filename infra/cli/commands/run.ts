import { repairing } from "../../daemon/run.ts";
import { type DaemonFlags, runUntilStopped } from "./daemon.ts";

export function run(
  flags: DaemonFlags & { readonly dryRun?: boolean; readonly sweepInterval: number },
): Promise<never> {
  return runUntilStopped(flags, async (options) =>
    repairing({ ...options, settings: flags, dryRun: flags.dryRun === true, sweepEveryMs: flags.sweepInterval }),
  );
}
