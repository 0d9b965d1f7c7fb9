import type { Transition, TransitionType } from "../../events/record.ts";
import type { NonEmpty } from "../lib/collections.ts";
import { Problem } from "../lib/errors.ts";
import type { Repository } from "../lib/fleet/repository.ts";
import type { Source } from "../lib/fleet/source.ts";

/** One transition of one source, with what a destination needs to tell of it. */
export interface Notice {
  /** The same each time that it is sent. */
  readonly id: string;
  readonly transition: Transition;
  /** The record's other transitions, oldest first. */
  readonly earlier: readonly Transition[];
  readonly later: readonly Transition[];
  /** Undefined once it has been deleted. */
  readonly source: Source | undefined;
}

export interface Commit {
  readonly repository: Repository;
  readonly sha: string;
}

/** What one type of destination does. Its methods throw `Undelivered`, and hold its secrets in their closure. */
export interface Provider {
  /** The transitions that it is told unless the file says otherwise. */
  readonly events: readonly TransitionType[];
  /** Whether it has anything to say about a transition, given what came before and after. By default it has. */
  wants?(notice: Notice): boolean;
  /** One request at a time, `gapMs` apart, after a first `burst`. Without it, several go at once. */
  readonly pace?: { readonly gapMs: number; readonly burst: number };
  /** The first wait when it throttles us and does not say for how long. By default that is a second. */
  readonly throttledMs?: number;
  /** A notice waits this long, and goes in one message with all that have its key. */
  readonly grouping?: { readonly waitMs: number; keyOf(notice: Notice): string };
  /** Sends one message. Only a provider with `grouping` is given more than one notice. */
  send(notices: NonEmpty<Notice>, signal: AbortSignal): Promise<void>;
  /** Sends something harmless, and returns what the service answered. */
  test(signal: AbortSignal, commit?: Commit): Promise<string>;
}

/** A provider, with the name and the filters that the file gives it. */
export interface Destination extends Omit<Provider, "events" | "wants"> {
  readonly name: string;
  readonly type: string;
  wants(notice: Notice): boolean;
  /** Signs a text, so that whoever may edit a record cannot speak for the destination. */
  seal(text: string): string;
}

export const OUTCOMES = ["sent", "failed", "dropped"] as const;

/** Counts what became of some transitions. */
export type Count = (destination: string, outcome: (typeof OUTCOMES)[number], transitions: number) => void;

export type Obstacle =
  /** The service is down or refuses us, so all of its messages wait. */
  | "unavailable"
  /** It asks us to slow down. */
  | "throttled"
  /** It takes none of this source's messages until someone changes a setting, and may take others. */
  | "forbidden"
  /** It finds fault with this message, and may take the next. */
  | "refused";

/** Its message is in our own words: it has no address, and nothing that the service said. */
export class Undelivered extends Problem {
  readonly obstacle: Obstacle;
  /** How long the service asks us to wait. */
  readonly retryAfterMs: number | undefined;

  constructor(obstacle: Obstacle, message: string, retryAfterMs?: number) {
    super(message);
    this.obstacle = obstacle;
    this.retryAfterMs = retryAfterMs;
  }
}
