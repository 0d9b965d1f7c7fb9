import * as z from "zod";
import { namespaceName } from "../../events/scope.ts";
import { messageOf, parseOrRefuse } from "../../functions/lib/errors.ts";
import { parseSelector } from "../../functions/lib/kube/selector.ts";
import { statedFleetVersion } from "../../functions/lib/reconcile/settings.ts";
import { NOTIFY } from "../../functions/notify/slice.ts";
import { SLICES } from "../../functions/slices.ts";

const SLICE_NAMES = SLICES.map(({ name }) => name);

function commaList(item: z.ZodType<string, string>): z.ZodType<string[], string> {
  return z
    .string()
    .transform((text) => text.split(",").map((part) => part.trim()))
    .pipe(z.array(item));
}

/** Text that the functions will parse again, refused now rather than at every invocation. */
function readableBy(parse: (text: string) => unknown): z.ZodType<string> {
  return z.string().superRefine((text, context) => {
    try {
      parse(text);
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
    }
  });
}

const secret = z
  .string()
  .regex(
    /^(?:[\w/+=.@-]+|arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:[\w/+=.@-]+-\w{6})$/,
    "not the name or full ARN of a secret",
  );
const bus = z.string().regex(/^arn:[\w-]+:events:[\w-]+:\d{12}:event-bus\/[\w./-]+$/, "not the ARN of a bus");

const allOrNone = (...values: unknown[]): boolean => values.every(Boolean) || !values.some(Boolean);

/** Strict: were a mistyped `dryrun` ignored, the stage would write. */
const parametersSchema = z
  .strictObject({
    kubeconfigSecret: secret.optional(),
    eksCluster: z
      .string()
      .regex(/^[0-9A-Za-z][\w-]*$/, "not the name of an EKS cluster")
      .optional(),
    eksEndpoint: z.url({ protocol: /^https$/ }).optional(),
    eksCa: z.base64().optional(),
    namespace: namespaceName.optional(),
    dryRun: z.enum(["true", "false"]).default("false"),
    slices: commaList(z.enum(SLICE_NAMES)).optional(),
    notifySecret: secret.optional(),
    notifyBuses: commaList(bus).default([]),
    capiSelector: readableBy(parseSelector).optional(),
    fleetVersion: readableBy(statedFleetVersion).optional(),
    // A new account may run ten functions at once, and can reserve none of them.
    concurrency: z
      .string()
      .regex(/^(?:none|[1-9]\d*)$/, "give a positive number, or none")
      .default("none"),
    sweepSchedule: z
      .string()
      .regex(/^(?:rate|cron)\(.+\)$/, "give rate(...) or cron(...)")
      .optional(),
    subnetIds: commaList(z.string().regex(/^subnet-\w+$/, "not a subnet ID")).optional(),
    securityGroupIds: commaList(z.string().regex(/^sg-\w+$/, "not a security group ID")).optional(),
    alarmTopic: z
      .string()
      .regex(/^arn:[\w-]+:sns:/, "not the ARN of an SNS topic")
      .optional(),
    logRetentionDays: z.coerce.number().int().positive().default(30),
  })
  .refine((p) => allOrNone(p.eksCluster, p.eksEndpoint, p.eksCa), "eksCluster, eksEndpoint and eksCa go together")
  .refine((p) => !(p.eksCluster && p.kubeconfigSecret), "give eksCluster or kubeconfigSecret, not both")
  .refine((p) => allOrNone(p.subnetIds, p.securityGroupIds), "subnetIds and securityGroupIds go together")
  .refine((p) => p.notifySecret || !p.slices?.includes(NOTIFY.name), "the slice notify needs notifySecret")
  .transform((p) => ({
    ...p,
    slices: p.slices ?? SLICE_NAMES.filter((name) => p.notifySecret || name !== NOTIFY.name),
  }));

export type Parameters = z.output<typeof parametersSchema>;

/** Later sources win. YAML's booleans, numbers and lists are read as their text, as on the command line. */
export function parseParameters(
  ...sources: readonly (Readonly<Record<string, unknown>> | null | undefined)[]
): Parameters {
  const given = sources.flatMap((source) => Object.entries(source ?? {})).filter(([, value]) => value !== null);
  const asText = Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
  return parseOrRefuse(parametersSchema, asText, "wrong stage parameters (see docs/install.md)");
}
