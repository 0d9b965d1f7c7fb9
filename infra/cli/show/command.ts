import { Problem } from "../../../functions/lib/errors.ts";
import type { HealthReader } from "../../../functions/lib/evidence/reader.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER } from "../../../functions/lib/fleet/kinds.ts";
import { isTrouble } from "../../../functions/lib/judge/finding.ts";
import {
  isEverything,
  type Name,
  NoMatch,
  refuseEmptyChoice,
  type Selection,
  select,
} from "../../../functions/lib/judge/selection.ts";
import { absenceOf, denialOf, type Subject, subjectsIn } from "../../../functions/lib/judge/subject.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import {
  confirmNamespaces,
  criteriaOf,
  type JudgingFlags,
  namesOne,
  readerFor,
  refuseBlindChoice,
  savedEvidence,
  selectionOf,
  withHint,
} from "../judging.ts";
import type { View } from "../output/health-text.ts";
import { Progress } from "../output/progress.ts";
import { render, viewOf } from "./view.ts";

interface ShowFlags extends JudgingFlags {
  readonly exitCode?: boolean;
  readonly watch?: boolean;
}

export async function show(names: readonly Name[], flags: ShowFlags): Promise<void> {
  const selection = selectionOf(names, flags);
  if (flags.filename) {
    const evidence = await savedEvidence(flags.filename, flags);
    const subjects = select(evidence.store, selection);
    const where = selection.namespaces.length === 0 ? "" : ` in the namespace ${selection.namespaces.join(", ")}`;
    if (subjects.length === 0) throw new Problem(`the input holds no GitRepo, HelmOp, Bundle or Cluster${where}`);
    return print(viewOf(subjects, evidence, namesOne(selection)), flags);
  }

  const { signal } = sharedAbortController();
  const progress = new Progress();
  const reader = readerFor(await connect(flags, signal), signal, (kind, objects) => progress.read(kind, objects));
  // Taken before the listing: by the end of a long one, a poll that was read at its start would look overdue.
  const [now, criteria] = [flags.asOf ?? Date.now(), criteriaOf(flags)];
  try {
    const found = isEverything(selection) ? undefined : await find(reader, selection);
    if (flags.watch)
      return await (await import("./watch.ts")).keepShowing(reader, selection, found?.subjects, flags, signal);
    const store = found
      ? await readSome(reader, found, criteria.clusters !== undefined)
      : await readFleet(reader, selection, signal);
    refuseBlindChoice(denialOf(store, BUNDLE_DEPLOYMENT), criteria);
    if (criteria.clusters) refuseEmptyChoice(store, criteria.clusters);
    const [subjects, evidence] = [found?.subjects ?? select(store, selection), { store, now, criteria, notes: [] }];
    const view = await reader.withChildren(store, () => viewOf(subjects, evidence, namesOne(selection)));
    progress.clear();
    print(view, flags);
  } catch (error) {
    throw withHint(error, selection);
  } finally {
    progress.clear();
  }
}

function print(view: View, { exitCode, output }: ShowFlags): void {
  if (exitCode && view.statuses.some(isTrouble)) process.exitCode = EXIT.drift;
  process.stdout.write(render(view, output));
}

interface Found {
  readonly store: Store;
  readonly subjects: readonly Subject[];
}

async function find(reader: HealthReader, selection: Selection): Promise<Found> {
  const store = await reader.candidates(selection);
  try {
    return { store, subjects: select(store, selection) };
  } catch (error) {
    if (!(error instanceof NoMatch) || !selection.names?.length) throw error;
    // With these in the store, the same error can suggest a cluster or Bundle of that name.
    const names = selection.names.flatMap(({ kind, name }) =>
      kind ? [] : [CLUSTER, BUNDLE].map((model) => ({ kind: model.kind, name })),
    );
    await reader.candidates({ namespaces: selection.namespaces, names }, store).catch(() => {});
    return { store, subjects: select(store, selection) };
  }
}

async function readFleet(reader: HealthReader, selection: Selection, signal: AbortSignal): Promise<Store> {
  const store = await reader.fleet(selection.namespaces);
  const absence = absenceOf(store, BUNDLE);
  if (absence) throw new Problem(`nothing can be shown: ${absence}`);
  await confirmNamespaces(reader.client, selection, subjectsIn(store), signal);
  return store;
}

async function readSome(reader: HealthReader, { store, subjects }: Found, everyCluster: boolean): Promise<Store> {
  const rollouts = subjects.filter(({ kind }) => kind !== CLUSTER.kind);
  const [only, second] = rollouts;
  if (second) await reader.rollouts(rollouts, everyCluster, store);
  else if (only) await reader.ownObjects(store, [only]).then(() => reader.background(store, rollouts, everyCluster));
  for (const subject of subjects) if (subject.kind === CLUSTER.kind) await reader.cluster(store, subject);
  return store;
}
