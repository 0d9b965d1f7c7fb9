import { DescribeEventBusCommand, EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import type { ChangeEvent } from "../../events/change-event.ts";
import { codeOf, messageOf, Problem } from "../../functions/lib/errors.ts";
import { throughProxy } from "../../functions/lib/kube/proxy/aws.ts";
import type { Log } from "../../functions/lib/reconcile/result-log.ts";
import { allow, pause } from "../../functions/lib/timing.ts";
import type { Publisher } from "./engine/publisher.ts";

/** A request that was cut off may have been accepted, so the deadline grows to what a slow bus needs. */
const DEADLINE_MS = { min: 5000, max: 60_000 };
const CHECK_EVERY_MS = 60_000;

class MissingBus extends Problem {}

/** A service's message can quote the signed request, session token included, so only its error's name is kept. */
function awsCause(error: unknown): string {
  const { name, $fault } = error as { name?: string; $fault?: string };
  return $fault && name ? name : (codeOf(error) ?? messageOf(error).split("\n")[0] ?? "");
}

export class EventBridgePublisher implements Publisher {
  readonly batchSize = 10;
  readonly #bus: string;
  readonly #client: EventBridgeClient;
  #missing: MissingBus | undefined;
  #createdAt: number | undefined;
  #deadlineMs = DEADLINE_MS.min;

  // One attempt: the outbox retries, and unlike the SDK it can merge and reorder while it waits.
  constructor(bus: string, client = new EventBridgeClient({ ...throughProxy(), maxAttempts: 1 })) {
    this.#bus = bus;
    this.#client = client;
  }

  async publish(events: readonly ChangeEvent[], signal: AbortSignal): Promise<(string | undefined)[]> {
    if (this.#missing) throw this.#missing;
    const command = new PutEventsCommand({
      Entries: events.map((event) => ({
        EventBusName: this.#bus,
        Source: event.source,
        DetailType: event["detail-type"],
        Detail: JSON.stringify(event.detail),
      })),
    });
    const { Entries = [] } = await this.#withDeadline(signal, (abortSignal) =>
      this.#client.send(command, { abortSignal }),
    ).catch((error: unknown) => {
      throw new Problem(`cannot publish to the bus "${this.#bus}" (${awsCause(error)})`);
    });
    return events.map(
      (_, index) => Entries[index]?.ErrorCode ?? (Entries[index]?.EventId ? undefined : "no result for the entry"),
    );
  }

  /** Throws unless the bus exists. Returns whether it was away, or made anew, since the last check. */
  async checkBus(signal: AbortSignal): Promise<boolean> {
    try {
      const command = new DescribeEventBusCommand({ Name: this.#bus });
      const { CreationTime } = await this.#withDeadline(signal, (abortSignal) =>
        this.#client.send(command, { abortSignal }),
      );
      const wasAway = this.#missing !== undefined || this.#createdAt !== CreationTime?.getTime();
      this.#missing = undefined;
      this.#createdAt = CreationTime?.getTime();
      return wasAway;
    } catch (error) {
      const cause = awsCause(error);
      if (cause !== "ResourceNotFoundException") {
        throw new Problem(
          `cannot check the bus "${this.#bus}" (${cause}); check AWS_REGION, the credentials and events:DescribeEventBus`,
        );
      }
      this.#missing = new MissingBus(
        `the bus "${this.#bus}" does not exist; deploy the stack, or check --bus and AWS_REGION`,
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
  async #withDeadline<T>(signal: AbortSignal, request: (abortSignal: AbortSignal) => Promise<T>): Promise<T> {
    const [attempt, startedAt, deadlineMs] = [new AbortController(), performance.now(), this.#deadlineMs];
    const abort = (): void => attempt.abort();
    signal.addEventListener("abort", abort);
    try {
      const answer = await allow(deadlineMs, request(attempt.signal));
      this.#deadlineMs = Math.min(Math.max(3 * (performance.now() - startedAt), DEADLINE_MS.min), DEADLINE_MS.max);
      if (answer === undefined) throw new Error(`no answer in ${Math.round(deadlineMs / 1000)} s`);
      return answer;
    } finally {
      signal.removeEventListener("abort", abort);
      abort();
    }
  }
}
