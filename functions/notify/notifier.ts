import pMap from "p-map";
import { lastSequence } from "../../events/record.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { pause } from "../lib/timing.ts";
import type { Destination } from "./destination.ts";
import { isUnrouted, queuesOf } from "./ledger.ts";
import { PARALLEL_WRITES, Round, type RoundOptions } from "./round.ts";
import { type Audience, isRemoved, routed } from "./routing.ts";

/** A wait for a rate limit that is not worth a timer, or another invocation. */
const SHORT_WAIT_MS = 2000;

/** The file of destinations, as it is now. */
export interface Configuration {
  readonly destinations: readonly Destination[];
  /** When a destination that no record knows of was added, at the earliest. */
  readonly changedAt: number;
}

export interface NotifierOptions extends RoundOptions {
  configuration(): Promise<Configuration>;
  /** No round begins after this. */
  readonly stopping: AbortSignal;
}

/** Mends the difference between the records and what each destination has been told. */
export class Notifier {
  readonly #options: NotifierOptions;
  #audience: Audience = new Map();

  constructor(options: NotifierOptions) {
    this.#options = options;
  }

  /** For each destination that is owed something, when `send` has work. */
  dueTimes(): Map<string, number> {
    const queues = queuesOf(this.#options.records.all());
    const times = [...this.#audience.keys()].map(({ name }) => [name, queues.get(name)?.dueAt ?? Infinity] as const);
    return new Map(times.filter(([, at]) => Number.isFinite(at)));
  }

  /** Notes in each record who is owed its new transitions. A record that fails holds up no other. */
  async route(): Promise<void> {
    const { records, configuration, stopping, log } = this.#options;
    // The records before the file: a transition is then never matched against a file that is older than itself.
    const all = records.all().filter(({ status }) => status);
    const { destinations, changedAt } = await configuration();
    const queues = queuesOf(all);
    const earlier = new Map([...this.#audience].map(([{ name }, addedAt]) => [name, addedAt]));
    const addedAt = ({ name }: Destination): number => queues.get(name)?.addedAt ?? earlier.get(name) ?? changedAt;
    const audience: Audience = new Map(destinations.map((one) => [one, addedAt(one)]));
    this.#audience = audience;

    const stale = new Set(all.filter(isUnrouted));
    // A new destination is noted in one record at once, so that the next process knows when it was added.
    if (all[0] && destinations.some(({ name }) => !queues.has(name))) stale.add(all[0]);
    for (const [name, { debts, addedAt }] of queues) {
      if (debts.length === 0 || !isRemoved({ name, addedAt }, audience)) continue;
      log("info", "forgetting what a removed destination was owed", { destination: name, sources: debts.length });
      for (const { record } of debts) stale.add(record);
    }

    const failures: unknown[] = [];
    const route = async (seen: FleetRollout): Promise<void> => {
      if (stopping.aborted) return;
      const source = await records.sourceOf(seen);
      await records.edit(seen, (now) =>
        routed(now, source, audience, Math.min(lastSequence(seen.status), lastSequence(now.status))),
      );
    };
    await pMap(stale, (record) => route(record).catch((error) => failures.push(error)), {
      concurrency: PARALLEL_WRITES,
    });
    if (failures.length > 0) throw failures[0];
  }

  /** Sends one destination all that is due. It fails for the API server, and never for the destination. */
  async send(name: string): Promise<void> {
    const { records, stopping } = this.#options;
    while (!stopping.aborted) {
      const destination = [...this.#audience.keys()].find((one) => one.name === name);
      const queue = queuesOf(records.all()).get(name);
      if (!destination || !queue) return;
      const waitMs = queue.dueAt - Date.now();
      if (waitMs > (queue.dueAt === queue.pause.until ? SHORT_WAIT_MS : 0)) return;
      if (waitMs > 0) await pause(waitMs, stopping);
      else if (!(await new Round(destination, queue, this.#options).run())) return;
    }
  }
}
