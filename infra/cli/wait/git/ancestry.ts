import { messageOf } from "../../../../functions/lib/errors.ts";
import { allow } from "../../../../functions/lib/timing.ts";
import type { Clone } from "./clone.ts";

const RETRY_MS = 10_000;

/** Whether a commit descends from another. It is `pending` until git's first answer. */
export type Descent = boolean | "pending" | { readonly failure: string };

interface Query {
  descent: Descent;
  retryAt: number;
  firstAnswer?: Promise<void>;
}

/** Asks git in the background, so that a slow origin does not delay reading the cluster. */
export class Ancestry {
  readonly #clone: Pick<Clone, "descendsFrom">;
  readonly #timeoutMs: number;
  readonly #queries = new Map<string, Query>();

  /** All calls with the same arguments share one timeout of `timeoutMs`. */
  constructor(clone: Pick<Clone, "descendsFrom">, timeoutMs: number) {
    this.#clone = clone;
    this.#timeoutMs = timeoutMs;
  }

  /** The latest answer. A failure stands until a later try has ended. */
  async of(commit: string, ancestor: string): Promise<Descent> {
    const key = JSON.stringify([commit, ancestor]);
    const query = this.#queries.get(key) ?? { descent: "pending", retryAt: 0 };
    this.#queries.set(key, query);
    if (Date.now() >= query.retryAt) {
      const asking = this.#ask(query, commit, ancestor);
      query.firstAnswer ??= allow(this.#timeoutMs, asking);
    }
    await query.firstAnswer;
    return query.descent;
  }

  async #ask(query: Query, commit: string, ancestor: string): Promise<void> {
    query.retryAt = Infinity;
    try {
      query.descent = await this.#clone.descendsFrom(commit, ancestor);
    } catch (error) {
      query.descent = { failure: messageOf(error) };
      query.retryAt = Date.now() + RETRY_MS;
    }
  }
}
