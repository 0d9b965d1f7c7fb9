import { hash } from "node:crypto";
import { type Cause, type ChangeEvent, changeEvent } from "../../../events/change-event.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { fingerprint } from "../../../functions/lib/reconcile/evaluate.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { allow } from "../../../functions/lib/timing.ts";
import type { Action, Drift, ScopeState, Work } from "../action.ts";
import type { Outbox } from "./outbox.ts";

const FIRST_REPEAT_MS = 60_000;
const MAX_REPEAT_MS = 60 * 60_000;
/** A function is given this long, and more for a large scope, before the next event takes its place. */
const FUNCTION_MS = 2000;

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
  readonly #requeue: (tracked: ScopeState, afterMs: number) => void;
  readonly #onWritten = new Map<ScopeState, () => void>();
  #announced = new WeakMap<ScopeState, Announced>();

  constructor(store: Store, outbox: Outbox, requeue: (tracked: ScopeState, afterMs: number) => void) {
    this.#store = store;
    this.#outbox = outbox;
    this.#requeue = requeue;
  }

  get trouble(): string | undefined {
    return this.#outbox.stalled ? "events are not being accepted" : undefined;
  }

  /** A function's reads and its patch, as measured. */
  costMs(size: number): number {
    return 5 + 0.75 * size;
  }

  wantsIn(finding: Drift): number | undefined {
    const drift = this.#driftOf(finding);
    const announced = this.#announced.get(finding.tracked);
    if (drift === undefined) return void this.#announced.delete(finding.tracked);
    if (drift !== announced?.drift) return 0;
    return isWrong(finding) ? Math.max(announced.at + announced.repeatAfterMs - performance.now(), 0) : undefined;
  }

  act({ slice, scope, found, notOlderThan }: Work): Promise<ScopeState[]> {
    const repeated = found.map((finding) => this.#noteAnnounced(finding));
    const scopes = found.map(({ tracked }) => tracked);
    const [first] = scopes;
    const cause = first && scopes.length === 1 ? (repeated[0] ? STILL_DRIFTED : first.cause) : BACKLOG;
    return this.#announce(changeEvent(slice.name, scope, cause, notOlderThan), scopes);
  }

  written(tracked: ScopeState): void {
    this.#onWritten.get(tracked)?.();
    // The same drift after a write is a new one: someone has undone the repair.
    const announced = this.#announced.get(tracked);
    if (announced)
      this.#announced.set(tracked, { ...announced, at: Number.NEGATIVE_INFINITY, repeatAfterMs: FIRST_REPEAT_MS / 2 });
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
    this.#requeue(finding.tracked, repeatAfterMs);
    return repeated;
  }

  /** Holds its worker until the function has written, which bounds how many functions run at once. */
  async #announce(event: ChangeEvent, scopes: readonly ScopeState[]): Promise<ScopeState[]> {
    const written = scopes.map((tracked) => new Promise<void>((resolve) => this.#onWritten.set(tracked, resolve)));
    await this.#outbox.send(event);
    const workMs = scopes.reduce((sum, { costMs }) => sum + costMs, 0);
    await allow(FUNCTION_MS + (scopes[0]?.slice.secondLookMs ?? 0) + 10 * workMs, Promise.all(written));
    for (const tracked of scopes) this.#onWritten.delete(tracked);
    return [];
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

/** A function may have the setting that lifts a hold. */
function isWrong({ findings }: Drift): boolean {
  return findings.repairs.length > 0 || findings.entries.some(({ overridable }) => overridable);
}
