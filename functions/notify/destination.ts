import { type AnyTransition, isRolloutEvent, type Transition, type TransitionType } from "../../events/record.ts";
import type { NonEmpty } from "../lib/collections.ts";
import { Problem } from "../lib/errors.ts";
import type { Repository } from "../lib/fleet/repository.ts";
import type { Source } from "../lib/fleet/source.ts";
import type { Labels } from "../lib/kube/fields.ts";

/** One transition of one record, with what a destination needs to tell of it. */
export interface Notice<T extends AnyTransition = AnyTransition> {
  /** The same each time that it is sent. */
  readonly id: string;
  readonly transition: T;
  /** The record's other transitions, oldest first. */
  readonly earlier: readonly T[];
  readonly later: readonly T[];
  /** Undefined for a workspace, and once the source has been deleted. */
  readonly source: Source | undefined;
  /** The source's, also after that if its record has them. */
  readonly labels: Labels | undefined;
}

export type RolloutNotice = Notice<Transition>;

/** The notice among those about revisions only. Undefined if it is about an incident instead. */
export function aboutRollout({ transition, earlier, later, ...rest }: Notice): RolloutNotice | undefined {
  if (!isRolloutEvent(transition)) return undefined;
  return { ...rest, transition, earlier: earlier.filter(isRolloutEvent), later: later.filter(isRolloutEvent) };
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
  /** Only for commit statuses. */
  readonly repositories?: Repositories;
}

/** The repositories that a destination lists. */
export interface Repositories {
  /** Such as `github.com/acme/*`, each with a test of whether it covers a repository. */
  readonly patterns: readonly { readonly text: string; covers(repository: Repository): boolean }[];
  /** Resolves if the credential may write the repository's statuses, and writes none. */
  checkWrite(repository: Repository, signal: AbortSignal): Promise<void>;
}

/** A provider, with the name and the filters that the file gives it. */
export interface Destination extends Omit<Provider, "events" | "wants"> {
  readonly name: string;
  readonly type: string;
  readonly workspaces: readonly string[] | undefined;
  /** Whether its `workspaces` and `selector` take a source. Without labels, no selector does. */
  selects(namespace: string, labels: Labels | undefined): boolean;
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
