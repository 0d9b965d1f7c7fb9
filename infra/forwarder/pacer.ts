import { Brake, type OwnedChange } from "./brake.ts";
import type { Backlog } from "./telemetry.ts";

/** However busy others are with a scope, we look at it after this long. */
const MAX_WAIT_FOR_OTHERS_MS = 60_000;
const FORGET_AFTER_MS = 20 * 60_000;

export interface PacedChange<Item> {
  /** Changes with one key are paced together, and the latest item stands for them all. */
  readonly key: string;
  readonly item: Item;
  readonly inputs: number;
  /** Wait until no change has come for this long, instead of announcing the first at once. */
  readonly quietMs?: number | undefined;
  /** Absent when an input changed. */
  readonly owned?: OwnedChange | undefined;
}

export interface PacerListener<Item> {
  announce(item: Item): void;
  merged(item: Item): void;
  contested(item: Item, contested: boolean): void;
}

interface Pace<Item> {
  latest: PacedChange<Item>;
  changedAt: number;
  announcedAt: number;
  /** When anyone last wrote owned fields. */
  writtenAt: number;
  waitingSince?: number | undefined;
  gapMs: number;
  timer?: NodeJS.Timeout;
  readonly brake: Brake;
}

/** A pass costs us, the server and Fleet in proportion to the scope's inputs, so the gap follows their number. */
function nextGapMs(gapMs: number, inputs: number): number {
  const ceiling = Math.min(Math.max(3 * inputs, 3000), 60_000);
  return Math.min(Math.max(2 * gapMs, 10 * inputs, 50), ceiling);
}

/** Decides when each scope is announced. It delays and merges changes, and never drops one. */
export class Pacer<Item> implements Backlog {
  readonly #listener: PacerListener<Item>;
  readonly #paces = new Map<string, Pace<Item>>();

  constructor(listener: PacerListener<Item>) {
    this.#listener = listener;
  }

  note(change: PacedChange<Item>): void {
    const now = performance.now();
    const pace = this.#paces.get(change.key) ?? {
      latest: change,
      changedAt: now,
      announcedAt: Number.NEGATIVE_INFINITY,
      writtenAt: Number.NEGATIVE_INFINITY,
      gapMs: 0,
      brake: new Brake(),
    };
    this.#paces.set(change.key, pace);

    if (pace.waitingSince !== undefined) this.#listener.merged(change.item);
    else if (now >= pace.announcedAt + pace.gapMs) pace.gapMs = 0;
    pace.waitingSince ??= now;
    pace.latest = change;
    pace.changedAt = now;
    if (change.owned !== undefined) pace.writtenAt = now;

    const wasContested = pace.brake.contested;
    if (change.owned === undefined) pace.brake.release();
    else pace.brake.ownedChanged(change.owned);
    if (pace.brake.contested !== wasContested) this.#listener.contested(change.item, pace.brake.contested);

    const waitMs = this.#dueAt(pace, pace.waitingSince) - now;
    if (waitMs <= 0) this.#announce(pace);
    else this.#after(pace, waitMs, () => this.#announce(pace));
  }

  /** Announces all that waits, and forgets everything. */
  flush(): void {
    for (const pace of this.#paces.values()) {
      clearTimeout(pace.timer);
      if (pace.waitingSince !== undefined) this.#listener.announce(pace.latest.item);
    }
    this.#paces.clear();
  }

  *waitingSince(): Iterable<number> {
    for (const { waitingSince } of this.#paces.values()) if (waitingSince !== undefined) yield waitingSince;
  }

  /** A write restarts the gap: ours, so that writes are a gap apart; Fleet's, so that we keep out of its way. */
  #dueAt({ latest, changedAt, announcedAt, writtenAt, gapMs, brake }: Pace<Item>, waitingSince: number): number {
    const paced = latest.quietMs === undefined ? Math.max(announcedAt, writtenAt) + gapMs : changedAt + latest.quietMs;
    return Math.max(Math.min(paced, waitingSince + MAX_WAIT_FOR_OTHERS_MS), announcedAt + brake.gapMs);
  }

  #announce(pace: Pace<Item>): void {
    pace.waitingSince = undefined;
    pace.announcedAt = performance.now();
    pace.gapMs = nextGapMs(pace.gapMs, pace.latest.inputs);
    pace.brake.announced();
    this.#after(pace, FORGET_AFTER_MS, () => this.#forget(pace));
    this.#listener.announce(pace.latest.item);
  }

  #forget({ latest, brake }: Pace<Item>): void {
    this.#paces.delete(latest.key);
    if (brake.contested) this.#listener.contested(latest.item, false);
  }

  #after(pace: Pace<Item>, ms: number, action: () => void): void {
    clearTimeout(pace.timer);
    pace.timer = setTimeout(action, ms);
  }
}
