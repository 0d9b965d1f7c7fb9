import pMap from "p-map";
import { lastSequence } from "../../events/record.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { pause } from "../lib/timing.ts";
import type { Destination } from "./destination.ts";
import { hasWork, notifiedOf, recordedAt } from "./ledger.ts";
import { pauseOn, type Queue, queueOf, unverifiedQueues } from "./queue.ts";
import { Round, type RoundOptions, WRITES } from "./round.ts";
import { type Audience, isNew, type Routing, routed } from "./routing.ts";

/** A record that has not changed is routed again after this, since what it owes grows old. */
const ROUTE_AGAIN_MS = 60_000;
/** A wait for a rate limit that is not worth a timer, or another invocation. */
const SHORT_WAIT_MS = 2000;

/** The file of destinations, as it is now. */
export interface Configuration {
  readonly destinations: readonly Destination[];
  /** Taken as the time at which a destination was added, where no record has an earlier one. */
  readonly changedAt: number;
}

export interface NotifierOptions extends RoundOptions {
  configuration(): Promise<Configuration>;
  /** No round begins after this. */
  readonly stopping: AbortSignal;
}

/** Such a pause counts for nothing now, and must be removed before its time comes. */
function hasFuturePause(record: FleetRollout, now: number): boolean {
  return notifiedOf(record).destinations.some((one) => one.pause && !pauseOn(one, now));
}

/** Routes each record's transitions to the destinations that want them, and sends what is owed. */
export class Notifier {
  readonly #options: NotifierOptions;
  #audience: Audience = new Map();
  #routedAt = new WeakMap<FleetRollout, number>();

  constructor(options: NotifierOptions) {
    this.#options = options;
  }

  get destinations(): Destination[] {
    return [...this.#audience.keys()];
  }

  /** When `send` has work for the destination; infinite if it is owed nothing. */
  dueAt(destination: Destination): number {
    return this.#dueAt(queueOf(this.#options.records.all(), destination));
  }

  /** Notes in each record who is owed its new transitions. It fails only where the file or a source cannot be read. */
  async route(): Promise<void> {
    const { records, configuration, log } = this.#options;
    // The records before the file: a transition is then never matched against a file that is older than itself.
    const all = records.all().filter(({ journal }) => journal);
    const { destinations, changedAt } = await configuration();
    const queues = unverifiedQueues(all);
    const earlier = new Map([...this.#audience].map(([{ name }, addedAt]) => [name, addedAt]));
    // A record can show that a destination is older than we know, and never that it is newer.
    const addedAt = ({ name }: Destination): number =>
      Math.min(queues.get(name)?.addedAt ?? Number.POSITIVE_INFINITY, earlier.get(name) ?? changedAt);
    const audience: Audience = new Map(destinations.map((one) => [one, addedAt(one)]));
    if (destinations.length !== earlier.size || destinations.some((one) => !this.#audience.has(one)))
      this.#routedAt = new WeakMap();
    this.#audience = audience;

    for (const [name, { debts, addedAt }] of queues) {
      if (debts.length === 0 || isNew(addedAt) || destinations.some((one) => one.name === name)) continue;
      log("info", "forgetting what a removed destination was owed", { destination: name, sources: debts.length });
    }
    // Another replica may have routed recent transitions without knowing a new destination.
    const lookBackTo = Math.min(...[...audience.values()].filter(isNew));
    const now = Date.now();
    const stale = all.filter(
      (record) =>
        (this.#routedAt.get(record) ?? 0) < now - ROUTE_AGAIN_MS &&
        (hasWork(record) ||
          hasFuturePause(record, now) ||
          recordedAt(record, lastSequence(record.journal)) >= lookBackTo),
    );
    // A new destination is noted in one record at once, so that the next process knows when it was added.
    const noted = destinations.filter((one) => queues.get(one.name)?.addedAt !== audience.get(one));
    const keeper = noted.length > 0 ? all.find((record) => !records.failureOf(record)) : undefined;
    const route = (record: FleetRollout): Promise<void> =>
      this.#route(record, { audience, noted: record === keeper ? noted : [] });
    await pMap(new Set(keeper ? [keeper, ...stale] : stale), route, WRITES);
  }

  /** Sends one destination all that is due. It fails only where a source cannot be read. */
  async send(name: string): Promise<void> {
    const { records, stopping } = this.#options;
    while (!stopping.aborted) {
      const destination = this.destinations.find((one) => one.name === name);
      if (!destination) return;
      const queue = queueOf(records.all(), destination);
      const dueAt = this.#dueAt(queue);
      const waitMs = dueAt - Date.now();
      if (waitMs > (dueAt === queue.pause.until ? SHORT_WAIT_MS : 0)) return;
      if (waitMs > 0) {
        await pause(waitMs, stopping);
        continue;
      }
      const result = await new Round(destination, queue, this.#options).run();
      // As when a source has lost a label. Such debts would stay due, so routing clears them now.
      if (result === "empty")
        await pMap(queue.debts, ({ record }) => this.#route(record, { audience: this.#audience, noted: [] }), WRITES);
      if (result !== "progress") return;
    }
  }

  async #route(seen: FleetRollout, routing: Pick<Routing, "audience" | "noted">): Promise<void> {
    const { records, stopping } = this.#options;
    if (stopping.aborted || records.retryAt(seen) > Date.now()) return;
    const source = await records.sourceOf(seen);
    const after = await records.edit(seen, (now) => {
      const last = Math.min(lastSequence(seen.journal), lastSequence(now.journal));
      return routed(now, { ...routing, source, last });
    });
    if (after) this.#routedAt.set(seen, Date.now());
  }

  #dueAt({ debts, heldUntil }: Queue): number {
    const { records } = this.#options;
    const times = debts.map(({ record, dueAt }) => Math.max(dueAt, records.retryAt(record)));
    return Math.max(
      times.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY),
      heldUntil,
    );
  }
}
