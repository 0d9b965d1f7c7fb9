import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { collectDefaultMetrics } from "prom-client";
import { codeOf, Problem } from "../../functions/lib/errors.ts";
import type { Telemetry } from "./telemetry.ts";

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** Liveness does not depend on the API server or the bus: a restart would mend neither, and would cost a listing. */
export async function serveProbes(
  address: Address,
  telemetry: Telemetry,
  trouble: () => string | undefined,
): Promise<Server> {
  collectDefaultMetrics({ register: telemetry.registry });
  const server = createServer(async (request, response) => {
    const answer = (status: number, body: string, type = "text/plain; charset=utf-8"): void => {
      response.writeHead(status, { "content-type": type }).end(body);
    };
    switch (request.url?.split("?")[0]) {
      case "/healthz":
        return answer(200, "ok\n");
      case "/readyz":
        return answer(trouble() ? 503 : 200, `${trouble() ?? "ok"}\n`);
      case "/metrics":
        return answer(200, await telemetry.scrape(), telemetry.registry.contentType);
      default:
        return answer(404, "not found\n");
    }
  });
  await once(server.listen(address), "listening").catch((error: unknown) => {
    throw new Problem(`cannot listen on ${address.host}:${address.port} (${codeOf(error)}); choose another --listen`);
  });
  return server;
}
