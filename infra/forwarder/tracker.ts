import { hash } from "node:crypto";
import { type Scope, scopeKey } from "../../events/scope.ts";
import { type Observed, usedOf } from "../../functions/lib/slice/view.ts";
import type { OwnedChange } from "./brake.ts";

export interface ScopeChange {
  readonly scope: Scope;
  /** `left`: the object now belongs elsewhere. `owned`: someone, perhaps we, wrote the target's owned fields. */
  readonly reason: "added" | "changed" | "deleted" | "left" | "owned";
  readonly owned?: OwnedChange;
}

/** Shared by all the objects of a scope. */
interface Membership {
  readonly scope: Scope;
  size: number;
}

interface Digest {
  readonly memberships: readonly Membership[];
  readonly used: number;
  readonly owned: number;
}

/** 48 bits: one change in 10^14 goes unseen, and waits for the periodic sweep. */
function digestOf(value: unknown): number {
  return Number.parseInt(hash("sha1", JSON.stringify(value)).slice(0, 12), 16);
}

/** Remembers a digest and the scopes of each object of one view, never the object, and tells what a change affects. */
export class Tracker {
  readonly #digests = new Map<string, Digest>();
  readonly #memberships = new Map<string, Membership>();

  sizeOf(scope: Scope): number {
    return this.#memberships.get(scopeKey(scope))?.size ?? 0;
  }

  clear(): void {
    this.#digests.clear();
    this.#memberships.clear();
  }

  put(key: string, observed: Observed): ScopeChange[] {
    const before = this.#digests.get(key);
    const after: Digest = {
      memberships: observed.scopes.map((scope) => this.#join(scope)),
      used: digestOf(usedOf(observed)),
      owned: observed.problem === undefined && observed.stored.length > 0 ? digestOf(observed.stored) : 0,
    };
    this.#digests.set(key, after);
    if (!before) return after.memberships.map(({ scope }) => ({ scope, reason: "added" }));

    const changes: ScopeChange[] = [];
    for (const membership of before.memberships) {
      this.#leave(membership);
      if (!after.memberships.includes(membership)) changes.push({ scope: membership.scope, reason: "left" });
    }
    for (const membership of after.memberships) {
      const { scope } = membership;
      if (!before.memberships.includes(membership)) changes.push({ scope, reason: "added" });
      else if (before.owned !== after.owned)
        changes.push({ scope, reason: "owned", owned: { target: key, value: after.owned } });
      else if (before.used !== after.used) changes.push({ scope, reason: "changed" });
    }
    return changes;
  }

  delete(key: string): ScopeChange[] {
    const memberships = this.#digests.get(key)?.memberships ?? [];
    this.#digests.delete(key);
    for (const membership of memberships) this.#leave(membership);
    return memberships.map(({ scope }) => ({ scope, reason: "deleted" }));
  }

  #join(scope: Scope): Membership {
    const key = scopeKey(scope);
    const membership = this.#memberships.get(key) ?? { scope, size: 0 };
    this.#memberships.set(key, membership);
    membership.size++;
    return membership;
  }

  #leave(membership: Membership): void {
    if (--membership.size === 0) this.#memberships.delete(scopeKey(membership.scope));
  }
}
