import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { codeOf } from "../errors.ts";
import { type Credential, Credentials } from "./auth/credentials.ts";
import type { KubeconfigSource } from "./auth/kubeconfig.ts";
import { ProxyRefusal } from "./proxy/agent.ts";
import { type ApiRequest, type ApiResponse, type Transport, Unreachable } from "./transport.ts";

export const USER_AGENT = "fleet-status";

export class HttpTransport implements Transport {
  readonly #credentials: Credentials;

  constructor(source: KubeconfigSource) {
    this.#credentials = new Credentials(source);
  }

  dropCredential(): void {
    this.#credentials.drop();
  }

  async send(request: ApiRequest): Promise<ApiResponse> {
    const credential = await unlessAborted(this.#credentials.get(), request.signal);
    for (;;) {
      request.signal.throwIfAborted();
      const exchange = open(credential, request);
      try {
        const [response] = (await once(exchange.outgoing, "response", { signal: request.signal })) as [
          http.IncomingMessage,
        ];
        return {
          status: response.statusCode ?? 0,
          retryAfterSeconds: Number(response.headers["retry-after"]) || undefined,
          body: bodyOf(response, exchange.explain),
        };
      } catch (error) {
        // The server closed an idle connection as we picked it. A write that is sent twice conflicts, so a resend is safe.
        const staleSocket = exchange.outgoing.reusedSocket && codeOf(error) === "ECONNRESET";
        if (!staleSocket) throw exchange.explain(error);
      }
    }
  }
}

/** Stops waiting without cancelling: a plugin may take minutes for a login, and other requests share its answer. */
function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

interface Exchange {
  readonly outgoing: http.ClientRequest;
  explain(error: unknown): unknown;
}

function open({ server, proxy, options }: Credential, request: ApiRequest): Exchange {
  const outgoing = (server.protocol === "https:" ? https : http).request(server, {
    ...options,
    method: request.method,
    // Rancher's server URLs have a path, such as /k8s/clusters/local.
    path: server.pathname.replace(/\/$/, "") + request.path,
    signal: request.signal,
    headers: {
      ...options.headers,
      accept: "application/json",
      "user-agent": USER_AGENT,
      ...(request.body !== undefined && {
        "content-type": request.method === "PATCH" ? "application/merge-patch+json" : "application/json",
        // Without it, Node sends the body of a DELETE unframed.
        "content-length": Buffer.byteLength(request.body),
      }),
    },
  });
  let timedOut = false;
  const deadline = setTimeout(() => {
    timedOut = true;
    outgoing.destroy(new Error("deadline"));
    // A request that still waits for a proxy's tunnel has no socket to report that.
    if (!outgoing.socket) outgoing.emit("error", new Error("deadline"));
  }, request.deadlineMs);
  outgoing.once("close", () => clearTimeout(deadline));
  // After the response has begun, the same error reaches the reader of its body.
  outgoing.on("error", () => {});
  outgoing.end(request.body);

  const explain = (error: unknown): unknown => {
    if (request.signal.aborted) return request.signal.reason;
    const cause = timedOut ? `no answer in ${request.deadlineMs / 1000} s` : causeOf(error);
    const remedy = /CERT|SIGNATURE|TLS|SSL/.test(cause)
      ? "check the kubeconfig's certificate authority and server name"
      : `check the kubeconfig's server address and ${proxy ? "the proxy, or NO_PROXY" : "the network path to it"}`;
    const route = proxy ? ` through the proxy ${proxy.host}` : "";
    return new Unreachable(`cannot reach the API server at ${server.origin}${route} (${cause}); ${remedy}`);
  };
  return { outgoing, explain };
}

function causeOf(error: unknown): string {
  return error instanceof ProxyRefusal ? error.message : (codeOf(error) ?? "connection failed");
}

async function* bodyOf(response: http.IncomingMessage, explain: Exchange["explain"]): AsyncIterable<string> {
  const gzipped = response.headers["content-encoding"] === "gzip";
  const bytes: Readable = gzipped ? pipeline(response, createGunzip({ chunkSize: 64 * 1024 }), () => {}) : response;
  try {
    yield* bytes.setEncoding("utf8");
  } catch (error) {
    throw explain(error);
  }
}
