import { messageOf, Problem } from "../errors.ts";
import type { BundleDeployment } from "../fleet/bundle-deployment.ts";
import { BUNDLE_DEPLOYMENT, CLUSTER } from "../fleet/kinds.ts";
import { Store } from "../store/store.ts";
import { Watch } from "../store/watch.ts";
import { pause } from "../timing.ts";
import { Clock } from "./clock.ts";
import type { Gate, Outcome } from "./gate.ts";
import { CACHED, type HealthReader, rolloutReads } from "./reader.ts";
import { carriesContent, isClean } from "./rules/bundle.ts";
import { absenceOf, type Rollout, rolloutOf, type Subject } from "./rules/rollout.ts";

/** Gathers a burst of changes into one look. */
const GATHER_MS = 50;
/** Graces run out without any event. */
const TICK_MS = 500;
/** Reads that stand in for a lost watch take no more than this share of the time. */
const READING_SHARE = 0.2;
/** Clusters only explain a delay, and change with every deployment of every source. So they are read, not watched. */
const CLUSTERS_EVERY_MS = 30_000;
const NEW_CLUSTERS_MS = 2000;
/** A server that is starting can answer 404 for what it has. */
const GONE_FOR_MS = 3000;

export interface WaiterOptions {
  readonly reader: HealthReader;
  readonly subject: Subject;
  readonly gate: Gate;
  readonly checkInMs: number;
  readonly asOf: number | undefined;
  /** Refuses a question that the first look shows to be wrong. */
  check(rollout: Rollout): void;
  onOutcome(outcome: Outcome): void;
  onLost(reason: string): void;
}

/** Follows one source until its gate gives a final verdict. Watches tell when to look, and an ordered read decides. */
export class Waiter {
  readonly #options: WaiterOptions;
  readonly #watched = new Store();
  #clusters: { readonly store: Store; readonly readAt: number } | undefined;
  #last: Outcome | undefined;
  /** How many clusters were targeted and not known when we last set out to read them. */
  #strangers = 0;
  #goneSince: number | undefined;
  #changed = new AbortController();

  constructor(options: WaiterOptions) {
    this.#options = options;
    const wake = (): void => this.#changed.abort();
    this.#watched.subscribe({ changed: wake, stateChanged: wake });
  }

  /** One ordered read. Undefined when the source is not there. */
  async look(): Promise<Outcome | undefined> {
    const { reader, subject } = this.#options;
    const { store, ordered } = await reader.rollout(subject);
    // Live does not depend on the Clusters, so its confirmation does not wait for them.
    if (this.#last?.verdict !== "live") this.#clusters = undefined;
    const outcome = await this.#judge(store);
    if (ordered || !outcome?.final) return outcome;
    await reader.reread(store, BUNDLE_DEPLOYMENT, decisiveIn(outcome));
    return this.#judge(store);
  }

  /** Returns a final outcome, or nothing once the signal aborts. Call it after a first `look`. */
  async follow(signal: AbortSignal): Promise<Outcome | undefined> {
    const { reader, subject, gate, onOutcome, onLost } = this.#options;
    const reads = rolloutReads(subject);
    for (const { model, query, optional } of reads) {
      const notOlderThan = model === BUNDLE_DEPLOYMENT ? CACHED : undefined;
      // Where Jobs can be listed but not watched, reads stand in for the watches.
      const unread = optional && this.#last?.rollout.jobsUnseen;
      const table = this.#watched.table(model);
      void new Watch({ client: reader.client, table, query, optional: unread, notOlderThan, signal }).run();
    }
    const synced = (): boolean =>
      reads.every(({ model, optional }) => {
        const { name } = this.#watched.table(model).state;
        return name === "ready" || (optional && name === "unavailable");
      });

    // The watches get a moment for their first lists.
    let readFrom = performance.now() + 4 * TICK_MS;
    while (!signal.aborted) {
      await pause(TICK_MS, AbortSignal.any([signal, this.#changed.signal]));
      await pause(GATHER_MS, signal);
      if (signal.aborted) break;
      this.#changed = new AbortController();
      const startedAt = performance.now();
      if (!synced() && startedAt < readFrom) continue;
      try {
        const seen = synced() ? await this.#judge(this.#watched) : undefined;
        const outcome = seen && !seen.final ? seen : ((await this.look()) ?? this.#gone());
        if (outcome?.final) return outcome;
        if (outcome) onOutcome(outcome);
        if (outcome !== seen) readFrom = startedAt + (performance.now() - startedAt) / READING_SHARE;
      } catch (error) {
        if (signal.aborted) break;
        if (!(error instanceof Problem)) throw error;
        gate.interrupt();
        this.#goneSince = undefined;
        onLost(messageOf(error));
      }
    }
    return undefined;
  }

  async #judge(store: Store): Promise<Outcome | undefined> {
    const { subject, gate, checkInMs, asOf, check } = this.#options;
    const readAt = await this.#addClusters(store);
    // Against any later time, agents that have checked in since would look silent.
    const rollout = rolloutOf(store, subject, new Clock(asOf ?? readAt, checkInMs));
    if (!rollout) return undefined;
    if (!this.#last) check(rollout);
    const strangers = rollout.clusters.filter(({ cluster }) => !cluster).length;
    if (this.#last && strangers > this.#strangers && Date.now() - readAt > NEW_CLUSTERS_MS) this.#clusters = undefined;
    if (!this.#last || !this.#clusters) this.#strangers = strangers;
    this.#goneSince = undefined;
    this.#last = gate.look(rollout, performance.now());
    return this.#last;
  }

  /** Returns when they were read. */
  async #addClusters(store: Store): Promise<number> {
    const { reader, subject } = this.#options;
    const table = store.table(CLUSTER);
    if (!this.#clusters || Date.now() - this.#clusters.readAt > CLUSTERS_EVERY_MS) {
      const readAt = Date.now();
      await reader.clusters(store, subject);
      this.#clusters = { store, readAt };
    } else if (this.#clusters.store !== store && absenceOf(this.#clusters.store, CLUSTER) === undefined) {
      for (const cluster of this.#clusters.store.table(CLUSTER).all()) table.put(cluster);
    }
    return this.#clusters.readAt;
  }

  #gone(): Outcome | undefined {
    this.#goneSince ??= performance.now();
    if (!this.#last || performance.now() - this.#goneSince < GONE_FOR_MS) return undefined;
    const rollout = { ...this.#last.rollout, source: undefined, obstacles: [], clusters: [] };
    return { ...this.#last, rollout, verdict: "failed", reason: "it was deleted", final: true, unproven: false };
  }
}

/**
 * The deployments on whose word alone a verdict rests. A clean Bundle, which was read live, vouches for those that
 * show its content.
 */
function decisiveIn({ verdict, rollout }: Outcome): BundleDeployment[] {
  const clean = new Map(rollout.bundles.filter(isClean).map((bundle) => [bundle.name, bundle]));
  if (verdict !== "live") {
    const failed = rollout.clusters.filter(
      ({ obstacle }) => obstacle?.verdict === "failed" || obstacle?.verdict === "failing",
    );
    return failed.flatMap(({ deployments }) => deployments);
  }
  return rollout.clusters
    .flatMap(({ live, deployments }) => (live ? deployments : []))
    .filter((deployment) => {
      const bundle = clean.get(deployment.name);
      return !bundle || !carriesContent(deployment, bundle);
    });
}
