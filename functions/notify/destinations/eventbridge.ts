import * as z from "zod";
import { NOTIFICATION_SOURCE } from "../../../events/notification.ts";
import { TRANSITION_TYPES } from "../../../events/record.ts";
import { ACCESS_DENIED, awsErrorName, BUS_NAME_OR_ARN, EventBus, NO_SUCH_BUS } from "../../lib/event-bus.ts";
import { type CloudEvent, notificationOf, testEvent } from "../cloud-event.ts";
import { type Provider, Undelivered } from "../destination.ts";
import { common, trimmed } from "../fields.ts";

const REMEDIES = new Map([
  [NO_SUCH_BUS, "the bus does not exist"],
  [ACCESS_DENIED, "allow events:PutEvents on the bus, and in its own policy too if it is another account's"],
  ["CredentialsProviderError", "there are no AWS credentials"],
]);

function refusal(name: string): Undelivered {
  const remedy = REMEDIES.get(name);
  const obstacle = name === "ThrottlingException" ? "throttled" : "unavailable";
  return new Undelivered(obstacle, `it answered ${name}${remedy ? `; ${remedy}` : ""}`);
}

/** The webhook's CloudEvent, as the `detail` of an event whose `detail-type` is the CloudEvent's type. */
export const eventbridge = z
  .strictObject({
    ...common,
    type: z.literal("eventbridge"),
    bus: trimmed.regex(BUS_NAME_OR_ARN, "not a bus's name or ARN"),
  })
  .transform((keys) => {
    const bus = new EventBus(keys.bus);
    const put = async (event: CloudEvent, signal: AbortSignal): Promise<string> => {
      try {
        await bus.check(signal);
        const [failure] = await bus.put([{ source: NOTIFICATION_SOURCE, type: event.type, detail: event }], signal);
        if (failure === undefined) return "the bus accepted the event";
        throw refusal(failure);
      } catch (error) {
        if (!(error instanceof Error) || error instanceof Undelivered) throw error;
        if (error.message === "Region is missing") {
          throw new Undelivered("unavailable", "there is no region; set AWS_REGION, or give the bus's ARN");
        }
        const name = awsErrorName(error) ?? (REMEDIES.has(error.name) ? error.name : undefined);
        throw name ? refusal(name) : error;
      }
    };
    const provider: Provider = {
      events: TRANSITION_TYPES,
      // Two requests for each event stay far within the smallest region's quotas.
      pace: { gapMs: 25, burst: 40 },
      send: async ([notice], signal) => void (await put(notificationOf(notice), signal)),
      test: (signal) => put(testEvent(), signal),
    };
    return { ...keys, provider };
  });
