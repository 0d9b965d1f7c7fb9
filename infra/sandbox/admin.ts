import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import { Problem } from "../../functions/lib/errors.ts";
import { type Json, type JsonObject, valueAt } from "../../functions/lib/json.ts";

export interface Manifest extends JsonObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: JsonObject & { readonly name: string; readonly namespace?: string };
}

export interface Reply {
  readonly status: number;
  readonly body: Json;
}

export type Exchange = (method: string, path: string, body?: Json) => Promise<Reply>;

export function httpsExchange(server: string, ca: string, token: string): Exchange {
  const agent = new Agent({ ca, keepAlive: true });
  return async (method, path, body) => {
    const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
    const outgoing = request(server + path, {
      method,
      agent,
      headers: { authorization: `Bearer ${token}`, "content-type": type },
    });
    outgoing.end(body === undefined ? undefined : JSON.stringify(body));
    const [response] = (await once(outgoing, "response")) as [IncomingMessage];
    const answer = await text(response);
    return {
      status: response.statusCode ?? 0,
      body: response.headers["content-type"]?.includes("json") ? JSON.parse(answer) : answer,
    };
  };
}

export function collectionPath(
  { apiVersion, kind }: Pick<Manifest, "apiVersion" | "kind">,
  namespace?: string,
): string {
  const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
  return `/${apiVersion === "v1" ? "api" : "apis"}/${apiVersion}/${namespace ? `namespaces/${namespace}/` : ""}${plural}`;
}

export function objectPath(object: Manifest): string {
  return `${collectionPath(object, object.metadata.namespace)}/${object.metadata.name}`;
}

/** Plays everyone but us in a sandbox: users, agents and Fleet. */
export class Admin {
  readonly exchange: Exchange;

  constructor(exchange: Exchange) {
    this.exchange = exchange;
  }

  async request(method: string, path: string, body?: Json): Promise<Json> {
    const reply = await this.exchange(method, path, body);
    if (reply.status < 300) return reply.body;
    throw new Problem(`${method} ${path}: ${reply.status} ${String(valueAt(reply.body, ["message"])).slice(0, 500)}`);
  }

  /** With its status, which the server drops from a create. */
  async create(...objects: readonly Manifest[]): Promise<void> {
    for (const object of objects) {
      await this.request("POST", collectionPath(object, object.metadata.namespace), object);
      if (object.status) await this.patchStatus(object, object.status);
    }
  }

  get(object: Manifest): Promise<Json> {
    return this.request("GET", objectPath(object));
  }

  async list(type: Pick<Manifest, "apiVersion" | "kind">, namespace?: string, search = ""): Promise<Manifest[]> {
    const items = valueAt(await this.request("GET", collectionPath(type, namespace) + search), ["items"]) as Manifest[];
    return items.map((item) => ({ ...item, apiVersion: type.apiVersion, kind: type.kind }));
  }

  patch(object: Manifest, patch: JsonObject): Promise<Json> {
    return this.request("PATCH", objectPath(object), patch);
  }

  patchStatus(object: Manifest, status: Json): Promise<Json> {
    return this.request("PATCH", `${objectPath(object)}/status`, { status });
  }

  label(object: Manifest, labels: JsonObject): Promise<Json> {
    return this.patch(object, { metadata: { labels } });
  }

  delete(object: Manifest): Promise<Json> {
    return this.request("DELETE", objectPath(object));
  }
}
