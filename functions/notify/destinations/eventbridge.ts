import { DescribeEventBusCommand, EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import * as z from "zod";
import { NOTIFICATION_SOURCE } from "../../../events/notification.ts";
import { TRANSITION_TYPES } from "../../../events/record.ts";
import { throughProxy } from "../../lib/kube/proxy/aws.ts";
import { type CloudEvent, notificationOf, testEvent } from "../cloud-event.ts";
import { type Provider, Undelivered } from "../destination.ts";
import { common, trimmed } from "../fields.ts";

const BUS = /^(?:arn:aws[\w-]*:events:(?<region>[\w-]+):\d{12}:event-bus\/)?[\w./-]{1,256}$/;

const REMEDIES = new Map([
  ["ResourceNotFoundException", "the bus does not exist"],
  ["AccessDeniedException", "allow events:PutEvents and events:DescribeEventBus on the bus"],
  ["CredentialsProviderError", "there are no AWS credentials"],
]);

/** A service's message can quote the signed request, so only the name of its error is kept. */
function refusal(name: string): Undelivered {
  const remedy = REMEDIES.get(name);
  const obstacle = name === "ThrottlingException" ? "throttled" : "unavailable";
  return new Undelivered(obstacle, `it answered ${name.replace(/\W.*/s, "")}${remedy ? `; ${remedy}` : ""}`);
}

/** The webhook's CloudEvent, as the `detail` of an event whose `detail-type` is the CloudEvent's type. */
export const eventbridge = z
  .strictObject({ ...common, type: z.literal("eventbridge"), bus: trimmed.regex(BUS, "not a bus's name or ARN") })
  .transform((keys) => {
    const region = BUS.exec(keys.bus)?.groups?.region;
    // One attempt: the SDK's own retries would not know of the claim's expiry.
    const client = new EventBridgeClient({ ...throughProxy(), maxAttempts: 1, ...(region && { region }) });
    const put = async (event: CloudEvent, abortSignal: AbortSignal): Promise<string> => {
      const entry = { Source: NOTIFICATION_SOURCE, DetailType: event.type, Detail: JSON.stringify(event) };
      try {
        // AWS accepts an event for a bus that does not exist, and discards it.
        await client.send(new DescribeEventBusCommand({ Name: keys.bus }), { abortSignal });
        const command = new PutEventsCommand({ Entries: [{ ...entry, EventBusName: keys.bus }] });
        const [result] = (await client.send(command, { abortSignal })).Entries ?? [];
        if (result?.EventId && !result.ErrorCode) return "the bus accepted the event";
        throw refusal(result?.ErrorCode ?? "nothing");
      } catch (error) {
        if (!(error instanceof Error) || error instanceof Undelivered) throw error;
        if (error.message === "Region is missing") {
          throw new Undelivered("unavailable", "there is no region; set AWS_REGION, or give the bus's ARN");
        }
        throw "$fault" in error || REMEDIES.has(error.name) ? refusal(error.name) : error;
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
