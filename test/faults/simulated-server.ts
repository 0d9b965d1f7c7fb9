import { isDeepStrictEqual } from "node:util";
import { Unreachable } from "../../functions/lib/kube/transport.ts";
import { Admin } from "../../infra/sandbox/admin.ts";
import { capiCrd, FLEET_CRDS } from "../../infra/sandbox/crds.ts";
import { applyMergePatch } from "../support/ownership.ts";

/** A server may give fewer objects than the limit; this one does, so that small lists have pages. */
const PAGE_SIZE = 4;
const ROUTE =
  /^(?<root>\/api\/v1|\/apis\/[^/]+\/[^/]+)(?:\/namespaces\/(?<namespace>[^/]+)(?=\/))?(?:\/(?<plural>[^/]+))?(?:\/(?<name>[^/]+))?(?<status>\/status)?$/;
const PLURALS = [
  "namespaces",
  "deployments",
  "jobs",
  "configmaps",
  "fleetrollouts",
  "customresourcedefinitions",
  ...FLEET_CRDS.map(({ spec }) => spec.names.plural),
];

const ok = (body) => ({ status: 200, body });
const failure = (status) => ({ status, body: { kind: "Status", code: status } });
const keyOf = (namespace, name) => `${namespace ?? ""}/${name}`;

function selection(namespace, search) {
  const labels =
    search
      .get("labelSelector")
      ?.split(",")
      .map((term) => term.split("=")) ?? [];
  const name = search.get("fieldSelector")?.split("=")[1];
  return (object) =>
    object !== undefined &&
    (!namespace || object.metadata.namespace === namespace) &&
    (!name || object.metadata.name === name) &&
    labels.every(([key, value]) => object.metadata.labels?.[key] === value);
}

function objectsAt(resource, version) {
  const objects = new Map(resource.objects);
  for (const { key, before } of resource.log.filter((entry) => entry.version > version).reverse())
    objects.set(key, before);
  return [...objects.values()].filter(Boolean);
}

/**
 * As much of an API server as a history needs, on the paused clock. It is here for the number of histories that it
 * allows: the same histories also run on a real server, as does every test of how the API behaves.
 */
export class SimulatedServer {
  admin = new Admin(async (method, path, body) =>
    this.#exchange(method, path, body && JSON.parse(JSON.stringify(body))),
  );
  #version = 1;
  #resources = new Map();
  #continuations = [];
  #random;
  /** The paths of the product's requests. */
  requests = [];

  constructor(random) {
    this.#random = random;
    for (const crd of [...FLEET_CRDS, capiCrd()])
      this.#exchange("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd);
  }

  dropCredential() {}

  async send({ method, path, body, signal }) {
    signal.throwIfAborted();
    this.requests.push(path);
    if (path.includes("watch=true")) return { status: 200, body: this.#watch(path, signal) };
    const reply = this.#exchange(method, path, body && JSON.parse(body));
    return { status: reply.status, body: [JSON.stringify(reply.body)] };
  }

  /** Stores an object of a recording just as it is, but for its version. */
  record(type, object) {
    const { apiVersion, kind, metadata } = object;
    const { resource } = this.#route(`/${apiVersion === "v1" ? "api" : "apis"}/${apiVersion}/${kind.toLowerCase()}s`);
    const gone = { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: null } };
    this.#store(
      resource,
      keyOf(metadata.namespace, metadata.name),
      type === "DELETED" ? applyMergePatch(object, gone) : object,
    );
  }

  /** Every change so far, in order. */
  history() {
    return [...this.#resources.values()].flatMap(({ log }) => log).sort((a, b) => a.version - b.version);
  }

  objectsAt(version) {
    return [...this.#resources.values()].flatMap((resource) => objectsAt(resource, version));
  }

  /** Ends every watch and forgets the past, as a restart does. */
  restart() {
    for (const resource of this.#resources.values()) {
      resource.oldestVersion = this.#version;
      resource.restarts++;
      for (const wake of resource.watchers) wake();
    }
  }

  #route(path) {
    const [pathname, search] = path.split("?");
    const route = ROUTE.exec(pathname).groups;
    const id = `${route.root}/${route.plural}`;
    if (!this.#resources.has(id)) {
      this.#resources.set(id, { objects: new Map(), log: [], watchers: new Set(), oldestVersion: 2, restarts: 0 });
    }
    return { ...route, search: new URLSearchParams(search), resource: this.#resources.get(id) };
  }

  #exchange(method, path, body) {
    if (path === "/apis/cluster.x-k8s.io") return ok({ preferredVersion: { version: "v1beta2" } });
    const { namespace, plural, name, status, search, resource } = this.#route(path);
    if (!plural) return ok({ resources: PLURALS.map((one) => ({ name: one })) });
    const hasSubresource = plural !== "fleetrollouts";
    if (method === "POST") {
      const key = keyOf(namespace, body.metadata.name);
      if (resource.objects.has(key)) return failure(409);
      const metadata = { namespace, generation: 1, uid: `uid-${this.#version}` };
      return ok(
        this.#store(resource, key, applyMergePatch(body, { status: hasSubresource ? null : undefined, metadata })),
      );
    }
    if (!name) return this.#list(resource, selection(namespace, search), search);

    const key = keyOf(namespace, name);
    const stored = search.has("resourceVersion")
      ? objectsAt(resource, this.#cacheVersion(search)).find(
          ({ metadata }) => keyOf(metadata.namespace, metadata.name) === key,
        )
      : resource.objects.get(key);
    if (!stored) return failure(404);
    if (method === "GET") return ok(stored);
    const lock = (body?.preconditions ?? body?.metadata)?.resourceVersion ?? stored.metadata.resourceVersion;
    if (lock !== stored.metadata.resourceVersion) return failure(409);
    if (method === "DELETE")
      return ok(
        this.#store(
          resource,
          key,
          applyMergePatch(stored, { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z" } }),
        ),
      );
    const next = applyMergePatch(
      stored,
      status ? { status: body.status } : { ...body, ...(hasSubresource && { status: undefined }) },
    );
    if (isDeepStrictEqual(next, stored)) return ok(stored);
    const generation = stored.metadata.generation + Number(!isDeepStrictEqual(next.spec, stored.spec));
    return ok(this.#store(resource, key, applyMergePatch(next, { metadata: { generation } })));
  }

  #store(resource, key, object) {
    const version = ++this.#version;
    const stamped = applyMergePatch(object, { metadata: { resourceVersion: String(version) } });
    const gone = stamped.metadata.deletionTimestamp && !stamped.metadata.finalizers?.length;
    resource.log.push({ version, key, before: resource.objects.get(key), after: gone ? undefined : stamped, stamped });
    if (gone) resource.objects.delete(key);
    else resource.objects.set(key, stamped);
    for (const wake of resource.watchers) wake();
    return stamped;
  }

  /** A cache that lags as far as it may, half of the time. */
  #cacheVersion(search) {
    const floor = Number(search.get("resourceVersion") ?? this.#version);
    return this.#random.chance(0.5) ? floor : floor + this.#random.below(this.#version - floor + 1);
  }

  #list(resource, selects, search) {
    let { version, items } = this.#continuations[search.get("continue")] ?? {};
    if (!items) {
      version = this.#cacheVersion(search);
      items = objectsAt(resource, version).filter(selects);
    }
    const size = search.has("limit") ? Math.min(Number(search.get("limit")), PAGE_SIZE) : items.length;
    const token =
      items.length > size ? String(this.#continuations.push({ version, items: items.slice(size) }) - 1) : "";
    return ok({ metadata: { resourceVersion: String(version), continue: token }, items: items.slice(0, size) });
  }

  async *#watch(path, signal) {
    const { namespace, search, resource } = this.#route(path);
    const selects = selection(namespace, search);
    const replays = search.get("resourceVersion") === "0";
    const from = replays ? this.#version : Number(search.get("resourceVersion"));
    if (from < resource.oldestVersion) return yield `${JSON.stringify({ type: "ERROR", object: { code: 410 } })}\n`;

    const { restarts } = resource;
    let timedOut = false;
    let resume = () => {};
    const wake = () => resume();
    const timer = setTimeout(() => {
      timedOut = true;
      wake();
    }, search.get("timeoutSeconds") * 1000);
    resource.watchers.add(wake);
    signal.addEventListener("abort", wake);
    try {
      for (const object of replays ? [...resource.objects.values()].filter(selects) : [])
        yield `${JSON.stringify({ type: "ADDED", object })}\n`;
      for (let next = resource.log.filter(({ version }) => version <= from).length; !timedOut; ) {
        signal.throwIfAborted();
        if (resource.restarts !== restarts) throw new Unreachable("the server restarted");
        if (next === resource.log.length) {
          await new Promise((resolve) => {
            resume = resolve;
          });
          continue;
        }
        const { before, after, stamped } = resource.log[next++];
        const type = selects(after) ? (selects(before) ? "MODIFIED" : "ADDED") : selects(before) && "DELETED";
        if (type) yield `${JSON.stringify({ type, object: stamped })}\n`;
      }
    } finally {
      clearTimeout(timer);
      resource.watchers.delete(wake);
      signal.removeEventListener("abort", wake);
    }
  }
}
