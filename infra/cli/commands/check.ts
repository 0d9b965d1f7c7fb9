import { formatSelector } from "../../../functions/lib/kube/selector.ts";
import { runPass } from "../../../functions/lib/pass/pass.ts";
import { type SliceReport, totalsOf } from "../../../functions/lib/pass/report.ts";
import { EXIT } from "../exit.ts";
import { chosenSlices, type FileFlags, type OutputFlags, type SliceFlags } from "../flags.ts";
import { printable } from "../output/terminal.ts";
import { passOverCluster, present, refuseIfAllSkipped } from "./once.ts";

export async function check(flags: SliceFlags & FileFlags & OutputFlags): Promise<void> {
  const reports = flags.filename ? await passOverFiles(flags.filename, flags) : await passOverCluster(flags, false);
  const drifted = totalsOf(reports).drifted > 0;
  process.exitCode = drifted ? EXIT.drift : EXIT.ok;
  const footer = [
    ...(flags.filename ? ["This report is only as whole as its input: what was not saved counts as gone."] : []),
    ...(drifted ? ["To repair:", `  ${repairCommand(reports, flags)}`] : []),
  ];
  present(reports, { output: flags.output, wrote: false, footer });
}

async function passOverFiles(paths: readonly string[], flags: SliceFlags): Promise<SliceReport[]> {
  const { SavedObjects } = await import("../../saved/saved-objects.ts");
  const slices = chosenSlices(flags);
  const reports = await runPass({
    slices,
    scope: { namespace: flags.namespace },
    settings: flags,
    signal: new AbortController().signal,
    reader: await SavedObjects.forSlices(slices).load(paths),
    writer: undefined,
  });
  refuseIfAllSkipped(reports);
  return reports;
}

function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Reaches no further than what was reported: the same cluster and settings, and only what drifted. */
function repairCommand(reports: readonly SliceReport[], flags: SliceFlags): string {
  const drifted = reports.flatMap(({ entries }) => entries).filter(({ result }) => result.outcome === "drifted");
  const [namespace, ...otherNamespaces] = new Set(drifted.map(({ scope }) => scope.namespace));
  const slices = [...new Set(drifted.map(({ result }) => result.slice))];
  const options = [
    ["--kubeconfig", flags.kubeconfig],
    ["--context", flags.context],
    ["-n", otherNamespaces.length === 0 ? namespace : undefined],
    ...(slices.length < chosenSlices({}).length ? slices.map((slice) => ["--slice", slice]) : []),
    ["--capi-selector", flags.capiSelector && formatSelector(flags.capiSelector)],
    ["--fleet-version", flags.fleetVersion?.text],
  ].flatMap(([flag, value]) => (value ? [printable(`${flag} ${shellWord(value)}`)] : []));

  const lines = ["fleet-status backfill"];
  for (const option of options) {
    const joined = `${lines.at(-1)} ${option}`;
    if (joined.length <= 74) lines[lines.length - 1] = joined;
    else lines.push(option);
  }
  return lines.join(" \\\n    ");
}
