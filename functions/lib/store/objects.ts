import { type Scope, scopeKey } from "../../../events/scope.ts";
import type { ObjectRef } from "../kube/kind.ts";
import type { KubeObject } from "../kube/model.ts";
import { checkCapacity } from "./capacity.ts";

/** Objects of one kind, indexed by namespace and by owner. */
export class Objects<T extends KubeObject> implements Iterable<T> {
  readonly #byNamespace = new Map<string | undefined, Map<string, T>>();
  readonly #byOwner = new Map<string, Set<T>>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get({ namespace, name }: ObjectRef): T | undefined {
    return this.#byNamespace.get(namespace)?.get(name);
  }

  inNamespace(namespace: string | undefined): T[] {
    return [...(this.#byNamespace.get(namespace)?.values() ?? [])];
  }

  ownedBy(owner: Scope): T[] {
    return [...(this.#byOwner.get(scopeKey(owner)) ?? [])];
  }

  countOwnedBy(owner: Scope): number {
    return this.#byOwner.get(scopeKey(owner))?.size ?? 0;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (const named of this.#byNamespace.values()) yield* named.values();
  }

  set(object: T): void {
    const before = this.get(object);
    checkCapacity(this.#size + Number(!before));
    if (before) this.#disown(before);
    else this.#size++;
    this.#byNamespace.set(
      object.namespace,
      (this.#byNamespace.get(object.namespace) ?? new Map()).set(object.name, object),
    );
    for (const key of object.owners.map(scopeKey)) {
      this.#byOwner.set(key, (this.#byOwner.get(key) ?? new Set()).add(object));
    }
  }

  delete(object: T): void {
    const named = this.#byNamespace.get(object.namespace);
    if (!named?.delete(object.name)) return;
    if (named.size === 0) this.#byNamespace.delete(object.namespace);
    this.#disown(object);
    this.#size--;
  }

  #disown(object: T): void {
    for (const key of object.owners.map(scopeKey)) {
      const owned = this.#byOwner.get(key);
      owned?.delete(object);
      if (owned?.size === 0) this.#byOwner.delete(key);
    }
  }
}
