import { setTimeout as sleep } from "node:timers/promises";
import { Problem } from "../errors.ts";
import { ApiError, responseError } from "./api-error.ts";
import { isUnserved } from "./served.ts";
import type { ApiRequest, Transport } from "./transport.ts";

const DEADLINE_MS = 60_000;
const MAX_THROTTLED_TRIES = 6;
const MAX_RETRY_AFTER_SECONDS = 30;
const MAX_RESPONSE_MIB = 32;

export class ResponseTooLarge extends Problem {}

export interface Call extends Partial<Pick<ApiRequest, "method" | "body" | "deadlineMs">> {
  /** For errors, such as `list bundles.fleet.cattle.io`. */
  readonly action: string;
  readonly path: string;
  readonly signal: AbortSignal;
}

/** The body of a successful response. Waits out throttling, and renews a refused credential once. */
export async function call(transport: Transport, { action, ...request }: Call): Promise<AsyncIterable<string>> {
  let renewed = false;
  for (let tries = 1; ; tries++) {
    const { status, retryAfterSeconds, body } = await transport.send({
      method: "GET",
      deadlineMs: DEADLINE_MS,
      ...request,
    });
    if (status >= 200 && status < 300) return body;

    const error = responseError(action, status, await readJson(action, body).catch(() => undefined));
    if (status === 404 && error.failure !== "gone") {
      const read = (path: string): Promise<unknown> => callForJson(transport, { action, path, signal: request.signal });
      if (await isUnserved(request.path, read)) throw new ApiError("gone", `cannot ${action}: it is not installed`);
    }
    const throttled = error.failure === "transient" && (status === 429 || retryAfterSeconds !== undefined);
    if (status === 401 && !renewed) {
      renewed = true;
      transport.dropCredential();
    } else if (throttled && tries < MAX_THROTTLED_TRIES) {
      const seconds = Math.min(retryAfterSeconds ?? 1, MAX_RETRY_AFTER_SECONDS);
      await sleep(seconds * 1000, undefined, { signal: request.signal });
    } else {
      throw error;
    }
  }
}

export async function callForJson(transport: Transport, request: Call, maxMiB?: number): Promise<unknown> {
  return readJson(request.action, await call(transport, request), maxMiB);
}

async function readJson(action: string, body: AsyncIterable<string>, maxMiB?: number): Promise<unknown> {
  return parseJson(action, await readText(action, body, maxMiB));
}

export async function readText(
  action: string,
  body: AsyncIterable<string>,
  maxMiB = MAX_RESPONSE_MIB,
): Promise<string> {
  let source = "";
  for await (const chunk of body) {
    source += chunk;
    if (source.length > maxMiB * 2 ** 20)
      throw new ResponseTooLarge(`cannot ${action}: the answer is over ${maxMiB} MiB`);
  }
  return source;
}

export function parseJson(action: string, source: string): unknown {
  try {
    return JSON.parse(source);
  } catch {
    throw new Problem(`cannot ${action}: the answer is not JSON; check that the server address is a Kubernetes API`);
  }
}
