import { setImmediate as nextTurn } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Memory } from "../../events/memory.ts";
import { type Scope, scopeKey } from "../../events/scope.ts";
import type { Setback, Status } from "../../events/status.ts";
import { confirm, gapAfter } from "../../functions/lib/evidence/confirm.ts";
import type { HealthReader } from "../../functions/lib/evidence/reader.ts";
import { HEALTH_MODELS } from "../../functions/lib/evidence/reads.ts";
import type { Cluster } from "../../functions/lib/fleet/cluster.ts";
import type { ClusterGroup } from "../../functions/lib/fleet/cluster-group.ts";
import { FLEET_CONFIG } from "../../functions/lib/fleet/fleet-config.ts";
import { JOB } from "../../functions/lib/fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_GROUP, HELM_OP } from "../../functions/lib/fleet/kinds.ts";
import { latest } from "../../functions/lib/fleet/message.ts";
import { STALL_MS } from "../../functions/lib/judge/clock.ts";
import {
  type Criteria,
  contextOf,
  type Judgement,
  judge,
  judgeCluster,
  recheckOf,
  recorded,
} from "../../functions/lib/judge/judge.ts";
import { isLate, isSilent } from "../../functions/lib/judge/rules/cluster.ts";
import { denialOf, type Subject, subjectOf, subjectsIn, type Tables } from "../../functions/lib/judge/subject.ts";
import { resourceName } from "../../functions/lib/kube/kind.ts";
import type { KubeObject, Model } from "../../functions/lib/kube/model.ts";
import { type Evidence, FLEET_ROLLOUT, recordAt } from "../../functions/lib/record/fleet-rollout.ts";
import { checkHeap } from "../../functions/lib/store/capacity.ts";
import type { Store } from "../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../functions/lib/store/table.ts";
import { pause } from "../../functions/lib/timing.ts";

/** A burst of changes is judged once. */
const GATHER_MS = 25;
/** Judging takes a few microseconds for each cluster, so a source on thousands rests between looks. */
const REST_MS_PER_CLUSTER = 0.5;
const MAX_REST_MS = 1000;
/** Sources that change together take their rests in turn, but none waits for more than this many of its own. */
const MAX_TURNS = 5;
const MAX_SLEEP_MS = 60_000;
/** Other work, such as a scrape, waits no longer than this and one subject's judging. */
const TURN_MS = 5;
const REREAD_MS = 5000;
/** Without these there is still something true to say. */
const DISPENSABLE: readonly Model[] = [JOB, HELM_OP, CLUSTER_GROUP, FLEET_CONFIG, FLEET_ROLLOUT];

export interface TrackerOptions {
  readonly store: Store;
  /** Which of the store's sources, Bundles and clusters to follow. */
  selects(subject: Subject): boolean;
  /** The kinds that are watched into the store; by default all that health reads. */
  readonly models?: readonly Model[] | undefined;
  /** Those of them that may be unavailable. */
  readonly dispensable?: readonly Model[] | undefined;
  /** With it, a rollout is not called live until an ordered read agrees, since one watch can lag another. */
  readonly reader?: HealthReader | undefined;
  criteria?(): Criteria;
  /** What is known of a subject that we have not been following; by default our last look, or its record. */
  recall?(subject: Subject): Memory | undefined;
}

export interface Update {
  readonly subject: Subject;
  /** Undefined when it is gone. */
  readonly status: Status | undefined;
  /** Undefined at the first look. */
  readonly before: Status | undefined;
  /** For a source or Bundle. It holds an entry for each cluster, so keep it only where there are few sources. */
  readonly judgement?: Judgement | undefined;
  /** Nothing went unseen since the look before. */
  readonly watched: boolean;
  /** The ordered read that has just proven it live. */
  readonly evidence?: Evidence | undefined;
}

export interface Subscriber {
  /** Called after each look, which need not have changed the status. */
  judged?(update: Update): void;
  /** Until the next looks, no status can be relied on. */
  blinded?(reason: string): void;
}

interface Entry {
  readonly subject: Subject;
  status?: Status | undefined;
  setback?: Setback | undefined;
  crash?: Judgement["crash"];
  memory?: Memory | undefined;
  watched: boolean;
  dueAt: number;
  restsUntil: number;
  /** The last rollout that looked live, and what the ordered read of it gave. */
  proof?: Proof;
}

interface Proof {
  readonly rollout: string;
  readonly revision: string;
  state: "reading" | "live" | "not live";
  retryAt?: number;
  /** Until the next update takes it. */
  evidence?: Evidence | undefined;
}

interface Assessment {
  readonly status: Status;
  readonly recheckAt: number;
  readonly judgement?: Judgement;
}

function isLive(status: Status | undefined): boolean {
  return status !== undefined && status.kind !== "Cluster" && status.verdict === "live";
}

/** Follows a watched store, judges again whatever has changed or falls due, and tells its subscribers. */
export class Tracker {
  readonly #options: TrackerOptions;
  readonly #models: readonly Model[];
  readonly #entries = new Map<string, Entry>();
  readonly #subscribers = new Set<Subscriber>();
  /** The owners of what has changed, and whether a watch brought each change. Most are interned, so this is cheap. */
  readonly #changed = new Map<Scope, boolean>();
  /** The sources whose verdicts rest on others, with the keys of those. */
  readonly #parents = new Map<Entry, ReadonlySet<string>>();
  /** What all subjects depend on has changed. */
  #allChanged = true;
  /** Every subject has an entry since the tables were last ready, so one that appears is new. */
  #following = false;
  #wake = new AbortController();
  #stopped = new AbortController().signal;
  /** The entries that wait for the next ordered read. */
  readonly #unproven = new Map<Entry, Proof>();
  #proving: Promise<void> | undefined;
  #nextReadAt = 0;
  /** When the rests that have been taken in turn end. */
  #restedAt = 0;

  constructor(options: TrackerOptions) {
    this.#options = options;
    this.#models = options.models ?? HEALTH_MODELS;
    options.store.subscribe({
      changed: (change) => this.#note(change),
      stateChanged: ({ model }) => this.#models.includes(model) && !this.#isOnlyMemory(model) && this.#interrupt(),
    });
  }

  /** Why we cannot tell how anything stands, if we cannot. */
  get blindness(): string | undefined {
    const { store } = this.#options;
    for (const model of this.#models) {
      const { state, listed } = store.table(model);
      if (state.name === "syncing" && !(listed && this.#isOnlyMemory(model)))
        return `${resourceName(model)} are not being watched`;
      if (state.name === "unavailable" && this.needs(model)) return state.reason;
    }
    return undefined;
  }

  /** Every subject has had a look since the tables were last ready. */
  get hasJudgedAll(): boolean {
    return this.#following && [...this.#entries.values()].every(({ status, watched }) => status || watched);
  }

  needs(model: Model): boolean {
    return !(this.#options.dispensable ?? DISPENSABLE).includes(model);
  }

  subscribe(subscriber: Subscriber): void {
    this.#subscribers.add(subscriber);
  }

  statuses(): Status[] {
    return [...this.#entries.values()].flatMap(({ status }) => status ?? []);
  }

  /** The last look at a subject. */
  latest(subject: Subject): Pick<Entry, "status" | "memory" | "watched"> | undefined {
    return this.#entries.get(scopeKey(subject));
  }

  /** Resolves after a first round, and goes on until the signal aborts. */
  async start(signal: AbortSignal): Promise<void> {
    this.#stopped = signal;
    await this.refresh();
    await this.#proving;
    await this.refresh();
    signal.addEventListener("abort", () => this.#wake.abort());
    void (async (): Promise<void> => {
      while (!signal.aborted) {
        await pause(this.#nextDueAt() - Date.now(), this.#wake.signal);
        await pause(GATHER_MS, signal);
        if (this.#wake.signal.aborted) this.#wake = new AbortController();
        if (!signal.aborted) await this.refresh();
      }
    })();
  }

  /** Judges what has changed or is due. */
  async refresh(): Promise<void> {
    if (this.blindness) return;
    this.#schedule();
    let turnAt = performance.now();
    for (const entry of this.#entries.values()) {
      if (entry.dueAt <= Date.now()) this.#judge(entry);
      if (performance.now() - turnAt < TURN_MS) continue;
      await nextTurn();
      turnAt = performance.now();
      if (!this.#following) break;
    }
    const { reader } = this.#options;
    if (reader && this.#unproven.size > 0) this.#proving ??= this.#prove(reader);
  }

  /** Records only give the first look its memory, unless we go by them because the deployments are denied. */
  #isOnlyMemory(model: Model): boolean {
    const { store, criteria } = this.#options;
    return model === FLEET_ROLLOUT && !(criteria?.().byRecord && denialOf(store, BUNDLE_DEPLOYMENT));
  }

  #nextDueAt(): number {
    let dueAt = Date.now() + MAX_SLEEP_MS;
    if (!this.blindness) for (const entry of this.#entries.values()) dueAt = Math.min(dueAt, entry.dueAt);
    return dueAt;
  }

  #interrupt(): void {
    this.#following = false;
    this.#changed.clear();
    for (const entry of this.#entries.values()) entry.watched = false;
    const { blindness } = this;
    if (blindness) for (const subscriber of this.#subscribers) subscriber.blinded?.(blindness);
    this.#wake.abort();
  }

  #note({ model, before, after, relisted }: ObjectChange): void {
    if (!this.#following || !this.#models.includes(model) || this.#isOnlyMemory(model)) return;
    const isShared = model === CLUSTER || model === CLUSTER_GROUP || model === FLEET_CONFIG;
    if (isShared)
      this.#allChanged ||= !isDeepStrictEqual(this.#sharedPart(model, before), this.#sharedPart(model, after));
    for (const object of [before, after]) {
      if (!object) continue;
      const own =
        model === BUNDLE_DEPLOYMENT || model === JOB || model === FLEET_ROLLOUT ? [] : [subjectOf(model.kind, object)];
      for (const scope of isShared ? own : [...own, ...object.owners])
        this.#changed.set(scope, !relisted && this.#changed.get(scope) !== false);
    }
    if (!this.#wake.signal.aborted) this.#wake.abort();
  }

  /** The part of a cluster, a group or Fleet's settings that can bear on any source. A timely check-in is none. */
  #sharedPart(model: Model, object: KubeObject | undefined): unknown {
    if (!object || model === FLEET_CONFIG) return object;
    if (model === CLUSTER_GROUP) {
      const { selector, labels, offlineMs } = object as ClusterGroup;
      return [selector, labels, offlineMs];
    }
    const cluster = object as Cluster;
    const context = contextOf(this.#options.store, Date.now(), this.#options.criteria?.() ?? {});
    const { labels, paused, offlineMs, deploymentNamespace, deleting, problem } = cluster;
    return [
      labels,
      paused,
      offlineMs,
      deploymentNamespace,
      deleting,
      problem,
      (isLate(cluster, context) || isSilent(cluster, context)) && cluster.lastSeen,
    ];
  }

  #schedule(): void {
    const { store } = this.#options;
    if (!this.#following || this.#allChanged) {
      for (const entry of this.#entries.values()) this.#markDue(entry.subject, true);
      for (const subject of subjectsIn(store)) this.#markDue(subject, this.#following);
    }
    for (const [scope, watched] of this.#changed) {
      this.#markDue(scope, watched);
      // A Bundle is a subject of its own only while its source is not there.
      for (const bundle of store.table(BUNDLE).ownedBy(scope)) this.#markDue(subjectOf(BUNDLE.kind, bundle), watched);
    }
    this.#changed.clear();
    [this.#following, this.#allChanged] = [true, false];
  }

  #markDue({ kind = "", namespace = "", name = "" }: Scope, watched: boolean): void {
    const subject = { kind, namespace, name };
    const known = this.#entries.get(scopeKey(subject));
    if (known)
      Object.assign(known, { dueAt: Math.min(known.dueAt, known.restsUntil), watched: known.watched && watched });
    else if (this.#options.selects(subject))
      this.#entries.set(scopeKey(subject), { subject, watched, dueAt: 0, restsUntil: 0 });
  }

  #judge(entry: Entry): void {
    const { subject, status: before, watched } = entry;
    checkHeap();
    const look = this.#options.selects(subject) ? this.#look(entry) : undefined;
    const proven = look?.judgement?.status.verdict === "live" ? this.#proven(entry, look, look.judgement) : look;
    if (look && !proven) return;
    const { status, recheckAt = 0, judgement } = proven ?? {};
    const restsUntil = this.#restAfter(judgement?.rollout.clusters.length ?? 0);
    const { memory, setback, crash, rollout } = judgement ?? {};
    if (this.#parents.size > 0 && !(setback === entry.setback && isDeepStrictEqual(status, before)))
      this.#wakeParents(subject, isLive(status) && !isLive(before));
    Object.assign(entry, { status, setback, crash, memory, watched: true, dueAt: recheckAt, restsUntil });
    if (rollout?.children.followed.size)
      this.#parents.set(entry, new Set([...rollout.children.followed.values()].map(scopeKey)));
    else this.#parents.delete(entry);
    if (!status) this.#entries.delete(scopeKey(subject));
    const update = { subject, status, before, judgement, watched, evidence: entry.proof?.evidence };
    if (entry.proof) entry.proof.evidence = undefined;
    if (status || before) for (const subscriber of this.#subscribers) subscriber.judged?.(update);
  }

  /** When a source on this many clusters may be judged again. */
  #restAfter(clusters: number): number {
    const [now, restMs] = [Date.now(), Math.min(REST_MS_PER_CLUSTER * clusters, MAX_REST_MS)];
    this.#restedAt = Math.min(Math.max(this.#restedAt, now) + restMs, now + MAX_TURNS * MAX_REST_MS);
    return Math.min(this.#restedAt, now + MAX_TURNS * restMs);
  }

  /** A parent rests after a child has gone live, so that the child's news is told first. */
  #wakeParents(child: Subject, wentLive: boolean): void {
    for (const [parent, children] of this.#parents) {
      if (!children.has(scopeKey(child))) continue;
      if (wentLive) parent.restsUntil = Date.now() + MAX_REST_MS;
      parent.dueAt = parent.restsUntil;
    }
    this.#wake.abort();
  }

  /** What may be said of a rollout that looks live. Nothing, while the ordered read is on its way. */
  #proven(entry: Entry, look: Assessment, judgement: Judgement): Assessment | undefined {
    const { source, bundles, revision, content } = judgement.rollout;
    const rollout = `${revision} ${source?.generation} ${content}`;
    const changedAt = latest([source?.editedAt, ...bundles.flatMap(({ editedAt, since }) => [editedAt, since])]) ?? 0;
    // What has been at rest since long before our first look needs no read.
    if (!entry.status && !entry.watched && changedAt < Date.now() - STALL_MS)
      entry.proof ??= { rollout, revision, state: "live" };
    const { reader } = this.#options;
    const { state, retryAt = 0 } = entry.proof?.rollout === rollout ? entry.proof : {};
    if (!reader || state === "live") return look;

    if (state === "not live" && Date.now() < retryAt) {
      const lastLive = entry.memory?.lastLive;
      const doubt = {
        verdict: "progressing",
        reason: "it looks live, and a second read has yet to agree",
        unproven: true,
      } as const;
      const status = { ...judgement.status, ...doubt, lastLive: lastLive ?? null, notes: [] };
      return {
        status,
        recheckAt: retryAt,
        judgement: { ...judgement, status, memory: { ...judgement.memory, lastLive } },
      };
    }
    entry.dueAt = Number.POSITIVE_INFINITY;
    if (state === "reading") return undefined;
    entry.proof = { rollout, revision, state: "reading" };
    this.#unproven.set(entry, entry.proof);
    return undefined;
  }

  /** Reads all that wait together, and again for as long as more come. */
  async #prove(reader: HealthReader): Promise<void> {
    const { store } = this.#options;
    do {
      await pause(Math.max(this.#nextReadAt - Date.now(), 0), this.#stopped);
      const waiting = [...this.#unproven].map(([entry, proof]) => ({
        entry,
        proof,
        record: recordAt(store, entry.subject),
      }));
      this.#unproven.clear();
      const entries = new Map(waiting.map(({ entry }) => [entry.subject, entry]));
      const judgeIn = (read: Tables, subject: Subject): Judgement | undefined =>
        this.#judgement(entries.get(subject) as Entry, read);
      const confirmed = await confirm(reader, [...entries.keys()], judgeIn, { watched: store }).catch(() => undefined);
      this.#nextReadAt = Date.now() + gapAfter(store, [...entries.keys()]);

      for (const { entry, proof, record } of waiting) {
        const { store: read, judgement } = confirmed?.get(entry.subject) ?? {};
        const agrees = judgement?.status.verdict === "live" && judgement.rollout.revision === proof.revision;
        if (read && agrees) Object.assign(proof, { state: "live", evidence: { record, store: read } });
        else Object.assign(proof, { state: "not live", retryAt: Date.now() + REREAD_MS });
        entry.dueAt = 0;
      }
      this.#wake.abort();
    } while (this.#unproven.size > 0 && !this.#stopped.aborted);
    this.#proving = undefined;
  }

  #judgement({ subject, memory, watched }: Entry, store: Tables): Judgement | undefined {
    const before = watched ? memory : (this.#options.recall?.(subject) ?? memory ?? recorded(store, subject));
    const child: Criteria["child"] = (one, judgeWith) => {
      const entry = this.#entries.get(scopeKey(one));
      // A child that has children is judged again, since two sources that deploy each other would wait for ever.
      const isCurrent = entry?.watched && store === this.#options.store && !this.#parents.has(entry);
      const { status, setback, crash } = entry ?? {};
      return isCurrent && status && status.kind !== "Cluster" ? { status, setback, crash } : judgeWith(entry?.memory);
    };
    return judge(before, store, subject, Date.now(), { ...this.#options.criteria?.(), watched, child });
  }

  #look(entry: Entry): Assessment | undefined {
    const { store } = this.#options;
    if (entry.subject.kind !== CLUSTER.kind) {
      const judgement = this.#judgement(entry, store);
      return judgement && { ...judgement, judgement };
    }
    const criteria = this.#options.criteria?.() ?? {};
    const [cluster, context] = [store.table(CLUSTER).get(entry.subject), contextOf(store, Date.now(), criteria)];
    return cluster && { status: judgeCluster(cluster, context), recheckAt: recheckOf(context, criteria) };
  }
}
