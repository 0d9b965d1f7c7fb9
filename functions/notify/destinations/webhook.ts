import { createHmac } from "node:crypto";
import * as z from "zod";
import { TRANSITION_TYPES } from "../../../events/record.ts";
import { type CloudEvent, notificationOf, testEvent } from "../cloud-event.ts";
import { type Provider, Undelivered } from "../destination.ts";
import { address, common, oneOrMore, trimmed } from "../fields.ts";
import { accepted, exchange, statusText } from "../http.ts";

/** 410 asks a sender to stop. What is owed is kept for when the operator has given another address. */
const GONE_MS = 10 * 60_000;

const key = trimmed
  .regex(/^whsec_[A-Za-z\d+/]{16,}={0,2}$/, "give whsec_ and a key in base64, as from `openssl rand -base64 32`")
  .transform((text) => Buffer.from(text.slice("whsec_".length), "base64"));

/** A structured CloudEvent, signed as Standard Webhooks has it: with each secret, so that one can be rotated. */
export const webhook = z
  .strictObject({ ...common, type: z.literal("webhook"), url: address, secret: oneOrMore(key) })
  .transform((keys) => {
    const post = async (event: CloudEvent, signal: AbortSignal): Promise<string> => {
      const body = JSON.stringify(event);
      const timestamp = String(Math.floor(Date.now() / 1000));
      const sign = (key: Buffer): string =>
        `v1,${createHmac("sha256", key).update(`${event.id}.${timestamp}.${body}`).digest("base64")}`;
      const headers = {
        "content-type": "application/cloudevents+json",
        "webhook-id": event.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": keys.secret.map(sign).join(" "),
      };
      const answer = await exchange({ url: keys.url, headers, body }, signal);
      if (answer.status !== 410) return statusText(accepted(answer));
      throw new Undelivered("unavailable", "it answered 410 Gone; give another address, or remove it", GONE_MS);
    };
    const provider: Provider = {
      events: TRANSITION_TYPES,
      send: async ([notice], signal) => void (await post(notificationOf(notice), signal)),
      test: (signal) => post(testEvent(), signal),
    };
    return { ...keys, provider };
  });
