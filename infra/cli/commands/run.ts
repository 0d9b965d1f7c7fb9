import { Problem } from "../../../functions/lib/errors.ts";
import { NOTIFY } from "../../../functions/slices.ts";
import { DestinationsFile } from "../../daemon/notify/destinations-file.ts";
import { repairing } from "../../daemon/run.ts";
import { type DaemonFlags, runUntilStopped } from "./daemon.ts";

export interface RunFlags extends DaemonFlags {
  readonly sweepInterval: number;
  readonly notify?: string;
}

export function run(flags: RunFlags): Promise<never> {
  const { notify: path, dryRun = false, records } = flags;
  if (path === "-") throw new Problem("--notify needs a file, which it reads again when it changes");
  if (!path && flags.slice?.includes(NOTIFY.name)) throw new Problem("the slice notify needs --notify FILE");
  const notifies = path !== undefined && (!dryRun || records === true);
  return runUntilStopped(flags, notifies, async (options) => {
    const { log } = options.telemetry;
    const file = path === undefined ? undefined : await DestinationsFile.open(path, log);
    if (file && !notifies)
      log("warn", "skipped", { slice: NOTIFY.name, reason: "a dry run needs --records to notify" });
    const destinations = notifies ? file : undefined;
    const sweepEveryMs = flags.sweepInterval;
    return repairing({ ...options, settings: flags, dryRun, keepsRecords: records, destinations, sweepEveryMs });
  });
}
