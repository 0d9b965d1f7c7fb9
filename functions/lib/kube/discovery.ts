import * as z from "zod";
import { parseOrRefuse } from "../errors.ts";
import { isFailure } from "./api-error.ts";
import { listOf } from "./fields.ts";
import { type Kind, resourceName } from "./kind.ts";
import { callForJson } from "./requests.ts";
import { resourcesSchema, versionSchema } from "./served.ts";
import type { Transport } from "./transport.ts";

const groupSchema = z.object({ preferredVersion: versionSchema, versions: listOf(versionSchema) });

/** Finds where the server serves a kind. Absence is never remembered, so a CRD installed later is found at once. */
export class Discovery {
  readonly #transport: Transport;
  readonly #roots = new Map<Kind, string>();

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Such as `/apis/fleet.cattle.io/v1alpha1`, or undefined for a kind that is not served. */
  async root(kind: Kind, signal: AbortSignal): Promise<string | undefined> {
    const known = this.#roots.get(kind);
    if (known) return known;
    for (const version of await this.#versions(kind, signal)) {
      const root = kind.group === "" ? `/api/${version}` : `/apis/${kind.group}/${version}`;
      const served = await this.#read(kind, root, resourcesSchema, signal);
      if (served?.resources.some(({ name }) => name === kind.plural)) {
        this.#roots.set(kind, root);
        return root;
      }
    }
    return undefined;
  }

  forget(kind: Kind): void {
    this.#roots.delete(kind);
  }

  async #versions(kind: Kind, signal: AbortSignal): Promise<Iterable<string>> {
    if (kind.version) return [kind.version];
    const group = await this.#read(kind, `/apis/${kind.group}`, groupSchema, signal);
    return new Set(group ? [group.preferredVersion, ...group.versions].map(({ version }) => version) : []);
  }

  async #read<T>(kind: Kind, path: string, schema: z.ZodType<T>, signal: AbortSignal): Promise<T | undefined> {
    const action = `discover ${resourceName(kind)}`;
    try {
      return parseOrRefuse(schema, await callForJson(this.#transport, { action, path, signal }), `cannot ${action}`);
    } catch (error) {
      if (isFailure(error, "gone")) return undefined;
      throw error;
    }
  }
}
