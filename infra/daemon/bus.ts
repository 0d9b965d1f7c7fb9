import type { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import type { ChangeEvent } from "../../events/change-event.ts";
import { codeOf, messageOf, Problem } from "../../functions/lib/errors.ts";
import { ACCESS_DENIED, awsErrorName, EventBus, NO_SUCH_BUS } from "../../functions/lib/event-bus.ts";
import type { Log } from "../../functions/lib/reconcile/result-log.ts";
import { pause, withDeadline } from "../../functions/lib/timing.ts";
import type { Publisher } from "./engine/publisher.ts";

/** A request that was cut off may have been accepted, so the deadline grows to what a slow bus needs. */
const DEADLINE_SECONDS = { min: 5, max: 60 };
const CHECK_EVERY_MS = 60_000;

class MissingBus extends Problem {}

function causeOf(error: unknown): string {
  return awsErrorName(error) ?? codeOf(error) ?? messageOf(error).split("\n")[0] ?? "";
}

export class EventBridgePublisher implements Publisher {
  readonly batchSize = 10;
  readonly #bus: EventBus;
  #missing: MissingBus | undefined;
  #createdAt: number | undefined;
  #deadlineSeconds = DEADLINE_SECONDS.min;

  constructor(bus: string, client?: EventBridgeClient) {
    this.#bus = new EventBus(bus, client);
  }

  async publish(events: readonly ChangeEvent[], signal: AbortSignal): Promise<(string | undefined)[]> {
    if (this.#missing) throw this.#missing;
    const entries = events.map(({ source, "detail-type": type, detail }) => ({ source, type, detail }));
    return this.#timed(signal, (attempt) => this.#bus.put(entries, attempt)).catch((error: unknown) => {
      const cause = causeOf(error);
      const remedy = cause === ACCESS_DENIED ? "; check --bus, and allow events:PutEvents on it" : "";
      throw new Problem(`cannot publish to the bus "${this.#bus.name}" (${cause})${remedy}`);
    });
  }

  /** Throws if the bus is missing or out of reach. Returns whether it was away, or made anew, since the last check. */
  async checkBus(signal: AbortSignal): Promise<boolean> {
    try {
      const createdAt = (await this.#timed(signal, (attempt) => this.#bus.check(attempt))) ?? this.#createdAt;
      const wasAway = this.#missing !== undefined || this.#createdAt !== createdAt;
      this.#missing = undefined;
      this.#createdAt = createdAt;
      return wasAway;
    } catch (error) {
      const cause = causeOf(error);
      if (cause !== NO_SUCH_BUS) {
        throw new Problem(`cannot check the bus "${this.#bus.name}" (${cause}); check AWS_REGION and the credentials`);
      }
      this.#missing = new MissingBus(
        `the bus "${this.#bus.name}" does not exist; deploy the stack, or check --bus and AWS_REGION`,
      );
      throw this.#missing;
    }
  }

  /** AWS accepts and discards events for a missing bus, so its return calls for a sweep. */
  async keepChecking(log: Log, onRestored: () => void, signal: AbortSignal, everyMs = CHECK_EVERY_MS): Promise<void> {
    for (await pause(everyMs, signal); !signal.aborted; await pause(everyMs, signal)) {
      try {
        if (await this.checkBus(signal)) onRestored();
      } catch (error) {
        log(error instanceof MissingBus ? "error" : "warn", "bus check failed", { reason: messageOf(error) });
      }
    }
  }

  /** Unlike the SDK's deadline, ours also covers finding credentials and reading the body. */
  async #timed<T>(signal: AbortSignal, request: (attempt: AbortSignal) => Promise<T>): Promise<T> {
    const startedAt = performance.now();
    const needed = (): number =>
      Math.min(Math.round((3 * (performance.now() - startedAt)) / 1000), DEADLINE_SECONDS.max);
    try {
      const answer = await withDeadline(this.#deadlineSeconds * 1000, signal, request);
      this.#deadlineSeconds = Math.max(needed(), DEADLINE_SECONDS.min);
      return answer;
    } catch (error) {
      // A quick refusal does not show that the bus has become quick.
      this.#deadlineSeconds = Math.max(needed(), this.#deadlineSeconds);
      throw error;
    }
  }
}
