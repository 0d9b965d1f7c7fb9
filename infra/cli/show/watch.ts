import { isDeepStrictEqual } from "node:util";
import { scopeKey } from "../../../events/scope.ts";
import { messageOf, Problem } from "../../../functions/lib/errors.ts";
import type { HealthReader } from "../../../functions/lib/evidence/reader.ts";
import { healthReads, rolloutReads, theSame } from "../../../functions/lib/evidence/reads.ts";
import { BUNDLE_DEPLOYMENT, CLUSTER, HELM_OP } from "../../../functions/lib/fleet/kinds.ts";
import { isSelected, refuseEmptyChoice, type Selection } from "../../../functions/lib/judge/selection.ts";
import { denialOf, type Subject, subjectsIn } from "../../../functions/lib/judge/subject.ts";
import { isFailure } from "../../../functions/lib/kube/api-error.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { pause } from "../../../functions/lib/timing.ts";
import { Tracker } from "../../follow/tracker.ts";
import { Watches } from "../../follow/watches.ts";
import { confirmNamespaces, criteriaOf, type JudgingFlags, namesOne, refuseBlindChoice } from "../judging.ts";
import { viewJson } from "../output/health-json.ts";
import { jsonText, printable } from "../output/terminal.ts";
import { render, viewOf } from "./view.ts";

const CHECK_MS = 250;
/** On a terminal the view is drawn this often in any case, as the ages in it grow. */
const REDRAW_MS = 5000;
/** Drawing takes no more than this share of a core. */
const DRAWING_SHARE = 0.1;
const TIMES = ["asOf", "since", "lastCheckIn"];
const CLEAR_SCREEN = "\u001b[H\u001b[2J";

/** `show -w`: redraws a terminal, and prints the view to anything else each time that it changes. */
export async function keepShowing(
  reader: HealthReader,
  selection: Selection,
  found: readonly Subject[] | undefined,
  flags: JudgingFlags,
  signal: AbortSignal,
): Promise<void> {
  const [{ client }, store, criteria] = [reader, new Store(), criteriaOf(flags)];
  // Sources that come to match a selector join the view, so only names can narrow the watches.
  const named = selection.labels ? undefined : found;
  const all = healthReads(theSame(named?.map(({ namespace }) => namespace) ?? selection.namespaces));
  const own = named?.every(({ kind }) => kind !== CLUSTER.kind) ? rolloutReads(named) : [];
  let failure: unknown;
  const onFailure = (error: unknown): void => {
    failure = error;
  };
  const watches = new Watches(store, { client, signal, onFailure });
  for (const read of all)
    watches.start({
      ...read,
      optional: reader.isOptional(read),
      query: (own.find(({ model }) => model === read.model) ?? read).query,
    });

  const keys = new Set(selection.names?.length ? found?.map(scopeKey) : []);
  const selects = (subject: Subject): boolean => keys.has(scopeKey(subject)) || isSelected(store, selection, subject);
  const dispensable = all.flatMap((read) => (reader.isOptional(read) || read.model === HELM_OP ? read.model : []));
  const tracker = new Tracker({ store, selects, dispensable, criteria: () => criteria });
  let [changed, shown, drawnAt] = [true, "", 0];
  tracker.subscribe({
    judged({ status, before }) {
      changed ||= !isDeepStrictEqual(status, before);
    },
    blinded() {
      changed = true;
    },
  });
  store.subscribe({
    // A detail view also shows deployments, of which a status says little.
    changed() {
      changed ||= namesOne(selection);
    },
  });
  await tracker.start(signal);

  const refuseMistakes = async (): Promise<void> => {
    refuseBlindChoice(denialOf(store, BUNDLE_DEPLOYMENT), criteria);
    if (criteria.clusters) refuseEmptyChoice(store, criteria.clusters);
    await confirmNamespaces(client, selection, subjectsIn(store), signal);
  };
  const redraws = process.stdout.isTTY === true && flags.output !== "json";
  /** The view, and what is the same for as long as only ages change in it. */
  const draw = (): { text: string; gist: string } => {
    const reason = tracker.blindness && (failure ? messageOf(failure) : tracker.blindness);
    const subjects = subjectsIn(store).filter(selects);
    const unknown = reason ?? (named && subjects.length === 0 ? "it was deleted" : undefined);
    if (unknown)
      return {
        text: flags.output === "json" ? jsonText({ error: unknown }) : `Cannot tell: ${printable(unknown)}\n`,
        gist: unknown,
      };
    const evidence = { store, now: flags.asOf ?? Date.now(), criteria, notes: [] };
    const view = viewOf(subjects, evidence, namesOne(selection), (subject) => tracker.latest(subject)?.memory);
    return {
      text: render(view, flags.output),
      gist: JSON.stringify(viewJson(view), (key, value) => (TIMES.includes(key) ? undefined : value)),
    };
  };
  for (let restMs = CHECK_MS; !signal.aborted && process.stdout.writable; await pause(restMs, signal)) {
    const { blindness } = tracker;
    const lacksKind = all.some(({ model }) => tracker.needs(model) && store.table(model).state.name === "unavailable");
    if (shown === "" && blindness && (lacksKind || isFailure(failure, "denied")))
      throw lacksKind ? new Problem(`nothing can be shown: ${blindness}`) : failure;
    if (
      (shown === "" && blindness && !failure) ||
      (!changed && shown !== "" && !(redraws && Date.now() - drawnAt > REDRAW_MS))
    )
      continue;
    const startedAt = performance.now();
    await tracker.refresh();
    if (shown === "" && !blindness) await refuseMistakes();
    [changed, drawnAt] = [false, Date.now()];
    const { text, gist } = draw();
    const parting = shown === "" || flags.output === "json" ? "" : `\n--- ${new Date().toISOString()}\n`;
    if (redraws) process.stdout.write(CLEAR_SCREEN + text);
    else if (gist !== shown) process.stdout.write(parting + text);
    [shown, restMs] = [gist, Math.max((performance.now() - startedAt) / DRAWING_SHARE, CHECK_MS)];
  }
  process.exit();
}
