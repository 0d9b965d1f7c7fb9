import type { Cause } from "../../../events/change-event.ts";
import type { Observation } from "../../../events/record.ts";
import { overlaps, type Scope } from "../../../events/scope.ts";
import { theSame } from "../../../functions/lib/evidence/reads.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT } from "../../../functions/lib/fleet/kinds.ts";
import { SOURCE_MODELS, type Subject } from "../../../functions/lib/judge/subject.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { type Look, lookOf, type RecordSlice, type View } from "../../../functions/lib/reconcile/record-slice.ts";
import { FLEET_ROLLOUT, recordAt, recordName } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { allow } from "../../../functions/lib/timing.ts";
import type { Tracker, Update } from "../../follow/tracker.ts";
import { retryMs } from "../engine/pacing.ts";
import { Queue } from "../engine/queue.ts";
import type { Telemetry } from "../telemetry.ts";
import { abridged, observe } from "./observe.ts";

const WORKERS = 8;
const MAX_REPEAT_MS = 60 * 60_000;
const MIN_BACKLOG = 20;
/** An event may have 256 KiB, and shares them with the others of its call. */
const MAX_OBSERVED_BYTES = 96 * 1024;

export interface RecordWork {
  readonly scope: Scope;
  readonly cause: Cause;
  readonly observed: readonly Observation[];
  /** Where the scope is one source. */
  readonly view: View | undefined;
  /** Resolves once none of its sources has this drift any more. */
  readonly mended: Promise<void>;
}

/** What is done about drift: `run` reconciles it, and `forward` announces it. */
export interface RecordAction {
  /** How long a drift that outlasts the action waits for the first repeat. */
  readonly repeatMs: number;
  /** Resolves to the scopes that failed. Must not reject. */
  act(work: RecordWork): Promise<readonly Scope[]>;
}

export interface RecordControllerOptions {
  readonly slice: RecordSlice;
  readonly store: Store;
  readonly tracker: Tracker;
  readonly action: RecordAction;
  readonly telemetry: Telemetry;
}

/** The slices of records that a process runs, and the tracker that shows their drift. */
export interface Recording {
  readonly slices: readonly RecordSlice[];
  readonly tracker: Tracker;
}

interface Drift {
  readonly view: View;
  readonly key: string;
}

interface Followed {
  readonly subject: Subject;
  /** Undefined while the tracker is blind. */
  look: Look | undefined;
  observed: Observation;
  drifted: boolean;
  /** The drift that was last acted on. */
  tried?: { readonly key: string; readonly gapMs: number; readonly repeatAt: number } | undefined;
  /** Set while a job covers it. */
  onMended?: (() => void) | undefined;
  failures: number;
  retryAt: number;
}

/**
 * Follows the tracker and the records for one slice, and acts on each source when the slice says so. The slice sets
 * its own pace, which is kept in the record, so this has no budget. It shares no worker with the repairs.
 */
export class RecordController {
  readonly #options: RecordControllerOptions;
  /** By the namespace and name of their records. */
  readonly #sources = new Map<string, Followed>();
  readonly #queue = new Queue<Followed>(() => this.#startJobs());
  readonly #jobs = new Set<Promise<void>>();
  #busy = 0;
  #closed = false;

  constructor(options: RecordControllerOptions) {
    const { slice, store, tracker, telemetry } = options;
    this.#options = options;
    tracker.subscribe({
      judged: (update) => this.#judged(update),
      blinded: () => {
        for (const followed of this.#sources.values()) followed.look = undefined;
      },
    });
    store.subscribe({
      changed: ({ model, before, after = before }) => {
        const followed = model === FLEET_ROLLOUT && after && this.#sources.get(refKey(after));
        if (followed) this.#compare(followed);
      },
      stateChanged: ({ model, state }) => {
        if (model !== FLEET_ROLLOUT) return;
        if (state.name === "unavailable")
          telemetry.log(state.denied ? "warn" : "info", "skipped", { slice: slice.name, reason: state.reason });
        for (const followed of this.#sources.values()) this.#compare(followed);
      },
    });
    telemetry.startCounting(slice.name);
    telemetry.beforeScrape(() => {
      const all = [...this.#sources.values()];
      telemetry.drifted.set({ slice: slice.name }, all.filter(({ drifted }) => drifted).length);
      telemetry.failed.set({ slice: slice.name }, all.filter(({ failures }) => failures > 0).length);
    });
  }

  /** For when what was announced may have been discarded. */
  actAgain(): void {
    for (const followed of this.#sources.values()) this.#compare(Object.assign(followed, { tried: undefined }));
  }

  /** Drops what waits, and gives running jobs `graceMs` to end. */
  async close(graceMs: number): Promise<void> {
    this.#closed = true;
    for (const followed of this.#sources.values()) this.#queue.delete(followed);
    await allow(graceMs, Promise.all(this.#jobs));
  }

  #judged({ subject, judgement, watched }: Update): void {
    if (!SOURCE_MODELS.some(({ kind }) => kind === subject.kind)) return;
    const key = refKey({ namespace: subject.namespace, name: recordName(subject) });
    const [known, look] = [this.#sources.get(key), judgement && lookOf(judgement)];
    if (look) {
      const seen = { look, observed: observe(known?.observed, look, watched, Date.now()) };
      const followed = Object.assign(known ?? { subject, drifted: false, failures: 0, retryAt: 0 }, seen);
      this.#sources.set(key, followed);
      this.#compare(followed);
    } else if (known) {
      this.#sources.delete(key);
      this.#compare(Object.assign(known, { look }));
    }
  }

  /** Queues the source for when it is due. Returns its drift if that is now. */
  #compare(followed: Followed): Drift | undefined {
    const { slice, store } = this.#options;
    const { look, tried } = followed;
    const now = Date.now();
    const ready = look && !this.#closed && store.table(FLEET_ROLLOUT).state.name === "ready";
    const view = ready && {
      ...look,
      store,
      record: recordAt(store, look.source),
      observed: { ...followed.observed, at: now },
    };
    const due = view ? slice.due(view, now) : undefined;

    followed.drifted = due !== undefined && due.at <= now;
    if (view && !followed.drifted) Object.assign(followed, { tried: undefined, failures: 0, retryAt: 0 });
    if (view && (!followed.drifted || tried?.key !== due?.key)) followed.onMended?.();
    if (!view || !due || followed.onMended) return void this.#queue.delete(followed);

    const repeatAt = followed.drifted && tried?.key === due.key && followed.failures === 0 ? tried.repeatAt : 0;
    const clock = performance.now();
    const at = Math.max(clock + Math.min(due.at - now, MAX_REPEAT_MS), repeatAt, followed.retryAt);
    this.#queue.set(followed, at);
    return at <= clock ? { view, key: due.key } : undefined;
  }

  #startJobs(): void {
    for (const first of this.#queue.due) {
      if (this.#busy >= WORKERS) return;
      const drifts = new Map<Followed, Drift>();
      const observed: Observation[] = [];
      let bytes = 0;
      for (const followed of this.#hasBacklog ? this.#queue.due : [first]) {
        const drift = this.#compare(followed);
        if (!drift) continue;
        const seen = abridged(drift.view.observed);
        bytes += JSON.stringify(seen).length;
        if (bytes > MAX_OBSERVED_BYTES && drifts.size > 0) break;
        this.#queue.delete(followed);
        drifts.set(followed, drift);
        observed.push(seen);
      }
      if (drifts.size === 0) continue;
      const job = this.#run(drifts, observed).finally(() => this.#jobs.delete(job));
      this.#jobs.add(job);
    }
  }

  /** To read one source the server searches all Bundles, so for many, one listing of everything costs less. */
  get #hasBacklog(): boolean {
    const { store } = this.#options;
    const { size } = this.#queue.due;
    return size >= MIN_BACKLOG && size * store.table(BUNDLE).size >= 2 * store.table(BUNDLE_DEPLOYMENT).size;
  }

  async #run(drifts: ReadonlyMap<Followed, Drift>, observed: readonly Observation[]): Promise<void> {
    const { action } = this.#options;
    const sources = [...drifts.keys()];
    const only = sources.length === 1 ? sources[0] : undefined;
    const repeats = only?.tried !== undefined && only.tried.key === drifts.get(only)?.key;
    const mended = [...drifts].map(([followed, { key }]) => {
      const gapMs = followed.tried?.key === key ? Math.min(2 * followed.tried.gapMs, MAX_REPEAT_MS) : action.repeatMs;
      followed.tried = { key, gapMs, repeatAt: performance.now() + gapMs };
      return new Promise<void>((resolve) => {
        followed.onMended = resolve;
      });
    });

    // A job for many sources takes many workers, so that no other like it starts beside it.
    this.#busy += sources.length;
    const failed = await action.act({
      scope: only?.subject ?? { namespace: theSame(sources.map(({ subject }) => subject.namespace)) },
      cause: { reason: only ? (repeats ? "still-drifted" : "changed") : "backlog" },
      observed,
      view: only && drifts.get(only)?.view,
      mended: Promise.all(mended).then(() => {}),
    });
    this.#busy -= sources.length;

    for (const followed of sources) {
      followed.onMended = undefined;
      followed.failures = failed.some((scope) => overlaps(scope, followed.subject)) ? followed.failures + 1 : 0;
      followed.retryAt = followed.failures > 0 ? performance.now() + retryMs(followed.failures) : 0;
      this.#compare(followed);
    }
    this.#startJobs();
  }
}

export function recordControllers(
  { records, store, telemetry }: { records?: Recording | undefined; store: Store; telemetry: Telemetry },
  actionFor: (slice: RecordSlice) => RecordAction,
): RecordController[] {
  if (!records) return [];
  const { slices, tracker } = records;
  return slices.map((slice) => new RecordController({ slice, store, tracker, telemetry, action: actionFor(slice) }));
}
