import { hash } from "node:crypto";
import type { Cause, SeenVersions } from "../../../events/change-event.ts";
import { overlaps, type Scope, scopeKey } from "../../../events/scope.ts";
import { refKey, resourceName } from "../../../functions/lib/kube/kind.ts";
import { skipReason } from "../../../functions/lib/reconcile/availability.ts";
import { type Comparison, evaluate, scopesIn, targetsOf } from "../../../functions/lib/reconcile/evaluate.ts";
import { ownedValues } from "../../../functions/lib/reconcile/owned.ts";
import type { Settings } from "../../../functions/lib/reconcile/settings.ts";
import type { Slice } from "../../../functions/lib/reconcile/slice.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../../functions/lib/store/table.ts";
import { type Action, type Drift, ScopeState } from "../action.ts";
import { isLarge } from "../engine/pacing.ts";
import { type Job, Scheduler } from "../engine/scheduler.ts";
import type { Telemetry } from "../telemetry.ts";
import type { Watches } from "../watches.ts";
import { Brake } from "./brake.ts";
import { batchFrom, hasCaughtUp, newest, seenVersions } from "./freshness.ts";
import { type Trigger, triggersOf } from "./triggers.ts";

/** As long as Fleet waits before it updates a GitRepo. */
const FLEETS_TURN_MS = 3000;
/** How long a watch that lags another is waited for, before we read live. */
const CATCH_UP_MS = 200;

export interface ControllerOptions {
  readonly store: Store;
  readonly watches: Watches;
  /** One namespace, or all. */
  readonly scope: Scope;
  readonly settings: Settings;
  readonly action: Action;
  readonly telemetry: Telemetry;
}

/** Follows the store's changes, and hands each scope that has drifted to the action when the scheduler says so. */
export class Controller {
  readonly scheduler = new Scheduler<ScopeState>({
    plan: (tracked, quietMs) => this.#plan(tracked, quietMs),
    isFull: ({ slice }) => this.#options.action.room?.(slice) === "none",
  });
  readonly #options: ControllerOptions;
  readonly #scopes = new Map<Slice, Map<string, ScopeState>>();

  constructor(options: ControllerOptions) {
    this.#options = options;
    options.store.subscribe({ changed: (change) => this.#changed(change) });
    options.telemetry.trackBacklog("pacing", () => this.scheduler.waitingSince("pacing"));
    options.telemetry.beforeScrape(() => this.#countTargets());
  }

  get hasTargets(): boolean {
    return [...this.#scopes.values()].some(({ size }) => size > 0);
  }

  /** Compares every scope of a slice, and follows its changes from now on. Its tables must have been listed. */
  sweep(slice: Slice, cause: Cause): void {
    if (!this.#scopes.has(slice)) {
      this.#scopes.set(slice, new Map());
      this.#options.telemetry.startCounting(slice.name);
    }
    for (const scope of scopesIn(slice, this.#options.store, this.#options.scope)) {
      const tracked = this.#track(slice, scope);
      tracked.cause = cause;
      const yields = slice.targets.fleetReacts?.(undefined, undefined) ?? false;
      if (this.#wanted(tracked)) this.scheduler.note(tracked, { yieldMs: yieldMs(slice, yields) });
    }
  }

  #changed(change: ObjectChange): void {
    const { store, scope: bound, telemetry } = this.#options;
    let dropped = true;
    for (const slice of this.#scopes.keys()) {
      for (const trigger of triggersOf(slice, store, change)) {
        if (!overlaps(trigger.scope, bound)) continue;
        dropped = false;
        const { namespace, name, resourceVersion } = change.after ?? change.before ?? {};
        const cause = { reason: trigger.reason, kind: change.model.kind, namespace, name, resourceVersion };
        if (trigger.scope.namespace === undefined) this.sweep(slice, cause);
        else this.#note(Object.assign(this.#track(slice, trigger.scope), { cause }), trigger, change);
      }
    }
    if (dropped) telemetry.droppedChanges.inc({ resource: resourceName(change.model) });
  }

  #note(tracked: ScopeState, { reason, isTarget, fleetReacts }: Trigger, { after }: ObjectChange): void {
    const { slice, brake } = tracked;
    const written = reason === "owned" && after !== undefined;
    if (isTarget && after) tracked.writtenAt = after.resourceVersion;
    if (written) {
      const values = ownedValues(slice.targets.owned, slice.targets.stored(after));
      brake.ownedChanged(refKey(after), hash("sha1", JSON.stringify(values), "base64"));
      this.#options.action.written?.(tracked);
    } else {
      brake.release();
    }
    tracked.waited = false;
    tracked.compared = false;
    if (this.scheduler.note(tracked, { written, yieldMs: yieldMs(slice, fleetReacts) })) {
      this.#options.telemetry.mergedChanges.inc({ slice: slice.name });
    }
    // Fleet has had its turn. If that left nothing wrong, the next change need not wait for it.
    if (written && !isLarge(tracked)) this.#wanted(tracked);
  }

  #compare(tracked: ScopeState): Comparison {
    const { store, settings, action } = this.#options;
    const { slice, scope } = tracked;
    const findings = evaluate(slice, store, skipReason(slice, store) === undefined ? [scope] : [], settings);
    tracked.size = findings.size;
    tracked.costMs = action.costMs(findings.size);
    tracked.compared = true;
    tracked.drifted = findings.repairs.length;
    if (findings.repairs.length === 0) {
      tracked.failed = findings.entries.filter(({ result }) => result.outcome === "failed").length;
    }
    return findings;
  }

  /** Compares one scope with the store. Returns the findings if the action wants them now. */
  #wanted(tracked: ScopeState): Drift | undefined {
    const { slice, scope } = tracked;
    const findings = this.#compare(tracked);
    const inMs = this.#options.action.wantsIn({ tracked, findings });
    if (inMs === 0) return { tracked, findings };
    this.scheduler.forget(tracked);
    if (inMs !== undefined) this.scheduler.requeue(tracked, inMs);
    if (findings.size === 0) {
      tracked.brake.release();
      this.#scopes.get(slice)?.delete(scopeKey(scope));
    }
    return undefined;
  }

  #plan(tracked: ScopeState, quietMs: number): Job<ScopeState> | undefined {
    const { store, watches, action, scope: bound } = this.#options;
    const { slice } = tracked;
    const finding = this.#wanted(tracked);
    if (!finding) return undefined;

    const writes = finding.findings.repairs.length > 0;
    const caughtUp = slice.readsLive || hasCaughtUp(tracked, store);
    const stillMovingMs = action.usesStore ? (slice.secondLookMs ?? 0) - quietMs : 0;
    if (writes && stillMovingMs > 0)
      return void this.scheduler.note(tracked, { written: true, yieldMs: slice.secondLookMs });
    if (writes && !caughtUp && !tracked.waited) {
      tracked.waited = true;
      return void this.scheduler.requeue(tracked, CATCH_UP_MS);
    }

    const fromStore = action.usesStore && (!writes || (caughtUp && !slice.readsLive));
    let notOlderThan = fromStore ? undefined : seenVersions(tracked, store, watches);
    const backlog = fromStore ? [] : this.#backlogFor(tracked, notOlderThan);
    const found = [finding, ...backlog.flatMap((other) => this.#wanted(other) ?? [])];

    let { scope } = tracked;
    if (found.length > 1) {
      scope = found.every((one) => one.tracked.scope.namespace === scope.namespace)
        ? { namespace: scope.namespace }
        : bound;
      notOlderThan = undefined;
    }
    for (const one of found) one.tracked.brake.acted();
    const results = action.act({ slice, scope, found, fromStore, notOlderThan });
    return { keys: found.map((one) => one.tracked), results };
  }

  /** The other scopes that should share this one's live read. */
  #backlogFor(tracked: ScopeState, notOlderThan: SeenVersions | undefined): ScopeState[] {
    const { store, action } = this.#options;
    const dueIn = (large: boolean): ReadonlySet<ScopeState> => this.scheduler.dueIn(tracked.group, large);
    if (action.room?.(tracked.slice) === "one") return [...dueIn(false), ...dueIn(true)];
    const alike = dueIn(isLarge(tracked));
    return alike.size + 1 >= batchFrom(tracked, store, notOlderThan) ? [...alike] : [];
  }

  #track(slice: Slice, scope: Scope): ScopeState {
    const { store, telemetry } = this.#options;
    const scopes = this.#scopes.get(slice);
    const known = scopes?.get(scopeKey(scope));
    if (known) return known;
    const brake = new Brake((contested) => {
      if (contested) telemetry.log("warn", "contested", { slice: slice.name, scope, cause: tracked.cause });
      else telemetry.log("info", "no longer contested", { slice: slice.name, scope });
    });
    const tracked = new ScopeState(slice, scope, brake);
    tracked.writtenAt = newest(targetsOf(slice, store, scope).map(({ target }) => target.resourceVersion));
    scopes?.set(scopeKey(scope), tracked);
    return tracked;
  }

  #countTargets(): void {
    const { telemetry, action } = this.#options;
    // Otherwise a scope is compared only when its job starts, and a stalled queue would look like no drift.
    for (const tracked of this.scheduler.heldUp())
      if (!tracked.compared && tracked.drifted === 0) this.#compare(tracked);
    for (const [slice, scopes] of this.#scopes) {
      const sum = (count: (tracked: ScopeState) => number): number =>
        [...scopes.values()].reduce((total, tracked) => total + count(tracked), 0);
      const labels = { slice: slice.name };
      // Without its settings, what looks like drift may be right.
      telemetry.drifted.set(labels, slice.needsSettings && !action.usesStore ? 0 : sum(({ drifted }) => drifted));
      telemetry.failed.set(
        labels,
        sum(({ failed }) => failed),
      );
      telemetry.contested.set(
        labels,
        sum(({ brake }) => Number(brake.contested)),
      );
    }
  }
}

function yieldMs(slice: Slice, fleetReacts: boolean): number {
  return fleetReacts ? (slice.secondLookMs ?? FLEETS_TURN_MS) : 0;
}
