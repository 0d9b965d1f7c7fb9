import { Problem } from "../../functions/lib/errors.ts";
import { isObject, type JsonObject } from "../../functions/lib/json.ts";
import type { DocumentSink } from "./document.ts";
import { BrokenInput } from "./limits.ts";

export interface ObjectSink {
  object(apiVersion: string, kind: string, object: JsonObject): void;
  /** A typed list with no items, which proves that there are none of that kind. */
  emptyList(apiVersion: string, kind: string): void;
}

/** Finds the Kubernetes objects in one file's documents, inside lists too. */
export class ObjectFinder implements DocumentSink {
  readonly #sink: ObjectSink;
  readonly #mustBeObjects: boolean;
  /** Items wait, as compact text, for their list's `kind`: it sorts after `items`. */
  #untyped: string[] = [];
  #items = 0;

  constructor(sink: ObjectSink, mustBeObjects: boolean) {
    this.#sink = sink;
    this.#mustBeObjects = mustBeObjects;
  }

  item(value: unknown, line: number): void {
    this.#items++;
    if (!isObject(value)) return;
    if (typeof value.kind !== "string") this.#untyped.push(JSON.stringify(value));
    else if (Array.isArray(value.items)) new ObjectFinder(this.#sink, false).document(value, line);
    else this.#found(value, value, line, `item ${this.#items}: `);
  }

  document(value: unknown, line: number): void {
    const root = isObject(value) ? value : undefined;
    const items = root ? root.items : value;
    if (Array.isArray(items)) {
      for (const item of items) this.item(item, line);
      this.#closeList(root ?? {}, line);
    } else if (root) {
      this.#found(root, root, line, "");
    } else if (value !== null && value !== undefined && this.#mustBeObjects) {
      throw new BrokenInput(line, "plain text, not Kubernetes objects; save them with -o yaml or -o json");
    }
    this.#untyped = [];
    this.#items = 0;
  }

  #closeList({ apiVersion, kind }: JsonObject, line: number): void {
    // YAML that is cut at a line's end is still valid, and half a list would read as drift.
    if (apiVersion !== undefined && kind === undefined) {
      throw new BrokenInput(line, "the list has no kind after its items, so the file is cut short");
    }
    const itemKind = typeof kind === "string" ? kind.replace(/List$/, "") : undefined;
    if (itemKind === "" && this.#untyped.length > 0) throw new BrokenInput(line, "an item of the List has no kind");
    if (itemKind && typeof apiVersion === "string" && this.#items === 0) this.#sink.emptyList(apiVersion, itemKind);
    for (const item of this.#untyped) this.#found({ apiVersion, kind: itemKind }, JSON.parse(item), line, "");
  }

  #found({ apiVersion, kind }: JsonObject, object: JsonObject, line: number, place: string): void {
    if (typeof apiVersion !== "string" || typeof kind !== "string") return;
    try {
      this.#sink.object(apiVersion, kind, object);
    } catch (error) {
      throw error instanceof Problem ? new BrokenInput(line, place + error.message) : error;
    }
  }
}
