import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import type { NonEmpty } from "../lib/collections.ts";
import type { Log } from "../lib/reconcile/result-log.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { attempt, SEND_DEADLINE_MS } from "./attempt.ts";
import { type Count, type Destination, type Notice, Undelivered } from "./destination.ts";
import { deliveryOf, notifiedOf, withDelivery } from "./ledger.ts";
import { type Claim, claimOn, type Debt, MAX_CLAIM_MS, type Pause, type Queue, queueOf, sealed } from "./queue.ts";
import type { Change, Records } from "./records.ts";
import { pauseAfter, retryOf } from "./retry.ts";
import { isNews, noticesFor, overflowOf, owedFor } from "./routing.ts";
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

export interface RoundOptions {
  readonly records: Records;
  readonly log: Log;
  readonly count: Count;
  /** Cuts off what is under way. */
  readonly signal: AbortSignal;
}

/** A debt, with the notice to send for it. */
interface Outgoing extends Item {
  readonly notice: Notice;
}

/** Another round may get further; another process was quicker; or no debt that is due has anything left to send. */
export type RoundResult = "progress" | "lost" | "empty";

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

  async run(): Promise<RoundResult> {
    const [first, ...others] = await this.#next();
    if (!first) return "empty";

    const writesMs = WRITE_MS * others.length;
    const until = Date.now() + CLAIM_MS + 2 * writesMs;
    const claim = sealed(this.#destination, { by: randomBytes(6).toString("base64url"), until });
    // Processes nearly always begin with the same record, so its lock decides which of them sends.
    const held = await this.claim(first, claim);
    if (!held) return this.#options.records.retryAt(first.debt.record) > Date.now() ? "progress" : "lost";
    if (!(await this.isAlone(held, claim))) return this.#release(held, claim);
    const claimBy = Date.now() + MARGIN_MS + writesMs;
    const won = await pMap(others, async (one) => Date.now() < claimBy && (await this.claim(one, claim)), WRITES);
    const claimed: NonEmpty<Outgoing> = [first, ...others.filter((_, index) => won[index])];
    if (!this.mayStillSend(claim)) return "lost";

    const messages = this.#destination.grouping ? [claimed] : claimed.map((one): NonEmpty<Outgoing> => [one]);
    const results = await Promise.all(messages.map((message) => this.#send(message)));
    const now = Date.now();
    const failed = results.filter((failure) => failure !== undefined);
    const pause = sealed(this.#destination, pauseAfter(this.#destination, this.#queue.pause, failed, now));
    const marks = messages.flatMap((message, index) => message.map((one) => [one, results[index]] as const));
    await pMap(marks, ([one, failure]) => this.mark(one, claim, failure, pause, now), WRITES);
    return "progress";
  }

  /** Returns the record, unless anyone has touched the debt since we saw it. */
  async claim({ debt }: Item, claim: Claim): Promise<FleetRollout | undefined> {
    const { name } = this.#destination;
    const after = await this.#options.records.edit(debt.record, (record) =>
      isDeepStrictEqual(deliveryOf(record, name), debt.delivery)
        ? { notified: withDelivery(record, { ...debt.delivery, claim }) }
        : undefined,
    );
    return after && deliveryOf(after, name)?.claim?.by === claim.by ? after : undefined;
  }

  /** If two processes claim different records, the later one sees the other and yields. So they share one rate limit. */
  async isAlone(held: FleetRollout, claim: Claim): Promise<boolean> {
    const { records } = this.#options;
    await records.catchUpWith(held);
    const { claims, pause } = queueOf(records.all(), this.#destination);
    return pause.until <= this.#queue.pause.until && claims.every(({ by }) => by === claim.by);
  }

  async #release(held: FleetRollout, { by }: Claim): Promise<"lost"> {
    await this.#options.records.edit(held, (record) => {
      const delivery = deliveryOf(record, this.#destination.name);
      if (delivery?.claim?.by !== by) return undefined;
      const { claim: _, ...released } = delivery;
      return { notified: withDelivery(record, released) };
    });
    return "lost";
  }

  /** Once a claim has expired, another may send this transition and the next, and ours would arrive out of order. */
  mayStillSend({ until }: Claim): boolean {
    return Date.now() + SEND_DEADLINE_MS + MARGIN_MS < until;
  }

  async mark(
    outgoing: Outgoing,
    claim: Claim,
    failure: Undelivered | undefined,
    pause: Pause,
    now: number,
  ): Promise<void> {
    const { debt, source, notice } = outgoing;
    const { sequence } = notice.transition;
    const change: Change = (record) => {
      const { name, addedAt, claim: held, owed: before } = deliveryOf(record, this.#destination.name) ?? debt.delivery;
      if (held?.by !== claim.by || !before) return undefined;
      const retry = failure && retryOf({ ...before, sequence }, failure, now);
      const owed = retry ?? owedFor(this.#destination, this.#firstWanted(record, source, sequence + 1));
      // Routing leaves a claimed debt alone, so it has not counted what the record let go before or during the claim.
      const drops = [
        ...overflowOf(debt.record, name, before.sequence),
        ...(retry ? [] : overflowOf(record, name, sequence + 1)),
      ];
      return { notified: withDelivery(record, { name, addedAt, pause, ...(owed && { owed }) }), drops };
    };
    await this.#options.records.edit(debt.record, change, "persistent");
  }

  /** What to send now. It passes over a debt that has nothing left to send. */
  async #next(): Promise<Outgoing[]> {
    const { grouping, pace } = this.#destination;
    const { debts, pause, lastSent } = this.#queue;
    const [{ records }, now] = [this.#options, Date.now()];
    const itemOf = async (debt: Debt): Promise<Item> => ({ debt, source: await records.sourceOf(debt.record) });
    const free = debts.filter((debt) => !claimOn(debt.delivery, now) && records.retryAt(debt.record) <= now);
    const items = await pMap(free, itemOf, WRITES);
    const isWritable = ({ debt }: Item): boolean => !records.failureOf(debt.record);
    const ordered = inTurns(
      items.filter(({ debt }) => debt.dueAt <= now),
      lastSent && (await records.sourceOf(lastSent)),
    );

    // One request is enough to learn whether a destination is back.
    const most = grouping || pace || pause.failures > 0 ? 1 : PARALLEL_MESSAGES;
    const next: Outgoing[] = [];
    for (const item of [...ordered.filter(isWritable), ...ordered.filter((one) => !isWritable(one))]) {
      if (next.push(...this.#outgoing(item)) === most) break;
    }

    // One that has been refused goes alone, since it may be what spoilt a shared message.
    const [first] = next;
    if (!grouping || !first || first.debt.owed.refusals) return next;
    const key = grouping.keyOf(first.notice);
    const others = items.filter((one) => one.debt !== first.debt && !one.debt.owed.refusals && isWritable(one));
    const alike = others.flatMap((item) => this.#outgoing(item)).filter(({ notice }) => grouping.keyOf(notice) === key);
    return [first, ...alike.slice(0, MAX_SHARING)];
  }

  #outgoing(item: Item): Outgoing[] {
    const notice = this.#firstWanted(item.debt.record, item.source, item.debt.owed.sequence);
    return notice ? [{ ...item, notice }] : [];
  }

  #firstWanted(record: FleetRollout, source: Item["source"], from: number): Notice | undefined {
    return noticesFor(this.#destination, record, source, [from, notifiedOf(record).routed]).find(isNews);
  }

  async #send(message: NonEmpty<Outgoing>): Promise<Undelivered | undefined> {
    const { log, count, signal } = this.#options;
    const destination = this.#destination;
    const notices = message.map(({ notice }) => notice) as NonEmpty<Notice>;
    const result = await attempt(signal, (deadline) => destination.send(notices, deadline));
    const failure = result instanceof Undelivered ? result : undefined;
    const outcome = !failure ? "sent" : retryOf(message[0].debt.owed, failure, 0) ? "failed" : "dropped";

    const [{ id, transition }] = notices;
    const { kind, namespace, name } = transition.status;
    const revision = "revision" in transition.status ? transition.status.revision : undefined;
    log(LEVELS[outcome], `notification ${outcome}`, {
      destination: destination.name,
      ...{ id, type: transition.type, kind, namespace, name, revision, sources: notices.length },
      reason: failure?.message,
    });
    count(destination.name, outcome, notices.length);
    return failure;
  }
}
