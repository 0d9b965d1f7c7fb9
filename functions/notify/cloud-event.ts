import { randomUUID } from "node:crypto";
import { NOTIFICATION_SOURCE, type Notification } from "../../events/notification.ts";
import type { Notice } from "./destination.ts";
import { TEST_STATUS } from "./wording.ts";

export type CloudEvent = Omit<Notification, "type"> & { readonly type: string };

export function notificationOf({ id, transition }: Pick<Notice, "id" | "transition">): Notification {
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

/** It has the shape of a real one, and a type that is no rollout's, so that it promotes nothing. */
export function testEvent(): CloudEvent {
  const transition = { sequence: 1, type: "started", at: new Date().toISOString(), status: TEST_STATUS } as const;
  return { ...notificationOf({ id: randomUUID(), transition }), source: "/test", type: "fleet-status.test" };
}
