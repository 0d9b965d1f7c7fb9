import { type ChangeEvent, eventKey } from "../../events/change-event.ts";
import { messageOf } from "../../functions/lib/errors.ts";
import { allow, backoffMs, pause } from "../timing.ts";
import type { Publisher } from "./publisher.ts";
import type { Backlog, Telemetry } from "./telemetry.ts";

const MAX_BACKOFF_MS = 10_000;

interface Pending {
  readonly event: ChangeEvent;
  readonly since: number;
}

/** Keeps each scope until the publisher has accepted it. An outage of any length costs one entry for each scope. */
export class Outbox implements Backlog {
  readonly #publisher: Publisher;
  readonly #telemetry: Telemetry;
  readonly #pending = new Map<string, Pending>();
  readonly #closed = new AbortController();
  #wake = new AbortController();
  #draining: Promise<void> | undefined;
  #failures = 0;

  constructor(publisher: Publisher, telemetry: Telemetry) {
    this.#publisher = publisher;
    this.#telemetry = telemetry;
  }

  /** True while the publisher accepts nothing. */
  get stalled(): boolean {
    return this.#failures > 0;
  }

  add(event: ChangeEvent): void {
    const key = eventKey(event);
    this.#pending.set(key, { event, since: this.#pending.get(key)?.since ?? performance.now() });
    // A microtask later, so that events of one moment share a batch and a lone one does not wait.
    this.#draining ??= Promise.resolve().then(() => this.#drain());
  }

  /** Tries for `graceMs` to publish what is pending; returns how many scopes are left. */
  async close(graceMs: number): Promise<number> {
    this.#failures = 0;
    this.#wake.abort();
    await allow(graceMs, this.#draining ?? Promise.resolve());
    this.#closed.abort();
    this.#wake.abort();
    return this.#pending.size;
  }

  *waitingSince(): Iterable<number> {
    for (const { since } of this.#pending.values()) yield since;
  }

  async #drain(): Promise<void> {
    while (this.#pending.size > 0 && !this.#closed.signal.aborted) {
      const accepted = await this.#send(this.#nextBatch());
      this.#failures = accepted > 0 ? 0 : this.#failures + 1;
      if (this.stalled && !this.#closed.signal.aborted) {
        this.#wake = new AbortController();
        await pause(backoffMs(this.#failures, MAX_BACKOFF_MS), this.#wake.signal);
      }
    }
    this.#draining = undefined;
  }

  #nextBatch(): ChangeEvent[] {
    const batch: ChangeEvent[] = [];
    for (const { event } of this.#pending.values()) if (batch.push(event) === this.#publisher.batchSize) break;
    return batch;
  }

  async #send(batch: readonly ChangeEvent[]): Promise<number> {
    const refusals = await this.#publisher
      .publish(batch, this.#closed.signal)
      .catch((error: unknown) => batch.map(() => messageOf(error)));

    for (const [index, event] of batch.entries()) {
      const key = eventKey(event);
      const pending = this.#pending.get(key);
      const accepted = refusals[index] === undefined;
      if (accepted) this.#telemetry.published.inc({ slice: event["detail-type"] });
      this.#pending.delete(key);
      // What stays goes to the back, so that an entry which always fails holds up no other.
      if (pending && !accepted) this.#pending.set(key, pending);
      else if (pending && pending.event !== event) this.#pending.set(key, { ...pending, since: performance.now() });
    }

    const reasons = refusals.filter((refusal) => refusal !== undefined);
    if (reasons.length > 0) {
      this.#telemetry.publishFailures.inc(reasons.length);
      this.#telemetry.log("warn", "events stay pending", { reason: reasons[0], pending: this.#pending.size });
    }
    return batch.length - reasons.length;
  }
}
