import { Counter, Gauge, Registry } from "prom-client";
import type { Log } from "../../functions/lib/pass/result-log.ts";

/** A stage at which scopes wait. */
export interface Backlog {
  /** For each waiting scope, when it began to wait. */
  waitingSince(): Iterable<number>;
}

/** Logs and metrics. Labels come from closed lists, so no series is added for an object. */
export class Telemetry {
  readonly log: Log;
  readonly registry = new Registry();
  readonly #backlogs = new Map<string, Backlog>();

  readonly watchRestarts = this.#counter("watch_restarts", "Watches that were started again", ["resource", "how"]);
  readonly droppedChanges = this.#counter("changes_dropped", "Changes to fields that no slice watches", ["resource"]);
  readonly mergedChanges = this.#counter("changes_merged", "Changes to a scope that was already waiting", ["slice"]);
  readonly published = this.#counter("events_published", "Events that the bus or queue accepted", ["slice"]);
  readonly publishFailures = this.#counter("publish_failures", "Events that were not accepted and stay pending", []);
  readonly outcomes = this.#counter("outcomes", "Targets that were not right, by outcome", ["slice", "outcome"]);
  readonly contested = this.#gauge("contested_scopes", "Scopes in which another writer disagrees with us", ["slice"]);
  readonly #pending = this.#gauge("pending_scopes", "Scopes that wait, by stage", ["stage"]);
  readonly #oldest = this.#gauge("oldest_pending_seconds", "How long the oldest scope has waited, by stage", ["stage"]);

  constructor(log: Log) {
    this.log = log;
  }

  trackBacklog(stage: "pacing" | "publishing" | "queue", backlog: Backlog): void {
    this.#backlogs.set(stage, backlog);
  }

  /** In Prometheus's text format. */
  scrape(): Promise<string> {
    const now = performance.now();
    for (const [stage, backlog] of this.#backlogs) {
      const since = [...backlog.waitingSince()];
      this.#pending.set({ stage }, since.length);
      this.#oldest.set({ stage }, (now - since.reduce((a, b) => Math.min(a, b), now)) / 1000);
    }
    return this.registry.metrics();
  }

  #counter<Label extends string>(name: string, help: string, labelNames: Label[]): Counter<Label> {
    return new Counter({ name: `fleet_status_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  #gauge<Label extends string>(name: string, help: string, labelNames: Label[]): Gauge<Label> {
    return new Gauge({ name: `fleet_status_${name}`, help, labelNames, registers: [this.registry] });
  }
}
