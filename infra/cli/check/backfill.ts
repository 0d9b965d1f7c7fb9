import { Problem } from "../../../functions/lib/errors.ts";
import { totalsOf } from "../../../functions/lib/reconcile/report.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import type { OutputFlags, SliceFlags } from "../flags.ts";
import { counted } from "../output/terminal.ts";
import { present, reconcileCluster } from "./once.ts";

export async function backfillOnce(flags: SliceFlags & OutputFlags & { readonly dryRun?: boolean }): Promise<void> {
  const wrote = !flags.dryRun;
  const interrupted = sharedAbortController();
  // Once each, so that a second Ctrl-C does not wait for the patches that are on their way.
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.once(name, () => interrupted.abort(new Problem("interrupted")));
  }
  const reports = await reconcileCluster(flags, !wrote, interrupted.signal);
  const { patched, drifted } = totalsOf(reports);
  const problem = interrupted.signal.aborted
    ? `interrupted with ${counted(patched, "target")} patched and at least ${drifted} left; run it again to finish`
    : undefined;
  present(reports, { output: flags.output, wrote, problem });
}
