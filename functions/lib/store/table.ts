import { isDeepStrictEqual } from "node:util";
import type { Scope } from "../../../events/scope.ts";
import type { ObjectRef } from "../kube/kind.ts";
import { isOlder, type KubeObject, type Model } from "../kube/model.ts";
import { Objects } from "./objects.ts";

/** Empty is not absent: only a table that is ready proves that an object does not exist. */
export type TableState =
  /** Not listed yet, or its watch is lost and what it holds may be old. */
  | { readonly name: "syncing" }
  | { readonly name: "ready" }
  /** The kind is not installed, is not in the saved input, or is `denied` to us. */
  | { readonly name: "unavailable"; readonly reason: string; readonly denied?: boolean };

/** `before` is absent for an object that was added, and `after` for one that was deleted. */
export interface ObjectChange<T extends KubeObject = KubeObject> {
  readonly model: Model<T>;
  readonly before: T | undefined;
  readonly after: T | undefined;
  /** It was found by comparing two listings, so there may have been more changes between. */
  readonly relisted: boolean;
}

export interface StoreListener {
  /** Not called for a table that has never been `listed`. */
  changed?(change: ObjectChange): void;
  stateChanged?(table: Table): void;
}

/** What the store holds of one kind. */
export class Table<T extends KubeObject = KubeObject> {
  readonly model: Model<T>;
  /** It has every change up to this version. Empty for saved objects. */
  version = "";
  readonly #listeners: Iterable<StoreListener>;
  #objects = new Objects<T>();
  #state: TableState = { name: "syncing" };
  #listed = false;

  constructor(model: Model<T>, listeners: Iterable<StoreListener>) {
    this.model = model;
    this.#listeners = listeners;
  }

  get state(): TableState {
    return this.#state;
  }

  /** It has been ready or unavailable at least once. */
  get listed(): boolean {
    return this.#listed;
  }

  get size(): number {
    return this.#objects.size;
  }

  get(ref: ObjectRef): T | undefined {
    return this.#objects.get(ref);
  }

  all(): T[] {
    return [...this.#objects];
  }

  any(): T | undefined {
    const [first] = this.#objects;
    return first;
  }

  inNamespace(namespace: string | undefined): T[] {
    return this.#objects.inNamespace(namespace);
  }

  /** `owner` has a namespace, a kind and a name. */
  ownedBy(owner: Scope): T[] {
    return this.#objects.ownedBy(owner);
  }

  countOwnedBy(owner: Scope): number {
    return this.#objects.countOwnedBy(owner);
  }

  /** Keeps whichever is newer: the reply to a patch can overtake the watch. */
  put(after: T): void {
    const before = this.get(after);
    if (before && !isOlder(before.resourceVersion, after.resourceVersion)) return;
    this.#objects.set(after);
    this.#changed(before, after);
  }

  delete(ref: ObjectRef): void {
    const before = this.get(ref);
    if (!before) return;
    this.#objects.delete(before);
    this.#changed(before, undefined);
  }

  /** Swaps in a whole listing, and reports what differs from the one before. */
  replace(objects: Objects<T>, version: string): void {
    const earlier = this.#objects;
    this.#objects = objects;
    this.version = version;
    if (!this.#listed) return;
    for (const before of earlier) if (!objects.get(before)) this.#changed(before, undefined, true);
    for (const after of objects) if (earlier.get(after) !== after) this.#changed(earlier.get(after), after, true);
  }

  markUnavailable(reason: string, denied = false): void {
    this.replace(new Objects(), "");
    this.#setState({ name: "unavailable", reason, denied });
  }

  markSynced(synced: boolean): void {
    this.#setState({ name: synced ? "ready" : "syncing" });
  }

  #setState(state: TableState): void {
    if (isDeepStrictEqual(state, this.#state)) return;
    this.#state = state;
    this.#listed = true;
    for (const listener of this.#listeners) listener.stateChanged?.(this);
  }

  #changed(before: T | undefined, after: T | undefined, relisted = false): void {
    if (!this.#listed) return;
    for (const listener of this.#listeners) listener.changed?.({ model: this.model, before, after, relisted });
  }
}
