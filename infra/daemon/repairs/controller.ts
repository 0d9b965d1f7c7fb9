import { hash } from "node:crypto";
import type { Cause, SeenVersions } from "../../../events/change-event.ts";
import { overlaps, type Scope, scopeKey } from "../../../events/scope.ts";
import type { NonEmpty } from "../../../functions/lib/collections.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { newest } from "../../../functions/lib/kube/model.ts";
import { requiredInputs, skipReason } from "../../../functions/lib/reconcile/availability.ts";
import {
  type Comparison,
  evaluate,
  fingerprint,
  scopesIn,
  targetsOf,
} from "../../../functions/lib/reconcile/evaluate.ts";
import { ownedValues } from "../../../functions/lib/reconcile/owned.ts";
import { fingerprintsOf, reconcileSlice } from "../../../functions/lib/reconcile/reconcile.ts";
import type { RepairSlice } from "../../../functions/lib/reconcile/repair-slice.ts";
import type { SliceReport } from "../../../functions/lib/reconcile/report.ts";
import type { Settings } from "../../../functions/lib/reconcile/settings.ts";
import type { Job } from "../../../functions/lib/reconcile/slice.ts";
import { type WriteOptions, writeAll } from "../../../functions/lib/reconcile/write.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../../functions/lib/store/table.ts";
import type { Watches } from "../../follow/watches.ts";
import type { Engine } from "../engine/engine.ts";
import { isLarge } from "../engine/pacing.ts";
import type { Controller, Drift, Work } from "../engine/task.ts";
import type { Telemetry } from "../telemetry.ts";
import { Brake } from "./brake.ts";
import { batchFrom, hasCaughtUp, seenVersions } from "./freshness.ts";
import { RepairTask } from "./task.ts";
import { type Trigger, triggersOf } from "./triggers.ts";

/** As long as Fleet waits before it updates a GitRepo. */
const FLEETS_TURN_MS = 3000;
const LASTING_MS = 30_000;
/** How long a watch that lags another is waited for, before we read live. */
const CATCH_UP_MS = 200;
/** Milliseconds of the API server's CPU, as measured: a patch, and a function's reads with its patch. */
const COST = { job: 5, patchedObject: 0.5, readAndPatchedObject: 0.75 };

export interface RepairOptions {
  readonly engine: Engine;
  readonly store: Store;
  readonly watches: Watches;
  /** One namespace, or all. */
  readonly scope: Scope;
  readonly settings: Settings;
  readonly telemetry: Telemetry;
  readonly dryRun?: boolean | undefined;
}

interface RepairDrift extends Drift {
  readonly task: RepairTask;
  readonly comparison: Comparison;
}

/** Finds the scopes of one slice in which Fleet's fields are wrong. The slice's tables must have been listed. */
export class RepairController implements Controller {
  readonly slice: string;
  readonly #slice: RepairSlice;
  readonly #options: RepairOptions;
  readonly #tasks = new Map<string, RepairTask>();

  constructor(slice: RepairSlice, options: RepairOptions) {
    this.slice = slice.name;
    this.#slice = slice;
    this.#options = options;
  }

  tasks(): RepairTask[] {
    return [...this.#tasks.values()];
  }

  sweep(cause: Cause): void {
    const { engine, store, scope: bound } = this.#options;
    const yieldMs = this.#yieldMs(this.#slice.targets.fleetReacts?.(undefined, undefined) ?? false);
    for (const scope of scopesIn(this.#slice, store, bound)) {
      const task = Object.assign(this.#taskOf(scope), { cause });
      if (this.#dueDrift(task)) engine.scheduler.note(task, { yieldMs });
    }
  }

  /** Returns whether the change concerns any scope. */
  changed(change: ObjectChange): boolean {
    const { store, scope: bound } = this.#options;
    const triggers = triggersOf(this.#slice, store, change).filter(({ scope }) => overlaps(scope, bound));
    for (const trigger of triggers) {
      const { namespace, name, resourceVersion } = change.after ?? change.before ?? {};
      const cause = { reason: trigger.reason, kind: change.model.kind, namespace, name, resourceVersion };
      if (trigger.scope.namespace === undefined) this.sweep(cause);
      else this.#note(Object.assign(this.#taskOf(trigger.scope), { cause }), trigger, change);
    }
    return triggers.length > 0;
  }

  plan(task: RepairTask, quietMs: number): Work | undefined {
    const { engine, store, watches, scope: bound } = this.#options;
    const [slice, first] = [this.#slice, this.#dueDrift(task)];
    if (!first) return undefined;

    const writes = first.comparison.repairs.length > 0;
    const caughtUp = slice.readsLive || hasCaughtUp(slice, task, store);
    // Wait out `secondLookMs` here. With `forward`, the function does that.
    if (writes && engine.inProcess && quietMs < (slice.secondLookMs ?? 0))
      return void engine.scheduler.note(task, { written: true, yieldMs: slice.secondLookMs });
    if (writes && !caughtUp && !task.waited) {
      task.waited = true;
      return void engine.scheduler.requeue(task, CATCH_UP_MS);
    }

    if (engine.inProcess && (!writes || (caughtUp && !slice.readsLive))) {
      task.brake.acted();
      return { scope: task.scope, drifts: [first], mend: (job) => this.#mendFromStore(first, job) };
    }

    const versions = seenVersions(slice, task, store, watches);
    const others = this.#backlogFor(task, versions).flatMap((other) => this.#dueDrift(other) ?? []);
    const drifts: NonEmpty<RepairDrift> = [first, ...others];
    const scopes = drifts.map((drift) => drift.task.scope);
    const { namespace } = task.scope;
    const wider = scopes.every((scope) => scope.namespace === namespace) ? { namespace } : bound;
    const [scope, notOlderThan] = others.length === 0 ? [task.scope, versions] : [wider, undefined];
    for (const drift of drifts) drift.task.brake.acted();
    const mend = (job: Job): Promise<SliceReport> => {
      const firstLook = fingerprintsOf(slice, store, scopes);
      return reconcileSlice(slice, { ...job, notOlderThan, firstLook, onPatched: this.#keep });
    };
    return { scope, drifts, mend, seen: { notOlderThan }, extraMs: slice.secondLookMs };
  }

  count(): void {
    const { engine, telemetry } = this.#options;
    // Otherwise a scope is compared only when its job starts, and a stalled queue would look like no drift.
    for (const task of engine.scheduler.heldUp()) {
      const isOurs = task instanceof RepairTask && task.slice === this.slice;
      if (isOurs && !task.compared && task.drifted === 0) this.#compare(task);
    }
    telemetry.contested.set({ slice: this.slice }, this.tasks().filter(({ brake }) => brake.contested).length);
  }

  #note(task: RepairTask, { reason, isTarget, fleetReacts }: Trigger, { after }: ObjectChange): void {
    const { engine, telemetry } = this.#options;
    const { targets } = this.#slice;
    const written = reason === "owned" && after !== undefined;
    if (isTarget && after) task.writtenAt = after.resourceVersion;
    if (written) {
      const values = ownedValues(targets.owned, targets.stored(after));
      task.brake.ownedChanged(refKey(after), hash("sha1", JSON.stringify(values), "base64"));
      engine.written(task);
    } else {
      task.brake.release();
    }
    task.waited = false;
    task.compared = false;
    if (engine.scheduler.note(task, { written, yieldMs: this.#yieldMs(fleetReacts) })) {
      telemetry.mergedChanges.inc({ slice: this.slice });
    }
    // If this write left no drift, dequeue the scope, so that its next change does not inherit the wait for Fleet.
    if (written && !isLarge(task)) this.#dueDrift(task);
  }

  #compare(task: RepairTask): Comparison {
    const { engine, store, settings } = this.#options;
    const slice = this.#slice;
    const comparison = evaluate(slice, store, skipReason(slice, store) === undefined ? [task.scope] : [], settings);
    const { size, repairs, entries } = comparison;
    task.size = size;
    task.costMs = COST.job + size * (engine.inProcess ? COST.patchedObject : COST.readAndPatchedObject);
    task.compared = true;
    // Without the functions' settings, what looks like drift may be right.
    task.drifted = slice.needsSettings && !engine.inProcess ? 0 : repairs.length;
    if (repairs.length === 0) task.failed = entries.filter(({ result }) => result.outcome === "failed").length;
    return comparison;
  }

  /** Compares one scope with the store. Returns its drift if that should be mended now. */
  #dueDrift(task: RepairTask): RepairDrift | undefined {
    const { engine, dryRun } = this.#options;
    const comparison = this.#compare(task);
    const { size, repairs, entries } = comparison;
    const lastedInMs = dryRun ? this.#lastedInMs(task, comparison) : 0;
    // With `run`, a held or failed target needs a job too, which logs it.
    const dueInMs = repairs.length + entries.length > 0 ? lastedInMs : Number.POSITIVE_INFINITY;
    const found = engine.inProcess ? { dueInMs, writes: repairs.length } : this.#forFunction(task, comparison);
    const drift = { task, comparison, ...found };
    if (engine.isDue(drift)) return drift;
    if (size === 0) {
      task.brake.release();
      this.#tasks.delete(scopeKey(task.scope));
    }
    return undefined;
  }

  /** A dry run only logs, and a drift that Fleet is about to mend is not worth a line. */
  #lastedInMs(task: RepairTask, { repairs }: Comparison): number {
    const digest = hash("sha1", JSON.stringify(repairs.map(({ target, changes }) => [refKey(target), changes])));
    if (task.drift?.digest !== digest) task.drift = { digest, since: performance.now() };
    return repairs.length > 0 ? Math.max(task.drift.since + LASTING_MS - performance.now(), 0) : 0;
  }

  /** What a function would find to do. */
  #forFunction({ scope, drifted }: RepairTask, { checked, repairs, entries }: Comparison): Omit<Drift, "task"> {
    const { needsSettings } = this.#slice;
    // A function may have the setting that lifts a hold.
    const isWrong = repairs.length > 0 || entries.some(({ overridable }) => overridable);
    if (!isWrong && !(needsSettings && checked > 0)) return { dueInMs: Number.POSITIVE_INFINITY, writes: 0 };
    const lines = [
      ...repairs.map(({ target, right }) => JSON.stringify([refKey(target), right])),
      ...entries.map(({ result }) => JSON.stringify(result)),
      needsSettings ? fingerprint(this.#slice, this.#options.store, scope) : "",
    ];
    return { dueInMs: 0, digest: hash("sha1", lines.sort().join("\n")), once: !isWrong, writes: drifted };
  }

  /** The other scopes that should share this one's live read. */
  #backlogFor(task: RepairTask, notOlderThan: SeenVersions | undefined): RepairTask[] {
    const { engine, store } = this.#options;
    const dueIn = (large: boolean): ReadonlySet<RepairTask> =>
      engine.scheduler.dueIn(task.group, large) as ReadonlySet<RepairTask>;
    if (engine.room(this.slice) === "one") return [...dueIn(false), ...dueIn(true)];
    const alike = dueIn(isLarge(task));
    return alike.size + 1 >= batchFrom(this.#slice, task, store, notOlderThan) ? [...alike] : [];
  }

  async #mendFromStore({ task, comparison }: RepairDrift, job: Job): Promise<SliceReport> {
    const { store } = this.#options;
    const inputsVersion = newest(requiredInputs(this.#slice).map((model) => store.table(model).version));
    const report = await writeAll(this.#slice, comparison, {
      ...job,
      watched: true,
      onPatched: (model, target) => {
        this.#keep(model, target);
        // We computed this write from the store, so the next repair need not wait for the inputs to reach its version.
        if (task.writtenAt === target.resourceVersion) task.writtenAt = inputsVersion;
      },
    });
    if (report.entries.some(({ result, requeue }) => result.outcome === "held" && requeue)) {
      task.conflictedAt = comparison.repairs[0]?.target.resourceVersion;
    }
    return report;
  }

  /** Stores a patched target ahead of the watch, so that it is not repaired twice. A deleted one stays deleted. */
  readonly #keep: NonNullable<WriteOptions["onPatched"]> = (model, target) => {
    const table = this.#options.store.table(model);
    if (table.get(target)) table.put(target);
  };

  #taskOf(scope: Scope): RepairTask {
    const { store, telemetry } = this.#options;
    const known = this.#tasks.get(scopeKey(scope));
    if (known) return known;
    const brake = new Brake((contested) => {
      if (contested) telemetry.log("warn", "contested", { slice: this.slice, scope, cause: task.cause });
      else telemetry.log("info", "no longer contested", { slice: this.slice, scope });
    });
    const task = new RepairTask(this.slice, scope, brake);
    task.writtenAt = newest(targetsOf(this.#slice, store, scope).map(({ target }) => target.resourceVersion));
    this.#tasks.set(scopeKey(scope), task);
    return task;
  }

  #yieldMs(fleetReacts: boolean): number {
    return fleetReacts ? (this.#slice.secondLookMs ?? FLEETS_TURN_MS) : 0;
  }
}
