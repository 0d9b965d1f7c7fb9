import type { JsonObject } from "../../functions/lib/json.ts";
import { NOTIFY } from "../../functions/notify/slice.ts";
import { attribute, functionName, logicalId } from "./names.ts";
import type { Parameters } from "./parameters.ts";

const PERIOD_SECONDS = 300;

/** Lambda's own two retries take three minutes. */
const MAX_EVENT_AGE_MS = 600_000;

function notEmpty(queue: string): JsonObject {
  return {
    Namespace: "AWS/SQS",
    MetricName: "ApproximateNumberOfMessagesVisible",
    Dimensions: [{ Name: "QueueName", Value: attribute(queue, "QueueName") }],
    Statistic: "Maximum",
    Period: PERIOD_SECONDS,
  };
}

function failsForGood(stackName: string, slice: string): JsonObject {
  const sumOf = (name: string): JsonObject => ({
    Id: name,
    ReturnData: false,
    MetricStat: {
      Metric: { Namespace: stackName, MetricName: name, Dimensions: [{ Name: "service", Value: slice }] },
      Stat: "Sum",
      Period: PERIOD_SECONDS,
    },
  });
  return {
    // An invocation that throws is tried again, and ends in the queue of failed invocations if that does not help.
    Metrics: [
      sumOf("failed"),
      sumOf("errors"),
      { Id: "lasting", ReturnData: true, Expression: "IF(FILL(errors, 0) == 0, failed, 0)" },
    ],
    // Just over an hour, so that the alarm stays on from one sweep to the next.
    EvaluationPeriods: 3600 / PERIOD_SECONDS + 2,
    DatapointsToAlarm: 1,
  };
}

function eventsAge(stackName: string, slice: string): JsonObject {
  return {
    Namespace: "AWS/Lambda",
    MetricName: "AsyncEventAge",
    Dimensions: [{ Name: "FunctionName", Value: functionName(stackName, slice) }],
    Statistic: "Maximum",
    Period: PERIOD_SECONDS,
    Threshold: MAX_EVENT_AGE_MS,
  };
}

/** One alarm for each queue, and two for each slice that is on. */
export function alarms(stackName: string, parameters: Parameters): Record<string, JsonObject> {
  const alarm = (name: string, meaning: string, measure: JsonObject): [string, JsonObject] => [
    logicalId(name, "Alarm"),
    {
      Type: "AWS::CloudWatch::Alarm",
      Properties: {
        AlarmName: `${stackName}-${name}`,
        AlarmDescription: `${meaning} See "CloudWatch alarms" in fleet-status's docs/monitoring.md.`,
        AlarmActions: parameters.alarmTopic ? [parameters.alarmTopic] : [],
        ComparisonOperator: "GreaterThanThreshold",
        Threshold: 0,
        EvaluationPeriods: 1,
        TreatMissingData: "notBreaching",
        ...measure,
      },
    },
  ];
  return Object.fromEntries([
    alarm("undelivered-events", "EventBridge could not hand an event to a function.", notEmpty("UndeliveredEvents")),
    alarm(
      "failed-invocations",
      "A function failed three times on one event, so status may be stale.",
      notEmpty("FailedInvocations"),
    ),
    ...parameters.slices.flatMap((slice) => [
      alarm(
        `${slice}-failed-targets`,
        slice === NOTIFY.name
          ? "A notification is 15 minutes late, or was dropped. The function's log names the destination."
          : "An object cannot be repaired, and trying again will not help. The function's log names it.",
        failsForGood(stackName, slice),
      ),
      alarm(
        `${slice}-old-events`,
        "Events wait over ten minutes for the function. Check its concurrency, and the account's.",
        eventsAge(stackName, slice),
      ),
    ]),
  ]);
}
