import { Problem } from "../errors.ts";

/** The connection failed, was cut, or passed its deadline. */
export class Unreachable extends Problem {}

export interface ApiRequest {
  readonly method: "GET" | "PATCH" | "POST" | "DELETE";
  /** From the API's root, with the query string. */
  readonly path: string;
  readonly body?: string;
  /** Covers the whole exchange, the response's body included. */
  readonly deadlineMs: number;
  readonly signal: AbortSignal;
}

export interface ApiResponse {
  readonly status: number;
  readonly retryAfterSeconds?: number | undefined;
  readonly body: AsyncIterable<string>;
}

/** One HTTP exchange with the API server, and no retries. */
export interface Transport {
  send(request: ApiRequest): Promise<ApiResponse>;
  /** Called after a 401: the next request must not reuse the credential. */
  dropCredential(): void;
}
