import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type * as z from "zod";
import { USER_AGENT } from "../lib/kube/http-transport.ts";
import { environmentAgent } from "../lib/kube/proxy/agent.ts";
import { allow } from "../lib/timing.ts";
import { type Obstacle, Undelivered } from "./destination.ts";

const MAX_BODY_CHARS = 65_536;
/** The body of an error only refines what its status says. */
const ERROR_BODY_MS = 2000;
const agent = environmentAgent();

export interface Request {
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** JSON. A request without a body is a GET. */
  readonly body?: string | undefined;
  /** The body of a success is needed. Otherwise its status is the whole answer, however slowly the rest comes. */
  readonly readsBody?: boolean;
}

export interface Answer {
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  /** It can echo the request, so it is only ever matched. */
  readonly body: string;
}

/** One exchange. It follows no redirect, which would take a token to another server. */
export async function exchange({ url, headers, body, readsBody }: Request, signal: AbortSignal): Promise<Answer> {
  const request = (url.startsWith("https:") ? https : http).request(url, {
    agent,
    signal,
    method: body === undefined ? "GET" : "POST",
    // Had the server closed an idle connection, we could not tell whether a message arrived.
    headers: { "user-agent": USER_AGENT, "content-type": "application/json", connection: "close", ...headers },
  });
  // After the response has begun, the same error reaches the reader of its body.
  request.on("error", () => {}).end(body);
  const [response] = (await once(request, "response", { signal })) as [http.IncomingMessage];
  const answer = { status: response.statusCode ?? 0, headers: response.headers, body: "" };
  const read = async (): Promise<void> => {
    for await (const chunk of response.setEncoding("utf8")) {
      answer.body += chunk;
      if (answer.body.length > MAX_BODY_CHARS) break;
    }
  };
  if (!isSuccess(answer))
    await allow(
      ERROR_BODY_MS,
      read().catch(() => {}),
    );
  else if (readsBody) await read();
  response.destroy();
  return answer;
}

function isSuccess({ status }: Answer): boolean {
  return status >= 200 && status < 300;
}

/** What a status means for one service, and what to do about it. */
export type Meanings = Readonly<Record<number, readonly [Obstacle, string]>>;

/** Such as `201 Created`. */
export function statusText({ status }: Answer): string {
  return `${status} ${http.STATUS_CODES[status] ?? ""}`.trim();
}

/** Returns the answer if it is a success. */
export function accepted(answer: Answer, meanings: Meanings = {}): Answer {
  const { status } = answer;
  if (isSuccess(answer)) return answer;
  const [obstacle, remedy] = meanings[status] ?? usualMeaning(status);
  throw new Undelivered(obstacle, `it answered ${statusText(answer)}${remedy && `; ${remedy}`}`, retryAfterMs(answer));
}

function usualMeaning(status: number): Meanings[number] {
  if (status === 429) return ["throttled", ""];
  if ([400, 409, 413, 422].includes(status)) return ["refused", ""];
  if (status === 401) return ["unavailable", "check the token or secret"];
  return ["unavailable", status >= 300 && status < 400 ? "we follow no redirect, so give the final address" : ""];
}

/** Undefined where the body is not what the schema says. */
export function jsonIn<T>({ body }: Answer, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(body));
  } catch {
    return undefined;
  }
}

/** `Retry-After` holds seconds or a date. */
export function retryAfterMs({ headers }: Answer): number | undefined {
  const value = headers["retry-after"] ?? "";
  const ms = /^\d+(\.\d+)?$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return ms > 0 ? ms : undefined;
}
