import { Problem } from "../../../functions/lib/errors.ts";
import { JOB } from "../../../functions/lib/fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, GIT_REPO } from "../../../functions/lib/fleet/kinds.ts";
import type { Json } from "../../../functions/lib/json.ts";
import type { Model } from "../../../functions/lib/kube/model.ts";
import { confirmNamespace } from "../../../functions/lib/reconcile/namespace.ts";
import { clusterRows, deploymentRows } from "../../../functions/lib/rollout/detail.ts";
import { theOnly, type Wanted } from "../../../functions/lib/rollout/find.ts";
import { trouble } from "../../../functions/lib/rollout/finding.ts";
import { clusterItem, type Item, itemsIn, rolloutItem, subjectsIn } from "../../../functions/lib/rollout/items.ts";
import { HealthReader } from "../../../functions/lib/rollout/reader.ts";
import { absenceOf, rolloutOf, type Subject } from "../../../functions/lib/rollout/rules/rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import { clusterText, rolloutText } from "../output/detail-text.ts";
import { fleetText } from "../output/fleet-text.ts";
import { clusterJson, fleetJson, rolloutJson } from "../output/health-json.ts";
import type { Basis } from "../output/health-text.ts";
import { Progress } from "../output/progress.ts";
import { jsonText, type Style, styleOf } from "../output/terminal.ts";
import { type Evidence, evidenceOf, findLive, type JudgingFlags, savedEvidence } from "./judging.ts";

/** The height of the fleet's view where there is no terminal to measure, and the least on one. */
const LINES = { piped: 40, least: 20 };

interface ShowFlags extends JudgingFlags {
  readonly exitCode?: boolean;
}

interface View {
  readonly items: readonly Item[];
  json(): Json;
  text(style: Style): string;
}

export async function show(name: Wanted | undefined, flags: ShowFlags): Promise<void> {
  const { namespace, filename } = flags;
  const wanted = name && { ...name, namespace };
  const evidence = filename ? await savedEvidence(filename, flags) : await liveEvidence(wanted, flags);
  const view = wanted ? detailView(theOnly(evidence.store, wanted), evidence) : fleetView(namespace, evidence);
  if (filename && view.items.length === 0) {
    const where = namespace === undefined ? "" : ` in the namespace ${namespace}`;
    throw new Problem(`the input holds no GitRepo, HelmOp, Bundle or Cluster${where}`);
  }
  if (flags.exitCode && view.items.some(({ health }) => health === "troubled")) process.exitCode = EXIT.drift;
  process.stdout.write(flags.output === "json" ? jsonText(view.json()) : view.text(styleOf(process.stdout)));
}

async function liveEvidence(wanted: Wanted | undefined, flags: ShowFlags): Promise<Evidence> {
  const { signal } = sharedAbortController();
  const progress = new Progress();
  const reader = new HealthReader(await connect(flags, signal), signal, (kind, objects) =>
    progress.read(kind, objects),
  );
  // Taken first: against the end of a long listing, a poll that was read at its start would look overdue.
  const asOf = flags.asOf ?? Date.now();
  const [checkInMs, store] = await Promise.all([
    flags.checkInInterval ?? reader.checkInInterval(),
    wanted ? readOne(reader, wanted) : readFleet(reader, flags.namespace, signal),
  ]).finally(() => progress.clear());
  return evidenceOf(store, checkInMs, asOf);
}

async function readFleet(reader: HealthReader, namespace: string | undefined, signal: AbortSignal): Promise<Store> {
  const store = await reader.fleet(namespace);
  const absence = absenceOf(store, BUNDLE);
  if (absence) throw new Problem(`nothing can be shown: ${absence}`);
  if (subjectsIn(store, namespace).length === 0) await confirmNamespace(reader.client, { namespace }, signal);
  return store;
}

async function readOne(reader: HealthReader, wanted: Wanted): Promise<Store> {
  const found = await findLive(reader, wanted);
  if (found.subject.kind === CLUSTER.kind) {
    await reader.deploymentsOn(found.store, found.subject);
    return found.store;
  }
  const { store } = await reader.rollout(found.subject);
  await reader.clusters(store, found.subject);
  return store;
}

function basisOf({ store, clock, checkInAssumed }: Evidence, needed: readonly Model[], items: readonly Item[]): Basis {
  const jobsUnseen = items.some(({ kind }) => kind === GIT_REPO.kind) && absenceOf(store, JOB) !== undefined;
  const time = new Date(clock.now).toISOString().replace(".000", "");
  return {
    clock,
    gaps: needed.flatMap((model) => absenceOf(store, model) ?? []).map((absence) => trouble("incomplete", absence)),
    notes: [
      jobsUnseen && "Jobs not seen: a git Job that is still running would not show here.",
      checkInAssumed &&
        store.table(CLUSTER).size > 0 &&
        "Fleet's settings not seen: agents are taken to check in every 15 minutes.",
      clock.guessed && `As of ${time}, the latest time in the input; --as-of sets another.`,
    ].filter((note) => note !== false),
  };
}

function fleetView(namespace: string | undefined, evidence: Evidence): View {
  const items = itemsIn(evidence.store, namespace, evidence.clock);
  const basis = basisOf(evidence, [BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER], items);
  const height = process.stdout.rows ? Math.max(process.stdout.rows - 2, LINES.least) : LINES.piped;
  return { items, json: () => fleetJson(items, basis), text: (style) => fleetText(items, basis, { ...style, height }) };
}

function detailView(subject: Subject, evidence: Evidence): View {
  const { store, clock } = evidence;
  const cluster = subject.kind === CLUSTER.kind ? store.table(CLUSTER).get(subject) : undefined;
  if (cluster) {
    const [item, rows] = [clusterItem(cluster, clock), deploymentRows(store, cluster, clock)];
    const basis = basisOf(evidence, [BUNDLE_DEPLOYMENT], [item]);
    return {
      items: [item],
      json: () => clusterJson(item, cluster, rows, basis),
      text: (style) => clusterText(item, cluster, rows, basis, style),
    };
  }
  const rollout = rolloutOf(store, subject, clock);
  if (!rollout) throw new Problem(`${subject.kind} ${subject.name} is gone`);
  const [item, rows] = [rolloutItem(rollout), clusterRows(rollout)];
  const basis = basisOf(evidence, [BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER], [item]);
  return {
    items: [item],
    json: () => rolloutJson(item, rollout, rows, basis),
    text: (style) => rolloutText(item, rollout, rows, basis, style),
  };
}
