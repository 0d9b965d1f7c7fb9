import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import type { NonEmpty } from "../lib/collections.ts";
import type { Log } from "../lib/reconcile/result-log.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { attempt, SEND_DEADLINE_MS } from "./attempt.ts";
import { type Destination, type Notice, Undelivered } from "./destination.ts";
import { deliveryOf, notifiedOf, withDelivery } from "./ledger.ts";
import { type Claim, claimOn, type Debt, MAX_CLAIM_MS, type Pause, type Queue, queueOf, sealed } from "./queue.ts";
import type { Records } from "./records.ts";
import { pauseAfter, retryOf } from "./retry.ts";
import { type Drop, noticesFor, overflowOf, owedFor } from "./routing.ts";
import { type Item, inTurns } from "./turns.ts";

/** How long a killed process holds a destination up. */
const CLAIM_MS = 30_000;
/** A claim lasts longer by this for each further write, as when many records share a message. */
const WRITE_MS = 50;
const MAX_SHARING = (MAX_CLAIM_MS - CLAIM_MS) / (2 * WRITE_MS);
/** For slow writes, and for clocks that differ. */
const MARGIN_MS = 5000;
const PARALLEL_MESSAGES = 8;
export const WRITES = { concurrency: 8 };

const LEVELS = { sent: "info", failed: "warn", dropped: "error" } as const;

export const OUTCOMES = ["sent", "failed", "dropped"] as const;

export interface RoundOptions {
  readonly records: Records;
  readonly log: Log;
  /** Told what became of some transitions. */
  count(destination: string, outcome: (typeof OUTCOMES)[number], transitions: number): void;
  /** Cuts off what is under way. */
  readonly signal: AbortSignal;
}

/** A debt, with the notice that would pay it. */
interface Payment extends Item {
  readonly notice: Notice;
}

export function reportDrops({ log, count }: RoundOptions, record: FleetRollout, drops: readonly Drop[]): void {
  for (const drop of drops) {
    log("error", "notification dropped", { ...record.owners[0], ...drop });
    count(drop.destination, "dropped", drop.transitions);
  }
}

/**
 * One round for one destination: claims the records that are next in its queue, sends, and marks them. Its safeguards
 * are public so that the fault histories can remove each.
 */
export class Round {
  readonly #destination: Destination;
  readonly #queue: Queue;
  readonly #options: RoundOptions;

  constructor(destination: Destination, queue: Queue, options: RoundOptions) {
    this.#destination = destination;
    this.#queue = queue;
    this.#options = options;
  }

  /** Returns whether another round could get further, which it cannot when another process was quicker. */
  async run(): Promise<boolean> {
    const [first, ...others] = await this.#next();
    if (!first) return false;

    const writesMs = WRITE_MS * others.length;
    const until = Date.now() + CLAIM_MS + 2 * writesMs;
    const claim = sealed(this.#destination, { by: randomBytes(6).toString("base64url"), until });
    // Nearly always every process has the same first record, so its lock decides who sends.
    const held = await this.claim(first, claim);
    if (!held) return (this.#options.records.failureOf(first.debt.record)?.retryAt ?? 0) > Date.now();
    if (!(await this.isAlone(held, claim))) return this.#release(held, claim);
    const claimBy = Date.now() + MARGIN_MS + writesMs;
    const won = await pMap(others, async (one) => Date.now() < claimBy && (await this.claim(one, claim)), WRITES);
    const claimed: NonEmpty<Payment> = [first, ...others.filter((_, index) => won[index])];
    if (!this.mayStillSend(claim)) return false;

    const messages = this.#destination.grouping ? [claimed] : claimed.map((one): NonEmpty<Payment> => [one]);
    const results = await Promise.all(messages.map((payments) => this.#send(payments)));
    const now = Date.now();
    const failed = results.filter((failure) => failure !== undefined);
    const pause = sealed(this.#destination, pauseAfter(this.#destination, this.#queue.pause, failed, now));
    const marks = messages.flatMap((payments, index) => payments.map((one) => [one, results[index]] as const));
    await pMap(marks, ([one, failure]) => this.mark(one, claim, failure, pause, now), WRITES);
    return true;
  }

  /** Returns the record, unless anyone has touched the debt since we saw it. */
  async claim({ debt }: Item, claim: Claim): Promise<FleetRollout | undefined> {
    const { name } = this.#destination;
    const after = await this.#options.records.edit(debt.record, (record) =>
      isDeepStrictEqual(deliveryOf(record, name), debt.delivery)
        ? withDelivery(record, { ...debt.delivery, claim })
        : undefined,
    );
    return after && deliveryOf(after, name)?.claim?.by === claim.by ? after : undefined;
  }

  /** Of two processes that claim different records, the later one sees the other. So they share one rate limit. */
  async isAlone(held: FleetRollout, claim: Claim): Promise<boolean> {
    const { records } = this.#options;
    await records.catchUpWith(held);
    const { claims, pause } = queueOf(records.all(), this.#destination);
    return pause.until <= this.#queue.pause.until && claims.every(({ by }) => by === claim.by);
  }

  async #release(held: FleetRollout, { by }: Claim): Promise<false> {
    await this.#options.records.edit(held, (record) => {
      const delivery = deliveryOf(record, this.#destination.name);
      if (delivery?.claim?.by !== by) return undefined;
      const { claim: _, ...released } = delivery;
      return withDelivery(record, released);
    });
    return false;
  }

  /** Once a claim has expired, another may send this transition and the next, and ours would arrive out of order. */
  mayStillSend({ until }: Claim): boolean {
    return Date.now() + SEND_DEADLINE_MS + MARGIN_MS < until;
  }

  async mark(
    payment: Payment,
    claim: Claim,
    failure: Undelivered | undefined,
    pause: Pause,
    now: number,
  ): Promise<void> {
    const { debt, source, notice } = payment;
    const { sequence } = notice.transition;
    const change: Parameters<Records["edit"]>[1] = (record) => {
      const { name, addedAt, claim: held, owed: before } = deliveryOf(record, this.#destination.name) ?? debt.delivery;
      if (held?.by !== claim.by || !before) return undefined;
      const owed =
        (failure && retryOf({ ...before, sequence }, failure, now)) ??
        owedFor(this.#destination, this.#firstWanted(record, source, sequence + 1));
      return withDelivery(record, { name, addedAt, pause, ...(owed && { owed }) });
    };
    await this.#options.records.edit(debt.record, change, "persistent");
    reportDrops(this.#options, debt.record, overflowOf(debt.record, this.#destination.name, debt.owed.sequence));
  }

  /** What to send now. A debt that nothing would pay is left for routing to clear. */
  async #next(): Promise<Payment[]> {
    const { grouping, pace } = this.#destination;
    const { debts, pause, lastSent } = this.#queue;
    const [{ records }, now] = [this.#options, Date.now()];
    const itemOf = async (debt: Debt): Promise<Item> => ({ debt, source: await records.sourceOf(debt.record) });
    const free = debts.filter(
      (debt) => !claimOn(debt.delivery, now) && (records.failureOf(debt.record)?.retryAt ?? 0) <= now,
    );
    const items = await pMap(free, itemOf, WRITES);
    const isWritable = ({ debt }: Item): boolean => !records.failureOf(debt.record);
    const ordered = inTurns(
      items.filter(({ debt }) => debt.dueAt <= now),
      lastSent && (await records.sourceOf(lastSent)),
    );

    // One request is enough to learn whether a destination is back.
    const most = grouping || pace || pause.failures > 0 ? 1 : PARALLEL_MESSAGES;
    const next: Payment[] = [];
    for (const item of [...ordered.filter(isWritable), ...ordered.filter((one) => !isWritable(one))]) {
      if (next.push(...this.#paying(item)) === most) break;
    }

    // One that has been refused goes alone, since it may be what spoilt a shared message.
    const [first] = next;
    if (!grouping || !first || first.debt.owed.refusals) return next;
    const key = grouping.keyOf(first.notice);
    const others = items.filter((one) => one.debt !== first.debt && !one.debt.owed.refusals && isWritable(one));
    const alike = others.flatMap((item) => this.#paying(item)).filter(({ notice }) => grouping.keyOf(notice) === key);
    return [first, ...alike.slice(0, MAX_SHARING)];
  }

  #paying(item: Item): Payment[] {
    const notice = this.#firstWanted(item.debt.record, item.source, item.debt.owed.sequence);
    return notice ? [{ ...item, notice }] : [];
  }

  #firstWanted(record: FleetRollout, source: Item["source"], from: number): Notice | undefined {
    return noticesFor(this.#destination, record, source, [from, notifiedOf(record).routed])[0];
  }

  async #send(payments: NonEmpty<Payment>): Promise<Undelivered | undefined> {
    const { log, count, signal } = this.#options;
    const destination = this.#destination;
    const notices = payments.map(({ notice }) => notice) as NonEmpty<Notice>;
    const result = await attempt(signal, (deadline) => destination.send(notices, deadline));
    const failure = result instanceof Undelivered ? result : undefined;
    const outcome = !failure ? "sent" : retryOf(payments[0].debt.owed, failure, 0) ? "failed" : "dropped";

    const [{ id, transition }] = notices;
    const { kind, namespace, name, revision } = transition.status;
    log(LEVELS[outcome], `notification ${outcome}`, {
      destination: destination.name,
      ...{ id, type: transition.type, kind, namespace, name, revision, sources: notices.length },
      reason: failure?.message,
    });
    count(destination.name, outcome, notices.length);
    return failure;
  }
}
