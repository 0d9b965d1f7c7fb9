import { Problem } from "../../../functions/lib/errors.ts";
import { backfill } from "../../../functions/lib/pass/backfill.ts";
import { publicReport, type SliceReport, totalsOf } from "../../../functions/lib/pass/report.ts";
import { sharedAbortController } from "../../timing.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import { chosenSlices, type OutputFlags, type SliceFlags } from "../flags.ts";
import { Progress } from "../output/progress.ts";
import { reportText } from "../output/report-text.ts";
import { counted, jsonText, styleOf } from "../output/terminal.ts";

/** What `check` and `backfill` do to a live cluster; they differ in whether it may write. */
export async function passOverCluster(flags: SliceFlags, write: boolean): Promise<SliceReport[]> {
  const { signal } = sharedAbortController();
  const cluster = await connect(flags, signal);
  const progress = new Progress();
  const reports = await backfill({
    slices: chosenSlices(flags),
    scope: { namespace: flags.namespace },
    settings: flags,
    signal,
    reader: cluster.reader({ signal, onRead: (kind, objects) => progress.read(kind, objects) }),
    writer: write ? cluster.client : undefined,
    onWrite: () => progress.wrote(),
  });
  progress.clear();
  // Without a choice of slices, this is the wrong cluster rather than a healthy one.
  if (!flags.slice) refuseIfAllSkipped(reports);
  return reports;
}

export function refuseIfAllSkipped(reports: readonly SliceReport[]): void {
  if (reports.some(({ skipped }) => skipped === undefined)) return;
  throw new Problem(`nothing can be checked: ${[...new Set(reports.map(({ skipped }) => skipped))].join("; ")}`);
}

export interface Presentation extends OutputFlags {
  readonly wrote: boolean;
  readonly footer?: readonly string[];
}

/** Prints the reports, then throws if any target failed. */
export function present(reports: readonly SliceReport[], { output, wrote, footer = [] }: Presentation): void {
  const { checked, failed } = totalsOf(reports);
  const failure = reports.flatMap(({ entries }) => entries).find(({ result }) => result.outcome === "failed")?.result;
  if (failure) process.exitCode = EXIT.trouble;

  if (output === "json") process.stdout.write(jsonText(publicReport(reports)));
  else if (checked > 0 || !failure) {
    process.stdout.write(
      reportText(reports, wrote, styleOf(process.stdout)) + footer.map((line) => `${line}\n`).join(""),
    );
  }

  if (failure?.outcome !== "failed") return;
  throw new Problem(checked > 0 ? `${counted(failed, "failure")}, such as: ${failure.reason}` : failure.reason);
}
