import { Problem } from "../../functions/lib/errors.ts";
import { type Json, type JsonObject, valueAt } from "../../functions/lib/json.ts";
import { isBundleList } from "./support-bundle.ts";

interface Page {
  readonly path: string;
  readonly type: string;
  readonly size: number;
  /** It has a `continue` token. */
  readonly continues: boolean;
  /** Whether the rest of its list is among these pages, which are all of that list that the input holds. */
  hasRest(pages: readonly Page[]): boolean;
  /** The API server's count of the objects after it. It gives none for a list with a selector. */
  readonly remaining?: number | undefined;
  /** Rancher's pages may overlap, so their objects are counted by name. */
  readonly ids?: readonly string[];
}

const numberOf = (value: Json): number | undefined => (typeof value === "number" ? value : undefined);

/** Part of a list would read as drift, or as health. This makes sure that each page comes with the others. */
export class Pages {
  readonly #lists = new Map<string, Page[]>();

  /** A reply of the Kubernetes API. All pages of one list have the same `resourceVersion`. */
  addList(path: string, list: JsonObject, type: string, size: number): void {
    const field = (name: string): Json => valueAt(list, ["metadata", name]);
    const continues = Boolean(field("continue")) && !isBundleList(list);
    const remaining = continues ? numberOf(field("remainingItemCount")) : 0;
    const isNext = (page: Page): boolean =>
      remaining === undefined || page.remaining === undefined
        ? !page.continues
        : page.size + page.remaining === remaining && page.remaining < remaining;
    const hasRest = (pages: readonly Page[]): boolean => !continues || pages.some(isNext);
    this.#add(`${type} ${field("resourceVersion")}`, { path, type, size, continues, remaining, hasRest });
  }

  /** A reply of Rancher's /v1 API, which pages by `limit` and `continue`, or by `pagesize` and `page`. */
  addCollection(path: string, collection: JsonObject, ids: readonly string[]): void {
    const type = String(collection.resourceType);
    const continues = Boolean(collection.continue || valueAt(collection, ["pagination", "next"]));
    const partial = continues || valueAt(collection, ["pagination", "partial"]) === true;
    const total = numberOf(collection.count) ?? 0;
    const hasRest = (pages: readonly Page[]): boolean =>
      (!partial || pages.some((page) => page.continues !== continues)) &&
      (ids.length >= total || new Set(pages.flatMap((page) => page.ids ?? [])).size >= total);
    const [address] = String(valueAt(collection, ["links", "self"])).split("?");
    this.#add(`${type} ${address}`, { path, type, size: ids.length, continues, ids, hasRest });
  }

  /** Call it when all the input has been read. */
  refuseIfPartial(): void {
    for (const pages of this.#lists.values()) {
      const page = pages.find((one) => !one.hasRest(pages));
      if (!page) continue;
      throw new Problem(
        `${page.path}: the list of ${page.type} is one page of several, and the input lacks the rest; ` +
          "continue the listing and save every page, or save it with kubectl get",
      );
    }
  }

  #add(list: string, page: Page): void {
    this.#lists.set(list, [...(this.#lists.get(list) ?? []), page]);
  }
}
