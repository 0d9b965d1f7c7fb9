import { setImmediate as nextTurn } from "node:timers/promises";
import * as z from "zod";
import { parseOrRefuse } from "../errors.ts";
import { type Json, type JsonObject, type Path, valueAt } from "../json.ts";
import { ApiError, isFailure } from "./api-error.ts";
import { Discovery } from "./discovery.ts";
import { text } from "./fields.ts";
import { CRD, type Kind, type ObjectRef, type Query, resourceName } from "./kind.ts";
import { type Call, call, callForJson, parseJson, ResponseTooLarge, readText } from "./requests.ts";
import type { Transport } from "./transport.ts";
import { type WatchEvent, watchEvents } from "./watch-events.ts";

/** Strict: a field that the CRD lacks fails the whole write, rather than being pruned from it. */
const WRITE_PARAMETERS = { fieldManager: "fleet-status", fieldValidation: "Strict" };
const PAGE_SIZE = 500;
/** Parsing a page takes about three times its size, so this bounds our peak memory. */
const MAX_PAGE_MIB = 6;
const AIMED_PAGE_MIB = 3;
const MAX_LIST_RESTARTS = 2;
const PING_DEADLINE_MS = 10_000;
/** How long a CRD's schema is cached. Short, so that an upgrade of Fleet is seen within a minute. */
const TRUST_CRD_MS = 35_000;
const WATCH_GRACE_SECONDS = 15;

const pageSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), continue: text }),
  items: z.array(z.unknown()).nullable(),
});

type Page = z.output<typeof pageSchema> & { readonly chars: number };
type Parameters = Record<string, string | number | undefined>;

/** Takes a list's objects one by one, so that no more than a page is ever held. */
export interface Collector {
  add(object: unknown): void;
  /** The list starts again, because its page token expired. */
  reset(): void;
}

/** The few calls that we make. */
export class KubeClient {
  readonly #transport: Transport;
  readonly #discovery: Discovery;
  readonly #crds = new Map<Kind, { readonly versions: Json; readonly readAt: number }>();

  constructor(transport: Transport) {
    this.#transport = transport;
    this.#discovery = new Discovery(transport);
  }

  /** Fails with the cause when the server cannot be reached or refuses our credential. */
  async ping(signal: AbortSignal): Promise<void> {
    const action = "find a Kubernetes API at the kubeconfig's server address";
    await callForJson(this.#transport, { action, path: "/api", deadlineMs: PING_DEADLINE_MS, signal });
  }

  async serves(kind: Kind, signal: AbortSignal): Promise<boolean> {
    return (await this.#discovery.root(kind, signal)) !== undefined;
  }

  /** Whether the kind's CRD has this field. */
  async declares(kind: Kind, path: Path, signal: AbortSignal): Promise<boolean> {
    let known = this.#crds.get(kind);
    if (!known || performance.now() - known.readAt > TRUST_CRD_MS) {
      const crd = await this.get(CRD, { name: resourceName(kind) }, signal);
      known = { versions: valueAt(crd, ["spec", "versions"]), readAt: performance.now() };
      this.#crds.set(kind, known);
    }
    const schemaPath = ["schema", "openAPIV3Schema", ...path.flatMap((key) => ["properties", key])];
    return Array.isArray(known.versions) && known.versions.some((one) => valueAt(one, schemaPath) !== undefined);
  }

  /** Undefined when there is no such object. `notOlderThan` allows one from the server's cache. */
  async get(kind: Kind, ref: ObjectRef, signal: AbortSignal, notOlderThan?: string): Promise<unknown> {
    const request = await this.#request(
      "get",
      kind,
      ref.namespace,
      [ref.name],
      { resourceVersion: notOlderThan },
      signal,
    );
    return callForJson(this.#transport, request).catch((error: unknown) => {
      if (notOlderThan && isFailure(error, "expired")) return this.get(kind, ref, signal);
      if (isFailure(error, "gone")) return undefined;
      throw error;
    });
  }

  /** Returns the list's version. It is consistent, unless `notOlderThan` allows one from the server's cache. */
  async list(
    kind: Kind,
    query: Query,
    collector: Collector,
    signal: AbortSignal,
    notOlderThan?: string,
  ): Promise<string> {
    const cached = notOlderThan && (await this.#cachedPage(kind, query, notOlderThan, signal));
    if (cached) {
      for (const object of cached.items ?? []) collector.add(object);
      return cached.metadata.resourceVersion;
    }

    let limit = PAGE_SIZE;
    let token: string | undefined;
    /** The last page's objects, which are parsed while the server prepares the next. */
    let held: unknown[] = [];
    const collectHeld = async (): Promise<void> => {
      await nextTurn();
      for (const object of held.splice(0)) collector.add(object);
    };
    for (let restarts = 0; ; ) {
      try {
        const maxMiB = limit > 1 ? MAX_PAGE_MIB : undefined;
        const [{ items, metadata, chars }] = await Promise.all([
          this.#page(kind, query, { limit, continue: token }, signal, maxMiB),
          collectHeld(),
        ]);
        held = items ?? [];
        token = metadata.continue;
        if (token === "") return await collectHeld().then(() => metadata.resourceVersion);
        const fitting = Math.floor((limit * AIMED_PAGE_MIB * 2 ** 20) / chars);
        limit = Math.max(Math.min(fitting, 4 * limit, PAGE_SIZE), 1);
      } catch (error) {
        if (error instanceof ResponseTooLarge && limit > 1) {
          // Bundles and repos can be a megabyte each.
          limit = Math.ceil(limit / 10);
        } else if (isFailure(error, "expired") && restarts++ < MAX_LIST_RESTARTS) {
          held = [];
          collector.reset();
          token = undefined;
        } else {
          throw error;
        }
      }
    }
  }

  /** Undefined when the cache cannot give one. It is not paged, because older servers send every paged list to etcd. */
  async #cachedPage(kind: Kind, query: Query, version: string, signal: AbortSignal): Promise<Page | undefined> {
    try {
      return await this.#page(kind, query, { resourceVersion: version, resourceVersionMatch: "NotOlderThan" }, signal);
    } catch (error) {
      if (error instanceof ResponseTooLarge || isFailure(error, "expired")) return undefined;
      throw error;
    }
  }

  async currentVersion(kind: Kind, query: Query, signal: AbortSignal): Promise<string> {
    const page = await this.#page(kind, { ...query, labelSelector: undefined }, { limit: 1 }, signal);
    return page.metadata.resourceVersion;
  }

  /** Resolves once the server has accepted the watch. A watch that outlives `seconds` is cut off as silent. */
  async watch(
    kind: Kind,
    query: Query,
    { version, seconds }: { version: string; seconds: number },
    signal: AbortSignal,
  ): Promise<AsyncIterable<WatchEvent>> {
    const parameters = {
      watch: "true",
      resourceVersion: version,
      allowWatchBookmarks: "true",
      timeoutSeconds: seconds,
    };
    const request = await this.#request(
      "watch",
      kind,
      query.namespace,
      [],
      { ...selectors(query), ...parameters },
      signal,
    );
    const body = await call(this.#transport, { ...request, deadlineMs: (seconds + WATCH_GRACE_SECONDS) * 1000 });
    return watchEvents(request.action, body);
  }

  /** Returns the object as stored. Where the name is taken, it fails with a conflict. */
  async create(kind: Kind, namespace: string | undefined, object: JsonObject, signal: AbortSignal): Promise<unknown> {
    const request = await this.#request("create", kind, namespace, [], WRITE_PARAMETERS, signal);
    return callForJson(this.#transport, { ...request, method: "POST", body: JSON.stringify(object) });
  }

  /** A JSON merge patch; returns the object as stored. */
  async patch(
    kind: Kind,
    ref: ObjectRef,
    subresource: string | undefined,
    patch: JsonObject,
    signal: AbortSignal,
  ): Promise<unknown> {
    const segments = subresource ? [ref.name, subresource] : [ref.name];
    const request = await this.#request("patch", kind, ref.namespace, segments, WRITE_PARAMETERS, signal);
    const action = subresource ? `${request.action}/${subresource}` : request.action;
    return callForJson(this.#transport, { ...request, action, method: "PATCH", body: JSON.stringify(patch) });
  }

  /** Fails with a conflict if the object has changed since that version. */
  async delete(kind: Kind, ref: ObjectRef, resourceVersion: string, signal: AbortSignal): Promise<void> {
    const request = await this.#request("delete", kind, ref.namespace, [ref.name], {}, signal);
    const body = JSON.stringify({ preconditions: { resourceVersion } });
    await callForJson(this.#transport, { ...request, method: "DELETE", body });
  }

  async #page(kind: Kind, query: Query, parameters: Parameters, signal: AbortSignal, maxMiB?: number): Promise<Page> {
    const request = await this.#request(
      "list",
      kind,
      query.namespace,
      [],
      { ...selectors(query), ...parameters },
      signal,
    );
    try {
      const source = await readText(request.action, await call(this.#transport, request), maxMiB);
      const page = parseOrRefuse(pageSchema, parseJson(request.action, source), `cannot ${request.action}`);
      return { ...page, chars: source.length };
    } catch (error) {
      if (isFailure(error, "gone")) this.#discovery.forget(kind);
      throw error;
    }
  }

  async #request(
    verb: string,
    kind: Kind,
    namespace: string | undefined,
    segments: string[],
    parameters: Parameters,
    signal: AbortSignal,
  ): Promise<Call> {
    const action = `${verb} ${resourceName(kind)}`;
    const root = await this.#discovery.root(kind, signal);
    if (!root) throw new ApiError("gone", `cannot ${action}: ${kind.whenAbsent}`);
    const path = [...(namespace === undefined ? [] : ["namespaces", namespace]), kind.plural, ...segments];
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(parameters)) if (value !== undefined) search.set(name, String(value));
    return {
      action,
      signal,
      path: `${root}/${path.map(encodeURIComponent).join("/")}${search.size > 0 ? `?${search}` : ""}`,
    };
  }
}

function selectors(query: Query): Parameters {
  return { labelSelector: query.labelSelector, fieldSelector: query.name && `metadata.name=${query.name}` };
}
