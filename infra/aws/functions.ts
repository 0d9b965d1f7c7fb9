import { changeEvent, EVENT_SOURCE } from "../../events/change-event.ts";
import type { JsonObject } from "../../functions/lib/json.ts";
import { SLICES } from "../../functions/slices.ts";
import { arn, attribute, functionName, logicalId } from "./names.ts";
import type { Parameters } from "./parameters.ts";

/** Hourly, and spread over the hour: a sweep lists whole kinds, so the API server gets one at a time. */
function staggeredSchedule(index: number): string {
  return `cron(${Math.floor((60 * index) / SLICES.length)} * * * ? *)`;
}

/** The `functions` of serverless.yml. A slice that is off keeps its function, and its rules are disabled. */
export function sliceFunctions(stackName: string, parameters: Parameters): Record<string, object> {
  const definitions = SLICES.map(({ name }, index) => {
    const rule = {
      enabled: parameters.slices.includes(name),
      deadLetterQueueArn: attribute("UndeliveredEvents", "Arn"),
    };
    const onChange = { eventBus: attribute("Bus", "Name"), pattern: { source: [EVENT_SOURCE], "detail-type": [name] } };
    const onSchedule = {
      // Named here because the queue's policy needs the name, and the framework would hash a long one.
      name: functionName(stackName, name),
      schedule: parameters.sweepSchedule ?? staggeredSchedule(index),
      input: changeEvent(name, {}, { reason: "schedule" }),
    };
    const definition = {
      handler: `dist/functions/${name}/index.handler`,
      package: { patterns: [`dist/functions/${name}/*`] },
      role: { "Fn::Sub": `\${${logicalId(name, "Role")}.Arn}` },
      reservedConcurrency: parameters.concurrency === "none" ? undefined : Number(parameters.concurrency),
      destinations: { onFailure: { type: "sqs", arn: attribute("FailedInvocations", "Arn") } },
      events: [{ eventBridge: { ...rule, ...onChange } }, { eventBridge: { ...rule, ...onSchedule } }],
    };
    return [name, definition];
  });
  return Object.fromEntries(definitions);
}

/** The rules on our bus, and the scheduled ones, which AWS keeps on the default bus. */
export function ruleArns(stackName: string): JsonObject[] {
  const paths = [`${stackName}/*`, ...SLICES.map(({ name }) => functionName(stackName, name))];
  return paths.map((path) => arn("events", `rule/${path}`));
}
