import { Problem } from "../../../functions/lib/errors.ts";
import { NOTIFY } from "../../../functions/notify/slice.ts";
import { DestinationsFile } from "../../daemon/notify/destinations-file.ts";
import { repairing } from "../../daemon/run.ts";
import { type DaemonFlags, runUntilStopped } from "./daemon.ts";
import { jsonLog } from "./log.ts";

export interface RunFlags extends DaemonFlags {
  readonly sweepInterval: number;
  readonly notify?: string;
}

export async function run(flags: RunFlags): Promise<never> {
  const { notify: path, dryRun = false, records, sweepInterval: sweepEveryMs } = flags;
  if (path === "-") throw new Problem("--notify needs a file, which it reads again when it changes");
  if (!path && flags.slice?.includes(NOTIFY.name)) throw new Problem("the slice notify needs --notify FILE");
  if (path && dryRun && !records)
    throw new Problem("notifications are sent from the records; add --records to a dry run");
  const destinations = path === undefined ? undefined : await DestinationsFile.open(path, jsonLog());

  return runUntilStopped(flags, destinations !== undefined, async (options) =>
    repairing({ ...options, settings: flags, dryRun, keepsRecords: records, destinations, sweepEveryMs }),
  );
}
