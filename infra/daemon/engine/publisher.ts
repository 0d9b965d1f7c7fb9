import type { ChangeEvent } from "../../../events/change-event.ts";

/** Where events go. */
export interface Publisher {
  readonly batchSize: number;
  /** For each event in order, why it was not accepted, or undefined if it was. A rejection refuses them all. */
  publish(events: readonly ChangeEvent[], signal: AbortSignal): Promise<(string | undefined)[]>;
}
