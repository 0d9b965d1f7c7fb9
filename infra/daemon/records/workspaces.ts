import { WORKSPACE, type WorkspaceObservation } from "../../../events/record.ts";
import type { Status } from "../../../events/status.ts";
import { BUNDLE, CLUSTER } from "../../../functions/lib/fleet/kinds.ts";
import { isTrouble } from "../../../functions/lib/judge/finding.ts";
import type { Subject } from "../../../functions/lib/judge/subject.ts";
import { FLEET_ROLLOUT, type FleetRollout, recordAt } from "../../../functions/lib/record/fleet-rollout.ts";
import type { ObjectChange } from "../../../functions/lib/store/table.ts";
import { NAME } from "../../../functions/rollout-record/reconcile.ts";
import {
  bundleMember,
  type Member,
  surveyOf,
  workspaceNamed,
} from "../../../functions/rollout-record/workspace/survey.ts";
import type { Update } from "../../follow/tracker.ts";
import { Task } from "../engine/task.ts";
import type { RecordsOptions } from "./controller.ts";
import { driftOf, type RecordDrift } from "./drift.ts";

const RETRY_MS = 5000;

export class WorkspaceTask extends Task {
  declare readonly scope: Subject;
  /** By name, its Bundles without a source, as the tracker last judged them. */
  readonly bundles = new Map<string, Member>();
  sawBegin = false;

  constructor(namespace: string) {
    super(NAME, workspaceNamed(namespace));
    this.cause = { reason: "changed" };
    // The scheduler gives a large task a few quiet seconds, in which troubles that come together are gathered.
    this.size = Number.POSITIVE_INFINITY;
  }

  get observed(): WorkspaceObservation {
    const lasted = [...this.bundles.values()].filter(({ trouble }) => Number.isFinite(trouble?.dueAt));
    return { sawBegin: this.sawBegin, lasted: lasted.map(({ id }) => id).join("") };
  }
}

function troublesOf(status: Status | undefined): string {
  return (status?.warnings ?? []).flatMap((warning) => (isTrouble(warning) ? warning.type : [])).join();
}

/** The part of `RecordsController` that follows clusters, and Bundles without a source. */
export class Workspaces {
  readonly #options: RecordsOptions;
  readonly #tasks = new Map<string, WorkspaceTask>();

  constructor(options: RecordsOptions) {
    this.#options = options;
    options.tracker.subscribe({ judged: (update) => this.#judged(update) });
    options.store.subscribe({
      changed: (change) => change.model === FLEET_ROLLOUT && this.#recordChanged(change as ObjectChange<FleetRollout>),
    });
  }

  tasks(): Iterable<WorkspaceTask> {
    return this.#tasks.values();
  }

  sweep(): void {
    for (const { owners } of this.#options.store.table(FLEET_ROLLOUT).all())
      if (owners[0]?.kind === WORKSPACE) this.#taskOf(owners[0] as Subject);
    for (const task of this.#tasks.values()) this.#note(task);
  }

  /** It looks at every cluster of the workspace, so it is done when the task is due, and not at each change. */
  compare(task: WorkspaceTask): RecordDrift<WorkspaceTask> {
    const { store, tracker, dryRun } = this.#options;
    const { scope: subject, bundles, sawBegin } = task;
    const survey = surveyOf(store, subject.namespace, [...bundles.values()], sawBegin);
    const view = {
      subject,
      record: recordAt(store, subject),
      survey,
      look: undefined,
      observed: undefined,
      evidence: undefined,
    };
    // A Bundle that the tracker has yet to judge would be taken for healthy.
    const isReadable = store.table(FLEET_ROLLOUT).state.name === "ready" && !tracker.blindness;
    const drift = driftOf(task, view, isReadable && tracker.hasJudgedAll, dryRun, Date.now());
    return isReadable && !tracker.hasJudgedAll ? { ...drift, dueInMs: RETRY_MS } : drift;
  }

  #judged({ subject, status, before, judgement, watched }: Update): void {
    if (subject.kind !== CLUSTER.kind && subject.kind !== BUNDLE.kind) return;
    const task = this.#taskOf(subject);
    let [was, is] = [troublesOf(before), troublesOf(status)];
    if (subject.kind === BUNDLE.kind) {
      const [earlier, member] = [task.bundles.get(subject.name), judgement && bundleMember(judgement)];
      if (member) task.bundles.set(subject.name, member);
      else task.bundles.delete(subject.name);
      const standing = (one: Member | undefined): string =>
        one?.trouble ? `${Number.isFinite(one.trouble.dueAt)}` : "";
      [was, is] = [standing(earlier), standing(member)];
    }
    task.sawBegin ||= watched && is !== "" && was === "";
    if (was !== is) this.#note(task);
  }

  #recordChanged({ before, after }: ObjectChange<FleetRollout>): void {
    const subject = (after ?? before)?.owners[0];
    if (subject?.kind !== WORKSPACE) return;
    const task = this.#taskOf(subject as Subject);
    task.sawBegin = false;
    // `notify` writes records too.
    if (before?.journal?.updatedAt === after?.journal?.updatedAt && after?.journal) return;
    this.#options.engine.written(task);
    this.#note(task);
  }

  #note(task: WorkspaceTask): void {
    this.#options.engine.scheduler.note(task);
  }

  #taskOf({ namespace }: Subject): WorkspaceTask {
    const task = this.#tasks.get(namespace) ?? new WorkspaceTask(namespace);
    this.#tasks.set(namespace, task);
    return task;
  }
}
