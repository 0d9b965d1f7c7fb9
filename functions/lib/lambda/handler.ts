import { setMaxListeners } from "node:events";
import { Logger } from "@aws-lambda-powertools/logger";
import { injectLambdaContext } from "@aws-lambda-powertools/logger/middleware";
import { Metrics, MetricUnit } from "@aws-lambda-powertools/metrics";
import { logMetrics } from "@aws-lambda-powertools/metrics/middleware";
import middy from "@middy/core";
import type { Context } from "aws-lambda";
import { messageOf, Problem } from "../errors.ts";
import { KubeClient } from "../kube/client.ts";
import { HttpTransport } from "../kube/http-transport.ts";
import { reasonToRetry } from "../reconcile/report.ts";
import type { Log } from "../reconcile/result-log.ts";
import type { Slice } from "../reconcile/slice.ts";
import { eksKubeConfig } from "./eks.ts";
import { stageFrom } from "./environment.ts";
import { type Invocation, parseInvocation } from "./invocation.ts";
import { type Reply, replyFor } from "./reply.ts";
import { secretKubeConfig } from "./secret-kubeconfig.ts";
import { serve } from "./serve.ts";

/** Time to log the failure and flush metrics before Lambda ends the process. */
const DEADLINE_MARGIN_MS = 2000;

export type SliceHandler = (payload: unknown, context: Context) => Promise<Reply>;

/** Made once for each Lambda instance, so that invocations share the client and its connections. */
export function handlerFor(slice: Slice): SliceHandler {
  const stage = stageFrom(process.env);
  const { access } = stage;
  const client = new KubeClient(
    new HttpTransport(access.type === "eks" ? eksKubeConfig(access.cluster) : secretKubeConfig(access.id)),
  );
  const logger = new Logger({ serviceName: slice.name });
  const metrics = new Metrics({
    serviceName: slice.name,
    namespace: process.env.POWERTOOLS_METRICS_NAMESPACE ?? "fleet-status",
  });
  const log: Log = (level, message, fields) => logger[level](message, fields);

  const handle = async (invocation: Invocation, _: Context, { signal }: { signal: AbortSignal }): Promise<Reply> => {
    setMaxListeners(0, signal);
    if (invocation.type === "event")
      logger.appendKeys({ scope: invocation.detail.scope, cause: invocation.detail.cause });
    const reports = await serve(slice, stage, invocation, { client, log, signal });
    const reply = replyFor(reports);
    for (const [name, count] of Object.entries(reply.totals)) metrics.addMetric(name, MetricUnit.Count, count);

    // A person reads a backfill's reply. Nobody reads an event's: only a throw makes Lambda try again.
    const reason = reports.map(reasonToRetry).find((one) => one !== undefined);
    if (invocation.type === "event" && reason) throw new Problem(reason);
    return reply;
  };

  const outOfTime = (): never => {
    throw new Problem("ran out of time; what was written stays, so invoke it again, or for one namespace at a time");
  };

  const stack = middy<Invocation, Reply>({ timeoutEarlyInMillis: DEADLINE_MARGIN_MS, timeoutEarlyResponse: outOfTime })
    .use(injectLambdaContext(logger, { logEvent: false, resetKeys: true }))
    .use(logMetrics(metrics))
    .before((request) => {
      request.event = parseInvocation(slice.name, request.event);
    })
    // Returns nothing: a value from onError would turn the failure into a success.
    .onError(({ error }) => {
      metrics.addMetric("errors", MetricUnit.Count, 1);
      logger.error("invocation failed", { reason: messageOf(error) });
    })
    .handler(handle);
  return stack as SliceHandler;
}
