import type { SeenVersions } from "../../../events/change-event.ts";
import { valueAt } from "../json.ts";
import { type Collector, KubeClient } from "../kube/client.ts";
import { CRD, type Kind, namesOneObject, type Query, resourceName, selectsAcrossNamespaces } from "../kube/kind.ts";
import type { Transport } from "../kube/transport.ts";
import type { KindField } from "../slice/slice.ts";
import { type Observed, observe, parseMetadata, type View } from "../slice/view.ts";
import type { Reader } from "./reader.ts";

const TRUST_SCHEMA_MS = 10 * 60_000;

export interface ReadOptions {
  readonly signal: AbortSignal;
  readonly notOlderThan?: SeenVersions | undefined;
  readonly onRead?: ((kind: Kind, objects: number) => void) | undefined;
}

/** A live cluster. It outlives passes, and so do its connections and what it has discovered. */
export class Cluster {
  readonly client: KubeClient;
  readonly #fieldsSeenAt = new Map<KindField, number>();

  constructor(transport: Transport) {
    this.client = new KubeClient(transport);
  }

  reader(options: ReadOptions): Reader {
    return {
      live: true,
      absence: async (kind) => ((await this.client.serves(kind, options.signal)) ? undefined : kind.whenAbsent),
      hasField: (field) => this.#hasField(field, options.signal),
      read: (kind, query, views) => this.#read(kind, query, views, options),
    };
  }

  /** A missing field is never remembered, so the first pass after an upgrade of Fleet sees it. */
  async #hasField(field: KindField, signal: AbortSignal): Promise<boolean> {
    if (Date.now() - (this.#fieldsSeenAt.get(field) ?? Number.NEGATIVE_INFINITY) < TRUST_SCHEMA_MS) return true;
    const versions = valueAt(await this.client.get(CRD, { name: resourceName(field.kind) }, signal), [
      "spec",
      "versions",
    ]);
    const schemaPath = ["schema", "openAPIV3Schema", ...field.path.flatMap((key) => ["properties", key])];
    const declared = Array.isArray(versions) && versions.some((version) => valueAt(version, schemaPath) !== undefined);
    if (declared) this.#fieldsSeenAt.set(field, Date.now());
    return declared;
  }

  async #read(kind: Kind, query: Query, views: readonly View[], options: ReadOptions): Promise<Observed[][]> {
    const columns = views.map((view) => ({ view, observed: [] as Observed[] }));
    const collector: Collector = {
      add(object) {
        const metadata = parseMetadata(kind, object);
        for (const { view, observed } of columns) observed.push(observe(view, object, metadata));
        options.onRead?.(kind, columns[0]?.observed.length ?? 0);
      },
      reset() {
        for (const column of columns) column.observed = [];
      },
    };
    await this.#fetch(kind, query, collector, options);
    return columns.map(({ observed }) => observed);
  }

  async #fetch(kind: Kind, query: Query, collector: Collector, { signal, notOlderThan }: ReadOptions): Promise<void> {
    if (namesOneObject(kind, query)) {
      const object = await this.client.get(kind, query, signal);
      if (object !== undefined) collector.add(object);
      return;
    }
    // The cache may lack later changes, but each of those brings its own event, and so does a write of ours.
    const version = selectsAcrossNamespaces(query) ? notOlderThan?.[resourceName(kind)] : undefined;
    await this.client.list(kind, query, collector, signal, version);
  }
}
