import { type Observation, WORKSPACE } from "../../../events/record.ts";
import { scopeKey } from "../../../events/scope.ts";
import type { NonEmpty } from "../../../functions/lib/collections.ts";
import { gapAfter } from "../../../functions/lib/evidence/confirm.ts";
import { theSame } from "../../../functions/lib/evidence/reads.ts";
import { BUNDLE_DEPLOYMENT } from "../../../functions/lib/fleet/kinds.ts";
import { SOURCE_MODELS, type Subject, sourceOf } from "../../../functions/lib/judge/subject.ts";
import { resourceName } from "../../../functions/lib/kube/kind.ts";
import { isOlder, newest } from "../../../functions/lib/kube/model.ts";
import { firstThatFit } from "../../../functions/lib/record/abridge.ts";
import {
  type Evidence,
  FLEET_ROLLOUT,
  type FleetRollout,
  recordAt,
} from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../../functions/lib/store/table.ts";
import { type Look, lookOf, type View } from "../../../functions/rollout-record/look.ts";
import { abridged, observe } from "../../../functions/rollout-record/observe.ts";
import { needsNoRead } from "../../../functions/rollout-record/read.ts";
import { NAME, reconcile } from "../../../functions/rollout-record/reconcile.ts";
import type { Tracker, Update } from "../../follow/tracker.ts";
import type { Engine } from "../engine/engine.ts";
import { type Controller, Task, type Work } from "../engine/task.ts";
import type { Telemetry } from "../telemetry.ts";
import { driftOf, type RecordDrift } from "./drift.ts";
import { measureOutcomes } from "./metrics.ts";
import { Workspaces, WorkspaceTask } from "./workspaces.ts";

/** An event may have 256 KiB, and shares them with the others of its call. */
const MAX_OBSERVED_BYTES = 96 * 1024;
/** How much longer a function takes for each source. */
const MS_PER_SOURCE = 100;

export interface RecordsOptions {
  readonly engine: Engine;
  readonly store: Store;
  readonly tracker: Tracker;
  readonly telemetry: Telemetry;
  readonly dryRun?: boolean;
}

class SourceTask extends Task {
  declare readonly scope: Subject;
  /** Undefined while the tracker is blind or has yet to judge the source, and once that is gone. */
  look: Look | undefined;
  observed: Observation | undefined;
  evidence: Evidence | undefined;
  /** Its record cannot be written without an ordered read. */
  needsRead = true;
  readonly #reads: { readonly nextAt: number };

  constructor(subject: Subject, reads: { readonly nextAt: number }) {
    super(NAME, subject);
    this.cause = { reason: "changed" };
    this.#reads = reads;
  }

  override get notBefore(): number {
    return this.needsRead ? this.#reads.nextAt : super.notBefore;
  }
}

type SourceDrift = RecordDrift<SourceTask>;

/** Finds the records that differ from what the tracker sees. A record keeps its own pace, so its task costs no budget. */
export class RecordsController implements Controller {
  readonly slice = NAME;
  readonly #options: RecordsOptions;
  readonly #tasks = new Map<string, SourceTask>();
  readonly #workspaces: Workspaces;
  /** The tasks that need a read share the next one. */
  readonly #reads = { nextAt: Number.NEGATIVE_INFINITY };

  constructor(options: RecordsOptions) {
    const { store, tracker } = options;
    this.#options = options;
    measureOutcomes(options.telemetry, store);
    this.#workspaces = new Workspaces(options);
    tracker.subscribe({
      judged: (update) => this.#judged(update),
      blinded: () => {
        for (const task of this.#tasks.values()) Object.assign(task, { look: undefined, evidence: undefined });
      },
    });
    store.subscribe({
      changed: (change) => change.model === FLEET_ROLLOUT && this.#recordChanged(change as ObjectChange<FleetRollout>),
      stateChanged: () => this.sweep(),
    });
  }

  tasks(): Task[] {
    return [...this.#tasks.values(), ...this.#workspaces.tasks()];
  }

  sweep(): void {
    // The tracker knows nothing of a record whose source is gone.
    for (const { owners } of this.#options.store.table(FLEET_ROLLOUT).all())
      if (owners[0] && owners[0].kind !== WORKSPACE) this.#taskOf(owners[0] as Subject);
    for (const task of this.#tasks.values()) this.#offer(task);
    this.#workspaces.sweep();
  }

  plan(task: SourceTask | WorkspaceTask): Work | undefined {
    const { engine } = this.#options;
    if (task instanceof WorkspaceTask) {
      const drift = this.#workspaces.compare(task);
      const work = { scope: task.scope, drifts: [drift] as NonEmpty<RecordDrift>, seen: { workspace: task.observed } };
      return engine.isDue(drift) ? { ...work, mend: this.#mender([drift.view]) } : undefined;
    }
    const first = this.#compare(task);
    if (!engine.isDue(first)) return undefined;
    const drifts = task.needsRead ? this.#withOthers(first) : ([first] as NonEmpty<SourceDrift>);
    const views = drifts.map(({ view }) => view);
    const scope =
      drifts.length === 1 ? task.scope : { namespace: theSame(views.map(({ subject }) => subject.namespace)) };
    for (const drift of drifts) drift.task.evidence = undefined;
    if (!engine.inProcess) return { scope, drifts, seen: this.#seen(views), extraMs: MS_PER_SOURCE * views.length };
    return { scope, drifts, mend: this.#mender(views) };
  }

  #mender(views: readonly View[]): NonNullable<Work["mend"]> {
    const { store, dryRun = false } = this.#options;
    const records = store.table(FLEET_ROLLOUT);
    // At once, so that the next write starts from it. A watch that is past it knows better.
    const onStored = (record: FleetRollout): void =>
      void (isOlder(records.version, record.resourceVersion) && records.put(record));
    return (job) => reconcile({ ...job, dryRun, watcher: { views, store, onStored } });
  }

  /** Adds the other sources that wait for a read, as far as one job can take them. */
  #withOthers(first: SourceDrift): NonEmpty<SourceDrift> {
    const { engine, store } = this.#options;
    // An event names its sources by what was observed of them, so those that are gone have a job of their own.
    const isAlike = (task: SourceTask): boolean => task.needsRead && !task.look === !first.task.look;
    const others = [...this.#tasks.values()]
      .filter((task) => engine.scheduler.isWaiting(task) && isAlike(task))
      .map((task) => this.#compare(task))
      .filter((drift) => engine.isDue(drift));
    const observed = [first, ...others].map(
      ({ view }) => !engine.inProcess && view.observed && abridged(view.observed),
    );
    const fitting = Math.max(firstThatFit(observed, MAX_OBSERVED_BYTES).length - 1, 0);
    const drifts: NonEmpty<SourceDrift> = [first, ...others.slice(0, fitting)];
    const subjects = drifts.map(({ task }) => task.scope);
    if (fitting === others.length) this.#reads.nextAt = performance.now() + gapAfter(store, subjects);
    return drifts;
  }

  #seen(views: readonly View[]): NonNullable<Work["seen"]> {
    // The server's cache is sure to reach a version that one of its objects had.
    const deployments = views.flatMap(({ subject }) => this.#options.store.table(BUNDLE_DEPLOYMENT).ownedBy(subject));
    const version = newest(deployments.map(({ resourceVersion }) => resourceVersion));
    return {
      notOlderThan: version ? { [resourceName(BUNDLE_DEPLOYMENT)]: version } : undefined,
      observed: views.flatMap(({ observed }) => (observed ? abridged(observed) : [])),
    };
  }

  #judged({ subject, judgement, watched, evidence }: Update): void {
    if (!SOURCE_MODELS.some(({ kind }) => kind === subject.kind)) return;
    const [task, look] = [this.#taskOf(subject), judgement && lookOf(judgement)];
    const isStillLive = look?.status.verdict === "live" && look.held?.content === task.look?.held?.content;
    const stands = isStillLive && look.status.revision === task.look?.status.revision;
    task.evidence = this.#options.engine.inProcess ? (evidence ?? (stands ? task.evidence : undefined)) : undefined;
    task.observed = look && observe(task.observed, look, watched, Date.now());
    task.look = look;
    this.#offer(task);
  }

  #recordChanged({ before, after }: ObjectChange<FleetRollout>): void {
    const subject = (after ?? before)?.owners[0];
    if (!subject || subject.kind === WORKSPACE) return;
    const task = this.#taskOf(subject as Subject);
    // What the lost record had told must not be told again.
    if (!after) task.observed = task.look && observe(undefined, task.look, false, Date.now());
    // `notify` writes records too.
    if (
      before?.status?.updatedAt !== after?.status?.updatedAt ||
      before?.hasOwnerReference !== after?.hasOwnerReference
    )
      this.#options.engine.written(task);
    this.#offer(task);
  }

  #offer(task: SourceTask): void {
    const drift = this.#compare(task);
    this.#options.engine.offer(drift);
    if (!drift.view.record && !sourceOf(this.#options.store, task.scope)) this.#tasks.delete(scopeKey(task.scope));
  }

  #compare(task: SourceTask): SourceDrift {
    const { engine, store, dryRun } = this.#options;
    const [{ scope: subject, look, evidence }, now] = [task, Date.now()];
    const observed = look && task.observed && { ...task.observed, at: now };
    const view = { subject, record: recordAt(store, subject), look, observed, evidence };
    const canTell = store.table(FLEET_ROLLOUT).state.name === "ready" && (look !== undefined || this.#isGone(subject));
    const drift = driftOf(task, view, canTell, dryRun, now);
    task.needsRead = !engine.inProcess || drift.dueInMs > 0 || !needsNoRead(view);
    if (drift.dueInMs > 0) task.evidence = undefined;
    return drift;
  }

  #isGone(subject: Subject): boolean {
    const { store } = this.#options;
    const state = SOURCE_MODELS.map((model) => store.table(model)).find(
      ({ model }) => model.kind === subject.kind,
    )?.state;
    const isKnown = state?.name === "ready" || (state?.name === "unavailable" && !state.denied);
    return isKnown && !sourceOf(store, subject);
  }

  #taskOf(subject: Subject): SourceTask {
    const task = this.#tasks.get(scopeKey(subject)) ?? new SourceTask(subject, this.#reads);
    this.#tasks.set(scopeKey(subject), task);
    return task;
  }
}
