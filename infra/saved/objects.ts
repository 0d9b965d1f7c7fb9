import { Problem } from "../../functions/lib/errors.ts";
import { isObject, type Json, type JsonObject } from "../../functions/lib/json.ts";
import type { DocumentSink } from "./document.ts";
import type { SavedFile } from "./files.ts";
import { BrokenInput } from "./limits.ts";
import { mistakeInMapping } from "./mistakes.ts";
import type { Pages } from "./pages.ts";
import { isCollection, isNarrowed, typeOfCollection } from "./steve.ts";
import { holdsNullText, isBundleFile, isBundleList, withoutNullText } from "./support-bundle.ts";

export interface ObjectSink {
  object(apiVersion: string, kind: string, object: JsonObject): void;
  /** A typed list or a collection of Rancher's with no items, which proves that there are none of that kind. */
  emptyList(apiVersion: string, kind: string): void;
}

/** What is known of a list while its items come. The list's own fields come last: they sort after `items`. */
class OpenList {
  size = 0;
  firstKind: Json;
  readonly ids: string[] = [];
  /** Items that wait for the list's own fields, as JSON: they lack a kind, or may come from a support bundle. */
  readonly waiting: { readonly number: number; readonly text: string }[] = [];
}

/** Finds the Kubernetes objects in one file's documents, inside lists too. */
export class ObjectFinder implements DocumentSink {
  readonly #sink: ObjectSink;
  readonly #pages: Pages;
  readonly #file: SavedFile;
  #list = new OpenList();

  constructor(sink: ObjectSink, pages: Pages, file: SavedFile) {
    this.#sink = sink;
    this.#pages = pages;
    this.#file = file;
  }

  item(value: unknown, line: number): void {
    const list = this.#list;
    const number = ++list.size;
    if (!isObject(value)) return;
    if (itemsOf(value)) {
      new ObjectFinder(this.#sink, this.#pages, this.#file).document(value, line);
      return;
    }
    list.firstKind ??= value.kind;
    if (typeof value.id === "string") list.ids.push(value.id);
    if (typeof value.kind === "string" && !holdsNullText(value)) this.#found(value, line, `item ${number}: `);
    else list.waiting.push({ number, text: JSON.stringify(value) });
  }

  document(value: unknown, line: number): void {
    const root = isObject(value) ? value : undefined;
    const items = root ? itemsOf(root) : value;
    if (Array.isArray(items)) {
      for (const item of items) this.item(item, line);
      if (root && isCollection(root)) this.#closeCollection(root, line);
      else this.#closeList(root ?? {}, line);
    } else if (root) {
      this.#found(root, line, "");
    } else if (value !== null && value !== undefined && this.#file.named) {
      throw new BrokenInput(line, "plain text, not Kubernetes objects; save them with -o yaml or -o json");
    }
    this.#list = new OpenList();
  }

  #closeList(list: JsonObject, line: number): void {
    const { apiVersion, kind } = list;
    // YAML that is cut at a line's end is still valid, and half a list would read as drift.
    if (apiVersion !== undefined && kind === undefined) {
      throw new BrokenInput(line, "the list has no kind after its items, so the file is cut short");
    }
    const itemKind = typeof kind === "string" ? kind.replace(/List$/, "") : undefined;
    const fromBundle = isBundleList(list) || isBundleFile(this.#file.path);
    this.#release({ apiVersion, kind: itemKind }, line, fromBundle);
    const { size, firstKind } = this.#list;
    if (size === 0) this.#foundNone({ apiVersion, kind: itemKind });
    this.#pages.addList(this.#file.path, list, `${itemKind || firstKind || "object"}s`, size);
  }

  #closeCollection(collection: JsonObject, line: number): void {
    const type = typeOfCollection(collection);
    this.#release(type, line, false);
    if (this.#list.size === 0 && !isNarrowed(collection)) this.#foundNone(type);
    this.#pages.addCollection(this.#file.path, collection, this.#list.ids);
  }

  #release(type: JsonObject, line: number, fromBundle: boolean): void {
    for (const { number, text } of this.#list.waiting) {
      const item: JsonObject = { ...type, ...JSON.parse(text) };
      if (item.kind === "") throw new BrokenInput(line, "an item of the List has no kind");
      this.#found(fromBundle ? withoutNullText(item) : item, line, `item ${number}: `);
    }
  }

  #found(object: JsonObject, line: number, place: string): void {
    const { apiVersion, kind } = object;
    if (typeof apiVersion !== "string" || typeof kind !== "string") {
      const mistake = mistakeInMapping(object);
      if (mistake && this.#file.named) throw new BrokenInput(line, `this is ${mistake}`);
      if (mistake) this.#file.passOver(mistake);
      return;
    }
    try {
      this.#sink.object(apiVersion, kind, object);
    } catch (error) {
      throw error instanceof Problem ? new BrokenInput(line, place + error.message) : error;
    }
  }

  #foundNone({ apiVersion, kind }: JsonObject): void {
    if (typeof apiVersion === "string" && typeof kind === "string" && kind !== "")
      this.#sink.emptyList(apiVersion, kind);
  }
}

function itemsOf(document: JsonObject): readonly Json[] | undefined {
  const items = isCollection(document) ? document.data : document.items;
  return Array.isArray(items) ? items : undefined;
}
