import { messageOf } from "../../../../functions/lib/errors.ts";
import { allow } from "../../../../functions/lib/timing.ts";
import type { Clone } from "./clone.ts";

const RETRY_MS = 10_000;

/** Whether a commit holds another. It is `pending` while git is at work on a first answer. */
export type Descent = boolean | "pending" | { readonly failure: string };

interface Inquiry {
  descent: Descent;
  retryAt: number;
  patience?: Promise<void>;
}

/** Asks git in the background, so that a slow origin holds up no look at the cluster. */
export class Ancestry {
  readonly #clone: Pick<Clone, "descendsFrom">;
  readonly #patienceMs: number;
  readonly #inquiries = new Map<string, Inquiry>();

  /** All who ask one question wait `patienceMs` between them. */
  constructor(clone: Pick<Clone, "descendsFrom">, patienceMs: number) {
    this.#clone = clone;
    this.#patienceMs = patienceMs;
  }

  /** The latest answer. A failure stands until a later try has ended. */
  async of(commit: string, ancestor: string): Promise<Descent> {
    const key = JSON.stringify([commit, ancestor]);
    const inquiry = this.#inquiries.get(key) ?? { descent: "pending", retryAt: 0 };
    this.#inquiries.set(key, inquiry);
    if (Date.now() >= inquiry.retryAt) {
      const asking = this.#ask(inquiry, commit, ancestor);
      inquiry.patience ??= allow(this.#patienceMs, asking);
    }
    await inquiry.patience;
    return inquiry.descent;
  }

  async #ask(inquiry: Inquiry, commit: string, ancestor: string): Promise<void> {
    inquiry.retryAt = Infinity;
    try {
      inquiry.descent = await this.#clone.descendsFrom(commit, ancestor);
    } catch (error) {
      inquiry.descent = { failure: messageOf(error) };
      inquiry.retryAt = Date.now() + RETRY_MS;
    }
  }
}
