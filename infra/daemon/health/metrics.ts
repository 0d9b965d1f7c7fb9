import { Gauge, Histogram, type Registry } from "prom-client";
import { scopeKey } from "../../../events/scope.ts";
import type { Status } from "../../../events/status.ts";
import { CLUSTER } from "../../../functions/lib/fleet/kinds.ts";
import { isTrouble } from "../../../functions/lib/judge/finding.ts";
import { contextOf } from "../../../functions/lib/judge/judge.ts";
import { SOURCE_MODELS } from "../../../functions/lib/judge/subject.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { Subscriber, Tracker, Update } from "../../follow/tracker.ts";

const DURATION_BUCKETS = [5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200];

type Series = readonly [gauge: Gauge, labels: Record<string, string>, value: number];

/** The tracker's statuses as metrics. Nothing is judged in a scrape. */
export class HealthMetrics implements Subscriber {
  readonly #tracker: Tracker;
  readonly #gauges: Record<"health" | "trouble" | "rollout" | "live" | "suspended" | "targeted", Gauge>;
  readonly #duration: Histogram;
  /** By source, the start of the last rollout that went live. */
  readonly #measured = new Map<string, number>();

  constructor(registry: Registry, tracker: Tracker, store: Store, namespace: string | undefined) {
    this.#tracker = tracker;
    const registers = [registry];
    const gauge = (name: string, help: string, labelNames: string[], collect?: (this: Gauge) => void): Gauge =>
      new Gauge({ name: `fleet_status_${name}`, help, labelNames, registers, ...(collect && { collect }) });
    const item = ["kind", "workspace", "name"];
    this.#gauges = {
      health: gauge("health", "1 for the health of each source, Bundle without one, and cluster", [...item, "health"]),
      trouble: gauge("trouble", "1 for each type of trouble that it has", [...item, "type"]),
      rollout: gauge("rollout", "1 for the verdict on the revision that is wanted", [...item, "verdict"]),
      live: gauge("live_clusters", "Clusters that provably run the revision that is wanted", item),
      suspended: gauge("suspended_clusters", "Clusters that do not run it for a planned reason", item),
      targeted: gauge("targeted_clusters", "Clusters that should run it", item),
    };
    gauge("check_in_age_seconds", "Time since a cluster's agent checked in", ["workspace", "name"], function () {
      const table = store.table(CLUSTER);
      this.reset();
      // While the watch is lost, an age would grow though the agent checks in.
      if (table.state.name !== "ready") return;
      for (const { namespace: workspace = "", name, lastSeen } of namespace
        ? table.inNamespace(namespace)
        : table.all())
        if (lastSeen) this.set({ workspace, name }, Math.max(Math.round((Date.now() - lastSeen) / 1000), 0));
    });
    gauge("check_in_interval_seconds", "How often agents should check in", [], function () {
      this.set(contextOf(store, Date.now(), {}).settings.checkInMs / 1000);
    });
    this.#duration = new Histogram({
      name: "fleet_status_rollout_duration_seconds",
      help: "Time from a new wanted revision until it is live",
      labelNames: ["kind"],
      buckets: DURATION_BUCKETS,
      registers,
    });
    for (const { kind } of SOURCE_MODELS) this.#duration.zero({ kind });
  }

  #seriesOf(status: Status): Series[] {
    const { health, trouble, rollout, live, suspended, targeted } = this.#gauges;
    const item = (more: Record<string, string> = {}): Record<string, string> => ({
      kind: status.kind,
      workspace: status.namespace,
      name: status.name,
      ...more,
    });
    const own: Series[] = [
      [health, item({ health: status.health }), 1],
      ...status.warnings.filter(isTrouble).map(({ type }): Series => [trouble, item({ type }), 1]),
    ];
    if (status.kind === "Cluster") return own;
    return [
      ...own,
      [rollout, item({ verdict: status.verdict }), 1],
      [live, item(), status.liveClusters ?? 0],
      [suspended, item(), status.suspendedClusters],
      [targeted, item(), status.targetedClusters],
    ];
  }

  judged({ subject, status, before, judgement, watched }: Update): void {
    for (const [gauge, labels] of before ? this.#seriesOf(before) : []) gauge.remove(labels);
    for (const [gauge, labels, value] of status ? this.#seriesOf(status) : []) gauge.set(labels, value);

    const [key, wantedAt] = [scopeKey(subject), judgement?.memory.wantedAt];
    if (!status) this.#measured.delete(key);
    if (judgement?.status.verdict !== "live" || wantedAt === undefined || wantedAt === this.#measured.get(key)) return;
    this.#measured.set(key, wantedAt);
    // A duration needs both of its ends to have been seen.
    if (watched && before && judgement.rollout.source)
      this.#duration.observe({ kind: subject.kind }, (Date.now() - wantedAt) / 1000);
  }

  /** Removes only the healthy and live series, so that losing a watch does not resolve an alert. */
  blinded(): void {
    for (const status of this.#tracker.statuses()) {
      const isLive = status.kind !== "Cluster" && status.verdict === "live";
      for (const [gauge, labels] of this.#seriesOf(status))
        if (labels.health === "healthy" || (isLive && [this.#gauges.rollout, this.#gauges.live].includes(gauge)))
          gauge.remove(labels);
    }
  }
}
