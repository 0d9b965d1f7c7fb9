import { Problem } from "../../../functions/lib/errors.ts";
import { NOTIFY } from "../../../functions/slices.ts";
import { DestinationsFile } from "../../daemon/notify/destinations-file.ts";
import { repairing } from "../../daemon/run.ts";
import { jsonLog } from "../output/log.ts";
import { type DaemonFlags, runUntilStopped } from "./daemon.ts";

export interface RunFlags extends DaemonFlags {
  readonly sweepInterval: number;
  readonly notify?: string;
}

export async function run(flags: RunFlags): Promise<never> {
  const { notify: path, dryRun = false, records, sweepInterval: sweepEveryMs } = flags;
  if (path === "-") throw new Problem("--notify needs a file, which it reads again when it changes");
  if (!path && flags.slice?.includes(NOTIFY.name)) throw new Problem("the slice notify needs --notify FILE");
  const log = jsonLog();
  const file = path === undefined ? undefined : await DestinationsFile.open(path, log);
  const destinations = dryRun && !records ? undefined : file;
  if (file && !destinations) log("warn", "skipped", { slice: NOTIFY.name, reason: "a dry run needs --records for it" });

  return runUntilStopped(flags, destinations !== undefined, async (options) => {
    await destinations?.inEffect();
    return repairing({ ...options, settings: flags, dryRun, keepsRecords: records, destinations, sweepEveryMs });
  });
}
