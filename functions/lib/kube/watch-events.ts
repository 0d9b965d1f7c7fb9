import * as z from "zod";
import { parseOrRefuse } from "../errors.ts";
import { valueAt } from "../json.ts";
import { apiError } from "./api-error.ts";
import { parseJson } from "./requests.ts";

const eventSchema = z.object({
  type: z.enum(["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]),
  object: z.unknown(),
});

export interface WatchEvent {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: unknown;
  readonly resourceVersion: string;
}

/** Reads one event from each line, and throws the error that the server puts in the stream. */
export async function* watchEvents(action: string, body: AsyncIterable<string>): AsyncIterable<WatchEvent> {
  let partial = "";
  for await (const chunk of body) {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      const { type, object } = parseOrRefuse(eventSchema, parseJson(action, line), `cannot ${action}`);
      if (type === "ERROR") {
        throw apiError(action, Number(valueAt(object, ["code"])), String(valueAt(object, ["message"])));
      }
      yield { type, object, resourceVersion: String(valueAt(object, ["metadata", "resourceVersion"])) };
    }
  }
}
