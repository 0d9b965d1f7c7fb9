import { Counter, Gauge, Registry } from "prom-client";
import type { Log } from "../../functions/lib/reconcile/result-log.ts";

/** For each scope that waits at a stage, when it began to wait. */
export type Backlog = () => Iterable<number>;

/** Logs, and the metrics of the process itself. Their labels come from closed lists. */
export class Telemetry {
  readonly log: Log;
  readonly registry = new Registry();
  readonly #collectors: (() => void)[] = [];

  readonly watchRestarts = this.counter("watch_restarts", "Watches that were started again", ["resource", "how"]);
  readonly droppedChanges = this.counter("changes_dropped", "Changes that concern no slice", ["resource"]);
  readonly mergedChanges = this.counter("changes_merged", "Changes to a scope that was already waiting", ["slice"]);
  readonly outcomes = this.counter("outcomes", "Targets that were not right, by outcome", ["slice", "outcome"]);
  readonly synced = this.gauge("synced", "1 while every kind is current, and health can be judged", []);
  readonly polling = this.gauge("polling", "1 while a kind is listed, as its watches bring nothing", ["resource"]);
  readonly drifted = this.gauge("drifted_targets", "Targets that were wrong when last compared", ["slice"]);
  readonly failed = this.gauge("failed_targets", "Targets that cannot be computed or written", ["slice"]);
  readonly contested = this.gauge("contested_scopes", "Scopes in which another writer disagrees with us", ["slice"]);
  readonly #pending = this.gauge("pending_scopes", "Scopes that wait, by stage", ["stage"]);
  readonly #oldest = this.gauge("oldest_pending_seconds", "How long the oldest scope has waited, by stage", ["stage"]);

  constructor(log: Log) {
    this.log = log;
  }

  /** Series that exist at zero let a query see their first increment. */
  startCounting(slice: string): void {
    this.mergedChanges.inc({ slice }, 0);
    for (const outcome of ["drifted", "patched", "held", "failed"]) this.outcomes.inc({ slice, outcome }, 0);
  }

  /** For gauges that are cheaper to work out at a scrape than to keep current. */
  beforeScrape(collect: () => void): void {
    this.#collectors.push(collect);
  }

  trackBacklog(stage: "pacing" | "publishing" | "queue", backlog: Backlog): void {
    this.beforeScrape(() => {
      const [now, since] = [performance.now(), [...backlog()]];
      this.#pending.set({ stage }, since.length);
      this.#oldest.set({ stage }, (now - since.reduce((a, b) => Math.min(a, b), now)) / 1000);
    });
  }

  /** In Prometheus's text format. */
  scrape(): Promise<string> {
    for (const collect of this.#collectors) collect();
    return this.registry.metrics();
  }

  counter<Label extends string>(name: string, help: string, labelNames: Label[]): Counter<Label> {
    return new Counter({ name: `fleet_status_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  gauge<Label extends string>(name: string, help: string, labelNames: Label[]): Gauge<Label> {
    return new Gauge({ name: `fleet_status_${name}`, help, labelNames, registers: [this.registry] });
  }
}
