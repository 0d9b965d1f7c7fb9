import { groupBy } from "../../functions/lib/collections.ts";
import { type JsonObject, valueAt } from "../../functions/lib/json.ts";
import { type Kind, type Query, refKey } from "../../functions/lib/kube/kind.ts";
import type { Reader } from "../../functions/lib/pass/reader.ts";
import { type KindField, type Slice, viewsOf } from "../../functions/lib/slice/slice.ts";
import { type Observed, observe, parseMetadata, type View } from "../../functions/lib/slice/view.ts";
import { readSavedObjects } from "./read.ts";

/** Saved objects in place of a cluster. It keeps what the given views see of them, and nothing else. */
export class SavedObjects implements Reader {
  readonly live = false;
  readonly #observed: Map<View, Map<string, Observed>>;
  readonly #viewsByType: Map<string, View[]>;
  readonly #unseenFields: Set<KindField>;

  constructor(views: readonly View[], fields: readonly KindField[] = []) {
    this.#observed = new Map(views.map((view) => [view, new Map()]));
    this.#viewsByType = groupBy(views, ({ kind }) => typeKey(kind));
    this.#unseenFields = new Set(fields);
  }

  /** Keeps what a pass over these slices will ask for. */
  static forSlices(slices: readonly Slice[]): SavedObjects {
    const fields = slices.flatMap(({ needs }) => needs?.anyField ?? []);
    return new SavedObjects(slices.flatMap(viewsOf), fields);
  }

  async load(paths: readonly string[]): Promise<this> {
    await readSavedObjects(paths, { object: this.add.bind(this), emptyList: () => {} });
    return this;
  }

  add(apiVersion: string, kind: string, object: JsonObject): void {
    // The group matters: Rancher has several kinds called Cluster.
    const group = apiVersion.includes("/") ? apiVersion.slice(0, apiVersion.indexOf("/")) : "";
    for (const view of this.#viewsByType.get(typeKey({ group, kind })) ?? []) {
      const metadata = parseMetadata(view.kind, object);
      const known = this.#observed.get(view);
      // Of an object that is given twice the newer counts, whichever came first.
      if (Number(known?.get(refKey(metadata))?.resourceVersion) > Number(metadata.resourceVersion)) continue;
      // A parser's strings are slices that would keep all of the file's text alive; a copy's are not.
      const observed = structuredClone(observe(view, object, metadata));
      known?.set(refKey(observed), observed);
      for (const field of this.#unseenFields) {
        if (field.kind === view.kind && valueAt(object, field.path)) this.#unseenFields.delete(field);
      }
    }
  }

  async absence(kind: Kind): Promise<string | undefined> {
    const held = this.#viewsByType.get(typeKey(kind))?.some((view) => this.#observed.get(view)?.size);
    return held ? undefined : `the input holds no ${kind.kind}${kind.group && ` of ${kind.group}`}`;
  }

  async hasField(field: KindField): Promise<boolean> {
    return !this.#unseenFields.has(field);
  }

  async read(_kind: Kind, _query: Query, views: readonly View[]): Promise<Observed[][]> {
    return views.map((view) => [...(this.#observed.get(view)?.values() ?? [])]);
  }
}

function typeKey({ group, kind }: Pick<Kind, "group" | "kind">): string {
  return `${group}/${kind}`;
}
