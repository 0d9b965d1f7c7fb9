import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import type { Delivery } from "../../events/notification.ts";
import type { NonEmpty } from "../lib/collections.ts";
import type { Source } from "../lib/fleet/source.ts";
import { byBytes } from "../lib/json.ts";
import { refKey } from "../lib/kube/kind.ts";
import type { Log } from "../lib/reconcile/result-log.ts";
import type { FleetRollout } from "../lib/record/fleet-rollout.ts";
import { attempt, SEND_DEADLINE_MS } from "./attempt.ts";
import { type Destination, type Notice, Undelivered } from "./destination.ts";
import { type Debt, deliveryOf, notifiedOf, type Queue, queuesOf, recordedAt, withDelivery } from "./ledger.ts";
import type { Records } from "./records.ts";
import { pauseAfter, retryOf } from "./retry.ts";
import { noticesFor, owedFor } from "./routing.ts";

/** How long a killed process holds a destination up. */
const CLAIM_MS = 30_000;
/** A claim lasts longer by this for each further write, as when many records share a message. */
const WRITE_MS = 50;
/** For slow writes, and for clocks that differ. */
const MARGIN_MS = 5000;
const PARALLEL_MESSAGES = 8;
export const PARALLEL_WRITES = 8;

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

/** A debt, with what would pay it. */
interface Item {
  readonly debt: Debt;
  readonly source: Source | undefined;
  /** Undefined when the destination no longer wants anything that the record has. */
  readonly notice: Notice | undefined;
}

type Claim = NonNullable<Delivery["claim"]>;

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

  /** Returns false if it could send nothing, as when another process was quicker. */
  async run(): Promise<boolean> {
    const [first, ...others] = await this.#next();
    if (!first) return false;
    if (!first.notice) return this.#pass(first);

    const writesMs = WRITE_MS * others.length;
    const claim = { by: randomUUID(), until: Date.now() + CLAIM_MS + 2 * writesMs };
    // Nearly always every process has the same first record, so its lock decides who sends.
    const held = await this.claim(first, claim);
    if (!held) return false;
    if (!(await this.isAlone(held, claim))) return this.#release(held, claim);
    const claimBy = Date.now() + MARGIN_MS + writesMs;
    const tryToClaim = async (item: Item): Promise<boolean> =>
      Date.now() < claimBy && (await this.claim(item, claim).catch(() => undefined)) !== undefined;
    const won = await pMap(others, tryToClaim, { concurrency: PARALLEL_WRITES });
    const claimed = [first, ...others.filter((_, index) => won[index])];
    if (!this.mayStillSend(claim)) return false;

    const messages = this.#destination.grouping ? [claimed] : claimed.map((item) => [item]);
    const results = await Promise.all(messages.map((items) => this.#send(items)));
    const now = Date.now();
    const failed = results.filter((failure) => failure !== undefined);
    const pause = pauseAfter(this.#destination, this.#queue.pause, failed, now);
    const marks = messages.flatMap((items, index) =>
      items.map((item) => () => this.mark(item, claim, results[index], pause, now)),
    );
    await pMap(marks, (mark) => mark(), { concurrency: PARALLEL_WRITES, stopOnError: false }).catch(
      ({ errors }: AggregateError) => Promise.reject(errors[0]),
    );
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
    const { debts, pause } = queuesOf(records.all()).get(this.#destination.name) ?? this.#queue;
    const isRival = ({ delivery: { claim: other } }: Debt): boolean =>
      other !== undefined && other.by !== claim.by && other.until > Date.now();
    return pause.until <= this.#queue.pause.until && !debts.some(isRival);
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
    item: Item,
    claim: Claim,
    failure: Undelivered | undefined,
    pause: Queue["pause"],
    now: number,
  ): Promise<void> {
    await this.#options.records.edit(item.debt.record, (record) => {
      const {
        claim: held,
        owed: before,
        ...delivery
      } = deliveryOf(record, this.#destination.name) ?? item.debt.delivery;
      if (held?.by !== claim.by || !before) return undefined;
      const owed =
        failure && failure.obstacle !== "rejected"
          ? retryOf(before, failure, now)
          : owedFor(
              this.#destination,
              this.#firstWanted(record, item.source, (item.notice?.transition.sequence ?? 0) + 1),
            );
      return withDelivery(record, { ...delivery, pause, ...(owed && { owed }) });
    });
  }

  /** What has failed least goes first, and then what is oldest. */
  async #next(): Promise<Item[]> {
    const { grouping, pace } = this.#destination;
    const now = Date.now();
    const debts = this.#queue.debts
      .map((debt) => ({ debt, at: recordedAt(debt.record, debt.sequence), key: refKey(debt.record) }))
      .sort((a, b) => a.debt.failures - b.debt.failures || a.at - b.at || byBytes(a.key, b.key))
      .map(({ debt }) => debt);
    const due = debts.filter(({ notBefore }) => notBefore <= now);
    const itemsOf = (some: readonly Debt[]): Promise<Item[]> =>
      pMap(some, (debt) => this.#itemOf(debt), { concurrency: PARALLEL_WRITES });

    const [first] = await itemsOf(due.slice(0, 1));
    if (!first?.notice) return first ? [first] : [];
    if (grouping) {
      const key = grouping.keyOf(first.notice);
      const others = await itemsOf(debts.filter((debt) => debt !== first.debt));
      return [first, ...others.filter(({ notice }) => notice && grouping.keyOf(notice) === key)];
    }
    // One request is enough to learn whether a destination is back.
    const alone = pace !== undefined || this.#queue.pause.failures > 0;
    return [first, ...(await itemsOf(due.slice(1, alone ? 1 : PARALLEL_MESSAGES))).filter(({ notice }) => notice)];
  }

  async #itemOf(debt: Debt): Promise<Item> {
    const source = await this.#options.records.sourceOf(debt.record);
    return { debt, source, notice: this.#firstWanted(debt.record, source, debt.sequence) };
  }

  #firstWanted(record: FleetRollout, source: Source | undefined, from: number): Notice | undefined {
    return noticesFor(this.#destination, record, source, [from, notifiedOf(record).routed])[0];
  }

  /** Clears a debt that has nothing to send. */
  async #pass({ debt }: Item): Promise<boolean> {
    const { owed: _, claim: __, ...paid } = debt.delivery;
    const after = await this.#options.records.edit(debt.record, (record) => {
      const isSame = isDeepStrictEqual(notifiedOf(record), notifiedOf(debt.record));
      return isSame ? withDelivery(record, paid) : undefined;
    });
    if (!after || deliveryOf(after, paid.name)?.owed) return false;
    this.#noteOverflow(debt);
    return true;
  }

  async #send(items: readonly Item[]): Promise<Undelivered | undefined> {
    const { log, count, signal } = this.#options;
    const destination = this.#destination;
    const notices = items.flatMap(({ notice }) => notice ?? []) as NonEmpty<Notice>;
    const result = await attempt(signal, (deadline) => destination.send(notices, deadline));
    const failure = result instanceof Undelivered ? result : undefined;
    const outcome = !failure ? "sent" : failure.obstacle === "rejected" ? "dropped" : "failed";

    const [{ id, transition }] = notices;
    const { kind, namespace, name, revision } = transition.status;
    log(LEVELS[outcome], `notification ${outcome}`, {
      destination: destination.name,
      ...{ id, type: transition.type, kind, namespace, name, revision, sources: notices.length },
      reason: failure?.message,
    });
    count(destination.name, outcome, notices.length);
    if (outcome !== "failed") for (const { debt } of items) this.#noteOverflow(debt);
    return failure;
  }

  /** A record is bounded, so a very long outage of a busy source pushes its oldest transitions out. */
  #noteOverflow({ record, sequence }: Debt): void {
    const transitions = (record.status?.transitions[0]?.sequence ?? 0) - sequence;
    if (transitions <= 0) return;
    const destination = this.#destination.name;
    const reason = "the record was full before they could be sent";
    this.#options.log("error", "notification dropped", { destination, ...record.owners[0], transitions, reason });
    this.#options.count(destination, "dropped", transitions);
  }
}
