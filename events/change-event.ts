import * as z from "zod";
import { observationSchema, workspaceObservationSchema } from "./record.ts";
import { type Scope, scopeSchema } from "./scope.ts";

export const EVENT_SOURCE = "fleet-status";

const causeSchema = z.object({
  /** For people who read logs; no function acts on it. docs/reference.md lists the values. */
  reason: z.string().max(64),
  kind: z.string().max(63).optional(),
  namespace: z.string().max(63).optional(),
  name: z.string().max(253).optional(),
  resourceVersion: z.string().max(64).optional(),
});

/** Events wait in queues across upgrades, so every later release must keep reading version 1. */
export const changeEventSchema = z.object({
  source: z.literal(EVENT_SOURCE),
  "detail-type": z.string(),
  detail: z.object({
    version: z.literal(1, "this release reads event version 1 only"),
    scope: scopeSchema,
    cause: causeSchema,
    /** By resource, the last version that the forwarder saw: any read at least that new includes the change. */
    notOlderThan: z.record(z.string(), z.string().regex(/^\d{1,20}$/)).optional(),
    /** For `rollout-record`, the sources that have drifted. A malformed list is ignored. */
    observed: z.array(observationSchema).optional().catch(undefined),
    workspace: workspaceObservationSchema.optional().catch(undefined),
  }),
});

export type Cause = z.infer<typeof causeSchema>;
export type ChangeEvent = z.infer<typeof changeEventSchema>;
/** What the forwarder knows, and a function cannot read. */
export type Seen = Pick<ChangeEvent["detail"], "notOlderThan" | "observed" | "workspace">;
export type SeenVersions = NonNullable<ChangeEvent["detail"]["notOlderThan"]>;

export function changeEvent(slice: string, scope: Scope, cause: Cause, seen?: Seen): ChangeEvent {
  return { source: EVENT_SOURCE, "detail-type": slice, detail: { version: 1, scope, cause, ...seen } };
}
