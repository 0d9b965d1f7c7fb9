import { type JsonObject, valueAt } from "../../functions/lib/json.ts";
import type { Kind } from "../../functions/lib/kube/kind.ts";
import { type Model, parseObject } from "../../functions/lib/kube/model.ts";
import { type SchemaField, Store } from "../../functions/lib/store/store.ts";
import type { ObjectSink } from "./read.ts";

/** Fills a store from saved objects. It keeps those of the given kinds, and looks in them for the given fields. */
export class SavedObjects implements ObjectSink {
  readonly #store = new Store();
  readonly #models: Map<string, Model>;
  readonly #fields: readonly SchemaField[];
  readonly #found = new Set<Model>();
  /** Whether all that it has kept are sources as they stand in git. Undefined while it has kept nothing. */
  onlyManifests: boolean | undefined;

  constructor(models: readonly Model[], fields: readonly SchemaField[] = []) {
    this.#models = new Map(models.map((model) => [typeKey(model), model]));
    this.#fields = fields;
  }

  object(apiVersion: string, kind: string, object: JsonObject): void {
    const model = this.#modelOf(apiVersion, kind);
    if (!model) return;
    this.onlyManifests = this.onlyManifests !== false && isSourceManifest(object);
    // Of an object that is given twice the table keeps the newer, whichever came first.
    this.#store.table(model).put(parseObject(model, object));
    for (const field of this.#fields) {
      const fits = field.onAnyKind || field.kind === model;
      if (fits && (valueAt(object, field.path) ?? undefined) !== undefined) this.#store.fields.add(field);
    }
  }

  emptyList(apiVersion: string, kind: string): void {
    this.#modelOf(apiVersion, kind);
  }

  /** Call it when all has been read. A kind that the input lacks is unavailable, never empty. */
  toStore(): Store {
    for (const model of this.#models.values()) {
      const table = this.#store.table(model);
      if (this.#found.has(model)) table.markSynced(true);
      else table.markUnavailable(`the input holds no ${model.kind}${model.group && ` of ${model.group}`}`);
    }
    return this.#store;
  }

  #modelOf(apiVersion: string, kind: string): Model | undefined {
    // The group matters: Rancher has several kinds called Cluster.
    const group = apiVersion.includes("/") ? apiVersion.slice(0, apiVersion.indexOf("/")) : "";
    const model = this.#models.get(typeKey({ group, kind }));
    if (model) this.#found.add(model);
    return model;
  }
}

function isSourceManifest({ kind, metadata, status }: JsonObject): boolean {
  const isSaved = status || ["uid", "resourceVersion", "generation"].some((key) => valueAt(metadata, [key]));
  return (kind === "GitRepo" || kind === "HelmOp") && !isSaved;
}

function typeKey({ group, kind }: Pick<Kind, "group" | "kind">): string {
  return `${group}/${kind}`;
}
