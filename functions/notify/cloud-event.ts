import { randomUUID } from "node:crypto";
import { NOTIFICATION_SOURCE, type Notification } from "../../events/notification.ts";
import { type Transition, WORKSPACE } from "../../events/record.ts";
import type { Notice } from "./destination.ts";
import { TEST_STATUS } from "./wording.ts";

export type CloudEvent = Omit<Notification, "type"> & { readonly type: string };

export function notificationOf({ id, transition }: Pick<Notice, "id" | "transition">): Notification {
  const { type, at, sequence, status, incident } = transition;
  const rollout: Partial<Transition> = status.kind === WORKSPACE ? {} : (transition as Transition);
  const path = rollout.status ? `/${status.kind.toLowerCase()}s/${status.name}` : "";
  return {
    specversion: "1.0",
    id,
    source: `/namespaces/${status.namespace}${path}`,
    type: `${NOTIFICATION_SOURCE}.${type}`,
    subject: rollout.status?.revision || undefined,
    time: at,
    datacontenttype: "application/json",
    sequence: String(sequence).padStart(10, "0"),
    rollback: rollout.rollback === true,
    unchanged: rollout.unchanged === true,
    data: { ...status, ...(incident && { incident }) } as Notification["data"],
  };
}

/** It has the shape of a real one, and a type that is no rollout's, so that it promotes nothing. */
export function testEvent(): CloudEvent {
  const transition = { sequence: 1, type: "started", at: new Date().toISOString(), status: TEST_STATUS } as const;
  return { ...notificationOf({ id: randomUUID(), transition }), source: "/test", type: "fleet-status.test" };
}
