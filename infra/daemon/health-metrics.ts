import { setImmediate as nextTurn } from "node:timers/promises";
import { Gauge, Histogram, type Registry } from "prom-client";
import { type Scope, scopeKey } from "../../events/scope.ts";
import type { Cluster } from "../../functions/lib/fleet/cluster.ts";
import { configuredCheckIn, DEFAULT_CHECK_IN_MS, FLEET_CONFIG } from "../../functions/lib/fleet/fleet-config.ts";
import { JOB } from "../../functions/lib/fleet/job.ts";
import { BUNDLE, BUNDLE_DEPLOYMENT, CLUSTER, GIT_REPO, HELM_OP } from "../../functions/lib/fleet/kinds.ts";
import { resourceName } from "../../functions/lib/kube/kind.ts";
import type { Model } from "../../functions/lib/kube/model.ts";
import type { Log } from "../../functions/lib/reconcile/result-log.ts";
import { Clock } from "../../functions/lib/rollout/clock.ts";
import {
  clusterItem,
  type Health,
  hasSource,
  healthOf,
  subjectOf,
  subjectsIn,
} from "../../functions/lib/rollout/items.ts";
import { HEALTH_MODELS } from "../../functions/lib/rollout/reads.ts";
import { isSilent } from "../../functions/lib/rollout/rules/agent.ts";
import { liveClusters, rolloutOf, type Subject } from "../../functions/lib/rollout/rules/rollout.ts";
import { DEFAULT_GRACE_MS, Grace, obstaclesOf, type Verdict, verdictOf } from "../../functions/lib/rollout/verdict.ts";
import type { Store } from "../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../functions/lib/store/table.ts";
import { pause } from "../../functions/lib/timing.ts";

const ROUND_MS = 500;
/** In a large rollout, rounds are spaced so that they take no more than this share of a core. */
const CPU_SHARE = 0.03;
/** A scrape waits no longer than this, plus one source's judging. */
const TURN_MS = 5;
const DURATION_BUCKETS = [5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200];
/** Without these there is still something true to say. Without any other kind there is not. */
const DISPENSABLE: readonly Model[] = [JOB, FLEET_CONFIG, HELM_OP];

/** What is known of one item, and what its series say. */
interface Tracked {
  readonly subject: Subject;
  /** When its verdict changes though no object does. */
  dueAt: number;
  health?: Health | undefined;
  verdict?: Verdict | undefined;
  /** For a cluster: whatever of it bears on its sources. */
  bearing?: string;
  revision?: string;
  /** When we saw it come to want `revision`, until that is live. */
  wantedAt?: number | undefined;
  grace?: Grace;
}

/** The verdicts of `show` as metrics. It judges again only what has changed, and never in a scrape. */
export class HealthMetrics {
  readonly #store: Store;
  readonly #namespace: string | undefined;
  readonly #tracked = new Map<string, Tracked>();
  /** The owners of what has changed. Most are interned, so noting one costs next to nothing. */
  readonly #changed = new Set<Scope>();
  /** Everything has been judged since the tables were last ready. */
  #current = false;
  /** Everything has been judged once, so an item that appears is new. */
  #started = false;
  #checkInMs = DEFAULT_CHECK_IN_MS;

  readonly #health: Gauge;
  readonly #rollout: Gauge;
  readonly #live: Gauge;
  readonly #targeted: Gauge;
  readonly #checkInAge: Gauge;
  readonly #checkInInterval: Gauge;
  readonly #duration: Histogram;

  constructor(registry: Registry, store: Store, namespace: string | undefined, log: Log) {
    this.#store = store;
    this.#namespace = namespace;
    const registers = [registry];
    const gauge = (name: string, help: string, labelNames: string[], collect?: () => void): Gauge =>
      new Gauge({ name: `fleet_status_${name}`, help, labelNames, registers, ...(collect && { collect }) });
    const item = ["kind", "workspace", "name"];
    this.#health = gauge("health", "1 for the health of each source, Bundle without one, and cluster", [
      ...item,
      "health",
    ]);
    this.#rollout = gauge("rollout", "1 for the verdict on the revision that is wanted", [...item, "verdict"]);
    this.#live = gauge("live_clusters", "Clusters that provably run the revision that is wanted", item);
    this.#targeted = gauge("targeted_clusters", "Clusters that should run it", item);
    this.#checkInAge = gauge(
      "check_in_age_seconds",
      "Time since a cluster's agent checked in",
      ["workspace", "name"],
      () => this.#ageCheckIns(),
    );
    this.#checkInInterval = gauge("check_in_interval_seconds", "How often agents should check in", []);
    this.#checkInInterval.set(this.#checkInMs / 1000);
    this.#duration = new Histogram({
      name: "fleet_status_rollout_duration_seconds",
      help: "Time from a new wanted revision until it is live",
      labelNames: ["kind"],
      buckets: DURATION_BUCKETS,
      registers,
    });
    for (const { kind } of [GIT_REPO, HELM_OP]) this.#duration.zero({ kind });
    store.subscribe({
      changed: (change) => this.#note(change),
      stateChanged: ({ model, state }) => {
        if (!HEALTH_MODELS.includes(model)) return;
        if (state.name === "unavailable" && state.denied) {
          const message = DISPENSABLE.includes(model) ? "health is judged without a kind" : "health is not reported";
          log("warn", message, { resource: resourceName(model), reason: state.reason });
        }
        this.#withdraw();
      },
    });
  }

  /** Resolves after a first round, and keeps the series current until the signal aborts. */
  async start(signal: AbortSignal): Promise<void> {
    await this.refresh();
    void (async (): Promise<void> => {
      for (let spentMs = 0; !signal.aborted; spentMs = await this.refresh())
        await pause(Math.max(ROUND_MS, spentMs / CPU_SHARE), signal);
    })();
  }

  /** Judges what has changed or is due. Returns the milliseconds that this took. */
  async refresh(): Promise<number> {
    if (!this.#readable) return 0;
    let [spentMs, turnAt] = [0, performance.now()];
    const due = this.#due();
    // Clusters first, as they can add their sources to what is due.
    for (const clusters of [true, false]) {
      for (const tracked of due) {
        if ((tracked.subject.kind === CLUSTER.kind) !== clusters) continue;
        this.#judge(tracked, due);
        if (performance.now() - turnAt < TURN_MS) continue;
        spentMs += performance.now() - turnAt;
        await nextTurn();
        turnAt = performance.now();
        if (!this.#current) return spentMs;
      }
    }
    this.#started = true;
    return spentMs + performance.now() - turnAt;
  }

  /** Why health cannot be judged at the moment, if it cannot. */
  get blindness(): string | undefined {
    for (const model of HEALTH_MODELS) {
      const { state } = this.#store.table(model);
      if (state.name === "syncing") return `${resourceName(model)} are not being watched`;
      if (state.name === "unavailable" && !DISPENSABLE.includes(model)) return state.reason;
    }
    return undefined;
  }

  get #readable(): boolean {
    return HEALTH_MODELS.every((model) => {
      const { name } = this.#store.table(model).state;
      return name === "ready" || (name === "unavailable" && DISPENSABLE.includes(model));
    });
  }

  #note({ model, before, after }: ObjectChange): void {
    if (!this.#current || !HEALTH_MODELS.includes(model)) return;
    for (const object of [before, after]) {
      if (!object) continue;
      if (model !== BUNDLE_DEPLOYMENT && model !== JOB) this.#changed.add(subjectOf(model.kind, object));
      if (model !== CLUSTER) for (const owner of object.owners) this.#changed.add(owner);
    }
  }

  #covers(namespace: string | undefined): boolean {
    return (this.#namespace ?? namespace) === namespace;
  }

  /** Good news is withdrawn when a watch is lost. Bad news stays, so that an alert does not end with the watch. */
  #withdraw(): void {
    this.#current = false;
    if (this.#readable) return;
    this.#changed.clear();
    for (const tracked of this.#tracked.values()) {
      if (tracked.verdict !== "failed") tracked.grace?.reset();
      if (tracked.verdict === "live") this.#live.remove(labelsOf(tracked.subject));
      this.#publish(
        tracked,
        tracked.health === "healthy" ? undefined : tracked.health,
        tracked.verdict === "live" ? undefined : tracked.verdict,
      );
    }
  }

  #due(): Set<Tracked> {
    const checkInMs = configuredCheckIn(this.#store) ?? DEFAULT_CHECK_IN_MS;
    const everything = !this.#current || checkInMs !== this.#checkInMs;
    this.#checkInMs = checkInMs;
    this.#checkInInterval.set(checkInMs / 1000);
    this.#current = true;

    const due = new Set<Tracked>();
    for (const scope of everything ? subjectsIn(this.#store, undefined) : this.#changed) this.#add(due, scope);
    this.#changed.clear();
    const now = Date.now();
    for (const tracked of this.#tracked.values()) if (everything || tracked.dueAt < now) due.add(tracked);
    return due;
  }

  #add(due: Set<Tracked>, { kind = "", namespace = "", name = "" }: Scope): void {
    // A cluster of another workspace has no series, but bears on those of our sources that deploy to it.
    if (kind === FLEET_CONFIG.kind || (kind !== CLUSTER.kind && !this.#covers(namespace))) return;
    const subject = { kind, namespace, name };
    const tracked = this.#tracked.get(scopeKey(subject)) ?? { subject, dueAt: 0 };
    this.#tracked.set(scopeKey(subject), tracked);
    due.add(tracked);
  }

  #judge(tracked: Tracked, due: Set<Tracked>): void {
    const { subject } = tracked;
    const clock = new Clock(Date.now(), this.#checkInMs);
    const wasThere = tracked.revision !== undefined;
    const there =
      subject.kind === CLUSTER.kind ? this.#judgeCluster(tracked, clock, due) : this.#judgeRollout(tracked, clock);
    tracked.dueAt = clock.nextChange;
    // A Bundle is an item of its own only while its source is not there.
    if (subject.kind !== CLUSTER.kind && there !== wasThere)
      for (const bundle of this.#store.table(BUNDLE).ownedBy(subject)) this.#add(due, subjectOf(BUNDLE.kind, bundle));
    if (there) return;
    this.#publish(tracked, undefined, undefined);
    for (const gauge of [this.#live, this.#targeted]) gauge.remove(labelsOf(subject));
    this.#tracked.delete(scopeKey(subject));
  }

  #judgeCluster(tracked: Tracked, clock: Clock, due: Set<Tracked>): boolean {
    const cluster = this.#store.table(CLUSTER).get(tracked.subject);
    const bearing = cluster && bearingOf(cluster, clock);
    if (bearing !== tracked.bearing) {
      const namespace = (bearing ?? tracked.bearing)?.split(" ")[0];
      for (const { owners } of this.#store.table(BUNDLE_DEPLOYMENT).inNamespace(namespace))
        for (const owner of owners) this.#add(due, owner);
    }
    if (!cluster || !bearing) return false;
    tracked.bearing = bearing;
    if (this.#covers(cluster.namespace)) this.#publish(tracked, clusterItem(cluster, clock).health, undefined);
    return true;
  }

  #judgeRollout(tracked: Tracked, clock: Clock): boolean {
    const { subject } = tracked;
    const bundle = subject.kind === BUNDLE.kind ? this.#store.table(BUNDLE).get(subject) : undefined;
    const rollout = bundle && hasSource(this.#store, bundle) ? undefined : rolloutOf(this.#store, subject, clock);
    if (!rollout) return false;

    if (rollout.revision !== tracked.revision) {
      // A rollout that was under way before we began has no known start.
      tracked.wantedAt = rollout.source && (this.#started || tracked.revision !== undefined) ? clock.now : undefined;
      tracked.revision = rollout.revision;
      tracked.grace?.reset();
    }
    tracked.grace ??= new Grace(DEFAULT_GRACE_MS);
    const verdict = verdictOf(tracked.grace.settle(obstaclesOf(rollout), clock.now, (time) => clock.isPast(time)));
    if (verdict === "live" && tracked.wantedAt !== undefined) {
      this.#duration.observe({ kind: subject.kind }, (clock.now - tracked.wantedAt) / 1000);
      tracked.wantedAt = undefined;
    }
    this.#publish(tracked, healthOf(rollout), verdict);
    this.#live.set(labelsOf(subject), liveClusters(rollout));
    this.#targeted.set(labelsOf(subject), rollout.targeted.atLeast);
    return true;
  }

  #publish(tracked: Tracked, health: Health | undefined, verdict: Verdict | undefined): void {
    const move = (gauge: Gauge, label: string, from: string | undefined, to: string | undefined): void => {
      if (from === to) return;
      if (from) gauge.remove(Object.assign(labelsOf(tracked.subject), { [label]: from }));
      if (to) gauge.set(Object.assign(labelsOf(tracked.subject), { [label]: to }), 1);
    };
    move(this.#health, "health", tracked.health, health);
    move(this.#rollout, "verdict", tracked.verdict, verdict);
    Object.assign(tracked, { health, verdict });
  }

  /** While the watch is lost, an age would grow though the agent checks in. */
  #ageCheckIns(): void {
    const table = this.#store.table(CLUSTER);
    this.#checkInAge.reset();
    if (table.state.name !== "ready") return;
    const now = Date.now();
    for (const { namespace = "", name, lastSeen } of this.#namespace ? table.inNamespace(this.#namespace) : table.all())
      if (lastSeen)
        this.#checkInAge.set({ workspace: namespace, name }, Math.max(Math.round((now - lastSeen) / 1000), 0));
  }
}

function labelsOf({ kind, namespace, name }: Subject): Record<string, string> {
  return { kind, workspace: namespace, name };
}

function bearingOf(cluster: Cluster, clock: Clock): string {
  return `${cluster.deploymentNamespace} ${cluster.paused} ${isSilent(cluster, clock)}`;
}
