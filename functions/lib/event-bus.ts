import { DescribeEventBusCommand, EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import { throughProxy } from "./kube/proxy/aws.ts";

export const BUS_NAME_OR_ARN = /^(?:arn:aws[\w-]*:events:(?<region>[\w-]+):\d{12}:event-bus\/)?[\w./-]{1,256}$/;

export const ACCESS_DENIED = "AccessDeniedException";
export const NO_SUCH_BUS = "ResourceNotFoundException";

export interface BusEvent {
  readonly source: string;
  readonly type: string;
  readonly detail: unknown;
}

/** The name of the error, if AWS answered with one. Its message can quote the signed request, session token included. */
export function awsErrorName(error: unknown): string | undefined {
  return error instanceof Error && "$fault" in error ? error.name.replace(/\W.*/s, "") : undefined;
}

/** One EventBridge bus. An ARN gives its region too. */
export class EventBus {
  readonly name: string;
  readonly #client: EventBridgeClient;

  constructor(name: string, client?: EventBridgeClient) {
    const region = BUS_NAME_OR_ARN.exec(name)?.groups?.region;
    this.name = name;
    // One attempt: the callers retry, and know what is still worth sending.
    this.#client = client ?? new EventBridgeClient({ ...throughProxy(), maxAttempts: 1, ...(region && { region }) });
  }

  /**
   * Fails with `NO_SUCH_BUS` for a missing bus, whose events AWS would accept and discard. Returns when the bus was
   * made, or undefined if we may not ask: a bus in another account usually grants `events:PutEvents` alone.
   */
  async check(abortSignal: AbortSignal): Promise<number | undefined> {
    try {
      const { CreationTime } = await this.#client.send(new DescribeEventBusCommand({ Name: this.name }), {
        abortSignal,
      });
      return CreationTime?.getTime();
    } catch (error) {
      if (awsErrorName(error) === ACCESS_DENIED) return undefined;
      throw error;
    }
  }

  /** For each event in order, why it was not accepted, or undefined if it was. */
  async put(events: readonly BusEvent[], abortSignal: AbortSignal): Promise<(string | undefined)[]> {
    const command = new PutEventsCommand({
      Entries: events.map(({ source, type, detail }) => ({
        EventBusName: this.name,
        Source: source,
        DetailType: type,
        Detail: JSON.stringify(detail),
      })),
    });
    const { Entries = [] } = await this.#client.send(command, { abortSignal });
    return events.map(
      (_, index) =>
        Entries[index]?.ErrorCode?.replace(/\W.*/s, "") ??
        (Entries[index]?.EventId ? undefined : "nothing for the event"),
    );
  }
}
