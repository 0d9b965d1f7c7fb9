import { randomUUID } from "node:crypto";
import { NOTIFICATION_SOURCE, type Notification } from "../../events/notification.ts";
import type { Notice } from "./destination.ts";

export type CloudEvent = Pick<Notification, "specversion" | "id" | "source" | "time"> & { readonly type: string };

export function notificationOf({ id, transition }: Notice): Notification {
  const { type, at, sequence, status } = transition;
  return {
    specversion: "1.0",
    id,
    source: `/namespaces/${status.namespace}/${status.kind.toLowerCase()}s/${status.name}`,
    type: `${NOTIFICATION_SOURCE}.${type}`,
    subject: status.revision || undefined,
    time: at,
    datacontenttype: "application/json",
    sequence: String(sequence).padStart(10, "0"),
    rollback: transition.rollback === true,
    unchanged: transition.unchanged === true,
    data: status,
  };
}

/** Its type is no rollout's, so that it promotes nothing. */
export function testEvent(): CloudEvent {
  const time = new Date().toISOString();
  return { specversion: "1.0", id: randomUUID(), source: "/test", type: "fleet-status.test", time };
}
