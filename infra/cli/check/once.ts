import { Problem } from "../../../functions/lib/errors.ts";
import { backfill } from "../../../functions/lib/reconcile/backfill.ts";
import { confirmNamespace } from "../../../functions/lib/reconcile/namespace.ts";
import { foundNothing, publicReport, type SliceReport, totalsOf } from "../../../functions/lib/reconcile/report.ts";
import { NOTIFY } from "../../../functions/notify/slice.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import { chosenSlices, type OutputFlags, type SliceFlags } from "../flags.ts";
import { Progress } from "../output/progress.ts";
import { counted, jsonText, styleOf } from "../output/terminal.ts";
import { reportText } from "./report-text.ts";

/** What `check` and `backfill` do to a live cluster. When `signal` aborts, it returns what it has done so far. */
export async function reconcileCluster(
  flags: SliceFlags,
  dryRun: boolean,
  signal: AbortSignal,
): Promise<SliceReport[]> {
  if (flags.slice?.includes(NOTIFY.name)) throw new Problem("notify is a slice of `run` and `forward` only");
  const client = await connect(flags, signal);
  const progress = new Progress();
  const scope = { namespace: flags.namespace };
  const reports = await backfill({
    client,
    slices: chosenSlices(flags, !dryRun).filter((slice) => slice !== NOTIFY),
    scope,
    settings: flags,
    dryRun,
    signal,
    onRead: (kind, objects) => progress.read(kind, objects),
    onWrite: () => progress.wrote(),
  });
  progress.clear();
  // Without a choice of slices, this is the wrong cluster rather than a healthy one.
  if (!flags.slice) refuseIfAllSkipped(reports);
  if (foundNothing(reports)) await confirmNamespace(client, scope, signal);
  return reports;
}

export function refuseIfAllSkipped(reports: readonly SliceReport[]): void {
  if (reports.some(({ skipped }) => skipped === undefined)) return;
  throw new Problem(`nothing can be checked: ${[...new Set(reports.map(({ skipped }) => skipped))].join("; ")}`);
}

export interface Presentation extends OutputFlags {
  readonly wrote: boolean;
  readonly footer?: readonly string[];
  /** Why the work was cut short, if it was. */
  readonly problem?: string | undefined;
}

/** Prints the reports, then throws if any target failed. */
export function present(reports: readonly SliceReport[], { output, wrote, footer = [], problem }: Presentation): void {
  const { checked, failed } = totalsOf(reports);
  const failure = reports.flatMap(({ entries }) => entries).find(({ result }) => result.outcome === "failed")?.result;
  if (failure || problem) process.exitCode = EXIT.trouble;

  if (output === "json") process.stdout.write(jsonText(publicReport(reports)));
  else if (checked > 0 || !failure) {
    process.stdout.write(
      reportText(reports, wrote, styleOf(process.stdout)) + footer.map((line) => `${line}\n`).join(""),
    );
  }

  if (problem) throw new Problem(problem);
  if (failure?.outcome !== "failed") return;
  throw new Problem(checked > 0 ? `${counted(failed, "failure")}, such as: ${failure.reason}` : failure.reason);
}
