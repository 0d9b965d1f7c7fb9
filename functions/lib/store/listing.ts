import { isDeepStrictEqual } from "node:util";
import { isFailure } from "../kube/api-error.ts";
import type { Collector, KubeClient } from "../kube/client.ts";
import { namesOneObject, type Query } from "../kube/kind.ts";
import { type KubeObject, type Model, parseObject } from "../kube/model.ts";
import { Objects } from "./objects.ts";
import type { Table } from "./table.ts";

/** Which objects of a kind someone needs. */
export interface Read {
  readonly model: Model;
  readonly query: Query;
  /** Not being allowed to read them makes the table unavailable, and is no error. */
  readonly optional?: boolean | undefined;
}

export interface ListOptions {
  readonly signal: AbortSignal;
  /** Allows a read from the server's cache, at this version or later. */
  readonly notOlderThan?: string | undefined;
  /** Called with the number of objects so far. */
  readonly onRead?: ((objects: number) => void) | undefined;
}

/** One read for each kind, wide enough for all who need it. */
export function mergeReads(reads: readonly Read[]): Read[] {
  const merged = new Map<Model, Read>();
  for (const read of reads) {
    const other = merged.get(read.model) ?? read;
    const shared = (key: keyof Query): string | undefined =>
      read.query[key] === other.query[key] ? read.query[key] : undefined;
    const query = { namespace: shared("namespace"), name: shared("name"), labelSelector: shared("labelSelector") };
    merged.set(read.model, { model: read.model, query, optional: read.optional && other.optional });
  }
  return [...merged.values()];
}

/** Fills a table once. A query that names one object takes a GET. */
export async function fill(
  client: KubeClient,
  table: Table,
  { query, optional }: Omit<Read, "model">,
  options: ListOptions,
): Promise<void> {
  const { model } = table;
  try {
    if (!(await client.serves(model, options.signal))) return table.markUnavailable(model.whenAbsent);
    if (namesOneObject(model, query)) {
      const object = await client.get(model, query, options.signal, options.notOlderThan);
      const objects = new Objects();
      if (object !== undefined) objects.set(parseObject(model, object));
      table.replace(objects, "");
    } else {
      await list(client, table, query, options);
    }
    table.markSynced(true);
  } catch (error) {
    if (!optional || !isFailure(error, "denied")) throw error;
    table.markUnavailable(error.message, true);
  }
}

/** Lists into a second copy, and swaps that in. */
export async function list<T extends KubeObject>(
  client: KubeClient,
  table: Table<T>,
  query: Query,
  { signal, notOlderThan, onRead }: ListOptions,
): Promise<void> {
  let objects = new Objects<T>();
  const collector: Collector = {
    add(raw) {
      const object = parseObject(table.model, raw);
      const known = table.get(object);
      // The two copies share what has not changed, so a relist takes little memory.
      objects.set(known && isDeepStrictEqual(known, object) ? known : object);
      onRead?.(objects.size);
    },
    reset() {
      objects = new Objects();
    },
  };
  const version = await client.list(table.model, query, collector, signal, notOlderThan);
  table.replace(objects, version);
}
