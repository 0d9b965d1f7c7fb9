import * as z from "zod";
import { namespaceName, objectName } from "./scope.ts";

/** The payload of a manual invocation. Strict, so that a mistyped `dryrun` cannot write. */
export const backfillRequestSchema = z
  .strictObject({
    namespace: namespaceName.optional(),
    name: objectName.optional(),
    dryRun: z.boolean().optional(),
  })
  .refine((request) => request.name === undefined || request.namespace !== undefined, "a name needs a namespace");

export type BackfillRequest = z.infer<typeof backfillRequestSchema>;
