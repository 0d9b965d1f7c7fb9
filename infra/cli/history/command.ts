import { Problem } from "../../../functions/lib/errors.ts";
import type { Name } from "../../../functions/lib/judge/selection.ts";
import { SOURCE_MODELS } from "../../../functions/lib/judge/subject.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { FLEET_ROLLOUT, type FleetRollout, recordName } from "../../../functions/lib/record/fleet-rollout.ts";
import { incidentsIn, rolloutsIn, summaryOf } from "../../../functions/lib/record/history.ts";
import { msOf } from "../../../functions/lib/record/time.ts";
import { fill } from "../../../functions/lib/store/listing.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { connect } from "../connect.ts";
import type { ClusterFlags, FileFlags, OutputFlags } from "../flags.ts";
import { jsonText, printable, styleOf } from "../output/terminal.ts";
import { historyText } from "./text.ts";

const SOURCE_KINDS = SOURCE_MODELS.map(({ kind }) => kind);
const HOW_TO_KEEP = "the chart's value records=true turns records on (see docs/install.md)";

interface HistoryFlags extends ClusterFlags, FileFlags, OutputFlags {
  readonly since?: number;
}

export async function history(source: Name | undefined, flags: HistoryFlags): Promise<void> {
  const { filename, namespace, since, output } = flags;
  const names = source && (source.kind ? [source.kind] : SOURCE_KINDS).map((kind) => recordName({ ...source, kind }));
  const all = filename ? await savedRecords(filename) : await liveRecords(names, flags);
  const records = all.filter(
    (record) => (names?.includes(record.name) ?? true) && (namespace ?? record.namespace) === record.namespace,
  );
  // An empty answer would read as "nothing has changed".
  if (records.length === 0) {
    const what = source ? `no record of a source named ${source.name}` : "no record";
    throw new Problem(
      `there is ${what}${namespace ? ` in the namespace ${namespace}` : ""}; ${HOW_TO_KEEP}, and its pod must be running`,
    );
  }
  for (const record of records.filter(({ problem }) => problem)) {
    process.stderr.write(`${printable(`note: the record ${refKey(record)} may lack rollouts: ${record.problem}`)}\n`);
  }

  // By the current time, nothing in last week's dump would be recent.
  const now = filename ? all.reduce((at, { journal }) => Math.max(at, msOf(journal?.updatedAt)), 0) : Date.now();
  const from = since === undefined ? undefined : now - since;
  const [items, incidents] = [rolloutsIn(records, from), incidentsIn(records, from)];
  const past = { items, incidents, summary: summaryOf(items, incidents) };
  if (output === "json") process.stdout.write(jsonText(past));
  else if (items.length + incidents.length > 0) process.stdout.write(historyText(past, styleOf(process.stdout)));
  else process.stdout.write(`No rollout was recorded${since === undefined ? "" : " in that time"}.\n`);
}

async function savedRecords(paths: readonly string[]): Promise<FleetRollout[]> {
  const { loadSaved } = await import("../load.ts");
  const records = (await loadSaved(paths, [FLEET_ROLLOUT])).table(FLEET_ROLLOUT).all();
  if (records.length > 0) return records;
  throw new Problem("the input holds no FleetRollout; save them with: kubectl get fleetrollouts -A -o yaml");
}

async function liveRecords(names: readonly string[] | undefined, flags: ClusterFlags): Promise<FleetRollout[]> {
  const { signal } = sharedAbortController();
  const { namespace } = flags;
  const client = await connect(flags, signal);
  if (!(await client.serves(FLEET_ROLLOUT, signal))) throw new Problem(`${FLEET_ROLLOUT.whenAbsent}; ${HOW_TO_KEEP}`);
  const read = async (name: string | undefined): Promise<FleetRollout[]> => {
    const table = new Store().table(FLEET_ROLLOUT);
    await fill(client, table, { query: { namespace, name } }, { signal });
    return table.all();
  };
  return (await Promise.all((names ?? [undefined]).map(read))).flat();
}
