import type { Path } from "../json.ts";
import type { Kind } from "../kube/kind.ts";
import type { KubeObject, Model } from "../kube/model.ts";
import { type StoreListener, Table } from "./table.ts";

/** A field that only some releases of Fleet have. Its CRD tells; of saved objects, that one of them has it. */
export interface SchemaField {
  readonly kind: Kind;
  readonly path: Path;
  /** Of saved objects, one of any kind that has the path will do. */
  readonly onAnyKind?: boolean;
}

/** What we know of a cluster. Watches, a one-off listing and saved files all fill it, and everything reads from it. */
export class Store {
  /** Those of the fields that were looked for which exist. */
  readonly fields: Set<SchemaField>;
  readonly #tables = new Map<Model, Table>();
  readonly #listeners = new Set<StoreListener>();

  constructor(fields: Iterable<SchemaField> = []) {
    this.fields = new Set(fields);
  }

  table<T extends KubeObject>(model: Model<T>): Table<T> {
    const table = this.#tables.get(model) ?? new Table(model, this.#listeners);
    this.#tables.set(model, table);
    return table as Table<T>;
  }

  has(field: SchemaField): boolean {
    return this.fields.has(field);
  }

  /** Resolves once each of these tables has been ready or unavailable. */
  listed(models: readonly Model[]): Promise<void> {
    return new Promise((resolve) => {
      const listener = {
        stateChanged: (): void => {
          if (!models.every((model) => this.table(model).listed)) return;
          this.#listeners.delete(listener);
          resolve();
        },
      };
      this.#listeners.add(listener);
      listener.stateChanged();
    });
  }

  subscribe(listener: StoreListener): void {
    this.#listeners.add(listener);
  }
}
