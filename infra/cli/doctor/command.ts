import { messageOf, Problem } from "../../../functions/lib/errors.ts";
import { HealthReader } from "../../../functions/lib/evidence/reader.ts";
import { theSame } from "../../../functions/lib/evidence/reads.ts";
import { CLUSTER } from "../../../functions/lib/fleet/kinds.ts";
import { SOURCE_MODELS, sourcesIn } from "../../../functions/lib/judge/subject.ts";
import type { KubeClient } from "../../../functions/lib/kube/client.ts";
import { NAMESPACE } from "../../../functions/lib/kube/kind.ts";
import type { Model } from "../../../functions/lib/kube/model.ts";
import { confirmNamespace } from "../../../functions/lib/reconcile/namespace.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { parseDestinations } from "../../../functions/notify/config.ts";
import type { Destination } from "../../../functions/notify/destination.ts";
import { readDestinationsText } from "../../daemon/notify/destinations-file.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import type { ClusterFlags, OutputFlags } from "../flags.ts";
import { stepLines, textOf } from "../output/health-text.ts";
import { counted, jsonText, type Style, styleOf, wrapped } from "../output/terminal.ts";
import { attempted, type Check, failed, ok, skipped } from "./check.ts";
import { checkDestination } from "./destinations.ts";
import { checkFleet, FLEET } from "./fleet.ts";
import {
  checkPod,
  checkWrites,
  type Installation,
  installationsIn,
  logsOf,
  POD,
  servesWorkspace,
  WRITES,
} from "./installation.ts";
import { checkRecords, RECORDS } from "./records.ts";
import { checkRights, isAllowed } from "./rights.ts";

const [CRD, DESTINATIONS] = ["crd", "destinations"];
const INDENT = 8;

interface DoctorFlags extends ClusterFlags, OutputFlags {
  readonly skipPod?: boolean;
}

interface Visit {
  readonly client: KubeClient;
  readonly reader: HealthReader;
  readonly namespace: string | undefined;
  readonly signal: AbortSignal;
}

/** Says whether an installation works, with a step for each fault. It changes nothing. */
export async function doctor(path: string | undefined, flags: DoctorFlags): Promise<void> {
  const checks = await allChecks(path, flags);
  const isWell = checks.every(({ result }) => result !== "failed");
  process.exitCode = isWell ? EXIT.ok : EXIT.drift;
  process.stdout.write(flags.output ? jsonText({ ok: isWell, checks }) : reportText(checks, styleOf(process.stdout)));
}

async function allChecks(path: string | undefined, flags: DoctorFlags): Promise<Check[]> {
  const [{ namespace, skipPod }, { signal }] = [flags, sharedAbortController()];
  let client: KubeClient;
  try {
    client = await connect(flags, signal);
    // Whoever may not ask that is told which role to get.
    if (namespace && (await isAllowed(client, { verb: "get", kind: NAMESPACE, namespace }, signal)))
      await confirmNamespace(client, { namespace }, signal);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return [failed("cluster", messageOf(error), "Check --kubeconfig, --context and -n.")];
  }
  const visit = { client, reader: new HealthReader(client, signal), namespace, signal };
  const checks = await attempted(FLEET, () => checkFleet(client, signal));
  checks.push(...(await attempted("rights", () => checkRights(client, namespace, signal))));

  /** Undefined where we cannot tell. */
  let installations: Installation[] | undefined;
  const checkPods = async (): Promise<Check | Check[]> => {
    if (skipPod) return skipped(POD, "as asked");
    const found = await installationsIn(client, namespace, signal);
    installations = found.length > 0 ? found : undefined;
    const next = "Install the chart. If you keep run going in some other way, add --skip-pod.";
    return found.length > 0 ? found.map(checkPod) : failed(POD, "no Deployment of the chart is installed", next);
  };
  checks.push(...(await attempted(POD, checkPods)));
  for (const one of installations ?? [])
    checks.push(...(await attempted(WRITES, () => checkWrites(client, one, signal))));
  checks.push(...(await attempted(RECORDS, () => recordChecks(visit, installations))));
  if (path !== undefined)
    checks.push(...(await attempted(DESTINATIONS, () => destinationChecks(path, visit, installations))));
  return checks;
}

async function recordChecks(visit: Visit, installations: readonly Installation[] | undefined): Promise<Check[]> {
  const { client, reader, namespace, signal } = visit;
  const keepers = installations?.filter(({ keepsRecords }) => keepsRecords);
  if (keepers?.length === 0)
    return [skipped(RECORDS, "they are turned off; the chart's value records=true turns them on")];
  if (!(await client.serves(FLEET_ROLLOUT, signal)))
    return [
      failed(
        CRD,
        FLEET_ROLLOUT.whenAbsent,
        "Upgrade the chart with records=true and without skipCrd, or apply its fleetrollout-crd.yaml.",
      ),
    ];

  const serves = (workspace: string | undefined): boolean =>
    keepers?.some((one) => servesWorkspace(one, workspace)) ?? true;
  const [keeper] = keepers ?? [];
  const next = keeper?.forwards
    ? "Read the log of the function rollout-record, and check that the stack has that slice."
    : keeper
      ? `Look for failed lines in the pod's log: ${logsOf(keeper)}`
      : "Have someone see that fleet-status runs, and read its log.";
  return [
    ok(CRD, "FleetRollout is installed"),
    ...(await attempted(RECORDS, () => checkRecords(reader, namespace, { serves, next }, signal))),
  ];
}

async function destinationChecks(
  path: string,
  visit: Visit,
  installations: readonly Installation[] | undefined,
): Promise<Check[]> {
  const { reader, signal } = visit;
  // A pod that serves one workspace tells of no other, so that one is the whole site.
  const served = installations && theSame(installations.map(({ workspace }) => workspace));
  const namespace = served ?? visit.namespace;
  const destinations: Destination[] = parseDestinations(
    path === "-" ? "standard input" : path,
    await readDestinationsText(path),
  );
  if (destinations.length === 0) return [failed(DESTINATIONS, "the file has none", "Add one to its list.")];
  const store = new Store();
  await reader.inOrder(
    store,
    [...SOURCE_MODELS, CLUSTER].map((model: Model) => ({ model, query: { namespace } })),
  );
  const sources = sourcesIn(store);
  const workspaces = new Set([...sources, ...store.table(CLUSTER).all()].map((object) => object.namespace));
  const checks = await Promise.all(
    destinations.map((one) =>
      checkDestination(one, { sources, workspaces, namespace: served ? undefined : namespace }, signal),
    ),
  );
  const next = "Put the file in a Secret, and name that in the chart's notify.secret.";
  const isUnused = installations?.every(({ mayNotify }) => !mayNotify);
  return [...(isUnused ? [failed(DESTINATIONS, "the pod has not been given any", next)] : []), ...checks.flat()];
}

function reportText(checks: readonly Check[], style: Style): string {
  const { green, red, dim } = style.colors;
  const marks = { ok: green("ok     "), failed: red("FAILED "), skipped: dim("skipped") };
  const lines = checks.flatMap(({ name, result, message, next }) => {
    const [first = "", ...rest] = wrapped(`${name}: ${message}`, INDENT, style);
    return [`${marks[result]} ${first.trimStart()}`, ...rest, ...(next ? stepLines(next, INDENT, style) : [])];
  });
  const count = (result: Check["result"]): number => checks.filter((check) => check.result === result).length;
  const verdict =
    count("failed") > 0 ? `${counted(count("failed"), "check")} failed` : `${counted(count("ok"), "check")} passed`;
  return textOf([...lines, "", `${verdict}${count("skipped") > 0 ? `, and ${count("skipped")} skipped` : ""}.`]);
}
