import { hash } from "node:crypto";
import { type Cause, changeEvent } from "../../../events/change-event.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { fingerprint } from "../../../functions/lib/reconcile/evaluate.ts";
import type { Slice } from "../../../functions/lib/reconcile/slice.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { allow } from "../../../functions/lib/timing.ts";
import type { Action, Drift, Room, ScopeState, Work } from "../action.ts";
import { Invocations } from "./invocations.ts";
import type { Outbox } from "./outbox.ts";
import { DONE, type JobResult } from "./scheduler.ts";

const FIRST_REPEAT_MS = 60_000;
const MAX_REPEAT_MS = 60 * 60_000;
/** A function is given this long, and more for a large scope, before its worker goes on to the next event. */
const FUNCTION_MS = 2000;

/** As the time of an announcement: someone has written since, so nothing waits for it. */
const WRITTEN = Number.NEGATIVE_INFINITY;

const STILL_DRIFTED: Cause = { reason: "still-drifted" };
const BACKLOG: Cause = { reason: "backlog" };

interface Announced {
  readonly drift: string;
  readonly at: number;
  readonly repeatAfterMs: number;
}

/** What `forward` does about drift: one event, and silence until that drift changes or has outlasted the function. */
export class Announcer implements Action {
  readonly usesStore = false;
  readonly #store: Store;
  readonly #outbox: Outbox;
  readonly #onRoom: () => void;
  readonly #invocations = new Map<Slice, Invocations>();
  #announced = new WeakMap<ScopeState, Announced>();

  constructor(store: Store, outbox: Outbox, onRoom: () => void) {
    this.#store = store;
    this.#outbox = outbox;
    this.#onRoom = onRoom;
  }

  get trouble(): string | undefined {
    return this.#outbox.stalled ? "events are not being accepted" : undefined;
  }

  /** A function's reads and its patch, as measured. */
  costMs(size: number): number {
    return 5 + 0.75 * size;
  }

  room(slice: Slice): Room {
    return this.#invocationsOf(slice).room;
  }

  wantsIn(finding: Drift): number | undefined {
    const { tracked } = finding;
    const invocations = this.#invocationsOf(tracked.slice);
    const [drift, announced] = [this.#driftOf(finding), this.#announced.get(tracked)];
    if (!isWrong(finding)) invocations.settled(tracked);
    if (drift === undefined) return void this.#announced.delete(tracked);
    if (!announced) return 0;
    if (drift === announced.drift)
      return isWrong(finding) ? msUntil(announced.at + announced.repeatAfterMs) : undefined;
    // A scope that keeps changing, and that its functions do not write, must not take every place.
    const owing = invocations.owing(tracked);
    return owing > 0 ? msUntil(announced.at + Math.min(FUNCTION_MS * 4 ** (owing - 1), FIRST_REPEAT_MS)) : 0;
  }

  /** Holds its worker until the function has written, or for some seconds, which bounds the rate of events. */
  async act({ slice, scope, found, notOlderThan }: Work): Promise<JobResult[]> {
    const repeated = found.map((finding) => this.#noteAnnounced(finding));
    const scopes = found.map(({ tracked }) => tracked);
    const [first] = scopes;
    const cause = first && scopes.length === 1 ? (repeated[0] ? STILL_DRIFTED : first.cause) : BACKLOG;
    // Without its settings, what looks like drift may be right.
    const owed = found.filter(({ findings }) => findings.repairs.length > 0 && !slice.needsSettings);
    const invocation = this.#invocationsOf(slice).add(
      new Map(owed.map(({ tracked, findings }) => [tracked, findings.repairs.length])),
    );

    // A bus can deliver an event and fail to tell us so.
    await this.#outbox.send(changeEvent(slice.name, scope, cause, { notOlderThan }), invocation.written);
    invocation.started();
    const workMs = scopes.reduce((sum, { costMs }) => sum + costMs, 0);
    await allow(FUNCTION_MS + (slice.secondLookMs ?? 0) + 10 * workMs, invocation.written);

    return scopes.map((tracked) => {
      const announced = this.#announced.get(tracked);
      // A write is a change, and brings the scope back by itself.
      if (!announced || announced.at === WRITTEN) return DONE;
      return { type: "again", afterMs: msUntil(announced.at + announced.repeatAfterMs) };
    });
  }

  written(tracked: ScopeState): void {
    this.#invocationsOf(tracked.slice).written(tracked);
    // The same drift after a write is a new one: someone has undone the repair.
    const announced = this.#announced.get(tracked);
    if (announced) this.#announced.set(tracked, { ...announced, at: WRITTEN, repeatAfterMs: FIRST_REPEAT_MS / 2 });
  }

  /** For when what was announced may have been discarded. */
  forgetAll(): void {
    this.#announced = new WeakMap();
  }

  /** Returns whether this drift has been announced before. */
  #noteAnnounced(finding: Drift): boolean {
    const [drift = "", earlier] = [this.#driftOf(finding), this.#announced.get(finding.tracked)];
    const repeated = drift === earlier?.drift;
    const repeatAfterMs = repeated ? Math.min(2 * earlier.repeatAfterMs, MAX_REPEAT_MS) : FIRST_REPEAT_MS;
    this.#announced.set(finding.tracked, { drift, at: performance.now(), repeatAfterMs });
    return repeated;
  }

  #invocationsOf(slice: Slice): Invocations {
    const invocations = this.#invocations.get(slice) ?? new Invocations(this.#onRoom);
    this.#invocations.set(slice, invocations);
    return invocations;
  }

  /** A digest of what a function would find to do; undefined when that is nothing. */
  #driftOf(finding: Drift): string | undefined {
    const { tracked, findings } = finding;
    const { slice, scope } = tracked;
    if (!isWrong(finding) && !(slice.needsSettings && findings.checked > 0)) return undefined;
    const lines = [
      ...findings.repairs.map(({ target, right }) => JSON.stringify([refKey(target), right])),
      ...findings.entries.map(({ result }) => JSON.stringify(result)),
      slice.needsSettings ? fingerprint(slice, this.#store, scope) : "",
    ];
    return hash("sha1", lines.sort().join("\n"));
  }
}

function msUntil(time: number): number {
  return Math.max(time - performance.now(), 0);
}

/** A function may have the setting that lifts a hold. */
function isWrong({ findings }: Drift): boolean {
  return findings.repairs.length > 0 || findings.entries.some(({ overridable }) => overridable);
}
