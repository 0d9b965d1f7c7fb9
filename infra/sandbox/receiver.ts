import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { type Notification, notificationSchema } from "../../events/notification.ts";
import { until } from "./until.ts";

export interface Receiver {
  /** Its entry for the file of destinations. */
  readonly destination: { name: string; type: "webhook"; url: string; secret: string };
  /** The events whose signature was right, as they arrived. Test messages are left out. */
  readonly received: readonly (Notification & { readonly receivedAt: number })[];
  /** Waits for an event, which may have arrived already. */
  heard(matches: (event: Notification) => boolean): Promise<Receiver["received"][number]>;
  close(): void;
}

/** A webhook's receiver on loopback, as a user would write one. `receivedAt` is by `performance.now()`. */
export async function startReceiver(name = "hook"): Promise<Receiver> {
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  const received: Receiver["received"][number][] = [];
  const server = createServer(async (request, response) => {
    try {
      const event = new Webhook(secret).verify(await text(request), request.headers as Record<string, string>);
      const { data } = notificationSchema.safeParse(event);
      if (data) received.push({ ...data, receivedAt: performance.now() });
      response.writeHead(204).end();
    } catch {
      response.writeHead(401).end();
    }
  }).unref();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return {
    destination: { name, type: "webhook", url, secret },
    received,
    heard: (matches) => until("a notification", () => received.find(matches)),
    close: () => void server.close(),
  };
}
