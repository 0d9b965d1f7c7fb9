import { type BackfillRequest, backfillRequestSchema } from "../../../events/backfill-request.ts";
import { type ChangeEvent, changeEventSchema } from "../../../events/change-event.ts";
import { Problem, parseOrRefuse } from "../errors.ts";
import { isObject } from "../json.ts";

export type Invocation =
  | { readonly type: "event"; readonly detail: ChangeEvent["detail"] }
  | { readonly type: "backfill"; readonly request: BackfillRequest };

export function parseInvocation(slice: string, payload: unknown): Invocation {
  if (!(isObject(payload) && "detail" in payload)) {
    const subject = "refused the payload, which may hold namespace, name and dryRun";
    return { type: "backfill", request: parseOrRefuse(backfillRequestSchema, payload, subject) };
  }
  const event = parseOrRefuse(changeEventSchema, payload, "refused the event");
  if (event["detail-type"] !== slice) throw new Problem(`refused the event: its detail-type is not ${slice}`);
  return { type: "event", detail: event.detail };
}
