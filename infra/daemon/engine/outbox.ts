import type { Counter } from "prom-client";
import type { ChangeEvent } from "../../../events/change-event.ts";
import { messageOf } from "../../../functions/lib/errors.ts";
import { allow, backoffMs, pause } from "../../../functions/lib/timing.ts";
import type { Telemetry } from "../telemetry.ts";
import type { Publisher } from "./publisher.ts";

const MAX_BACKOFF_MS = 10_000;

interface Pending {
  readonly event: ChangeEvent;
  readonly since: number;
  accepted(): void;
}

/** Keeps each event until the publisher has accepted it. The scheduler's workers bound how many there are. */
export class Outbox {
  readonly #publisher: Publisher;
  readonly #telemetry: Telemetry;
  readonly #published: Counter<"slice">;
  readonly #refused: Counter;
  readonly #pending = new Set<Pending>();
  readonly #closed = new AbortController();
  #wake = new AbortController();
  #draining: Promise<void> | undefined;
  #failures = 0;

  constructor(publisher: Publisher, telemetry: Telemetry, slices: readonly string[]) {
    this.#publisher = publisher;
    this.#telemetry = telemetry;
    this.#published = telemetry.counter("events_published", "Events that the bus accepted", ["slice"]);
    this.#refused = telemetry.counter("publish_failures", "Events that were not accepted and stay pending", []);
    for (const slice of slices) this.#published.inc({ slice }, 0);
  }

  /** True while the publisher accepts nothing. */
  get stalled(): boolean {
    return this.#failures > 0 && this.#pending.size > 0;
  }

  /** Resolves once the event has been accepted, or is `needless` and so is not sent again. */
  send(event: ChangeEvent, needless?: Promise<void>): Promise<void> {
    // A microtask later, so that events of one moment share a batch and a lone one does not wait.
    this.#draining ??= Promise.resolve().then(() => this.#drain());
    return new Promise((accepted) => {
      const pending = { event, since: performance.now(), accepted };
      this.#pending.add(pending);
      void needless?.then(() => {
        this.#pending.delete(pending);
        accepted();
      });
    });
  }

  /** Tries for `graceMs` to publish what is pending; returns how many events are left. */
  async close(graceMs: number): Promise<number> {
    this.#failures = 0;
    this.#wake.abort();
    await allow(graceMs, this.#draining ?? Promise.resolve());
    this.#closed.abort();
    this.#wake.abort();
    return this.#pending.size;
  }

  *waitingSince(): Iterable<number> {
    for (const { since } of this.#pending) yield since;
  }

  async #drain(): Promise<void> {
    while (this.#pending.size > 0 && !this.#closed.signal.aborted) {
      const accepted = await this.#publish([...this.#pending].slice(0, this.#publisher.batchSize));
      this.#failures = accepted > 0 ? 0 : this.#failures + 1;
      if (this.stalled && !this.#closed.signal.aborted) {
        this.#wake = new AbortController();
        await pause(backoffMs(this.#failures, MAX_BACKOFF_MS), this.#wake.signal);
      }
    }
    this.#draining = undefined;
  }

  async #publish(batch: readonly Pending[]): Promise<number> {
    const events = batch.map(({ event }) => event);
    const refusals = await this.#publisher
      .publish(events, this.#closed.signal)
      .catch((error: unknown) => batch.map(() => messageOf(error)));

    for (const [index, pending] of batch.entries()) {
      const needed = this.#pending.delete(pending);
      if (refusals[index] === undefined) {
        this.#published.inc({ slice: pending.event["detail-type"] });
        pending.accepted();
      } else if (needed) {
        // To the back, so that an entry which always fails holds up no other.
        this.#pending.add(pending);
      }
    }

    const reasons = refusals.filter((refusal) => refusal !== undefined);
    if (reasons.length > 0) {
      this.#refused.inc(reasons.length);
      this.#telemetry.log("warn", "events stay pending", { reason: reasons[0], pending: this.#pending.size });
    }
    return batch.length - reasons.length;
  }
}
