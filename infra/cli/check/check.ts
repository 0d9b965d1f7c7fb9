import { Problem } from "../../../functions/lib/errors.ts";
import { formatSelector } from "../../../functions/lib/kube/selector.ts";
import { checkStore } from "../../../functions/lib/reconcile/reconcile.ts";
import { isRepairSlice, modelsOf, schemaFieldsOf } from "../../../functions/lib/reconcile/repair-slice.ts";
import { foundNothing, type SliceReport, totalsOf } from "../../../functions/lib/reconcile/report.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { EXIT } from "../exit.ts";
import { chosenSlices, type FileFlags, type OutputFlags, type SliceFlags } from "../flags.ts";
import { printable } from "../output/terminal.ts";
import { present, reconcileCluster, refuseIfAllSkipped } from "./once.ts";

const WHAT_WAS_JUDGED = [
  "This judges only whether Fleet's counts and labels match the objects behind",
  "them. To see whether rollouts and clusters are healthy: fleet-status show",
];

export async function check(flags: SliceFlags & FileFlags & OutputFlags): Promise<void> {
  const reports = flags.filename
    ? await checkFiles(flags.filename, flags)
    : await reconcileCluster(flags, true, sharedAbortController().signal);
  const { drifted, failed } = totalsOf(reports);
  process.exitCode = drifted > 0 ? EXIT.drift : EXIT.ok;
  const footer = [
    ...(flags.filename ? ["This report is only as whole as its input: what was not saved counts as gone."] : []),
    ...(drifted > 0 ? ["To repair:", `  ${repairCommand(reports, flags)}`] : []),
    ...(drifted + failed === 0 ? WHAT_WAS_JUDGED : []),
  ];
  present(reports, { output: flags.output, wrote: false, footer });
}

async function checkFiles(paths: readonly string[], flags: SliceFlags): Promise<SliceReport[]> {
  const { loadSaved } = await import("../load.ts");
  const [chosen, { namespace }] = [chosenSlices(flags, false), flags];
  const unfit = chosen.find((slice) => !isRepairSlice(slice));
  if (unfit) throw new Problem(`${unfit.name} can be checked only on a cluster; \`history -f\` reads saved records`);
  const slices = chosen.filter(isRepairSlice);
  const store = await loadSaved(paths, slices.flatMap(modelsOf), slices.flatMap(schemaFieldsOf));
  const reports = slices.map((slice) => checkStore(slice, store, { namespace }, flags));
  refuseIfAllSkipped(reports);
  const occurs = slices.flatMap(modelsOf).some((model) => store.table(model).inNamespace(namespace).length > 0);
  if (namespace !== undefined && foundNothing(reports) && !occurs) {
    throw new Problem(`the input holds nothing to check in the namespace ${namespace}`);
  }
  return reports;
}

function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** A command that repairs only the reported drift, on the same cluster and with the same settings. */
function repairCommand(reports: readonly SliceReport[], flags: SliceFlags): string {
  const drifted = reports.flatMap(({ entries }) => entries).filter(({ result }) => result.outcome === "drifted");
  const [namespace, ...otherNamespaces] = new Set(drifted.map(({ scope }) => scope.namespace));
  const slices = [...new Set(drifted.map(({ result }) => result.slice))];
  const options = [
    ["--kubeconfig", flags.kubeconfig],
    ["--context", flags.context],
    ["-n", otherNamespaces.length === 0 ? namespace : undefined],
    ...slices.map((slice) => ["--slice", slice]),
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
