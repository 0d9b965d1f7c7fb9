import pMap from "p-map";
import type { Memory } from "../../../events/memory.ts";
import { scopeKey } from "../../../events/scope.ts";
import { messageOf, Problem } from "../../../functions/lib/errors.ts";
import { confirm, hasChildren } from "../../../functions/lib/evidence/confirm.ts";
import type { HealthReader } from "../../../functions/lib/evidence/reader.ts";
import { BUNDLE_DEPLOYMENT } from "../../../functions/lib/fleet/kinds.ts";
import { type Criteria, type Judgement, judge, recorded } from "../../../functions/lib/judge/judge.ts";
import { denialOf, type Subject, type Tables } from "../../../functions/lib/judge/subject.ts";
import { SiteTooLarge } from "../../../functions/lib/store/capacity.ts";
import { pause } from "../../../functions/lib/timing.ts";
import { Tracker } from "../../follow/tracker.ts";
import { refuseBlindChoice, refuseWithoutRecord, Unanswerable } from "../judging.ts";
import type { Answer, Gate } from "./gate.ts";
import { type Outcome, outcomeOf } from "./outcome.ts";
import { type Watched, watchRollouts } from "./watches.ts";

/** A gate's own deadlines pass without any event. */
const TICK_MS = 500;
/** Reads that stand in for a lost watch take no more than this share of the time. */
const READING_SHARE = 0.2;
const PARALLEL_SOURCES = { concurrency: 8 };
/** A server that is starting can answer 404 for what it has. */
const GONE_FOR_MS = 3000;

export interface WaiterOptions {
  readonly reader: HealthReader;
  readonly subjects: readonly Subject[];
  readonly criteria: Criteria;
  gateFor(subject: Subject): Gate;
  onProgress(outcome: Outcome): void;
  onLost(reason: string): void;
}

interface Awaited {
  readonly subject: Subject;
  readonly gate: Gate;
  memory?: Memory | undefined;
  /** The tracker's latest. */
  seen?: Judgement | undefined;
  answer?: Answer | undefined;
  goneSince?: number | undefined;
  /** No read confirms it before this time. */
  restsUntil: number;
}

/** Follows sources until their gates give a final outcome. Watches tell when to look, and an ordered read decides. */
export class Waiter {
  readonly #options: WaiterOptions;
  readonly #awaited: readonly Awaited[];
  /** Of the sources that the awaited ones deploy. They are read, and not watched. */
  readonly #children = new Map<string, Memory | undefined>();
  /** A pipeline may just have mended an old error, so one counts only for as long as we have seen it ourselves. */
  #seeingSince: number;
  #watched: { readonly store: Tables; readonly tracker: Tracker } | undefined;

  constructor(options: WaiterOptions) {
    this.#options = options;
    this.#awaited = options.subjects.map((subject) => ({ subject, gate: options.gateFor(subject), restsUntil: 0 }));
    this.#seeingSince = options.criteria.once ? 0 : Date.now();
  }

  /** One ordered read of each source that has no final answer. */
  async look(): Promise<Outcome> {
    const { reader, criteria } = this.#options;
    const open = this.#open();
    if (open.length === 1 || this.#synced) await this.#confirm(open);
    else {
      const store = await reader.rollouts(
        open.map(({ subject }) => subject),
        criteria.clusters !== undefined,
      );
      for (const awaited of open) {
        const judgement = this.#judge(awaited, store);
        await (hasChildren(judgement) ? this.#confirm([awaited]) : this.#take(awaited, judgement));
      }
    }
    const unknown = this.#awaited.find(({ answer }) => !answer);
    if (unknown) throw new Problem(`${unknown.subject.name} is gone`);
    return this.#outcome();
  }

  /** Returns a final outcome, or nothing once the signal aborts. */
  async follow(signal: AbortSignal): Promise<Outcome | undefined> {
    const { criteria, onProgress } = this.#options;
    const byKey = new Map(this.#awaited.map((awaited) => [scopeKey(awaited.subject), awaited]));
    let [changed, lost, readFrom] = [new AbortController(), false, 0];
    const watched = await this.#watch(signal, () => {
      lost = true;
    });
    if (!watched) return undefined;
    const tracker = new Tracker({
      ...watched,
      selects: (subject) => byKey.has(scopeKey(subject)),
      criteria: () => ({ ...criteria, notBefore: this.#seeingSince }),
      recall: (subject) => byKey.get(scopeKey(subject))?.memory,
    });
    tracker.subscribe({
      judged({ subject, judgement }) {
        Object.assign(byKey.get(scopeKey(subject)) ?? {}, { seen: judgement, memory: judgement?.memory });
        lost = false;
        changed.abort();
      },
    });
    this.#watched = { store: watched.store, tracker };
    await tracker.start(signal);

    for (;;) {
      await pause(TICK_MS, AbortSignal.any([signal, changed.signal]));
      changed = new AbortController();
      if (signal.aborted) return undefined;
      const startedAt = performance.now();
      try {
        if (this.#synced) await this.#followAll(tracker);
        else if (lost && startedAt >= readFrom) readFrom = await this.look().then(() => nextReadAt(startedAt));
        else continue;
      } catch (error) {
        if (signal.aborted) return undefined;
        this.#sitOut(error);
        continue;
      }
      if (this.#awaited.some(({ answer }) => !answer)) continue;
      const outcome = this.#outcome();
      if (outcome.final) return outcome;
      onProgress(outcome);
    }
  }

  async #watch(signal: AbortSignal, onFailure: () => void): Promise<Watched | undefined> {
    const { reader, subjects, criteria } = this.#options;
    for (; !signal.aborted; await pause(TICK_MS, signal)) {
      try {
        return await watchRollouts(reader, subjects, criteria, signal, onFailure);
      } catch (error) {
        if (!signal.aborted) this.#sitOut(error);
      }
    }
    return undefined;
  }

  /** Throws what waiting cannot mend. Before a first answer, it is the question that is wrong. */
  #sitOut(error: unknown): void {
    const isUnanswered = this.#awaited.some(({ answer, seen }) => seen && !answer);
    if (!(error instanceof Problem) || error instanceof SiteTooLarge || error instanceof Unanswerable || isUnanswered)
      throw error;
    this.#seeingSince = Date.now();
    for (const awaited of this.#awaited) awaited.goneSince = undefined;
    this.#options.onLost(messageOf(error));
  }

  get #synced(): boolean {
    return this.#watched !== undefined && this.#watched.tracker.blindness === undefined;
  }

  /** A skipped source is settled only beside one that is live. */
  #open(): Awaited[] {
    const anyLive = this.#awaited.some(({ answer }) => answer?.final && answer.verdict === "live");
    return this.#awaited.filter(({ answer }) => !answer?.final || (answer.skipped && !anyLive));
  }

  #outcome(): Outcome {
    return outcomeOf(this.#awaited.flatMap(({ answer }) => answer ?? []));
  }

  async #followAll(tracker: Tracker): Promise<void> {
    const ifUnconfirmed = async (one: Awaited): Promise<Awaited[]> => ((await this.#follow(one, tracker)) ? [one] : []);
    const unconfirmed = (await pMap(this.#open(), ifUnconfirmed, PARALLEL_SOURCES)).flat();
    const startedAt = performance.now();
    await this.#confirm(unconfirmed);
    for (const awaited of unconfirmed) awaited.restsUntil = nextReadAt(startedAt);
  }

  /** Takes what the watches show. Returns whether to read it: the answer would be final, or rests on unwatched sources. */
  async #follow(awaited: Awaited, tracker: Tracker): Promise<boolean> {
    const latest = tracker.latest(awaited.subject);
    if (latest && !latest.watched) return false;
    const seen = hasChildren(awaited.seen) ? undefined : awaited.seen;
    const answer = seen && (await awaited.gate.look(seen, Date.now()));
    const settles =
      !answer || answer.final || (answer.skipped && this.#awaited.some((one) => one.answer?.verdict === "live"));
    if (!settles) awaited.answer = answer;
    if (!settles || performance.now() < awaited.restsUntil) return false;
    awaited.answer ??= answer && {
      ...answer,
      verdict: "progressing",
      reason: "a second read has yet to confirm it",
      final: false,
      unproven: true,
    };
    return true;
  }

  async #confirm(some: readonly Awaited[]): Promise<void> {
    const { reader, criteria } = this.#options;
    const options = {
      watched: this.#synced ? this.#watched?.store : undefined,
      everyCluster: criteria.clusters !== undefined,
    };
    const bySubject = new Map(some.map((awaited) => [awaited.subject, awaited]));
    const judgeIn = (store: Tables, subject: Subject): Judgement | undefined =>
      this.#judge(bySubject.get(subject) as Awaited, store);
    const confirmed = await confirm(reader, [...bySubject.keys()], judgeIn, options);
    await pMap(some, (awaited) => this.#take(awaited, confirmed.get(awaited.subject)?.judgement), PARALLEL_SOURCES);
  }

  #judge({ subject, memory }: Awaited, store: Tables): Judgement | undefined {
    const denial = denialOf(store, BUNDLE_DEPLOYMENT);
    refuseBlindChoice(denial, this.#options.criteria);
    refuseWithoutRecord(denial, store, [subject]);
    const watched = this.#synced && this.#watched?.tracker.latest(subject)?.watched;
    const child: Criteria["child"] = (one, judgeWith) => {
      const judgement = judgeWith(this.#children.get(scopeKey(one)));
      this.#children.set(scopeKey(one), judgement?.memory);
      return judgement;
    };
    const criteria = { ...this.#options.criteria, notBefore: this.#seeingSince, watched, child };
    return judge(memory ?? recorded(store, subject), store, subject, Date.now(), criteria);
  }

  /** Takes the result of an ordered read. */
  async #take(awaited: Awaited, judgement: Judgement | undefined): Promise<void> {
    awaited.goneSince = judgement ? undefined : (awaited.goneSince ?? performance.now());
    if (judgement) {
      const answer = await awaited.gate.look(judgement, Date.now());
      Object.assign(awaited, {
        memory: judgement.memory,
        answer: { ...answer, final: answer.final || answer.skipped },
      });
    } else if (awaited.answer && performance.now() - (awaited.goneSince ?? 0) >= GONE_FOR_MS) {
      const gone = {
        verdict: "failed",
        reason: "it was deleted",
        final: true,
        unproven: false,
        skipped: false,
      } as const;
      awaited.answer = { ...awaited.answer, ...gone, fleetReady: false, liveClusters: 0, obstacles: [], clusters: [] };
    }
  }
}

function nextReadAt(startedAt: number): number {
  return startedAt + Math.max((performance.now() - startedAt) / READING_SHARE, TICK_MS);
}
